//! A statement from the moment it is sent until it has an answer: lock waits, deadlocks and timeouts.
//!
//! Sending in one order is not yet determinism. Three more rules make it so:
//!
//! - A statement that could be freed by someone else's commit is wrapped in a transaction, so that
//!   commits happen, and are observed, one at a time.
//! - Only one statement waits for real. Of two waiters either may win, so the others are taken
//!   back, shown as waiting, and sent again in order.
//! - Deadlocks are found here, and the statement that closed the cycle is cancelled.

use std::collections::BTreeMap;

use tokio_postgres::error::SqlState;

use super::driver::{Answer, Driver};
use super::request::{Request, SessionId};
use super::waits::WaitGraph;
use crate::design::StepKind;
use crate::error::Result;
use crate::model::Millis;
use crate::postgres::{BuiltinParams, Failure, Reply, Rows, SessionKind, Timeouts};

/// Each statement carries a `T` of its sender's, which comes back with the reply.
#[derive(Debug, Clone)]
pub struct Sessions<T> {
    open: BTreeMap<SessionId, Session>,
    waiting: BTreeMap<SessionId, PendingStatement<T>>,
    waits: WaitGraph,
}

#[derive(Debug, Clone, Default)]
struct Session {
    /// Inside a transaction that its owner began.
    in_transaction: bool,
    /// Its owner has closed the socket. PostgreSQL notices that only when it next reads or writes.
    is_abandoned: bool,
    timeouts: Timeouts,
    idle_since: Millis,
}

#[derive(Debug, Clone)]
struct PendingStatement<T> {
    request: Request,
    sender: T,
    wrapper: Wrapper,
    /// False until it is sent, and while it is taken back.
    is_sent: bool,
    /// Its own result, once only the end of its wrapper is left.
    rows: Option<Rows>,
}

/// What has been put around a statement.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Wrapper {
    None,
    Transaction,
    Savepoint,
}

pub enum Turn<T> {
    Finished(Box<Finished<T>>),
    BeganToWait(SessionId),
    StillWaits,
    /// It outran the step timeout, and was cancelled.
    TooSlow(SessionId, Request),
}

/// Hand its session back with [`Sessions::put_back`].
pub struct Finished<T> {
    pub session: SessionId,
    pub request: Request,
    pub sender: T,
    pub reply: Reply,
    pub committed: bool,
    pub was_in_transaction: bool,
    pub in_transaction: bool,
    /// Nobody is there to hear the reply.
    pub is_abandoned: bool,
}

/// What the server does by itself. Within one instant, these go in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timeout {
    /// It ends a session that sat in a transaction for too long.
    Session(SessionId),
    /// It cancels a statement. The older wait has the lower `place`.
    Wait {
        place: usize,
        session: SessionId,
        is_lock_timeout: bool,
    },
}

impl Timeout {
    pub fn session(self) -> SessionId {
        match self {
            Self::Session(session) | Self::Wait { session, .. } => session,
        }
    }

    pub fn setting(self) -> &'static str {
        match self {
            Self::Session(_) => "idle_in_transaction_session_timeout",
            Self::Wait {
                is_lock_timeout: true,
                ..
            } => "lock_timeout",
            Self::Wait { .. } => "statement_timeout",
        }
    }
}

impl<T> Default for Sessions<T> {
    fn default() -> Self {
        Self {
            open: BTreeMap::new(),
            waiting: BTreeMap::new(),
            waits: WaitGraph::default(),
        }
    }
}

impl<T> Sessions<T> {
    pub fn ids(&self) -> impl Iterator<Item = SessionId> {
        self.open.keys().copied()
    }

    /// The session that `owner` is connected by.
    pub fn of(&self, owner: usize) -> Option<SessionId> {
        let mut own = self.open.range(
            SessionId { owner, number: 0 }..=SessionId {
                owner,
                number: u16::MAX,
            },
        );
        own.find(|(_, session)| !session.is_abandoned)
            .map(|(id, _)| *id)
    }

    pub fn in_transaction(&self, session: SessionId) -> bool {
        self.open
            .get(&session)
            .is_some_and(|session| session.in_transaction)
    }

    pub fn is_abandoned(&self, session: SessionId) -> bool {
        self.open
            .get(&session)
            .is_some_and(|session| session.is_abandoned)
    }

    /// The statement that waits for a lock on this session.
    pub fn waiting(&self, session: SessionId) -> Option<(&Request, &T)> {
        self.waiting
            .get(&session)
            .map(|pending| (&pending.request, &pending.sender))
    }

    /// The sessions whose statements wait, oldest first.
    pub fn waiters(&self) -> impl Iterator<Item = SessionId> {
        self.waits.waiters()
    }

    /// Who holds the lock that `session` waits for.
    pub fn holder(&self, session: SessionId) -> Option<SessionId> {
        self.waits
            .holder(session, |ahead| !self.in_transaction(ahead))
    }

