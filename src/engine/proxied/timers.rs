//! Decides which of the programs' timers may fire late.
//!
//! A lease of hours holds thousands of polls, and playing each would make a search too slow. But a
//! timer that fires late can change what a program does. So a timer is on time until it has been
//! seen to repeat to no effect: it has fired several times since any job last changed.
//!
//! The lab knows a timer by its actor and its length, since a shell starts a new process for each
//! sleep, and an event loop has one thread for all of its timers.

use std::collections::HashMap;

use nix::unistd::Pid;

use crate::model::{ActorName, Millis};

/// How often a timer must lead to a statement to no effect. Fewer are enough once that is its habit.
const POLLS: u32 = 4;
const POLLS_AS_BEFORE: u32 = 2;
/// Work may be a long row of steps, each with a sleep and a statement.
const STATEMENTS_AT_WORK: u32 = 64;
/// For a thread that counts its sleeps, whose every statement comes later for each late timer.
const COUNTED_ROUNDS: u32 = 16;
/// How often in a row a timer must lead to nothing at all. A loop may act only on every hundredth.
const SILENT_WAKES: u32 = 256;
const SILENT_WAKES_AT_WORK: u32 = 1000;

/// A sleep that has not ended yet.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Sleep {
    pub actor: ActorName,
    /// `None` for a program that polls without sleeping at all.
    pub thread: Option<Pid>,
    pub deadline: Millis,
}

/// An actor, and a length of sleep to within about a third.
type TimerId = (ActorName, i64);

#[derive(Default)]
pub struct Timers {
    /// The timer of each sleep that was pending when the clock last moved.
    pending: HashMap<Sleep, TimerId>,
    repeats: HashMap<TimerId, Repeats>,
    threads: HashMap<Pid, Thread>,
    /// Since the last change, someone has sent a statement that is no poll.
    has_worked: bool,
}

/// What a timer has done since a job last changed.
#[derive(Default)]
struct Repeats {
    with_statement: u32,
    silent_in_a_row: u32,
    /// It was seen to poll to no effect before that change too.
    is_known_poll: bool,
}

#[derive(Default)]
struct Thread {
    last_statement: Option<Millis>,
    /// The longest time between two of its statements while its timers were on time.
    usual_gap: Option<Millis>,
    was_late: bool,
    /// It goes by the number of its sleeps and not by the clock, as in "every sixtieth time round".
    counts_sleeps: bool,
}

impl Timers {
    /// A job has changed, so each timer may have something new to do.
    pub fn note_change(&mut self) {
        self.has_worked = false;
        for repeats in self.repeats.values_mut() {
            repeats.is_known_poll |= repeats.with_statement >= POLLS;
            repeats.with_statement = 0;
            // A timer that has been silent for that long is no loop that is about to act.
            if repeats.silent_in_a_row < SILENT_WAKES {
                repeats.silent_in_a_row = 0;
            }
        }
    }

    pub fn note_statement(&mut self, is_poll: bool) {
        self.has_worked |= !is_poll;
    }

    /// Call before the clock moves, with every sleep of the running actors.
    pub fn note_sleeps(&mut self, sleeps: &[Sleep], now: Millis) {
        self.pending.retain(|sleep, _| sleeps.contains(sleep));
        for sleep in sleeps {
            let length = (sleep.deadline - now).0.max(1);
            let dropped_bits = length.ilog2().saturating_sub(1);
            let id = || (sleep.actor.clone(), length >> dropped_bits << dropped_bits);
            self.pending.entry(sleep.clone()).or_insert_with(id);
        }
    }

    /// A sleep has ended at the time `now`, and its program has run until it slept again.
    pub fn note_wake(&mut self, sleep: &Sleep, now: Millis, has_sent: bool) {
        let Some(id) = self.pending.remove(sleep) else {
            return;
        };
        let repeats = self.repeats.entry(id).or_default();
        match has_sent {
            true => {
                (repeats.with_statement, repeats.silent_in_a_row) = (repeats.with_statement + 1, 0)
            }
            false => repeats.silent_in_a_row += 1,
        }

        let Some(thread) = sleep.thread else { return };
        let thread = self.threads.entry(thread).or_default();
        let gap = thread.last_statement.map(|last| now - last);
        // The commits of other actors move the clock by a few milliseconds, which is not being late.
        thread.was_late |= now - sleep.deadline > Millis(50);
        if has_sent {
            if !std::mem::take(&mut thread.was_late) {
                thread.usual_gap = thread.usual_gap.max(gap);
            }
            thread.last_statement = Some(now);
        } else if let Some((gap, usual)) = gap.zip(thread.usual_gap) {
            // Had it gone by the clock, its statement would have been overdue.
            thread.counts_sleeps |= thread.was_late && gap > usual * 3 / 2;
        }
    }

    pub fn may_be_late(&self, sleep: &Sleep, is_at_work: bool) -> bool {
        let Some(repeats) = self.pending.get(sleep).and_then(|id| self.repeats.get(id)) else {
            return false;
        };
        let thread = sleep.thread.and_then(|thread| self.threads.get(&thread));

        let statements = match thread {
            Some(thread) if thread.counts_sleeps => COUNTED_ROUNDS,
            _ if is_at_work && self.has_worked => STATEMENTS_AT_WORK,
            _ if repeats.is_known_poll => POLLS_AS_BEFORE,
            _ => POLLS,
        };
        let silent = match is_at_work {
            true => SILENT_WAKES_AT_WORK,
            false => SILENT_WAKES,
        };
        repeats.with_statement >= statements || repeats.silent_in_a_row >= silent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One thread that sleeps over and over, and the lab's clock.
    #[derive(Default)]
    struct Loop {
        timers: Timers,
        now: Millis,
    }

    impl Loop {
        fn begin(&mut self, length: i64) -> Sleep {
            let sleep = Sleep {
                actor: "A".into(),
                thread: Some(Pid::from_raw(7)),
                deadline: self.now + Millis(length),
            };
            self.timers
                .note_sleeps(std::slice::from_ref(&sleep), self.now);
            sleep
        }

        fn sleep(&mut self, length: i64, late_by: i64, has_sent: bool) {
            let sleep = self.begin(length);
            self.now = sleep.deadline + Millis(late_by);
            self.timers.note_wake(&sleep, self.now, has_sent);
        }

        fn may_be_late(&mut self, length: i64) -> bool {
            let sleep = self.begin(length);
            self.timers.may_be_late(&sleep, false)
        }
    }

    #[test]
    fn a_poll_may_be_late_once_it_has_repeated_but_not_just_after_a_change() {
        let mut thread = Loop::default();
        assert!(!thread.may_be_late(1000));

        (0..10).for_each(|_| thread.sleep(1000, 0, true));
        assert!(thread.may_be_late(1000));
        assert!(!thread.may_be_late(60_000), "this timer has never fired");

        thread.timers.note_change();
        assert!(!thread.may_be_late(1000));
    }

    #[test]
    fn a_loop_that_acts_on_every_sixtieth_sleep_keeps_its_pace() {
        let mut thread = Loop::default();
        for round in 1..=240 {
            assert!(!thread.may_be_late(500), "sleep {round}");
            thread.sleep(500, 0, round % 60 == 0);
        }

        thread.sleep(500, 60_000, false);
        assert!(!thread.may_be_late(500));
    }

    #[test]
    fn a_loop_that_looks_at_the_clock_may_go_on_being_late() {
        let mut thread = Loop::default();
        (1..=240).for_each(|round| thread.sleep(500, 0, round % 60 == 0));

        thread.sleep(500, 60_000, true);
        assert!(thread.may_be_late(500));
    }
}
