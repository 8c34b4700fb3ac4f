//! What in a design's SQL rules out a shortcut. When in doubt, a feature counts as present.

use std::collections::BTreeSet;

use crate::design::{self, Design, Section, Step, StepKind};
use crate::model::Op;

/// SQL whose result depends on other sessions' locks.
const SEES_LOCKS: &[&str] = &["skip locked", "nowait", "advisory", "pg_locks", "xmax"];

/// SQL that takes a table's lock, or looks at other sessions.
const SEES_READERS: &[&str] = &[
    "lock table",
    "truncate",
    "pg_locks",
    "pg_stat",
    "snapshot",
    "exclusive mode",
    "share mode",
];

/// The strictest that any of a design's transactions may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    ReadCommitted,
    /// Another's commit can make a later write fail, even if the tables end up as they were.
    RepeatableRead,
    /// Once a transaction has outlived a commit, the order of any two statements can decide who fails.
    Serializable,
}

#[derive(Debug, Clone)]
pub struct SqlFeatures {
    pub isolation: Isolation,
    pub sets_timeouts: bool,
    /// It sets one after `connect` too.
    pub changes_timeouts: bool,
    pub reads_statement_time: bool,
    pub takes_session_locks: bool,
    pub keeps_session_state: bool,
    pub polls_may_write: bool,
    /// `connect` does more than `SET`.
    pub connect_may_write: bool,
    pub connect_has_params: bool,
    /// Some `LIMIT` has no `ORDER BY`, or one that may leave ties, and so can see the order of the rows on disk.
    pub sees_row_order: bool,
    /// A session could notice another that has written nothing and locked no row.
    pub sees_readers: bool,
    procedures_commit: bool,
    sees_locks: BTreeSet<(Op, usize)>,
}

impl SqlFeatures {
    /// The user's server may have any isolation level as its default.
    pub fn of(design: &Design, is_private: bool) -> Self {
        let isolation = if design.mentions(&["serializable"]) || !is_private {
            Isolation::Serializable
        } else if design.mentions(&["repeatable read"]) {
            Isolation::RepeatableRead
        } else {
            Isolation::ReadCommitted
        };
        let connect = design.steps(Section::Connect);
        let commits_itself = |step: &Step| {
            design::mentions(step, &["procedure"])
                && design::mentions(step, &["commit", "rollback"])
        };

        Self {
            isolation,
            sets_timeouts: design.mentions(&design::TIMEOUTS),
            changes_timeouts: design::changes_timeouts(design),
            reads_statement_time: design.mentions(&["statement_timestamp"]),
            takes_session_locks: design.takes_session_locks(),
            keeps_session_state: design::keeps_session_state(design),
            polls_may_write: design.polls_may_write(),
            connect_may_write: design.connect_may_write(),
            connect_has_params: connect.iter().any(|step| !step.params.is_empty()),
            sees_row_order: design.all_steps().any(has_unordered_limit),
            sees_readers: isolation == Isolation::Serializable
                || design.mentions(SEES_READERS)
                || design
                    .operations()
                    .flat_map(|op| design.steps(op))
                    .any(|step| {
                        step.kind == StepKind::Utility && !design::mentions(step, &["set "])
                    }),
            procedures_commit: design.all_steps().any(commits_itself),
            sees_locks: steps_that_see_locks(design),
        }
    }

    pub fn sees_locks(&self, op: Op, index: usize) -> bool {
        self.sees_locks.contains(&(op, index))
    }

    /// Whether a statement does the same inside a transaction that the lab has opened.
    pub fn can_wrap(&self, step: &Step) -> bool {
        let is_call = || {
            step.text
                .get(..4)
                .is_some_and(|word| word.eq_ignore_ascii_case("call"))
        };

        step.kind == StepKind::Query || (!self.procedures_commit && is_call())
    }
}

fn has_unordered_limit(step: &Step) -> bool {
    let text = step.text.to_lowercase();
    let count = |word| {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|known| *known == word)
            .count()
    };

    let words: Vec<&str> = text
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !["", "asc", "desc"].contains(word))
        .collect();
    let may_tie = words
        .windows(2)
        .any(|pair| ["limit", "fetch"].contains(&pair[1]) && pair[0] != "id");

    may_tie || count("limit") + count("fetch") > count("order")
}

fn steps_that_see_locks(design: &Design) -> BTreeSet<(Op, usize)> {
    // Only a function can hide such SQL from the step that calls it.
    let mut schema = design
        .steps(Section::Schema)
        .iter()
        .chain(design.steps(Section::Setup));
    let is_hidden = schema
        .any(|step| design::mentions(step, &["create "]) && design::mentions(step, SEES_LOCKS));

    let mut found = BTreeSet::new();
    for op in design.operations() {
        for (index, step) in design.steps(op).iter().enumerate() {
            if is_hidden || design::mentions(step, SEES_LOCKS) {
                found.insert((op, index));
            }
        }
    }
    found
}
