//! What came back for one step: its rows, or a failure.
//!
//! A `Reply` is a plain value that can be cloned and hashed, so a search can remember it. A step that
//! succeeds may still count as *refused*, which its `Guard` decides: an `UPDATE` with a stale token,
//! for example, changes no row. The methods of `Failure` sort errors into those that a worker retries,
//! and those that end the run.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use lean_string::LeanString;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::format::design::Guard;
use crate::model::value::Value;
use crate::util::text;

pub type Reply = Result<Rows, Failure>;

#[derive(Debug, Clone, Default, Hash)]
pub struct Rows {
    pub columns: Arc<[(LeanString, Type)]>,
    pub rows: Vec<Vec<Value>>,
    /// How many rows the statement changed or returned.
    pub count: u64,
}

#[derive(Debug, Clone)]
pub enum Failure {
    Raised {
        code: SqlState,
        message: String,
        /// The character of the statement that PostgreSQL points at.
        position: Option<u32>,
    },
    /// The connection went away, so the step may or may not have happened.
    LinkLost,
}

impl Hash for Failure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Self::Raised { code, message, .. } = self {
            (code.code(), message).hash(state);
        }
    }
}

impl Rows {
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|(known, _)| known == name)
    }

    /// Whether `guard` turns this result into a refusal.
    pub fn refuses(&self, guard: &Guard) -> bool {
        match guard {
            Guard::Optional => false,
            Guard::ReturnsRow => !self.columns.is_empty() && self.rows.is_empty(),
            Guard::ChangesRow => self.count == 0,
            Guard::Column(_) => !self.rows.iter().any(|row| self.passes(row, guard)),
        }
    }

    pub fn passes(&self, row: &[Value], guard: &Guard) -> bool {
        let Guard::Column(name) = guard else {
            return true;
        };
        self.column(name)
            .is_some_and(|column| !row[column].fails_guard())
    }
}

impl Failure {
    pub(super) fn add_to_message(&mut self, note: &str) {
        if let Self::Raised { message, .. } = self {
            message.push_str(note);
        }
    }

    pub fn raised(code: SqlState, message: &str) -> Self {
        Self::Raised {
            code,
            message: message.into(),
            position: None,
        }
    }

    /// Why the whole operation is worth another try, if it is.
    pub fn reason_to_retry(&self) -> Option<&'static str> {
        match self {
            Self::LinkLost => Some("the connection was lost"),
            Self::Raised { code, .. } if *code == SqlState::T_R_DEADLOCK_DETECTED => {
                Some("a deadlock")
            }
            Self::Raised { code, .. } if *code == SqlState::T_R_SERIALIZATION_FAILURE => {
                Some("a serialization failure")
            }
            Self::Raised { .. } => None,
        }
    }

    pub fn is_lock_timeout(&self) -> bool {
        matches!(
            self,
            Self::Raised {
                code: SqlState::LOCK_NOT_AVAILABLE,
                ..
            }
        )
    }

    /// Whether the server ran out of disk, memory or connections (SQLSTATE class 53).
    pub fn is_exhaustion(&self) -> bool {
        matches!(self, Self::Raised { code, .. } if code.code().starts_with("53"))
    }

    /// Syntax, unknown names and wrong types: a mistake in the SQL, not an answer from the queue.
    pub fn is_mistake(&self) -> bool {
        matches!(self, Self::Raised { code, .. } if ["42", "3F", "0A"].contains(&&code.code()[..2]))
    }
}

/// Formats as "1 row: job = 1, token = 2".
impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::count(self.count, "row"))?;
        let Some(first) = self.rows.first() else {
            return Ok(());
        };
        let names = self.columns.iter().map(|(name, _)| name);
        write!(
            f,
            ": {}{}",
            assignments(names, first),
            if self.rows.len() > 1 { "; …" } else { "" }
        )
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Raised { code, message, .. } => write!(f, "error {}: {message}", code.code()),
            Self::LinkLost => f.write_str("connection lost"),
        }
    }
}

/// Formats names and values as "job = 1, token = 2".
pub fn assignments(names: impl IntoIterator<Item = impl fmt::Display>, values: &[Value]) -> String {
    let pairs = names.into_iter().zip(values).take(16);
    text::list(
        pairs.map(|(name, value)| format!("{name} = {}", text::clip(&value.to_string(), 60))),
    )
}
