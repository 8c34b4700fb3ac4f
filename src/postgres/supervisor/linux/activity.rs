//! Whether a program has anything left to do just now.

use std::time::{Duration, Instant};

use super::calls::copy_point;
use super::thread::Thread;
use super::tree::Tree;
use crate::postgres::supervisor::state::{State, StateFile};
use crate::util::waiting;

pub struct Activity {
    /// The processor time at which it was found asleep, unless it has been given work since.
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

    /// Lets it run for a moment, and returns whether every thread then waits. A thread that has stopped
    /// for the supervisor is dealt with, and does not count as waiting.
    ///
    /// The threads are read one after another, so one that has been read could be woken by one that
    /// has not. But the waker would use processor time, and that is compared before and after.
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

/// A state that cannot be read counts as running, lest a busy program pass for a stuck one.
fn is_running(thread: &mut Thread) -> bool {
    let file = thread
        .state
        .get_or_insert_with(|| StateFile::open(thread.process, thread.id));
    matches!(file.read(), State::Running | State::Unknown)
}
