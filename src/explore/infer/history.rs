//! The record of one watched run: every statement, call and commit, in order.
//!
//! `runs.rs` produces a `WatchedRun`, and the rest of inference only reads it. An entry with no actor comes
//! from the submission of a job, and the others come from workers. Rows are held as JSON, so the helpers at
//! the end of the file read ids and times from JSON values.

use std::rc::Rc;

use serde_json::Value as Json;

use crate::engine::proxied::{Entry, Operation};
use crate::model::value::Timestamp;
use crate::model::{Millis, Route};
use crate::postgres::{Contents, Row, RowChange, TableId, Tables};

/// A run, or the part of a run that belongs to one job. That part begins with the job's submission.
pub struct WatchedRun {
    /// The date at which the run's clock stood at zero.
    pub origin: Timestamp,
    pub start: Rc<Contents>,
    pub entries: Vec<Entry>,
}

impl WatchedRun {
    pub fn end(&self) -> &Rc<Contents> {
        self.entries
            .iter()
            .rev()
            .find_map(Entry::contents)
            .unwrap_or(&self.start)
    }

    fn submission(&self) -> Option<&Entry> {
        self.entries.first().filter(|entry| entry.actor.is_none())
    }

    /// The rows that the submission added to a table.
    pub fn submitted(&self, table: TableId) -> Vec<&Row> {
        added(self.submission().map_or(&[], Entry::changes), table).collect()
    }

    pub fn has_submission(&self) -> bool {
        self.submission()
            .is_some_and(|entry| entry.changes().iter().any(|change| change.old.is_none()))
    }

    pub fn after_submission(&self) -> &Rc<Contents> {
        self.submission()
            .and_then(Entry::contents)
            .unwrap_or(&self.start)
    }

    /// The entries of workers and reapers, each with its index.
    pub fn by_workers(&self) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
        self.entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.actor.is_some())
    }

    /// Every row that a worker added to a table, even if it was deleted later.
    pub fn added_by_workers(&self, table: TableId) -> impl Iterator<Item = &Row> {
        self.by_workers()
            .flat_map(move |(_, entry)| added(entry.changes(), table))
    }

    pub fn workers_write(&self, table: TableId) -> bool {
        self.by_workers()
            .any(|(_, entry)| entry.changes().iter().any(|change| change.table == table))
    }

    /// How the tables differ at the end from how the submission left them.
    pub fn net_changes(&self, tables: &Tables) -> Vec<RowChange> {
        tables.changes(self.after_submission(), self.end())
    }

    /// The indexes of the entries in which a worker sent this operation.
    pub fn places_of(&self, operation: &Operation) -> Vec<usize> {
        let sent = self
            .by_workers()
            .filter(|(_, entry)| entry.operation().as_ref() == Some(operation));
        sent.map(|(index, _)| index).collect()
    }

    pub fn calls_to(&self, route: Route) -> usize {
        self.places_of(&Operation::Call(route)).len()
    }
}

pub fn added(changes: &[RowChange], table: TableId) -> impl Iterator<Item = &Row> {
    let inserts = changes
        .iter()
        .filter(move |change| change.table == table && change.old.is_none());
    inserts.filter_map(|change| change.new.as_ref())
}

/// A string or a number, as `::text` would give it.
pub fn as_text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Some applications store a time as a number. For such a number, how many of its units make a second.
pub fn epoch_unit(value: &Json, origin: Timestamp) -> Option<i64> {
    const YEAR_SECONDS: f64 = 365.0 * 86_400.0;
    let now = (origin.0 + Timestamp::UNIX_OFFSET_US) as f64 / 1e6;
    let number = value.as_f64()?;
    [1, 1000, 1_000_000]
        .into_iter()
        .find(|unit| (number / *unit as f64 - now).abs() < YEAR_SECONDS)
}

/// The moment of the run that a value stands for, if it is a time.
pub fn as_moment(value: &Json, origin: Timestamp) -> Option<Millis> {
    let unix_micros = match value {
        Json::String(text) => {
            // A `timestamp` column has no zone, and the private server's is UTC.
            let time = text
                .parse::<jiff::Timestamp>()
                .or_else(|_| format!("{text}Z").parse());
            time.ok()?.as_microsecond()
        }
        _ => (value.as_f64()? / epoch_unit(value, origin)? as f64 * 1e6) as i64,
    };
    Some(Timestamp(unix_micros - Timestamp::UNIX_OFFSET_US).since(origin))
}
