//! The server's side of a connection.

use std::fs::File;
use std::io::Read;

use super::supervisor::process_state;

/// The process id of a backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BackendId(pub i32);

impl BackendId {
    /// Whether this process of a supervised server is running, or is about to. It stops briefly for the
    /// supervisor as it runs, so one that is `Suspended` counts as running too.
    pub fn is_running(self) -> bool {
        let mut text = [0; 64];
        let length =
            File::open(format!("/proc/{}/stat", self.0)).and_then(|mut stat| stat.read(&mut text));
        matches!(
            process_state(&text[..length.unwrap_or(0)]),
            Some(b'R' | b'D' | b't')
        )
    }

    /// Only the private server's backends are processes of this machine.
    pub fn pid(self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.0)
    }
}