    /// When each timeout that is running will strike.
    pub fn timeouts(&self) -> impl Iterator<Item = (Millis, Timeout)> {
        let idle = self.open.iter().filter_map(|(id, session)| {
            let limit = session.timeouts.idle_in_transaction?;
            let is_idle = session.in_transaction && !self.waiting.contains_key(id);
            is_idle.then_some((session.idle_since + limit, Timeout::Session(*id)))
        });

        let waits = self.waiters().enumerate().flat_map(|(place, session)| {
            let timeouts = self.open[&session].timeouts;
            let sent = self.waiting[&session].request.sent;
            let limits = [(timeouts.statement, false), (timeouts.lock, true)];

            limits
                .into_iter()
                .filter_map(move |(limit, is_lock_timeout)| {
                    Some((
                        sent + limit?,
                        Timeout::Wait {
                            place,
                            session,
                            is_lock_timeout,
                        },
                    ))
                })
        });

        idle.chain(waits)
    }

    /// The session of `owner`, which is opened if it has none.
    pub async fn connect(
        &mut self,
        driver: &mut Driver,
        owner: usize,
        kind: SessionKind,
        params: &BuiltinParams,
    ) -> Result<SessionId> {
        if let Some(id) = self.of(owner) {
            // Inside a transaction, the owner must learn of the loss.
            if self.in_transaction(id) || !driver.is_lost(id) {
                return Ok(id);
            }
            self.open.remove(&id);
        }

        let mut id = SessionId { owner, number: 0 };
        while self.open.contains_key(&id) {
            id.number += 1;
        }

        driver.open(id, kind, params).await?;
        let timeouts = driver.timeouts(id).await;
        self.open.insert(
            id,
            Session {
                timeouts,
                ..Session::default()
            },
        );
        Ok(id)
    }

    pub async fn send(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        request: Request,
        sender: T,
    ) -> Result<Turn<T>> {
        let pending = PendingStatement {
            request,
            sender,
            wrapper: Wrapper::None,
            is_sent: false,
            rows: None,
        };
        self.follow(driver, session, pending).await
    }

    /// Follows a statement that may have been freed: the real waiter first, as it is already running.
    pub async fn recheck(&mut self, driver: &mut Driver) -> Result<Option<Turn<T>>> {
        let next = self
            .waits
            .to_recheck()
            .min_by_key(|session| !self.waiting[session].is_sent);
        let Some((session, pending)) = next.and_then(|session| self.waiting.remove_entry(&session))
        else {
            return Ok(None);
        };

        self.follow(driver, session, pending).await.map(Some)
    }

    async fn follow(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        mut pending: PendingStatement<T>,
    ) -> Result<Turn<T>> {
        if !pending.is_sent {
            self.launch(driver, session, &mut pending);
        }

        loop {
            let likely_blocked =
                self.could_block(driver, session) && pending.request.step().does_work();

            match driver.follow(session, likely_blocked).await? {
                Answer::TooSlow => return Ok(Turn::TooSlow(session, pending.request)),
                Answer::Blocked(blockers) => {
                    return self.block(driver, session, pending, blockers).await;
                }
                Answer::Reply(Ok(rows)) if pending.wrapper != Wrapper::None => {
                    // A commit can wait too, for a deferred constraint.
                    let end = if pending.wrapper == Wrapper::Transaction {
                        "COMMIT"
                    } else {
                        "RELEASE leaselab"
                    };
                    driver.send_text(session, end.into());
                    pending.wrapper = Wrapper::None;
                    pending.rows = Some(rows);
                }
                Answer::Reply(reply) => {
                    let reply = reply.map(|last| pending.rows.take().unwrap_or(last));
                    return Ok(self.finish(session, pending, reply));
                }
            }
        }
    }

    fn launch(&self, driver: &mut Driver, session: SessionId, pending: &mut PendingStatement<T>) {
        let request = &pending.request;
        let step = request.step();
        let is_inside = self.in_transaction(session);
        let pin = |time: &str| format!("SET LOCAL leaselab.{time}_ms = {};", request.sent.0);
        pending.is_sent = true;

        if !step.does_work() {
            let mut sql = step.sql(driver.lab.host.mode) + ";";
            if step.kind == StepKind::Begin && !is_inside {
                sql += &pin("transaction");
            }
            return driver.send_text(session, sql);
        }

        pending.wrapper = match step.kind {
            StepKind::Query if !is_inside && self.could_block(driver, session) => {
                Wrapper::Transaction
            }
            StepKind::Query if is_inside && self.has_real_waiter() => Wrapper::Savepoint,
            _ => Wrapper::None,
        };
        let mut before = match pending.wrapper {
            Wrapper::Transaction => format!("BEGIN; {}", pin("transaction")),
            Wrapper::Savepoint => "SAVEPOINT leaselab;".into(),
            Wrapper::None => String::new(),
        };
        if driver.features.reads_statement_time
            && (is_inside || pending.wrapper == Wrapper::Transaction)
        {
            before += &pin("statement");
        }

        driver.send(session, request, before);
    }

