//! Finds out where a program can be copied without the copy holding a stale date.
//!
//! A template is best taken as late as possible, when the program first connects. But an ORM connects
//! only once it has a query to send, and that query may already have the date in it. Every copy would
//! then send the template's date, and a reaper would never see a lease run out.
//!
//! So each program is first started as a probe. Until it connects, each reading of the date gives it
//! another day of the last century. If one of those turns up in its SQL, templates are taken before that reading.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use super::command_line::CommandLine;
use crate::postgres::supervisor::{Copying, DateReading};

/// One for a whole search, however many servers it has.
#[derive(Debug, Clone, Default)]
pub struct CopyPoints(Arc<Mutex<HashMap<CommandLine, Copying>>>);

impl CopyPoints {
    pub(super) fn of(&self, line: &CommandLine) -> Copying {
        self.all().get(line).copied().unwrap_or(Copying::Probe)
    }

    /// `leaked` is the earliest reading that a probe has sent. Of several probes, the earliest counts.
    pub(super) fn note_probe(&self, line: &CommandLine, leaked: Option<DateReading>) {
        let mut all = self.all();
        let known = match all.get(line) {
            Some(Copying::Before(reading)) => Some(*reading),
            _ => None,
        };
        let earliest = known.into_iter().chain(leaked).min();
        all.insert(
            line.clone(),
            earliest.map_or(Copying::AtConnection, Copying::Before),
        );
    }

    fn all(&self) -> MutexGuard<'_, HashMap<CommandLine, Copying>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The earliest marked reading in `text`: as a date, or as seconds, milliseconds or microseconds since 1970.
pub(super) fn earliest_reading_in(text: &str) -> Option<DateReading> {
    let seconds = |word: &str| match word.get(..10) {
        Some(date) if date.contains('-') => {
            let noon: Timestamp = format!("{date}T12:00:00Z").parse().ok()?;
            Some(noon.as_second())
        }
        _ if [9, 12, 15].contains(&word.len()) => word[..9].parse().ok(),
        _ => None,
    };
    let words = text.split(|c: char| !c.is_ascii_digit() && c != '-');
    words
        .filter_map(seconds)
        .filter_map(DateReading::marked_near)
        .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marked_date_is_known_in_each_form_and_after_small_sums() {
        let seconds = DateReading(40).marked_date();
        let date = Timestamp::from_second(seconds - 300).unwrap();

        for text in [
            format!("UPDATE jobs SET seen = '2030-01-01' WHERE locked_at < '{date}'"),
            format!("$1 = {}.25", seconds + 3600),
            format!(
                "$1 = {}, $2 = {}",
                DateReading(41).marked_date(),
                seconds * 1000
            ),
        ] {
            assert_eq!(earliest_reading_in(&text), Some(DateReading(40)), "{text}");
        }
        assert_eq!(
            earliest_reading_in("SELECT '1970-01-01', '2000-01-01', 1893456000, 7"),
            None
        );
    }
}
