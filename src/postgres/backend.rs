//! The server's side of a connection.

/// The process id of a backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BackendId(pub i32);

impl BackendId {
    /// Only the private server's backends are processes of this machine.
    pub fn pid(self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.0)
    }
}
