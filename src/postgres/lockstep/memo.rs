//! What PostgreSQL has answered, shared by all the servers of a search.
//!
//! Most schedules ask the same question again: the same call, at the same time, in the same state.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::call::Seen;
use super::state::{Outcome, Tables};
use crate::postgres::RuleRows;
use crate::util::digest::Digest;

/// Past this many answers, a search starts its memo afresh: that costs time, and not memory.
const MOST_ANSWERS: usize = 1_000_000;

#[derive(Default)]
pub struct Memo {
    /// Switched off, it remembers nothing, and PostgreSQL is asked every time.
    is_off: bool,
    known: Mutex<Known>,
    asked: AtomicU64,
    has_diverged: AtomicBool,
}

#[derive(Default)]
struct Known {
    outcomes: HashMap<Digest, Arc<Outcome>>,
    looks: HashMap<Digest, Seen>,
    rules: HashMap<Digest, Arc<[RuleRows]>>,
    /// So that equal tables are kept once.
    tables: HashMap<Digest, Tables>,
}

impl Memo {
    pub fn new(remembers: bool) -> Arc<Self> {
        Arc::new(Self {
            is_off: !remembers,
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

    /// Whether a call has been made again in the same state, and got another answer.
    pub fn has_diverged(&self) -> bool {
        self.has_diverged.load(Ordering::Relaxed)
    }

    pub(super) fn note_divergence(&self) {
        self.has_diverged.store(true, Ordering::Relaxed);
    }

    pub(super) fn outcome(&self, question: Digest) -> Option<Arc<Outcome>> {
        self.known().outcomes.get(&question).cloned()
    }

    pub(super) fn keep_outcome(&self, question: Digest, mut outcome: Outcome) -> Arc<Outcome> {
        self.asked.fetch_add(1, Ordering::Relaxed);
        if self.is_off {
            return Arc::new(outcome);
        }

        let mut known = self.known();
        if known.outcomes.len() >= MOST_ANSWERS {
            *known = Known::default();
        }
        outcome.tables = outcome
            .tables
            .map(|tables| known.tables.entry(tables.digest).or_insert(tables).clone());

        let outcome = Arc::new(outcome);
        known.outcomes.insert(question, outcome.clone());
        outcome
    }

    pub(super) fn look(&self, question: Digest) -> Option<Seen> {
        self.known().looks.get(&question).cloned()
    }

    pub(super) fn keep_look(&self, question: Digest, seen: &Seen) {
        if !self.is_off {
            self.known().looks.insert(question, seen.clone());
        }
    }

    pub(super) fn rules(&self, question: Digest) -> Option<Arc<[RuleRows]>> {
        self.known().rules.get(&question).cloned()
    }

    pub(super) fn keep_rules(&self, question: Digest, results: &Arc<[RuleRows]>) {
        if !self.is_off {
            self.known().rules.insert(question, results.clone());
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
