//! How far the clock jumps while every worker sleeps, and how long to wait for a job to change before `progress` is broken.

use crate::model::Millis;

/// Libraries look for lost jobs on timers of their own, of minutes or an hour.
const MIN_PATIENCE: Millis = Millis::secs(2 * 3600);
const MIN_LONG_STRIDE: Millis = Millis::secs(600);

pub struct ClockBackoff {
    lease: Millis,
    stride: Millis,
    /// When a job last changed, or a worker came.
    last_news: Millis,
    /// The jumps since then.
    pub strides: u32,
}

impl ClockBackoff {
    pub fn new(lease: Millis, now: Millis) -> Self {
        Self {
            lease,
            stride: (lease / 16).clamp(Millis::ONE, Millis::secs(1)),
            last_news: now,
            strides: 0,
        }
    }

    pub fn reset(&mut self, now: Millis) {
        *self = Self::new(self.lease, now);
    }

    /// Each is twice the last. One who `is_at_work` gets the time to renew its lease, for a few leases.
    pub fn next_stride(&mut self, now: Millis, is_at_work: bool) -> Millis {
        let longest = match is_at_work && self.quiet_for(now) < self.lease * 4 {
            true => self.lease / 4,
            false => self.lease.max(MIN_LONG_STRIDE),
        };
        let stride = self.stride.min(longest).max(Millis::ONE);

        self.stride = stride * 2;
        self.strides += 1;
        stride
    }

    pub fn quiet_for(&self, now: Millis) -> Millis {
        now - self.last_news
    }

    /// How long a queue gets to show a sign of life.
    pub fn patience(&self) -> Millis {
        (self.lease * 10).max(MIN_PATIENCE)
    }
}
