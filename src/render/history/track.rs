//! A list of things that happened, searchable by position and by time.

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

    pub fn count(&self, moment: Moment) -> usize {
        self.forgotten + self.until(moment).len()
    }

    /// Those from `start` up to, but not at, `end`.
    pub fn between(&self, moment: Moment, start: Millis, end: Millis) -> &[Entry<T>] {
        let entries = self.until(moment);
        let entries = &entries[entries.partition_point(|entry| entry.t < start)..];
        &entries[..entries.partition_point(|entry| entry.t < end)]
    }

    /// The entry in force at `t`.
    pub fn as_of(&self, moment: Moment, t: Millis) -> Option<&Entry<T>> {
        let entries = self.until(moment);
        entries[..entries.partition_point(|entry| entry.t <= t)].last()
    }

    /// Drops what came by `moment`, but for the last entry, which may still be in force.
    pub fn forget(&mut self, moment: Moment) {
        let old = self.until(moment).len().saturating_sub(1);
        self.entries.drain(..old);
        self.forgotten += old;
    }
}
