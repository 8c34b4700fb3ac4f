//! The answers that PostgreSQL has given, shared by all the threads and servers of a search.
//!
//! Most schedules repeat calls of earlier ones: the same call, at the same time, in the same state. The
//! `Driver` makes a digest of those three as the key, and asks the server only if the memo lacks it.
//!
//! This loses nothing as long as the key covers all that the answer depends on, and no two 64-bit keys
//! collide. If a replayed call shows that the key missed something, the `Tracker` marks the memo as
//! diverged. `explore` then starts over with `Memo::with_row_order`, and if that diverges too, with the
//! memo off.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::call::SharedObservation;
use super::state::{Outcome, Tables};
use crate::postgres::RuleRows;
use crate::util::digest::Digest;

/// At this many answers the memo is emptied, which bounds its memory at the cost of time.
const MAX_ANSWERS: usize = 1_000_000;

#[derive(Default)]
pub struct Memo {
    /// If set, nothing is remembered, and PostgreSQL is asked every time.
    is_off: bool,
    /// Two states count as different if their rows lie in another order on disk, even if no SQL seems
    /// to depend on that order.
    pub(super) keeps_row_order: bool,
    known: Mutex<Known>,
    asked: AtomicU64,
    has_diverged: AtomicBool,
}

#[derive(Default)]
struct Known {
    outcomes: HashMap<Digest, Arc<Outcome>>,
    observations: HashMap<Digest, SharedObservation>,
    rules: HashMap<Digest, Arc<[RuleRows]>>,
    /// Interns snapshots, so that equal tables are stored once.
    tables: HashMap<Digest, Tables>,
}

impl Memo {
    pub fn new(remembers: bool) -> Arc<Self> {
        Arc::new(Self {
            is_off: !remembers,
            ..Self::default()
        })
    }

    pub fn with_row_order() -> Arc<Self> {
        Arc::new(Self {
            keeps_row_order: true,
            ..Self::default()
        })
    }

    pub(super) fn remembers(&self) -> bool {
        !self.is_off
    }

    /// How many calls PostgreSQL itself has answered.
    pub fn asked(&self) -> u64 {
        self.asked.load(Ordering::Relaxed)
    }

    /// Whether a replayed call got another answer than before, or a call wrote outside its footprint.
    /// The remembered answers cannot be trusted then.
    pub fn has_diverged(&self) -> bool {
        self.has_diverged.load(Ordering::Relaxed)
    }

    pub(super) fn note_divergence(&self) {
        self.has_diverged.store(true, Ordering::Relaxed);
    }

    pub(super) fn outcome(&self, key: Digest) -> Option<Arc<Outcome>> {
        self.known().outcomes.get(&key).cloned()
    }

    pub(super) fn keep_outcome(&self, key: Digest, mut outcome: Outcome) -> Arc<Outcome> {
        self.asked.fetch_add(1, Ordering::Relaxed);
        if self.is_off {
            return Arc::new(outcome);
        }

        let mut known = self.known();
        if known.outcomes.len() >= MAX_ANSWERS {
            *known = Known::default();
        }
        outcome.tables = outcome
            .tables
            .map(|tables| known.tables.entry(tables.digest).or_insert(tables).clone());

        let outcome = Arc::new(outcome);
        known.outcomes.insert(key, outcome.clone());
        outcome
    }

    pub(super) fn observe(&self, key: Digest) -> Option<SharedObservation> {
        self.known().observations.get(&key).cloned()
    }

    pub(super) fn keep_observation(&self, key: Digest, seen: &SharedObservation) {
        if !self.is_off {
            self.known().observations.insert(key, seen.clone());
        }
    }

    pub(super) fn rules(&self, key: Digest) -> Option<Arc<[RuleRows]>> {
        self.known().rules.get(&key).cloned()
    }

    pub(super) fn keep_rules(&self, key: Digest, results: &Arc<[RuleRows]>) {
        if !self.is_off {
            self.known().rules.insert(key, results.clone());
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