    async fn block(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        mut pending: PendingStatement<T>,
        blockers: Vec<SessionId>,
    ) -> Result<Turn<T>> {
        if self.waits.closes_cycle(session, &blockers) {
            driver.cancel(session).await?;
            let deadlock = Failure::raised(SqlState::T_R_DEADLOCK_DETECTED, "deadlock detected");
            return Ok(self.finish(session, pending, Err(deadlock)));
        }

        if self.has_real_waiter() && pending.wrapper != Wrapper::None {
            let undo = match pending.wrapper {
                Wrapper::Savepoint => "ROLLBACK TO leaselab; RELEASE leaselab",
                _ => "ROLLBACK",
            };
            driver.cancel(session).await?;
            driver.undo(session, undo).await;
            pending.is_sent = false;
        }

        self.waiting.insert(session, pending);
        let is_new = self.waits.block(session, blockers);
        Ok(if is_new {
            Turn::BeganToWait(session)
        } else {
            Turn::StillWaits
        })
    }

    fn finish(&mut self, id: SessionId, pending: PendingStatement<T>, reply: Reply) -> Turn<T> {
        self.waits.unblock(id);
        let session = self.open.entry(id).or_default();
        let step = pending.request.step();

        let was_in_transaction = session.in_transaction;
        session.in_transaction = step.leaves_transaction_open(was_in_transaction);

        Turn::Finished(Box::new(Finished {
            session: id,
            committed: reply.is_ok() && step.commits(was_in_transaction),
            was_in_transaction,
            in_transaction: session.in_transaction,
            is_abandoned: session.is_abandoned,
            request: pending.request,
            sender: pending.sender,
            reply,
        }))
    }

    fn could_block(&self, driver: &Driver, session: SessionId) -> bool {
        let holds_locks =
            |(id, other): (&SessionId, &Session)| *id != session && other.in_transaction;
        let someone_holds_locks = self.open.iter().any(holds_locks) || !self.waiting.is_empty();

        !driver.expects_no_wait
            && (someone_holds_locks
                || driver.features.takes_session_locks
                || driver.lab.is_spoiled())
    }

    fn has_real_waiter(&self) -> bool {
        self.waiting.values().any(|pending| pending.is_sent)
    }

    /// Cancels a waiting statement, as the server would have by now.
    pub async fn time_out(&mut self, driver: &mut Driver, timeout: Timeout) -> Result<Turn<T>> {
        let session = timeout.session();
        let Some(pending) = self.waiting.remove(&session) else {
            return Ok(Turn::StillWaits);
        };
        driver.cancel(session).await?;

        let code = match timeout {
            Timeout::Wait {
                is_lock_timeout: true,
                ..
            } => SqlState::LOCK_NOT_AVAILABLE,
            _ => SqlState::QUERY_CANCELED,
        };
        let message = format!(
            "canceling statement due to {}",
            timeout.setting().replace('_', " ")
        );
        Ok(self.finish(session, pending, Err(Failure::raised(code, &message))))
    }

    pub async fn roll_back(&mut self, driver: &mut Driver, session: SessionId) {
        driver.undo(session, "ROLLBACK").await;
        self.open.entry(session).or_default().in_transaction = false;
    }

    /// After a statement: the session is idle from `now`, and whoever waited for it may be free.
    pub async fn put_back(&mut self, driver: &mut Driver, id: SessionId, now: Millis) {
        let session = self.open.entry(id).or_default();
        session.idle_since = now;
        session.timeouts = driver.timeouts(id).await;

        self.waits.moved(id);
    }

    /// The owner goes away, and leaves its waiting statement to run on.
    pub fn abandon(&mut self, session: SessionId) {
        self.open.entry(session).or_default().is_abandoned = true;
    }

    /// Ends a session and frees its locks. With `keeps_connection` that is done by a rollback.
    pub async fn close(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        keeps_connection: bool,
    ) -> Result<()> {
        if keeps_connection {
            driver.release(session, self.in_transaction(session)).await;
        } else {
            driver.close(session).await?;
        }

        self.open.remove(&session);
        self.waits.moved(session);
        Ok(())
    }

    /// Ends every session, and keeps the connections for the next run.
    pub async fn release_all(&mut self, driver: &mut Driver) -> Result<()> {
        for session in self.waiters() {
            driver.cancel(session).await?;
            driver.release(session, true).await;
        }
        for (id, session) in &self.open {
            driver.release(*id, session.in_transaction).await;
        }

        *self = Self::default();
        Ok(())
    }

    /// Crashes the server. Returns the sessions as they were.
    pub async fn crash(&mut self, driver: &mut Driver) -> Result<Self> {
        driver.crash().await?;
        Ok(std::mem::take(self))
    }
}
