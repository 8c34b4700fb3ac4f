//! Time in a run, in whole milliseconds.
//!
//! `Millis` is time on the database's clock, which is usually simulated. It is a separate type from
//! `Duration` so that it is not mixed up with the real time that the lab waits for. It parses from and
//! prints as the text that files and flags use, such as `1.5s` or `200ms`.

use std::fmt;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::limits;

/// A span of database time, or a moment counted from the start of the run.
/// Arithmetic saturates, so no number in a file can overflow it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Millis(pub i64);

impl Millis {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);
    /// Later than any run lasts; stands for PostgreSQL's `infinity`.
    pub const NEVER: Self = Self(1 << 52);

    /// The longest duration that a file or a flag may give.
    pub const MAX_DURATION: Self = Self::secs(limits::DURATION_DAYS * 86_400);

    pub const fn secs(secs: i64) -> Self {
        Self(secs * 1000)
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub fn to_duration(self) -> Duration {
        Duration::from_millis(self.0.max(0) as u64)
    }

    /// The first multiple of `tick` after this moment.
    pub fn next_tick(self, tick: Self) -> Self {
        tick * (self.0.div_euclid(tick.0) + 1)
    }

    /// Rounds up to 1, 2, 5, 10, 20, 50 and so on, for the distance between the marks on an axis.
    pub fn round_up(self) -> Self {
        let round =
            (0..18).flat_map(|power| [1, 2, 5].map(|digit| Self(digit * 10_i64.pow(power))));
        round
            .into_iter()
            .find(|round| *round >= self)
            .unwrap_or(self)
    }

    /// Formats the time as a clock shows it: "2.50s", "4:00:01".
    pub fn stamp(self) -> String {
        match self.0 / 1000 {
            ..1000 => format!("{:.2}s", (self.0 / 10) as f64 / 100.0),
            _ => self.on_clock(),
        }
    }

    /// Hours, minutes and seconds: "0:16:40".
    pub fn on_clock(self) -> String {
        let secs = self.0 / 1000;
        format!("{}:{:02}:{:02}", secs / 3600, secs / 60 % 60, secs % 60)
    }

    /// Like [`FromStr`], but refuses zero.
    pub fn parse_positive(text: &str) -> Result<Self, String> {
        Some(text.parse()?)
            .filter(|span| *span > Self::ZERO)
            .ok_or("it must be longer than 0s".into())
    }

    /// Like [`FromStr`], but takes a sign.
    pub fn parse_signed(text: &str) -> Result<Self, String> {
        match text.strip_prefix('-') {
            Some(rest) => rest.parse().map(|span: Self| Self(-span.0)),
            None => text.trim_start_matches('+').parse(),
        }
    }
}

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX))
    }
}

impl FromStr for Millis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = crate::util::text::clip(text, 40);
        let duration =
            humantime::parse_duration(text.trim().to_lowercase().as_str()).map_err(|_| {
                format!("`{shown}` is not a duration; write it like 1.5s, 200ms or 1m 30s")
            })?;
        if duration.subsec_nanos() % 1_000_000 != 0 {
            return Err(format!(
                "`{shown}` is finer than the clock, which counts whole milliseconds"
            ));
        }
        let span = Self::from(duration);
        if span > Self::MAX_DURATION {
            return Err(format!(
                "`{shown}` is longer than the limit of {} days",
                limits::DURATION_DAYS
            ));
        }
        Ok(span)
    }
}

/// The shortest form that parses back: "200ms", "2.5s", "4h".
impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0 => write!(f, "0s"),
            ms if ms % 3_600_000 == 0 => write!(f, "{}h", ms / 3_600_000),
            ms if ms % 60_000 == 0 => write!(f, "{}m", ms / 60_000),
            ms @ -999..=999 => write!(f, "{ms}ms"),
            _ => write!(f, "{}s", self.as_secs_f64()),
        }
    }
}

impl Add for Millis {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Millis {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Millis {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Millis {
    type Output = Self;
    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<i64> for Millis {
    type Output = Self;
    fn div(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_span_has_many_spellings() {
        for text in [
            "1.5s",
            "1.5 s",
            "1500ms",
            "1s 500ms",
            "1S500MS",
            " 1.5 seconds ",
        ] {
            assert_eq!(text.parse(), Ok(Millis(1500)), "{text}");
        }
        assert_eq!(Millis::parse_signed("-2s"), Ok(Millis(-2000)));
    }

    #[test]
    fn doubtful_spans_are_refused() {
        for text in ["15", "1,5s", "-1s", "1us", "100years", ""] {
            assert!(text.parse::<Millis>().is_err(), "{text}");
        }
    }
}
