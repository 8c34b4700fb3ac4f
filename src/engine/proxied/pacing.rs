//! Decides how far the clock moves while every program sleeps, and how long to wait for a job to change.
//!
//! Normally the clock goes from one timer to the next. That would be too slow for hours of idle polling, so
//! `timers.rs` picks the timers that may fire late. The clock passes those in *strides*: jumps that grow
//! while nothing changes. Such a timer fires when the stride ends, and all others still fire on time. To
//! its thread a stride looks like a stall, which could also happen in production. What is lost is the polls
//! in between.
//!
//! An event loop shows only the first of its timers, so a stride can pass a cron tick unseen, and cron
//! libraries skip a tick that is a second late. So strides also stop just after each whole minute, or after
//! a longer period when `next_cron_tick` allows it.

use super::timers::{Sleep, Timers};
use crate::model::Millis;
use crate::model::value::Timestamp;

/// The shortest wait before a job counts as stuck. Libraries may look for lost jobs only once an hour.
const MIN_PATIENCE: Millis = Millis::secs(2 * 3600);
/// A job that is queued may be waiting out a long backoff, so it gets this long.
pub const PATIENCE_FOR_QUEUED_JOBS: Millis = Millis::secs(7 * 24 * 3600);

/// Each stride is this many times as long as the last.
const GROWTH: i64 = 4;
const MINUTE: Millis = Millis::secs(60);
/// For this long after a change, strides stop at every minute, so that any hourly tick is met once.
const EVERY_MINUTE_FOR: Millis = Millis::secs(65 * 60);
/// After that, or while waiting for a known deadline, strides stop only at multiples of one of these.
const CRON_PERIODS: [Millis; 3] = [Millis::secs(3600), Millis::secs(900), Millis::secs(300)];
/// A tick that is set for a whole minute falls due within this much of it, and is not yet skipped.
const AFTER_TICK: Millis = Millis(900);

pub struct Pacing {
    lease: Millis,
    last_change: Millis,
    /// Someone has extended a lease since `last_change`.
    pub has_seen_renewal: bool,
    stride: Millis,
    /// When the present stride ends, and the sleeps that are put off until then.
    put_off: (Millis, Vec<Sleep>),
    pub timers: Timers,
    /// When a reaper's next pass, or the replacement of the last worker, is due.
    pub reaper: Restart,
    pub replacement: Restart,
}

/// When to start a program again: at once after each change, and then at doubling intervals. It stands in
/// for a process supervisor or cron.
#[derive(Clone, Copy)]
pub struct Restart {
    pub due: Millis,
    interval: Millis,
}

/// What the running actors are doing.
#[derive(Clone, Copy)]
pub struct Workload {
    /// Someone is in the middle of a job, a transaction or a task.
    pub is_at_work: bool,
    /// Someone holds a lease that it may have to renew in time.
    pub has_live_lease: bool,
    /// A lease will end, or a job fall due, at a known time.
    pub has_deadline: bool,
}

impl Restart {
    pub fn note_start(&mut self, now: Millis) {
        self.due = now + self.interval;
        self.interval = self.interval * 2;
    }
}

impl Pacing {
    pub fn new(lease: Millis, now: Millis) -> Self {
        let restart = Restart {
            due: now,
            interval: lease,
        };
        Self {
            lease,
            last_change: now,
            has_seen_renewal: false,
            stride: Millis::ZERO,
            put_off: (now, Vec::new()),
            timers: Timers::default(),
            reaper: restart,
            replacement: restart,
        }
    }

    pub fn reset(&mut self, now: Millis) {
        self.timers.note_change();
        *self = Self {
            timers: std::mem::take(&mut self.timers),
            ..Self::new(self.lease, now)
        };
    }

