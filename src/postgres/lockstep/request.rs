//! The arguments of `Sessions::send`: which session, which step with which values, and where to stop.
//!
//! A statement can be stopped before one of its writes or before its commit. Other sessions can then
//! run in the middle of it, which is how the lab reaches races inside a single statement or function.

use std::hash::{Hash, Hasher};

use crate::format::design::{Step, Steps};
use crate::model::value::Value;
use crate::model::{Millis, Op, Stop};

/// Identifies a session in the same way in every run, unlike a process id. Its order breaks ties.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId {
    /// The caller's number for the actor that owns the session.
    pub owner: usize,
    /// Tells apart the sessions of one owner, who may have abandoned earlier ones.
    pub number: u16,
}

/// One step of a design, with its values.
#[derive(Debug, Clone)]
pub struct Request {
    pub op: Op,
    pub steps: Steps,
    pub index: usize,
    pub values: Vec<Value>,
    /// The run's time when the statement was sent. Its timeouts count from here.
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

/// A design's statement is determined by `op` and `index`. Only a script's `sql` line needs its text hashed.
impl Hash for Request {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.op, self.index, &self.values).hash(state);
        if self.op == Op::Sql {
            self.step().text.hash(state);
        }
    }
}

/// Where inside a statement to stop it, if it gets there. Earlier points sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StopAt {
    Next,
    Point(Stop),
    Nowhere,
}

impl StopAt {
    /// The number of the write to stop before, for a statement that has already reached write number
    /// `passed`. Writes count from 1.
    pub(super) fn write(self, passed: u8) -> Option<u8> {
        match self {
            Self::Next => passed.checked_add(1),
            Self::Point(Stop::Write(number)) => Some(number).filter(|number| *number > passed),
            Self::Point(Stop::Commit) | Self::Nowhere => None,
        }
    }
}
