//! `Track`: a list of things that happened in a run, searchable by position and by time.
//!
//! A run has two scales. A `Moment` counts events, and `Millis` is the time on the run's clock. Many
//! events can share one time, so only a moment names a state exactly. Most queries take a moment and
//! ignore the entries after it, which is how a view shows the past.
//!
//! Entries must be pushed in order on both scales, because every query is a binary search.

use crate::model::Millis;

/// A position in a run: the number of events that have happened by then.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u32);

impl Moment {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

#[derive(Debug, Clone)]
pub struct Entry<T> {
    /// The first moment at which it has happened.
    pub at: Moment,
    pub t: Millis,
    pub value: T,
}

#[derive(Debug, Clone)]
pub struct Track<T> {
    entries: Vec<Entry<T>>,
    forgotten: usize,
}

impl<T> Default for Track<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            forgotten: 0,
        }
    }
}

impl<T> Track<T> {
    pub fn push(&mut self, at: Moment, t: Millis, value: T) {
        self.entries.push(Entry { at, t, value });
    }

    pub fn all(&self) -> &[Entry<T>] {
        &self.entries
    }

    pub fn until(&self, moment: Moment) -> &[Entry<T>] {
        &self.entries[..self.entries.partition_point(|entry| entry.at <= moment)]
    }

    pub fn latest(&self, moment: Moment) -> Option<&Entry<T>> {
        self.until(moment).last()
    }

    /// How many entries there had been by `moment`, including those that `forget` has dropped.
    pub fn count(&self, moment: Moment) -> usize {
        self.forgotten + self.until(moment).len()
    }

    /// The entries up to `moment` whose time is at least `start` and less than `end`.
    pub fn between(&self, moment: Moment, start: Millis, end: Millis) -> &[Entry<T>] {
        let entries = self.until(moment);
        let entries = &entries[entries.partition_point(|entry| entry.t < start)..];
        &entries[..entries.partition_point(|entry| entry.t < end)]
    }

    /// The last entry, up to `moment`, whose time is at or before `t`.
    pub fn as_of(&self, moment: Moment, t: Millis) -> Option<&Entry<T>> {
        let entries = self.until(moment);
        entries[..entries.partition_point(|entry| entry.t <= t)].last()
    }

    /// Drops the entries up to `moment`, except the last of them, which may still describe the current
    /// state.
    pub fn forget(&mut self, moment: Moment) {
        let old = self.until(moment).len().saturating_sub(1);
        self.entries.drain(..old);
        self.forgotten += old;
    }
}
