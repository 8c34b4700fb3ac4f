//! How far the clock moves while everyone sleeps, and how long a job may stand still.
//!
//! The clock goes from one timer to the next, so that none is late. But a lease of hours holds
//! thousands of polls, so once nothing has changed for a number of timers, it takes growing strides.
//! To a program that is a short stall, after which its overdue timers fire.

use std::time::{Duration, Instant};

use crate::model::Millis;

/// Libraries look for lost jobs on timers of their own, of minutes or an hour.
const MIN_PATIENCE: Millis = Millis::secs(2 * 3600);
/// A cron library may pass over a tick that is a minute old.
const MAX_IDLE_STRIDE: Millis = Millis::secs(30);

/// How many timers fire on time after a change. Work may be a long row of short sleeps.
const EXACT_TIMERS_AT_WORK: u32 = 1000;
const EXACT_TIMERS: u32 = 64;
/// A timer that leads to a statement counts for this many, and one that leads only to a poll for more.
const STATEMENT_WEIGHT: u32 = 16;
const POLL_WEIGHT_AT_WORK: u32 = 125;

/// How much real time the timers that the lab cannot move get before a jump: while someone works,
/// while a job waits for a poll, and otherwise.
const REAL_WAIT_AT_WORK: Duration = Duration::from_secs(10);
const REAL_WAIT_FOR_POLL: Duration = Duration::from_secs(6);
const REAL_WAIT: Duration = Duration::from_millis(60);

pub struct Pacing {
    lease: Millis,
    last_change: Millis,
    /// The weighted count of timers since then.
    timers: u32,
    stride: Millis,
    /// Whether all the statements since the last timer were polls, if there were any.
    has_only_polled: Option<bool>,
    /// The jumps since a job changed or a deadline passed, and when the last was made.
    jumps: u32,
    last_jump: Instant,
    /// When a reaper's next pass, or the replacement of the last worker, is due.
    pub reaper: Restart,
    pub replacement: Restart,
}

/// Starts a program after each change, and then at doubling intervals, as a supervisor or cron would.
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
    /// A job is neither held nor waiting for a known time, and a worker has yet to poll for it.
    pub awaits_poll: bool,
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
            timers: 0,
            stride: Millis::ZERO,
            has_only_polled: None,
            jumps: 0,
            last_jump: Instant::now(),
            reaper: restart,
            replacement: restart,
        }
    }

    pub fn reset(&mut self, now: Millis) {
        *self = Self::new(self.lease, now);
    }

    pub fn note_statement(&mut self, is_poll: bool) {
        *self.has_only_polled.get_or_insert(true) &= is_poll;
    }

    /// Where the clock goes next, given the `timer` that is due first.
    pub fn next_time(&mut self, now: Millis, timer: Option<Millis>, workload: Workload) -> Millis {
        self.timers += match self.has_only_polled.take() {
            None => 1,
            Some(true) if workload.is_at_work => POLL_WEIGHT_AT_WORK,
            Some(_) => STATEMENT_WEIGHT,
        };
        let exact = if workload.is_at_work {
            EXACT_TIMERS_AT_WORK
        } else {
            EXACT_TIMERS
        };
        let gap = timer
            .map_or(self.patience(), |timer| timer - now)
            .max(Millis::ONE);
        if self.timers <= exact {
            return now + gap;
        }

        // A live worker must not lose its lease, nor an idle one look dead, for want of a heartbeat.
        let longest = match workload.has_live_lease {
            true => self.lease / 3,
            false => (self.lease / 4).max((self.quiet_for(now) / 8).min(MAX_IDLE_STRIDE)),
        };
        self.stride = (self.stride.max(gap) * 2).min(longest);
        now + gap.max(self.stride)
    }

    /// Whether timers that the lab cannot move should get more real time before the next jump.
    pub fn awaits_real_timers(&self, workload: Workload) -> bool {
        let wait = match self.jumps {
            0 if workload.is_at_work => REAL_WAIT_AT_WORK.min(self.lease.to_duration()),
            0 | 1 if workload.awaits_poll => REAL_WAIT_FOR_POLL,
            _ => REAL_WAIT,
        };
        self.last_jump.elapsed() < wait
    }

    /// Where the clock goes next beside such timers. Each jump costs real time, so there are few.
    pub fn next_time_beside_real_timers(&mut self, now: Millis) -> Millis {
        self.stride = (self.stride * 2).max(self.lease + Millis::ONE);
        now + self.stride
    }

    pub fn note_jump(&mut self) {
        self.jumps += 1;
        self.last_jump = Instant::now();
    }

    pub fn quiet_for(&self, now: Millis) -> Millis {
        now - self.last_change
    }

    /// How long to wait for a job to change before `progress` is broken.
    pub fn patience(&self) -> Millis {
        (self.lease * 10).max(MIN_PATIENCE)
    }
}
