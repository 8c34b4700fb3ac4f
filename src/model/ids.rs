//! Identifiers of jobs, epochs and tokens, and the states of a job.
//!
//! An epoch and a token both tell one claim of a job from the next, but they have different sources.
//! The token comes from the design under test, and may be missing or wrong. The epoch is counted by the
//! lab, so it can be trusted to say which claim is the latest.

use std::fmt;
use std::ops::Deref;

use lean_string::{LeanString, ToLeanString};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// A job's number, in the order of enqueueing. In another program's log it can be any text.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobId(LeanString);

impl From<&str> for JobId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Deref for JobId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<u32> for JobId {
    fn from(number: u32) -> Self {
        Self(number.to_lean_string())
    }
}

/// The number of a claim among the claims of its job, from 1.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Epoch(pub u32);

impl Epoch {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// Numbers the transactions of real programs in one trace, from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TransactionNumber(u32);

impl TransactionNumber {
    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The fencing token or receipt that a claim returns, and that later writes present.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Token {
    Number(i64),
    Receipt(LeanString),
}

impl Token {
    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Receipt(_) => None,
        }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Receipt(text) => crate::util::text::clip(text, 9).fmt(f),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum JobState {
    Queued,
    Running,
    Succeeded,
    Failed,
}

impl JobState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}
