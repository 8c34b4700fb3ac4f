//! Decides which of the programs' timers may fire late.
//!
//! A lease of hours holds thousands of polls, and playing each would make a search too slow. But a
//! timer that fires late can change what a program does. So a timer is on time until it has been
//! seen to repeat to no effect: it has fired several times since any job last changed.
//!
//! The lab knows a timer by its actor and its length, since a shell starts a new process for each
//! sleep. An event loop has one thread for all of its timers, and sleeps for whatever is left until the
//! next. So the lab also counts by thread, for any sleep that fits between two of that thread's statements.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use nix::unistd::Pid;

use crate::model::{ActorName, Millis};

/// How many times a timer must lead to a statement, with no job changing, before it may be late.
/// `POLLS_AS_BEFORE` is enough if it already did so before the last change.
const POLLS: u32 = 4;
const POLLS_AS_BEFORE: u32 = 2;
/// Replaces `POLLS` while someone is at work, since a job may be many steps of a sleep and a statement.
const STATEMENTS_AT_WORK: u32 = 64;
/// Replaces `POLLS` for a thread that acts on every Nth sleep. It is higher because each late wake delays
/// that thread's next statement.
const COUNTED_ROUNDS: u32 = 16;
/// How many times in a row a timer must lead to no statement before it may be late. It is high because a
/// loop may act only on every hundredth wake.
const SILENT_WAKES: u32 = 256;
const SILENT_WAKES_AT_WORK: u32 = 1000;
/// Before a job is called stuck, silent timers of these lengths (in milliseconds) get
/// `SILENT_WAKES_BEFORE_STUCK` wakes. An hourly sweep may be 3,600 sleeps of a second.
const COUNTED_LENGTHS: RangeInclusive<i64> = 96..=5000;
const SILENT_WAKES_BEFORE_STUCK: u32 = 4000;

/// A runtime may wake several times for one timer, as Go does. Wakes that are this close count as one.
const SAME_WAKE: Millis = Millis(3);

/// A sleep that has not ended yet.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Sleep {
    pub actor: ActorName,
    /// `None` for a program that polls without sleeping at all.
    pub thread: Option<Pid>,
    pub deadline: Millis,
}

/// Identifies a timer: its actor, and the length of its sleep rounded down to its two highest bits.
type TimerId = (ActorName, i64);

#[derive(Default)]
pub struct Timers {
    /// The timer of each sleep that was pending when the clock last moved.
    pending: HashMap<Sleep, TimerId>,
    repeats: HashMap<TimerId, Repeats>,
    threads: HashMap<Pid, Thread>,
    /// The latest wakes, if they have led to no statement yet.
    silent_wakes: Vec<Wake>,
    /// Since the last change, someone has sent a statement that is no poll.
    has_worked: bool,
}

struct Wake {
    timer: TimerId,
    thread: Option<Pid>,
    time: Millis,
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
    repeats: Repeats,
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
        let of_threads = self.threads.values_mut().map(|thread| &mut thread.repeats);
        for repeats in self.repeats.values_mut().chain(of_threads) {
            repeats.is_known_poll |= repeats.with_statement >= POLLS;
            repeats.with_statement = 0;
            // A timer that has been silent for `SILENT_WAKES` is unlikely to act soon, so it keeps its
            // count.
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
        let next = sleeps.iter().map(|sleep| sleep.deadline).min();
        self.close_silent_wakes(next.unwrap_or(now).max(now));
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
        let (late_by, length) = (now - sleep.deadline, Millis(id.1));
        tracing::debug!(%now, actor = %sleep.actor, thread = ?sleep.thread, %length, %late_by, has_sent, "a timer fired");

        if let Some(thread) = sleep.thread {
            let thread = self.threads.entry(thread).or_default();
            // The commits of other actors move the clock by a few milliseconds, which is not being late.
            thread.was_late |= late_by > Millis(50);
        }
        if !has_sent {
            self.repeats.entry(id.clone()).or_default().silent_in_a_row += 1;
        }
        self.silent_wakes.push(Wake {
            timer: id,
            thread: sleep.thread,
            time: now,
        });
        if has_sent {
            self.note_statement_after_wakes(&sleep.actor, now);
        }
    }

    /// Counts as silent the wakes that are too long ago to be the cause of a later statement.
    fn close_silent_wakes(&mut self, now: Millis) {
        for wake in self
            .silent_wakes
            .extract_if(.., |wake| now - wake.time > SAME_WAKE)
        {
            if let Some(thread) = wake.thread.and_then(|id| self.threads.get_mut(&id)) {
                thread.note_silence(wake.time);
            }
        }
    }

    fn note_statement_after_wakes(&mut self, actor: &ActorName, now: Millis) {
        let wakes = self
            .silent_wakes
            .extract_if(.., |wake| wake.timer.0 == *actor);
        let (timers, threads): (HashSet<_>, HashSet<_>) =
            wakes.map(|wake| (wake.timer, wake.thread)).unzip();

        for timer in timers {
            let repeats = self.repeats.entry(timer).or_default();
            (repeats.with_statement, repeats.silent_in_a_row) = (repeats.with_statement + 1, 0);
        }
        for thread in threads.into_iter().flatten() {
            self.threads.entry(thread).or_default().note_statement(now);
        }
    }

    /// Whether this sleep may belong to a loop that acts only after many sleeps, and has not got there yet.
    pub fn may_be_counting(&self, sleep: &Sleep) -> bool {
        let id = self
            .pending
            .get(sleep)
            .filter(|id| COUNTED_LENGTHS.contains(&id.1));
        let repeats = id.and_then(|id| self.repeats.get(id));
        repeats.is_some_and(|repeats| {
            (SILENT_WAKES..SILENT_WAKES_BEFORE_STUCK).contains(&repeats.silent_in_a_row)
        })
    }

    pub fn may_be_late(&self, sleep: &Sleep, is_at_work: bool) -> bool {
        let Some(id) = self.pending.get(sleep) else {
            return false;
        };
        let thread = sleep.thread.and_then(|thread| self.threads.get(&thread));
        let fitting_thread = thread.filter(|thread| thread.usual_gap >= Some(Millis(id.1)));

        let has_repeated = |repeats: &Repeats| {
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
        };
        self.repeats.get(id).is_some_and(has_repeated)
            || fitting_thread.is_some_and(|thread| has_repeated(&thread.repeats))
    }
}

impl Thread {
    fn note_statement(&mut self, now: Millis) {
        let gap = self.last_statement.replace(now).map(|last| now - last);
        if !std::mem::take(&mut self.was_late) {
            self.usual_gap = self.usual_gap.max(gap);
        }
        self.repeats.with_statement += 1;
    }

    fn note_silence(&mut self, now: Millis) {
        // A thread that read the clock after a late wake would have sent its statement by this time. If it
        // has not, it must be counting its sleeps.
        let gap = self.last_statement.map(|last| now - last);
        let is_overdue = gap
            .zip(self.usual_gap)
            .is_some_and(|(gap, usual)| gap > usual * 3 / 2);
        self.counts_sleeps |= self.was_late && is_overdue;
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
