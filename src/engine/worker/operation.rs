//! One execution of a design's section, such as `claim`: it names the next step and takes the reply.
//!
//! The columns that a step returns go into a `Scope`, from which later steps take their parameters. A step
//! that returns several rows can fork the operation into one branch for each. For example, a `reap` of
//! `list; fix` sends `list` once, and then `fix` for each job that it listed.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use crate::format::design::{Step, Steps};
use crate::model::value::Value;
use crate::model::{Op, Scope};
use crate::postgres::{Failure, Reply, Rows};

/// An operation is tried at most this often if it meets deadlocks, serialization failures or lost
/// connections.
const MAX_TRIES: u8 = 8;

#[derive(Debug, Clone)]
pub struct Operation {
    pub op: Op,
    steps: Steps,
    start: Scope,
    /// It began inside another operation's transaction, or has committed a part, and so cannot start over.
    cannot_repeat: bool,
    in_transaction: bool,
    /// A claim, a task or a reaper pass continues once for each row that a step returns. The first
    /// branch is the current one.
    branches: VecDeque<Branch>,
    finished: Vec<Branch>,
    tries: u8,
    touched: bool,
}

#[derive(Debug, Clone, Hash)]
struct Branch {
    next: usize,
    scope: Scope,
    /// The branch shares the open transaction, and is dropped if that is rolled back.
    uncommitted: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    Continues,
    /// Back at the first step, for this reason.
    Repeats(&'static str),
    /// The operation has finished, with one scope for each row that passed every step.
    Done(Vec<Scope>),
    Refused,
    /// The operation could neither finish nor start over, for this reason.
    GivenUp(&'static str),
}

impl Progress {
    pub fn goes_on(&self) -> bool {
        matches!(self, Self::Continues | Self::Repeats(_))
    }
}

impl Operation {
    pub fn new(op: Op, steps: Steps, start: Scope, in_transaction: bool) -> Self {
        let branches = [Branch {
            next: 0,
            scope: start.clone(),
            uncommitted: in_transaction,
        }]
        .into();
        Self {
            op,
            steps,
            start,
            cannot_repeat: in_transaction,
            in_transaction,
            branches,
            finished: Vec::new(),
            tries: 0,
            touched: false,
        }
    }

    pub fn index(&self) -> usize {
        self.branches.front().map_or(0, |branch| branch.next)
    }

    pub fn step(&self) -> &Step {
        &self.steps[self.index()]
    }

    pub fn steps(&self) -> &Steps {
        &self.steps
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn scope(&self) -> &Scope {
        self.branches
            .front()
            .map_or(&self.start, |branch| &branch.scope)
    }

    /// The scope of every branch that has finished or is still running.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.finished
            .iter()
            .chain(&self.branches)
            .map(|branch| &branch.scope)
    }

    /// When this is false and the connection is in a transaction, the caller must roll back.
    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub fn is_at_start(&self) -> bool {
        self.index() == 0 && self.finished.is_empty()
    }

    /// Whether any step so far has changed or returned a row.
    pub fn has_touched_rows(&self) -> bool {
        self.touched
    }

    pub fn was_tried(&self) -> bool {
        self.tries > 0
    }

    /// Whether it would start over if it lost its connection now.
    pub fn can_repeat(&self) -> bool {
        !self.cannot_repeat && self.tries + 1 < MAX_TRIES
    }

    pub fn forbid_repeat(&mut self) {
        self.cannot_repeat = true;
    }

    pub fn take(&mut self, reply: &Reply) -> Progress {
        let steps = self.steps.clone();
        let step = &steps[self.index()];
        match reply {
            Ok(rows) if !rows.refuses(&step.guard) => self.accept(step, rows),
            Err(failure) if failure.reason_to_retry().is_some() => return self.start_over(failure),
            _ => {
                self.branches.pop_front();
                self.branches.retain(|branch| !branch.uncommitted);
                self.finished.retain(|branch| !branch.uncommitted);
                self.in_transaction = false;
            }
        }
        self.choose_branch();
        match (self.branches.is_empty(), self.finished.is_empty()) {
            (false, _) => Progress::Continues,
            (true, true) => Progress::Refused,
            (true, false) => Progress::Done(self.scopes().cloned().collect()),
        }
    }

    fn accept(&mut self, step: &Step, rows: &Rows) {
        let Some(mut branch) = self.branches.pop_front() else {
            return;
        };
        let here = branch.next;
        self.touched |= rows.count > 0;
        self.in_transaction = step.leaves_transaction_open(self.in_transaction);
        (branch.next, branch.uncommitted) = (here + 1, self.in_transaction);
        if step.ends_transaction() {
            for other in self
                .branches
                .iter_mut()
                .chain(&mut self.finished)
                .filter(|other| other.uncommitted)
            {
                (other.next, other.uncommitted) = (other.next.max(here + 1), false);
            }
        }
        let fans_out = self.op == Op::Reap
            || self.op.is_task()
            || (self.op.is_claim() && rows.column("job").is_some());
        let passing = rows.rows.iter().filter(|row| rows.passes(row, &step.guard));
        let passing: Vec<_> = passing
            .take(if fans_out { usize::MAX } else { 1 })
            .collect();
        for row in passing.iter().rev() {
            let mut forked = branch.clone();
            rows.columns
                .iter()
                .zip(*row)
                .for_each(|((name, _), value)| forked.scope.set(name, value.clone()));
            self.branches.push_front(forked);
        }
        if passing.is_empty() {
            for (name, ty) in rows.columns.iter() {
                if branch.scope.get(name).is_none() {
                    branch.scope.set(name, Value::null(ty.clone()));
                }
            }
            self.branches.push_front(branch);
        }
    }

    /// Sets finished branches aside, and picks the next. Branches that share a transaction all reach its
    /// `COMMIT` before that is sent.
    fn choose_branch(&mut self) {
        let steps = &self.steps;
        while let Some(done) = self
            .branches
            .pop_front_if(|branch| branch.next == steps.len())
        {
            self.finished.push(done);
        }
        let is_at_commit =
            |branch: &Branch| steps.get(branch.next).is_none_or(Step::ends_transaction);
        if self.branches.front().is_some_and(is_at_commit)
            && let Some(behind) = self
                .branches
                .iter()
                .position(|branch| branch.uncommitted && !is_at_commit(branch))
            && let Some(branch) = self.branches.remove(behind)
        {
            self.branches.push_front(branch);
        }
    }

    fn start_over(&mut self, failure: &Failure) -> Progress {
        let why = failure.reason_to_retry().unwrap_or_default();
        let (tries, can_repeat) = (self.tries + 1, self.can_repeat());
        *self = Self {
            tries,
            ..Self::new(self.op, self.steps.clone(), self.start.clone(), false)
        };
        if can_repeat {
            Progress::Repeats(why)
        } else {
            Progress::GivenUp(why)
        }
    }
}

/// `steps` is determined by `op`, so it is not hashed.
impl Hash for Operation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            self.op,
            self.cannot_repeat,
            self.in_transaction,
            &self.branches,
            &self.finished,
            self.tries,
        )
            .hash(state);
    }
}
