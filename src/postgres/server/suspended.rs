//! One of the private server's processes, kept from running.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The process resumes when this is dropped. It must be asleep when it is suspended, or it might
/// hold an internal lock that every other backend needs.
pub struct Suspended(Pid);

impl Suspended {
    pub(in crate::postgres) fn new(pid: i32) -> Self {
        let pid = Pid::from_raw(pid);
        _ = kill(pid, Signal::SIGSTOP);
        Self(pid)
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        _ = kill(self.0, Signal::SIGCONT);
    }
}
