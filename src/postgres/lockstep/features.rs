//! Finds the features of a design's SQL that make one of the lab's shortcuts unsafe.
//!
//! For example, a search normally ignores a session that has only read, but must not if the SQL looks
//! at `pg_locks`. `Driver::start` scans the design's text once, and each shortcut checks the flags that
//! concern it. When in doubt a feature counts as present: a false alarm only costs time, while a missed
//! feature could hide a race.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::design::lex::{self, Lexeme};
use crate::format::design::{self, Design, Section, Step, StepKind};
use crate::model::{Millis, Op};

/// SQL whose result depends on other sessions' locks.
const SEES_LOCKS: &[&str] = &["skip locked", "nowait", "advisory", "pg_locks", "xmax"];

const LOCKS_TABLES: &[&str] = &["lock table", "truncate", "exclusive mode", "share mode"];
/// SQL that looks at other sessions.
const SEES_READERS: &[&str] = &["pg_locks", "pg_stat", "snapshot"];

/// DDL that takes a table lock when a routine runs it.
const CHANGES_SCHEMA: &[&str] = &[
    "alter table",
    "drop table",
    "create index",
    "create unique index",
    "refresh materialized",
];

/// SQL that can wait for another session's row, or tell that it is locked, without taking a lock
/// itself.
const SEES_LOCKS_WITHOUT_LOCKING: &[&str] = &["on conflict", "xmax", "pg_try_advisory"];

/// The strictest isolation level that any of a design's transactions may have.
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
    /// A transaction is serializable only if its own `BEGIN` says so.
    is_serializable_by_begin: bool,
    pub sets_timeouts: bool,
    /// The design sets a timeout outside `connect` too.
    pub changes_timeouts: bool,
    pub reads_statement_time: bool,
    pub takes_session_locks: bool,
    pub has_advisory_locks: bool,
    /// The SQL can leave something on its connection that outlasts the transaction, such as a temporary
    /// table.
    pub keeps_session_state: bool,
    /// An idle worker may write, so skipping its polls could change the tables.
    pub polls_may_write: bool,
    /// `connect` does more than `SET`.
    pub connect_may_write: bool,
    pub connect_has_params: bool,
    /// Some `LIMIT` has no `ORDER BY`, or one that may leave ties, so its result can depend on the
    /// order of the rows on disk.
    pub sees_row_order: bool,
    /// A session could notice another that has written nothing and locked no row.
    pub sees_readers: bool,
    pub locks_tables: bool,
    /// The SQL reads `pg_stat_activity` or `pg_backend_pid()`, and a search is to show it made-up
    /// process ids that are the same in every run (see `Peer`).
    pub reads_sessions: bool,
    /// For each step that calls a routine with a `lock_timeout` of its own, that timeout.
    pub routine_lock_timeouts: BTreeMap<(Op, usize), Millis>,
    async_commits: BTreeSet<Op>,
    procedures_commit: bool,
    sees_locks: BTreeSet<(Op, usize)>,
    sees_locks_without_locking: BTreeSet<(Op, usize)>,
}

impl SqlFeatures {
    /// Unless the server `is_private`, it may have any default isolation level, so the strictest is
    /// assumed.
    pub fn of(design: &Design, is_private: bool) -> Self {
        let isolation = if design.mentions(&["serializable"]) || !is_private {
            Isolation::Serializable
        } else if design.mentions(&["repeatable read"]) {
            Isolation::RepeatableRead
        } else {
            Isolation::ReadCommitted
        };
        let connect = design.steps(Section::Connect);
        let locks_tables = design.mentions(LOCKS_TABLES)
            || design.all_steps().any(|step| {
                design::mentions(step, &["function", "procedure"])
                    && design::mentions(step, CHANGES_SCHEMA)
                    && design::mentions(step, &["language"])
            })
            || design
                .operations()
                .flat_map(|op| design.steps(op))
                .any(|step| step.kind == StepKind::Utility && !design::mentions(step, &["set "]));

        Self {
            isolation,
            is_serializable_by_begin: is_private
                && !design.mentions(&["chain"])
                && design.all_steps().all(|step| {
                    step.kind == StepKind::Begin || !design::mentions(step, &["serializable"])
                }),
            sets_timeouts: design.mentions(&design::TIMEOUTS),
            changes_timeouts: design::changes_timeouts(design),
            reads_statement_time: design.mentions(&["statement_timestamp"]),
            takes_session_locks: design.takes_session_locks(),
            has_advisory_locks: design.takes_session_locks()
                || !steps_that_may_run(design, &["advisory"]).is_empty(),
            keeps_session_state: design::keeps_session_state(design),
            polls_may_write: design.polls_may_write(),
            connect_may_write: design.connect_may_write(),
            connect_has_params: connect.iter().any(|step| !step.params.is_empty()),
            sees_row_order: design.all_steps().any(has_unordered_limit),
            sees_readers: isolation == Isolation::Serializable
                || design.mentions(SEES_READERS)
                || locks_tables,
            locks_tables,
            reads_sessions: design.mentions(&design::SESSION_READERS)
                && !design::reads_server_state(design),
            routine_lock_timeouts: design.routine_lock_timeouts(),
            async_commits: design
                .operations()
                .filter(|op| is_async(design, *op))
                .collect(),
            procedures_commit: design.all_steps().any(Step::is_committing_procedure),
            sees_locks: steps_that_may_run(design, SEES_LOCKS),
            sees_locks_without_locking: steps_that_may_run(design, SEES_LOCKS_WITHOUT_LOCKING),
        }
    }

