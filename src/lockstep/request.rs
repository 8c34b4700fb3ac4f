//! What is sent, and on which session.

use crate::design::{self, Design, Step, Steps};
use crate::model::{Millis, Op};
use crate::value::Value;

/// The same in every run, unlike a backend's process id. Ties go in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId {
    /// Whose it is, by the caller's own numbers.
    pub owner: usize,
    /// One owner may have several.
    pub number: u16,
}

/// One step of a design, with its values.
#[derive(Debug, Clone)]
pub struct Request {
    pub op: Op,
    pub steps: Steps,
    pub index: usize,
    pub values: Vec<Value>,
    pub sent: Millis,
}

impl Request {
    pub fn step(&self) -> &Step {
        &self.steps[self.index]
    }

    /// `complete.write`, or just `complete` if that has one step.
    pub fn label(&self) -> String {
        match self.steps.len() {
            1 => self.op.to_string(),
            _ => format!("{}.{}", self.op, self.step().label),
        }
    }
}

/// What in a design rules out a shortcut.
#[derive(Debug, Clone, Copy)]
pub struct SqlFeatures {
    pub sets_timeouts: bool,
    pub reads_statement_time: bool,
    pub takes_session_locks: bool,
    pub keeps_session_state: bool,
}

impl SqlFeatures {
    pub fn of(design: &Design) -> Self {
        Self {
            sets_timeouts: design.mentions(&design::TIMEOUTS),
            reads_statement_time: design.mentions(&["statement_timestamp"]),
            takes_session_locks: design.takes_session_locks(),
            keeps_session_state: design.keeps_session_state(),
        }
    }
}
