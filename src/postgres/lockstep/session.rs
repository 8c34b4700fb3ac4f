//! What the lab remembers of one session: whether it is in a transaction, and when its timeouts will
//! fire.
//!
//! PostgreSQL would count a timeout in real time. So the server's own are off, and `Session::deadlines`
//! works out when each would fire on the run's clock. `Sessions::timeouts` gathers those for the
//! scheduler.

use std::sync::Arc;

use super::call::Login;
use super::timeouts::Setting;
use crate::model::{Millis, Op};
use crate::postgres::Timeouts;

#[derive(Debug, Clone)]
pub struct Session {
    pub login: Arc<Login>,
    /// The session is in a transaction that its owner began. One that the lab wraps around a statement
    /// does not count.
    pub in_transaction: bool,
    /// The owner has closed the socket, which PostgreSQL notices only at its next read or write.
    pub is_abandoned: bool,
    /// The made-up process id that the SQL sees in a search. See [`super::call::Peer`].
    pub pid: Option<u32>,
    /// The operation of its latest statement.
    pub op: Option<Op>,
    pub timeouts: Timeouts,
    /// The `lock_timeout` of a routine that its latest statement calls, which overrides the session's.
    pub routine_lock_timeout: Option<Millis>,
    idle_since: Millis,
    /// When its latest transaction began.
    pub began: Millis,
    /// When `transaction_timeout` ends the open transaction.
    deadline: Option<Millis>,
}

impl Session {
    pub fn new(login: Login, pid: Option<u32>) -> Self {
        Self {
            login: Arc::new(login),
            in_transaction: false,
            is_abandoned: false,
            pid,
            op: None,
            timeouts: Timeouts::default(),
            routine_lock_timeout: None,
            idle_since: Millis::ZERO,
            began: Millis::ZERO,
            deadline: None,
        }
    }

    /// Starts the idle timeouts after a statement has ended.
    pub fn set_idle_since(&mut self, now: Millis) {
        let limit = self.timeouts.transaction.filter(|_| self.in_transaction);
        self.deadline = limit.map(|limit| self.deadline.unwrap_or(now + limit));
        self.idle_since = now;
    }

    /// When each timeout will fire, if it is running. `sent` is when the unfinished statement was sent,
    /// if there is one.
    pub fn deadlines(
        &self,
        sent: Option<Millis>,
        waits_for_lock: bool,
    ) -> [(Option<Millis>, Setting); 4] {
        let limits = self.timeouts;
        let idle_since = (self.in_transaction && sent.is_none()).then_some(self.idle_since);
        let lock = self.routine_lock_timeout.or(limits.lock);
        let after = |since: Option<Millis>, limit: Option<Millis>| Some(since? + limit?);

        [
            (
                self.deadline.or(after(sent, limits.transaction)),
                Setting::TransactionTimeout,
            ),
            (
                after(idle_since, limits.idle_in_transaction),
                Setting::IdleInTransactionSessionTimeout,
            ),
            (after(sent, limits.statement), Setting::StatementTimeout),
            (
                after(
                    sent.filter(|_| waits_for_lock),
                    lock.filter(|limit| *limit > Millis::ZERO),
                ),
                Setting::LockTimeout,
            ),
        ]
    }
}
