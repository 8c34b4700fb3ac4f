//! What is sent, and on which session.

use std::hash::{Hash, Hasher};

use crate::format::design::{Step, Steps};
use crate::model::value::Value;
use crate::model::{Millis, Op, Stop};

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

/// The steps follow from `op`, so they are left out.
impl Hash for Request {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.op, self.index, &self.values).hash(state);
    }
}

/// Where a statement is to stand still, if it comes there. The sooner comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StopAt {
    Next,
    Point(Stop),
    Nowhere,
}

impl StopAt {
    /// The write to stop before, for a statement that has come to `passed` of them.
    pub(super) fn write(self, passed: u8) -> Option<u8> {
        match self {
            Self::Next => passed.checked_add(1),
            Self::Point(Stop::Write(number)) => Some(number).filter(|number| *number > passed),
            Self::Point(Stop::Commit) | Self::Nowhere => None,
        }
    }
}
