//! Every question that a run puts to PostgreSQL, as a value, so that it can be remembered and asked again.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::request::{Request, SessionId};
use crate::model::BuiltinParams;
use crate::postgres::{Observation, QueueId, Reply, SessionKind, Timeouts};

/// How a session's connection is opened.
#[derive(Debug, Clone, PartialEq)]
pub struct Login {
    pub kind: SessionKind,
    /// Only those that `connect` uses.
    pub params: BuiltinParams,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub session: SessionId,
    pub login: Arc<Login>,
    pub action: Action,
}

#[derive(Debug, Clone, Hash)]
pub enum Action {
    Connect,
    /// A step, after the lab's own SQL in `before`. It stands still before this write.
    Send {
        request: Request,
        before: String,
        /// A transaction is open once it has finished: its sender's, or one that `before` begins.
        in_transaction: bool,
        stop: Option<u8>,
    },
    /// It reads nothing, so what the tables hold makes no difference to it.
    Begin(String),
    /// Other SQL that has no parameters and no rows.
    SendText(String),
    /// Looks again at a statement that waited for a lock.
    Follow,
    /// Lets a stopped statement go on, as far as this write.
    Resume(Option<u8>),
    Cancel,
    /// Ends the session by a rollback, and keeps its connection.
    Release {
        in_transaction: bool,
    },
    Close,
    ReadTimeouts,
    /// Has it written or locked anything that another session could run into?
    HoldsLocks,
    /// Would its commit change anything outside the scratch schema?
    CheckReach,
}

#[derive(Debug, Clone, Hash)]
pub enum Answer {
    Done,
    Reply(Reply),
    /// It waits for a lock of these sessions.
    Blocked(Vec<SessionId>),
    /// It stands before this write.
    Stopped(u8),
    /// It outran the step timeout, and was cancelled.
    TooSlow,
    Timeouts(Timeouts),
    HoldsLocks(bool),
    /// What it would change there.
    Reaches(String),
}

/// The jobs to look at, or all of them.
pub type LookScope<'a> = Option<&'a [&'a QueueId]>;

/// What the observer saw, shared by every state in which the tables are the same.
pub type Seen = Arc<Observation>;

impl Action {
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::ReadTimeouts | Self::HoldsLocks | Self::CheckReach
        )
    }

    pub fn rolls_back(&self) -> bool {
        self.ends_session() || matches!(self, Self::SendText(sql) if sql == "ROLLBACK")
    }

    pub fn ends_transaction(&self) -> bool {
        self.rolls_back() || matches!(self, Self::SendText(sql) if sql == "COMMIT")
    }

    pub fn ends_session(&self) -> bool {
        matches!(self, Self::Release { .. } | Self::Close)
    }
}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            self.session,
            self.login.kind,
            &self.login.params.worker,
            &self.action,
        )
            .hash(state);
    }
}
