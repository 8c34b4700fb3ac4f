//! Pauses one of the private server's processes with `SIGSTOP`.
//!
//! When a lock is freed, any of the backends that wait for it may be the first to run. To make the
//! winner repeatable, the lab suspends each backend that waits, and resumes them one at a time. Get a
//! `Suspended` from `Host::suspend`, which never signals a process of the user's server.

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
