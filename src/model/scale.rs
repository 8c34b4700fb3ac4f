//! A change of pace: from a run with one length of lease to a run with another.

use super::time::Millis;
use crate::util::limits;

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

    /// Rounds away from zero, so that "just past a deadline" stays past it, and "on" never turns "off".
    pub fn time(self, time: Millis) -> Millis {
        if self.changes_nothing() || time >= Millis::NEVER {
            return time;
        }

        let product = u128::from(time.0.unsigned_abs()) * self.to.0 as u128;
        let size = product.div_ceil(self.from.0 as u128);
        Millis(size.min(Millis::NEVER.0 as u128) as i64) * time.0.signum()
    }

    /// As [`Self::time`], but no longer than a file may say, so that it can be read back.
    pub fn duration(self, span: Millis) -> Millis {
        let longest = Millis::secs(limits::DURATION_DAYS * 86_400);
        self.time(span).clamp(Millis::ZERO - longest, longest)
    }
}
