//! The options and the facts about the design that all the threads of a search of SQL share.
//!
//! `Plan::new` scans the SQL once for what decides the choices and the reductions: which intervals it
//! names, whether it can tell workers apart by name, and which clocks it reads. A reduction is applied only
//! if the scan says that it is safe, so a scan that is in doubt must assume that the feature is there.

use std::sync::{Arc, OnceLock};

use crate::explore::bound::Bound;
use crate::explore::options::Options;
use crate::explore::report::{Reclaim, Restoring};
use crate::format::design::{self, Design, mentions};
use crate::format::scenario::{Command, Enqueue, Scenario, Settings};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::lockstep::Memo;

/// The shortest jump that counts as far ahead. It passes a day, a week, a month and a quarter.
const MIN_FAR_JUMP: Millis = Millis::secs(100 * 86_400);
/// Besides far ahead, the clock passes this many of the longest intervals that the SQL names.
const MAX_THRESHOLDS: usize = 3;

/// The options, and the facts about the design, that all threads of a search share.
pub struct Plan {
    pub scenario: Arc<Scenario>,
    pub options: Options,
    pub bound: Bound,
    pub workers: Vec<ActorName>,
    pub producers: Vec<ActorName>,
    pub reapers: Vec<ActorName>,
    pub tasks: Vec<Task>,
    /// The possible lengths of deadlines that the `jobs` query does not show, such as a leader's.
    pub spans: Vec<Millis>,
    pub restoring: Restoring,
    /// PostgreSQL's remembered answers, shared by all the servers.
    pub memo: Arc<Memo>,
    /// Some statement is given a worker's name.
    pub uses_names: bool,
    /// The SQL only stores workers' names and compares them for equality, so workers are interchangeable.
    pub treats_names_alike: bool,
    /// The operations whose result may depend on when their transaction began, as through `now()`.
    pub reads_transaction_time: Vec<Op>,
    /// The steps, by operation and index, that can learn something after their snapshot: they run a
    /// routine of the design's, or read a clock that moves within a statement.
    pub late_readers: Vec<(Op, usize)>,
    /// The distances past the last lease to which the clock may jump far ahead.
    pub horizons: Vec<Millis>,
    /// Measured before the search begins.
    pub reclaim: OnceLock<Reclaim>,
}

pub struct Task {
    pub op: Op,
    pub needs_job: bool,
    /// One name for each copy.
    pub actors: Vec<ActorName>,
}

impl Plan {
    pub fn new(design: &Arc<Design>, options: Options, restoring: Restoring) -> Self {
        let settings = Settings {
            jobs: 0,
            backoff: Millis::ZERO,
            outside: options.outside,
            ..Settings::default()
        };
        let scenario = Scenario::new(&design.name, design.clone(), settings, Vec::new());

        let bound = options.bound;

        Self {
            options,
            bound,
            workers: (0..bound.workers.into()).map(ActorName::nth).collect(),
            producers: (1..=bound.producers)
                .map(|number| format!("P{number}").as_str().into())
                .collect(),
            reapers: copies(&ActorName::REAPER, design.copies(Op::Reap)),
            tasks: design
                .tasks()
                .map(|op| Task {
                    op,
                    needs_job: design.needs_job(op),
                    actors: copies(&op.as_str().into(), design.copies(op)),
                })
                .collect(),
            spans: spans(design, scenario.lease()),
            restoring,
            memo: match restoring {
                Restoring::OrderedSnapshot if options.prunes => Memo::with_row_order(),
                _ => Memo::new(options.prunes && restoring != Restoring::Replay),
            },
            uses_names: design.uses_param("worker"),
            treats_names_alike: design::treats_names_alike(design),
            reads_transaction_time: design
                .operations()
                .filter(|op| design.may_read_transaction_time(*op))
                .collect(),
            late_readers: late_readers(design),
            horizons: horizons(design, scenario.lease()),
            reclaim: OnceLock::new(),
            scenario: Arc::new(scenario),
        }
    }

    /// The lines that fill the queue at the start of a schedule that has no producers.
    pub fn opening(&self) -> Vec<Command> {
        let jobs = Enqueue {
            count: self.bound.jobs.into(),
            ..Enqueue::default()
        };
        (jobs.count > 0)
            .then_some(Command::Enqueue(jobs))
            .into_iter()
            .collect()
    }
}

fn copies(name: &ActorName, count: u8) -> Vec<ActorName> {
    (0..count).map(|index| name.copy(index)).collect()
}

/// Tasks, `start` and `beat` may keep deadlines of their own, such as a leader's lease. Their lengths are
/// guessed from the SQL: the lease if they use it, and the design's shortest intervals if they could use
/// one.
fn spans(design: &Design, lease: Millis) -> Vec<Millis> {
    let own_time = |op: &Op| op.is_task() || matches!(op, Op::Start | Op::Beat);
    let steps = || {
        design
            .operations()
            .filter(own_time)
            .flat_map(|op| design.steps(op))
    };

    let mut spans = Vec::new();
    if steps().any(|step| step.params.iter().any(|param| param.starts_with("lease"))) {
        spans.push(lease);
    }
    if steps().any(|step| mentions(step, &["interval"]) || design.calls_routine(step)) {
        spans.extend(design::intervals(design).into_iter().take(MAX_THRESHOLDS));
    }
    spans
}

fn late_readers(design: &Design) -> Vec<(Op, usize)> {
    const MOVING_CLOCK: &[&str] = &["clock_timestamp", "timeofday"];
    let has_views = design.mentions(&[" view "]) && design.mentions(MOVING_CLOCK);
    let mut calls = Vec::new();

    for op in design.operations() {
        let steps = design.steps(op).iter().enumerate();
        calls.extend(
            steps
                .filter(|(_, step)| {
                    has_views || mentions(step, MOVING_CLOCK) || design.calls_routine(step)
                })
                .map(|(index, _)| (op, index)),
        );
    }
    calls
}

/// One jump past each of the SQL's long intervals, and one far past them all. A single far jump
/// would pass every threshold at once, and hide what happens between two of them.
fn horizons(design: &Design, lease: Millis) -> Vec<Millis> {
    let mut thresholds = design::intervals(design);
    thresholds.retain(|interval| *interval > lease);
    let longest = thresholds.pop().unwrap_or_default();

    let between = thresholds.iter().rev().take(MAX_THRESHOLDS).rev();
    let far = (longest * 2).clamp(MIN_FAR_JUMP, Millis::MAX_DURATION / 2);
    between
        .map(|interval| *interval + lease)
        .filter(|horizon| *horizon < far)
        .chain([far])
        .collect()
}
