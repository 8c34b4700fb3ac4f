//! What the supervisor can do with a system call that it has trapped.
//!
//! `Tree::begin_call` gives each trapped `Call` to the handlers, and carries out the `Outcome` that one of
//! them returns. After `Outcome::Change` the thread stops again when the call returns, and `Tree::end_call`
//! does what its `AfterCall` says.

use nix::errno::Errno;
use nix::unistd::Pid;

use super::super::clock::{Nanos, SECOND};
use super::super::memory;

/// A trapped call, and who makes it.
#[derive(Clone, Copy)]
pub struct Call {
    pub thread: Pid,
    pub process: Pid,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub enum Outcome {
    /// The kernel makes the call as it is.
    Proceed,
    /// The call is not made, and has this result.
    Answer(i64),
    /// The kernel makes the call with these arguments. The original arguments are restored afterwards.
    Change([u64; 6], AfterCall),
    /// The thread stays stopped, and makes the call later.
    Hold,
}

/// What is left to do when a call has ended.
#[derive(Clone, Copy)]
pub enum AfterCall {
    Nothing,
    EndWait(Wait),
    MoveRandomDevice,
    NoteTimerFile,
    NoteSocketPair,
}

/// A wait whose timeout the supervisor has taken over.
#[derive(Clone, Copy)]
pub struct Wait {
    pub deadline: Nanos,
    /// Whether it lasts less than a millisecond, which is the lab's smallest step of time.
    pub is_short: bool,
    pub is_fired: bool,
}

impl Outcome {
    pub fn error(error: Errno) -> Self {
        Self::Answer(-(error as i64))
    }
}

impl Call {
    /// Its arguments, with one of them replaced.
    pub fn with(&self, argument: usize, value: u64) -> [u64; 6] {
        let mut arguments = self.arguments;
        arguments[argument] = value;
        arguments
    }

    /// Reads seconds and a fraction. Returns `None` for a time that the kernel would reject.
    pub fn read_time(&self, address: u64, unit: Unit) -> nix::Result<Option<Nanos>> {
        let [seconds, fraction] = memory::read_words(self.thread, address)?.map(|word| word as i64);
        let fraction = fraction.saturating_mul(unit as Nanos);
        let is_valid = seconds >= 0 && (0..SECOND).contains(&fraction);
        Ok(is_valid.then(|| seconds.saturating_mul(SECOND).saturating_add(fraction)))
    }

    /// Does nothing for a null address.
    pub fn write_time(&self, address: u64, unit: Unit, time: Nanos) -> nix::Result<()> {
        let words = [time / SECOND, time % SECOND / unit as Nanos].map(|word| word as u64);
        match address {
            0 => Ok(()),
            _ => memory::write_words(self.thread, address, &words),
        }
    }
}

/// The unit of the fraction of a second: a `timespec` has the first, and a `timeval` the second.
#[derive(Clone, Copy)]
pub enum Unit {
    Nanos = 1,
    Micros = 1000,
}