    /// Whether the transaction that begins with `sql` may be serializable.
    pub fn may_be_serializable(&self, sql: &str) -> bool {
        self.isolation == Isolation::Serializable
            && (!self.is_serializable_by_begin || sql.to_lowercase().contains("serializable"))
    }

    pub fn has_async_commits(&self) -> bool {
        !self.async_commits.is_empty()
    }

    pub fn commits_asynchronously(&self, op: Op) -> bool {
        self.async_commits.contains(&op)
    }

    pub fn sees_locks(&self, op: Op, index: usize) -> bool {
        self.sees_locks.contains(&(op, index))
    }

    /// Whether the step, if it locks nothing, is sure to take no notice of other sessions.
    pub fn may_be_lock_free(&self, op: Op, index: usize) -> bool {
        !(self.sees_readers
            || self.takes_session_locks
            || self.keeps_session_state
            || self.connect_may_write
            || op == Op::Sql
            || self.sees_locks_without_locking.contains(&(op, index)))
    }

    /// Whether a statement does the same inside a transaction that the lab has opened.
    pub fn can_wrap(&self, step: &Step) -> bool {
        step.kind == StepKind::Query || (!self.procedures_commit && step.is_call())
    }
}

/// Whether the operation commits with `synchronous_commit` off. The last setting wins: the operation's
/// own, or else that of `connect`, which producers do not run.
fn is_async(design: &Design, op: Op) -> bool {
    let connect = design
        .steps(Section::Connect)
        .iter()
        .filter(|_| op != Op::Enqueue);
    let mut steps = connect.chain(design.steps(op));
    let setting = steps.rfind(|step| design::mentions(step, &["synchronous_commit"]));

    setting.is_some_and(|step| design::mentions(step, &["off", "false"]))
}

/// Whether the step has a `LIMIT` or `FETCH` whose order may leave ties. Only an `ORDER BY` that ends
/// in `id` is trusted to leave none.
fn has_unordered_limit(step: &Step) -> bool {
    const LIMITS: &[&str] = &["limit", "fetch"];

    lex::any_piece(&step.text, |piece| {
        let count = |words| {
            piece
                .code
                .iter()
                .filter(|token| token.is_any(words))
                .count()
        };
        let may_tie = |(before, rest): (&[Lexeme], &[Lexeme])| {
            let last_key = before.iter().rfind(|token| !token.is_any(&["asc", "desc"]));
            rest[0].is_any(LIMITS) && !last_key.is_some_and(|key| key.names("id"))
        };

        count(LIMITS) > count(&["order"]) || piece.splits().any(may_tie)
    })
}

/// The operation and index of each step that may run SQL with one of these phrases.
fn steps_that_may_run(design: &Design, phrases: &[&str]) -> BTreeSet<(Op, usize)> {
    // A function in the schema can hide such SQL from the step that calls it, so then every step
    // counts.
    let mut schema = design
        .steps(Section::Schema)
        .iter()
        .chain(design.steps(Section::Setup));
    let is_hidden =
        schema.any(|step| design::mentions(step, &["create "]) && design::mentions(step, phrases));

    let mut found = BTreeSet::new();
    for op in design.operations() {
        for (index, step) in design.steps(op).iter().enumerate() {
            if is_hidden || design::mentions(step, phrases) {
                found.insert((op, index));
            }
        }
    }
    found
}
