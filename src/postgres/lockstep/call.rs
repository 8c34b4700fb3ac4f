//! One request to PostgreSQL and its answer, as plain values.
//!
//! `Sessions` makes one or more `Call`s for each statement: for example a `Send` that is answered by
//! `Blocked`, later a `Follow`, and then a `COMMIT`. A search hashes calls to look them up in the memo,
//! and keeps them to replay on another connection. So they name sessions by `SessionId`, and hold no
//! real process id.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::request::{Request, SessionId};
use crate::model::{BuiltinParams, Op};
use crate::postgres::{Observation, QueueId, Reply, SessionKind, Timeouts};

/// How a session's connection is opened.
#[derive(Debug, Clone, PartialEq)]
pub struct Login {
    pub kind: SessionKind,
    /// The parameters of `connect`. They are left at their defaults if it uses none.
    pub params: BuiltinParams,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub session: SessionId,
    pub login: Arc<Login>,
    /// The operation of its session's latest statement.
    pub op: Option<Op>,
    pub action: Action,
}

/// One of the run's sessions, as SQL that reads `pg_stat_activity` or `pg_backend_pid()` sees it in a
/// search. Real process ids differ between servers, so each session gets a made-up one
/// (`sql/sessions.sql`).
#[derive(Debug, Clone)]
pub struct Peer {
    pub session: SessionId,
    pub login: Arc<Login>,
    /// The process id that the SQL is shown.
    pub pid: u32,
}

#[derive(Debug, Clone, Hash)]
pub enum Action {
    Connect,
    /// Sends the lab's own SQL in `before`, and then a step. With `stop`, the step is stopped
    /// before the write of that number.
    Send {
        request: Request,
        before: String,
        /// Whether a transaction is open afterwards: the sender's, or one that `before` begins.
        in_transaction: bool,
        stop: Option<u8>,
        /// The run's sessions, if the SQL could ask about them in a search.
        peers: Vec<Peer>,
    },
    /// Begins a transaction. It reads nothing, so its answer does not depend on the tables.
    Begin(String),
    /// Other SQL that has no parameters and no rows.
    SendText(String),
    /// Checks whether a statement that waited for a lock can go on, and follows it if so.
    Follow,
    /// Lets a stopped statement continue. It stops again before the write of this number, if one is
    /// given.
    Resume(Option<u8>),
    Cancel,
    /// Ends the session by a rollback, and keeps its connection.
    Release {
        in_transaction: bool,
    },
    Close,
    ReadTimeouts,
    /// Asks whether the session has written or locked anything that another session could run into.
    HoldsLocks,
    /// Asks whether the session's commit would change anything outside the scratch schema.
    CheckEscape,
}

#[derive(Debug, Clone, Hash)]
pub enum Answer {
    Done,
    Reply(Reply),
    /// The statement waits for a lock that these sessions hold.
    Blocked(Vec<SessionId>),
    /// The statement is stopped before the write of this number.
    Stopped(u8),
    /// The statement exceeded the step timeout, and was cancelled.
    TooSlow,
    Timeouts(Timeouts),
    HoldsLocks(bool),
    /// The object outside the scratch schema that the commit would change.
    Escapes(String),
}

/// The jobs to look at, or all of them.
pub type JobFilter<'a> = Option<&'a [&'a QueueId]>;

/// What the observer saw, shared by every state in which the tables are the same.
pub type SharedObservation = Arc<Observation>;

impl Action {
    /// Whether this is only a question of the lab's, which leaves the database's state as it is.
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::ReadTimeouts | Self::HoldsLocks | Self::CheckEscape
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
            self.op,
            &self.action,
        )
            .hash(state);
    }
}

impl Hash for Peer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.session, self.pid, &self.login.params.worker).hash(state);
    }
}
