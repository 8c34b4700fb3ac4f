//! Converts times from a run with one length of lease to a run with another.
//!
//! Some designs fix their lease in their SQL. To play a scenario under such a design, or to compare the
//! two runs, all times are scaled by the ratio of the two leases.

use super::time::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeScale {
    from: Millis,
    to: Millis,
}

impl Default for TimeScale {
    fn default() -> Self {
        Self::between(Millis::ONE, Millis::ONE)
    }
}

impl TimeScale {
    /// The scale that turns `from` into `to`.
    pub fn between(from: Millis, to: Millis) -> Self {
        Self {
            from: from.max(Millis::ONE),
            to: to.max(Millis::ONE),
        }
    }

    pub fn inverse(self) -> Self {
        Self::between(self.to, self.from)
    }

    pub fn changes_nothing(self) -> bool {
        self.from == self.to
    }

    /// Scales a time. It rounds away from zero, so that a time just past a deadline stays past it,
    /// and a small interval never becomes zero, which would mean off.
    pub fn time(self, time: Millis) -> Millis {
        if self.changes_nothing() || time >= Millis::NEVER {
            return time;
        }

        let product = u128::from(time.0.unsigned_abs()) * self.to.0 as u128;
        let size = product.div_ceil(self.from.0 as u128);
        Millis(size.min(Millis::NEVER.0 as u128) as i64) * time.0.signum()
    }

    /// Like [`Self::time`], but capped at the longest duration that a file may hold, so that a scaled
    /// scenario can be saved and read back.
    pub fn duration(self, span: Millis) -> Millis {
        self.time(span)
            .clamp(Millis::MAX_DURATION * -1, Millis::MAX_DURATION)
    }
}
