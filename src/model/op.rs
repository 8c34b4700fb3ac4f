//! The operations that an actor can ask of the database.
//!
//! A design gives the SQL for an operation in the section of the same name, as one or more statements,
//! called steps. A worker typically runs `claim`, works while its heartbeat runs `renew`, and ends with
//! `complete` or `fail`. Scripts and traces use the names that `as_str` gives.

use std::fmt;
use std::str::FromStr;

use lean_string::LeanString;
use serde::{Deserialize, Serialize};

use super::name::Name;

/// One thing that an actor asks of the database, in one or more steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "LeanString")]
pub enum Op {
    Enqueue,
    /// Runs when a worker starts or restarts, before its first claim.
    Start,
    Claim,
    ClaimById,
    /// Says that a worker is alive, whether or not it has a job. `Renew` extends the lease of one job.
    Beat,
    Renew,
    Complete,
    Fail,
    Reap,
    /// Runs when a worker is stopped gracefully. Its section is called `stop`, but scripts and traces
    /// call it `on-stop`, because a task may be named `stop` too.
    OnStop,
    Task(Name),
    /// A statement of a script's `sql` line, or one of a real program's that fits no other operation.
    Sql,
}

impl Op {
    /// The operations that any design can have a section for.
    pub const BUILT_IN: [Self; 10] = [
        Self::Enqueue,
        Self::Start,
        Self::Claim,
        Self::ClaimById,
        Self::Beat,
        Self::Renew,
        Self::Complete,
        Self::Fail,
        Self::Reap,
        Self::OnStop,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enqueue => "enqueue",
            Self::Start => "start",
            Self::Claim => "claim",
            Self::ClaimById => "claim_by_id",
            Self::Beat => "beat",
            Self::Renew => "renew",
            Self::Complete => "complete",
            Self::Fail => "fail",
            Self::Reap => "reap",
            Self::OnStop => "on-stop",
            Self::Task(name) => name.as_str(),
            Self::Sql => "sql",
        }
    }

    pub fn is_claim(self) -> bool {
        matches!(self, Self::Claim | Self::ClaimById)
    }

    pub fn is_task(self) -> bool {
        matches!(self, Self::Task(_))
    }

    /// The noun for this write in a sentence, and the preposition that joins it to a job.
    pub fn act(self) -> (&'static str, &'static str) {
        match self {
            Self::Renew => ("renewal", "of"),
            Self::Fail => ("failure report", "on"),
            _ => ("write", "to"),
        }
    }

    /// Whether a worker sends it on behalf of one claim of a job, so that it is stale once the job has
    /// been claimed again. Other operations write too, but cannot be stale in this sense.
    pub fn is_write(self) -> bool {
        matches!(self, Self::Renew | Self::Complete | Self::Fail)
    }
}

/// A word that is no built-in operation is taken as a task's name.
impl FromStr for Op {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let find = |word: &str| {
            Self::BUILT_IN
                .into_iter()
                .chain([Self::Sql])
                .find(|op| op.as_str() == word)
        };

        match find(word) {
            Some(op) => Ok(op),
            None => Name::parse(word).map(|name| find(name.as_str()).unwrap_or(Self::Task(name))),
        }
    }
}

impl TryFrom<LeanString> for Op {
    type Error = String;

    fn try_from(word: LeanString) -> Result<Self, String> {
        word.parse()
    }
}

impl From<Op> for &str {
    fn from(op: Op) -> Self {
        op.as_str()
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
