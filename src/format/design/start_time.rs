//! The `starts` header: the instant at which the simulated clock starts.
//!
//! A design whose SQL depends on the date can write `-- starts: 2026-06-01 23:59:30` to run across
//! midnight. The default is a fixed date, so that runs are repeatable.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;

use crate::model::value::Timestamp;
use crate::util::text;

/// A date and time in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StartTime(DateTime);

impl StartTime {
    pub fn timestamp(self) -> Timestamp {
        let postgres_epoch = DateTime::constant(2000, 1, 1, 0, 0, 0, 0);
        Timestamp(self.0.duration_since(postgres_epoch).as_micros() as i64)
    }
}

impl Default for StartTime {
    fn default() -> Self {
        Self(DateTime::constant(2030, 1, 1, 0, 0, 0, 0))
    }
}

impl FromStr for StartTime {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let shown = text::clip(written, 40);
        let time = match written.parse::<jiff::Timestamp>() {
            Ok(instant) => Offset::UTC.to_datetime(instant),
            // A zone's name would be read and then ignored.
            Err(_) => (written.parse().ok())
                .filter(|_| !written.contains('['))
                .ok_or_else(|| {
                    format!(
                        "`{shown}` is not a date; write it like 2026-06-01 or 2026-06-01 23:59:30"
                    )
                })?,
        };

        if !(1970..3000).contains(&time.year()) {
            return Err(format!("`{shown}` is outside the years 1970 to 2999"));
        }
        if time.subsec_nanosecond() % 1_000_000 != 0 {
            return Err(format!(
                "`{shown}` is finer than the clock, which counts whole milliseconds"
            ));
        }
        Ok(Self(time))
    }
}

/// A form that parses back, and that PostgreSQL reads whatever its `DateStyle`.
impl fmt::Display for StartTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0.date())?;
        if self.0.time() != Time::midnight() {
            write!(f, " {}", self.0.time())?;
        }
        Ok(())
    }
}
