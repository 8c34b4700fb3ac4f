//! A worker's protocol, as a state machine with no I/O and no clock.
//!
//! ```text
//! start (once) -> claim -> work -> outside call (if any) -> complete or fail -> claim -> ...
//! ```
//!
//! The caller sends the step that [`Worker::operation`] names, and passes the reply to [`Worker::take`],
//! which returns an [`Outcome`]. Both `sim` and `load` drive it this way. When there is no operation, the
//! worker is at work, and the caller ends that with `succeed` or `fail`.
//!
//! This file decides which section of the design runs next, and `operation.rs` which step within it.

mod operation;

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

pub use operation::{Operation, Progress};

/// How often a worker sends `beat`, unless the scenario sets a `heartbeat`.
pub const BEATS_PER_LEASE: i64 = 3;

use crate::format::design::Design;
use crate::model::{Op, Scope};
use crate::postgres::Reply;

#[derive(Debug, Clone, Hash)]
pub struct Worker {
    phase: Phase,
    /// One scope for each epoch that the worker believes it holds. The first is the current one.
    held: VecDeque<Scope>,
    /// What `start` returned. `None` until that has run.
    start_scope: Option<Scope>,
    claim: Op,
    calls_outside: bool,
    /// The claim left a transaction open.
    in_transaction: bool,
}

#[derive(Debug, Clone, Hash)]
pub enum Phase {
    /// Sending an operation's steps. An idle worker is in this phase too, before its claim or `start`.
    Running(Operation),
    Working,
    /// About to call the outside service.
    Sending,
}

