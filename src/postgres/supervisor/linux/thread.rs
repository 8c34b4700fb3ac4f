//! What the supervisor knows of one traced thread.
//!
//! A `Tree` has a `Thread` for each, from its creation until its end is reported. A process is represented
//! by its *leader*, the main thread, whose id is the process id.

use nix::unistd::Pid;

use super::arch::Registers;
use super::calls::AfterCall;
use super::clock::Nanos;
use crate::postgres::supervisor::state::StateFile;

pub struct Thread {
    pub id: Pid,
    pub process: Pid,
    /// The process that made its process.
    pub parent: Option<Pid>,
    /// The call whose end the supervisor must see, with the registers as they were at its start.
    pub call: Option<(Registers, AfterCall)>,
    /// The deadline of a wait that a signal has cut short, and that the kernel is about to restart.
    pub interrupted_wait: Option<Nanos>,
    /// Set while the thread is kept stopped for a template. These are the registers with which it
    /// continues.
    pub held: Option<Registers>,
    pub state: Option<StateFile>,
}

impl Thread {
    pub fn new(id: Pid, process: Pid, parent: Option<Pid>) -> Self {
        Self {
            id,
            process,
            parent,
            call: None,
            interrupted_wait: None,
            held: None,
            state: None,
        }
    }

    pub fn child(&self, id: Pid, is_same_process: bool) -> Self {
        match is_same_process {
            true => Self::new(id, self.process, self.parent),
            false => Self::new(id, id, Some(self.process)),
        }
    }

    pub fn is_leader(&self) -> bool {
        self.id == self.process
    }
}
