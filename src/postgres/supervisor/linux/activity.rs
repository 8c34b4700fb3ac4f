//! Tells whether every thread of a program is asleep.
//!
//! The lab moves a program's bytes, and moves the clock, only while the program sleeps. A wrong "asleep"
//! would make a run depend on how busy the machine is, so when in doubt the answer is "awake".
//! `Supervised::run_for_a_moment` asks `Activity::falls_asleep`, which reads each thread's state in
//! `/proc`.

use std::time::{Duration, Instant};

use super::calls::copy_point;
use super::thread::Thread;
use super::tree::Tree;
use crate::postgres::supervisor::state::{State, StateFile};
use crate::util::waiting;

pub struct Activity {
    /// The program's processor time when it was found asleep, or `None` if it has been given work since.
    /// While that time is unchanged no thread has run, so the states need not be read again.
    asleep_at: Option<Duration>,
    /// When it was last given work, or let past a stop.
    woken_at: Instant,
}

impl Activity {
    pub fn new() -> Self {
        Self {
            asleep_at: None,
            woken_at: Instant::now(),
        }
    }

    /// Call after sending it bytes or a signal: a thread may be ready to run and not yet have run.
    pub fn expect_work(&mut self) {
        *self = Self::new();
    }

    /// Lets the program run for a moment, and returns whether every thread then waits. A thread that has
    /// stopped for the supervisor is handled, and does not count as waiting.
    ///
    /// The threads' states are read one after another, so a thread that was read as asleep could be woken
    /// by one that is read later. But the waker would use processor time, so that is compared before and
    /// after.
    pub fn falls_asleep(&mut self, tree: &mut Tree) -> bool {
        if self
            .asleep_at
            .is_some_and(|time| time == processor_time(tree))
        {
            return true;
        }
        waiting::give_way(self.woken_at.elapsed());
        if tree.handle_stops() {
            self.expect_work();
            return false;
        }

        let before = processor_time(tree);
        let is_awake = tree.threads.iter_mut().any(is_running)
            || tree.handle_stops()
            || processor_time(tree) != before;
        self.asleep_at = (!is_awake).then_some(before);
        !is_awake
    }
}

pub fn processor_time(tree: &Tree) -> Duration {
    tree.processes().map(copy_point::processor_time).sum()
}

/// A state that cannot be read counts as running, so that a busy program is not mistaken for a stuck one.
fn is_running(thread: &mut Thread) -> bool {
    let file = thread
        .state
        .get_or_insert_with(|| StateFile::open(thread.process, thread.id));
    matches!(file.read(), State::Running | State::Unknown)
}