/// What a reply meant to the worker.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Stepped,
    Retrying(&'static str),
    Started,
    /// The claim found no job, or `start` was refused. The worker will try again later.
    NothingToClaim,
    Claimed,
    /// It has run `stop`, and can leave.
    Stopped,
    /// The worker is done with this epoch.
    Ended(Scope, Ending),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Committed(Op),
    Refused(Op),
    /// A step raised an error. That counts as a blocked write only if the epoch was stale.
    Raised(Op),
    Abandoned(&'static str),
}

impl Ending {
    /// The ending of a write that `reply` refused or failed.
    pub fn stopped_by(op: Op, reply: &Reply) -> Self {
        match reply {
            Ok(_) => Self::Refused(op),
            Err(_) => Self::Raised(op),
        }
    }
}

impl Worker {
    pub fn new(design: &Design, by_id: bool, calls_outside: bool) -> Self {
        let claim = if by_id && design.has(Op::ClaimById) {
            Op::ClaimById
        } else {
            Op::Claim
        };
        let start_scope = (!design.has(Op::Start)).then(Scope::default);

        Self {
            phase: idle(design, claim, start_scope.as_ref()),
            start_scope,
            held: VecDeque::new(),
            claim,
            calls_outside,
            in_transaction: false,
        }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn operation(&self) -> Option<&Operation> {
        match &self.phase {
            Phase::Running(operation) => Some(operation),
            Phase::Working | Phase::Sending => None,
        }
    }

    pub fn held(&self) -> &VecDeque<Scope> {
        &self.held
    }

    /// What `start` returned, which every later step can use as parameters.
    pub fn start_scope(&self) -> Option<&Scope> {
        self.start_scope.as_ref()
    }

    /// Between jobs, with nothing begun.
    pub fn is_idle(&self) -> bool {
        let is_unbegun =
            |operation: &Operation| operation.is_at_start() && operation.op != Op::OnStop;
        self.held.is_empty() && self.operation().is_some_and(is_unbegun)
    }

    pub fn in_transaction(&self) -> bool {
        self.operation()
            .map_or(self.in_transaction, Operation::in_transaction)
    }

    pub fn take(&mut self, design: &Design, reply: &Reply) -> Outcome {
        let Phase::Running(operation) = &mut self.phase else {
            unreachable!("a reply comes only for a step")
        };
        let (op, progress) = (operation.op, operation.take(reply));
        self.in_transaction = operation.in_transaction();
        match progress {
            Progress::Continues => Outcome::Stepped,
            Progress::Repeats(why) => Outcome::Retrying(why),
            _ if op == Op::OnStop => {
                self.go_on(design);
                Outcome::Stopped
            }
            progress if op == Op::Start => {
                if let Progress::Done(scopes) = progress {
                    self.start_scope = scopes.into_iter().next();
                }
                self.go_on(design);
                if self.start_scope.is_some() {
                    Outcome::Started
                } else {
                    Outcome::NothingToClaim
                }
            }
            progress if op.is_claim() => {
                if let Progress::Done(scopes) = progress {
                    self.held = scopes
                        .into_iter()
                        .filter(|scope| scope.job().is_some())
                        .collect();
                }
                self.go_on(design);
                if self.held.is_empty() {
                    Outcome::NothingToClaim
                } else {
                    Outcome::Claimed
                }
            }
            Progress::Done(_) => self.end_epoch(design, Ending::Committed(op)),
            Progress::Refused => self.end_epoch(design, Ending::stopped_by(op, reply)),
            Progress::GivenUp(why) => self.end_epoch(design, Ending::Abandoned(why)),
        }
    }

    /// The work, or the call to the outside service, went well.
    pub fn succeed(&mut self, design: &Design) {
        self.phase = match self.phase {
            Phase::Working if self.calls_outside => Phase::Sending,
            _ => self.begin(design, Op::Complete),
        };
    }

    /// The work failed. If the design has no `fail`, the worker abandons the job without a statement.
    pub fn fail(&mut self, design: &Design) -> Outcome {
        if !design.has(Op::Fail) {
            return self.end_epoch(design, Ending::Abandoned("its work failed"));
        }
        self.phase = self.begin(design, Op::Fail);
        Outcome::Stepped
    }

    /// Drops its work, and begins the design's `stop`. One that never started has nothing to undo.
    pub fn stop(&mut self, design: &Design) -> Outcome {
        self.held.clear();
        let Some(scope) = self.start_scope.clone() else {
            return Outcome::Stopped;
        };
        self.phase = Phase::Running(Operation::new(
            Op::OnStop,
            design.shared_steps(Op::OnStop),
            scope,
            false,
        ));
        Outcome::Stepped
    }

    pub fn operation_mut(&mut self) -> Option<&mut Operation> {
        match &mut self.phase {
            Phase::Running(operation) => Some(operation),
            Phase::Working | Phase::Sending => None,
        }
    }

    /// Keeps the columns that a renewal returned, such as a new token, for the job's later steps.
    pub fn renewed(&mut self, design: &Design, renewal: &Scope) {
        if let Some(scope) = self
            .held
            .iter_mut()
            .find(|scope| scope.job() == renewal.job())
        {
            scope.absorb(renewal);
        }
        let unsent = |operation: &&Operation| {
            operation.op.is_write() && operation.is_at_start() && !operation.was_tried()
        };
        if let Some(operation) = self.operation().filter(unsent) {
            self.phase = self.begin(design, operation.op);
        }
    }

    fn begin(&self, design: &Design, op: Op) -> Phase {
        let scope = self.held.front().cloned().unwrap_or_default();
        Phase::Running(Operation::new(
            op,
            design.shared_steps(op),
            scope,
            self.in_transaction,
        ))
    }

    fn end_epoch(&mut self, design: &Design, ending: Ending) -> Outcome {
        let scope = self.held.pop_front().unwrap_or_default();
        self.in_transaction = false;
        self.go_on(design);
        Outcome::Ended(scope, ending)
    }

    fn go_on(&mut self, design: &Design) {
        self.in_transaction &= !self.held.is_empty();
        self.phase = if self.held.is_empty() {
            idle(design, self.claim, self.start_scope.as_ref())
        } else {
            Phase::Working
        };
    }
}

fn idle(design: &Design, claim: Op, start_scope: Option<&Scope>) -> Phase {
    let op = if start_scope.is_some() {
        claim
    } else {
        Op::Start
    };
    let scope = start_scope.cloned().unwrap_or_default();

    Phase::Running(Operation::new(op, design.shared_steps(op), scope, false))
}
