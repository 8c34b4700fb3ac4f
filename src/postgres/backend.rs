//! Identifies a backend, the server process behind one connection.
//!
//! The observer needs the id to ask who blocks a statement, and to cancel it. Ids differ from run to
//! run, so `lockstep` names its sessions by a `SessionId` instead.

/// The process id of a backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BackendId(pub i32);

impl BackendId {
    /// Only the private server's backends are processes of this machine.
    pub fn pid(self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.0)
    }
}