    /// The time to which the clock should move next, or `None` if no program has a timer. `origin` is the
    /// date at which the run began.
    pub fn next_time(
        &mut self,
        now: Millis,
        origin: Timestamp,
        sleeps: &[Sleep],
        workload: Workload,
    ) -> Option<Millis> {
        self.timers.note_sleeps(sleeps, now);
        let is_last_chance = self.quiet_for(now) > self.patience();
        let may_be_late = |sleep: &Sleep| {
            self.timers.may_be_late(sleep, workload.is_at_work)
                && !(is_last_chance && self.timers.may_be_counting(sleep))
        };
        let (late, on_time): (Vec<_>, Vec<_>) = sleeps.iter().cloned().partition(may_be_late);
        let first = |sleeps: &[Sleep]| sleeps.iter().map(|sleep| sleep.deadline).min();

        let stride_end = first(&late).map(|first| match self.put_off.0 {
            end if end > now => end.max(first),
            _ => self.begin_stride(now, first, origin, workload),
        });
        let to = [stride_end, first(&on_time)].into_iter().flatten().min()?;
        let to = to.max(now + Millis::ONE);
        // If the stride only reaches the first timer, which may be a distant one such as a request's
        // timeout, do not keep it: polls that begin meanwhile must not be put off until then.
        let end = stride_end.filter(|end| Some(*end) != first(&late));
        self.put_off = (end.unwrap_or(now), late);

        // A program that polls without a pause has no timer to fire, and has polled by now.
        for sleep in sleeps.iter().filter(|sleep| sleep.thread.is_none()) {
            self.timers.note_wake(sleep, to, true);
        }
        Some(to)
    }

    /// Returns the stride's end. `first` is the earliest deadline of the timers that may be late.
    fn begin_stride(
        &mut self,
        now: Millis,
        first: Millis,
        origin: Timestamp,
        workload: Workload,
    ) -> Millis {
        let quiet = self.quiet_for(now);
        let needs_heartbeats =
            workload.has_live_lease || self.has_seen_renewal && workload.has_deadline;
        let longest = match () {
            // Heartbeats must come often enough that a live worker keeps its lease, and that an idle one is
            // not taken for dead.
            _ if needs_heartbeats => self.lease / 3,
            _ if quiet > self.patience() => quiet / 2,
            // The clock stops at the deadline in any case.
            _ if workload.has_deadline => self.patience(),
            _ => (self.lease / 4).max((quiet / 2).min(MINUTE)),
        };

        self.stride = (self.stride.max(first - now) * GROWTH).min(longest);
        let tick = self.next_cron_tick(now, origin, workload);
        (now + self.stride).min(tick).max(first)
    }

    /// Whether some program may be in a loop that rescues jobs only on every Nth sleep. No job can be
    /// called stuck until that loop has had its turn.
    pub fn awaits_counting_loop(&mut self, now: Millis, sleeps: &[Sleep]) -> bool {
        self.timers.note_sleeps(sleeps, now);
        sleeps
            .iter()
            .any(|sleep| self.timers.may_be_counting(sleep))
    }

    pub fn is_put_off(&self, sleep: &Sleep, now: Millis) -> bool {
        now < self.put_off.0 && self.put_off.1.contains(sleep)
    }

    /// Call when the clock goes somewhere other than [`Self::next_time`], so that every timer that is due
    /// there fires.
    pub fn end_stride(&mut self) {
        self.put_off = Default::default();
    }

    /// The next time at which a stride must stop for a cron tick that the lab cannot see.
    fn next_cron_tick(&self, now: Millis, origin: Timestamp, workload: Workload) -> Millis {
        let quiet = self.quiet_for(now);
        let may_skip_minutes =
            !workload.has_live_lease && (workload.has_deadline || quiet > EVERY_MINUTE_FOR);
        let period = CRON_PERIODS
            .into_iter()
            .find(|period| may_skip_minutes && *period <= self.stride)
            .unwrap_or(MINUTE);

        // Once patience has run out, strides last for hours. Only the last tick within one is played.
        let from = match quiet > self.patience() {
            true => now + (self.stride - period).max(Millis::ZERO),
            false => now,
        };
        let date = Millis(origin.plus(from - AFTER_TICK).0 / 1000);
        from + period - Millis(date.0.rem_euclid(period.0))
    }

    pub fn quiet_for(&self, now: Millis) -> Millis {
        now - self.last_change
    }

    /// How long to wait for a job to change before `progress` is broken.
    pub fn patience(&self) -> Millis {
        (self.lease * 10).max(MIN_PATIENCE)
    }
}
