//! Finds the point of a program's start-up at which it can be copied without keeping a stale date.
//!
//! A template (the frozen process that copies are made from) is best taken as late as possible, when the
//! program first connects. But an ORM connects only once it has a query to send, and that query may already
//! contain the date. Every copy would then send the template's date, and a reaper would never see a lease
//! run out.
//!
//! So each command is first started as a *probe*, in a run that is then played again. Until the probe
//! connects, each reading of the date gives it a different day of the 1980s or 1990s, called a *mark*. If a
//! mark turns up in its SQL, templates are taken before that reading. They are also taken before any
//! reading that comes shortly before the connection, since a program may compare a date with what it
//! fetches, and never send it.
//!
//! This can miss a date that is read early, kept, and never sent in a form that is recognised here. A copy
//! then has the template's date. That cannot cause a false finding, because findings are confirmed without
//! copies, but it can hide a true one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::command_line::CommandLine;
use crate::model::value;
use crate::postgres::supervisor::{Copying, DateReading};

/// A reading within this much processor time before the connection is repeated by each copy. The window is
/// short for a worker, which reads the date again at its next poll. It is longer for a reaper, a task or a
/// producer, which acts on its first reading.
const WORKER_WINDOW: Duration = Duration::from_millis(3);
const ONE_PASS_WINDOW: Duration = Duration::from_millis(30);

/// Where to take the template of each command. Clones share one map, so all the servers of a search use
/// what any of them has learned.
#[derive(Debug, Clone, Default)]
pub struct CopyPoints(Arc<Mutex<HashMap<CommandLine, Copying>>>);

impl CopyPoints {
    pub(super) fn of(&self, line: &CommandLine) -> Copying {
        self.all().get(line).copied().unwrap_or(Copying::Probe)
    }

    /// `leaked` is the reading before which the probe should have been copied. Of several probes, the
    /// earliest counts.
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

/// The earliest reading that a copy must take for itself. `sent` is the earliest that was seen in SQL.
pub(super) fn first_live_reading(
    sent: Option<DateReading>,
    times_to_connection: &[Duration],
    is_worker: bool,
) -> Option<DateReading> {
    let window = if is_worker {
        WORKER_WINDOW
    } else {
        ONE_PASS_WINDOW
    };
    let recent = times_to_connection.iter().position(|time| *time <= window);
    // A mark that the probe was never given comes from arithmetic on some other mark. Which one is not
    // known, so the first is assumed.
    let sent = sent.map(
        |reading| match (reading.0 as usize) < times_to_connection.len() {
            true => reading,
            false => DateReading(0),
        },
    );
    recent
        .map(|index| DateReading(index as u32))
        .into_iter()
        .chain(sent)
        .min()
}

/// The earliest marked reading in a parameter, which may be text, a binary timestamp or a binary number.
pub(super) fn earliest_reading_in_value(value: &[u8]) -> Option<DateReading> {
    const SECONDS_TO_2000: i64 = value::Timestamp::UNIX_OFFSET_US / 1_000_000;
    let binary = <[u8; 8]>::try_from(value).into_iter().flat_map(|bytes| {
        let (whole, fraction) = (i64::from_be_bytes(bytes), f64::from_be_bytes(bytes));
        [
            whole / 1_000_000 + SECONDS_TO_2000,
            whole,
            whole / 1000,
            whole / 1_000_000,
            fraction as i64,
        ]
    });
    let in_text = str::from_utf8(value).ok().and_then(earliest_reading_in);
    binary
        .filter_map(DateReading::marked_near)
        .chain(in_text)
        .min()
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

    #[test]
    fn a_marked_date_is_known_in_binary() {
        let seconds = DateReading(7).marked_date();
        let timestamp = (seconds - 946_684_800) * 1_000_000;

        for value in [
            timestamp.to_be_bytes(),
            (seconds as f64).to_be_bytes(),
            (seconds * 1000).to_be_bytes(),
        ] {
            assert_eq!(earliest_reading_in_value(&value), Some(DateReading(7)));
        }
        assert_eq!(earliest_reading_in_value(&7_i64.to_be_bytes()), None);
    }

    #[test]
    fn a_copy_takes_the_readings_that_were_sent_or_came_just_before_the_connection() {
        let times = [400, 200, 20, 1].map(Duration::from_millis);
        let first = |sent: Option<u32>, is_worker| {
            first_live_reading(sent.map(DateReading), &times, is_worker).map(|reading| reading.0)
        };

        assert_eq!(first(None, true), Some(3));
        assert_eq!(first(None, false), Some(2));
        assert_eq!(first(Some(1), true), Some(1));
        assert_eq!(first(Some(30), true), Some(0));
        assert_eq!(first_live_reading(None, &times[..2], false), None);
    }
}
