//! How much real time counts on the clock of a run with real workers.
//!
//! Normally none does: the clock moves by a millisecond at each commit, and otherwise only while
//! every program sleeps. So a run repeats, however busy the machine is.

use std::time::Instant;

use crate::model::Millis;

pub struct Clock {
    /// Some program's timers run in real time, so the clock must too, besides its jumps.
    pub follows_real_time: bool,
    /// False if even the server keeps the real time. A jump must then be waited out.
    pub can_jump: bool,
    counted_until: Instant,
}

impl Clock {
    pub fn new(has_real_timers: bool, can_jump: bool) -> Self {
        Self {
            follows_real_time: has_real_timers || !can_jump,
            can_jump,
            counted_until: Instant::now(),
        }
    }

    /// The real time since the last call, if it counts. It always does while a program computes.
    pub fn take_real_time(&mut self, is_someone_computing: bool) -> Millis {
        if !self.follows_real_time && !is_someone_computing {
            self.skip_real_time();
            return Millis::ZERO;
        }
        let passed = Millis::from(self.counted_until.elapsed());
        self.counted_until += passed.to_duration();
        passed
    }

    /// Leaves out the time for which the run stood still.
    pub fn skip_real_time(&mut self) {
        if self.can_jump {
            self.counted_until = Instant::now();
        }
    }
}
