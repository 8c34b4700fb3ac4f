//! How much real time counts on the clock of a run with real workers.
//!
//! Normally none does: the clock moves by a millisecond at each commit, and otherwise only while
//! every program sleeps. So a run repeats, however busy the machine is. The exception is a program or a
//! statement that computes for long without a pause, since its leases and timeouts must still run out.

use std::time::Instant;

use crate::model::Millis;

pub struct RealTime {
    counted_until: Instant,
}

impl RealTime {
    pub fn start() -> Self {
        Self {
            counted_until: Instant::now(),
        }
    }

    /// The real time since the last call if someone is computing, and otherwise zero.
    pub fn take(&mut self, is_someone_computing: bool) -> Millis {
        if !is_someone_computing {
            *self = Self::start();
            return Millis::ZERO;
        }
        let passed = Millis::from(self.counted_until.elapsed());
        self.counted_until += passed.to_duration();
        passed
    }
}
