//! Follows a statement from the moment it is sent until it has an answer: stops, lock waits and
//! deadlocks.
//!
//! Sending statements in a fixed order is not enough to make a run repeatable, because those that wait
//! for a lock wake up by themselves. Three more rules are needed:
//!
//! - A statement that could block is wrapped in a transaction. When another session's commit frees it,
//!   it then cannot commit before the observer has seen that first commit.
//! - Freed statements go on one at a time, the oldest first.
//! - Deadlocks are found here, and the statement that closed the cycle is cancelled.

use tokio_postgres::error::SqlState;

use super::Sessions;
use crate::model::Stop;
use crate::postgres::lockstep::call::{Action, Answer};
use crate::postgres::lockstep::driver::Driver;
use crate::postgres::lockstep::pending::PendingStatement;
use crate::postgres::lockstep::request::{Request, SessionId, StopAt};
use crate::postgres::lockstep::timeouts::Timeout;
use crate::postgres::{Failure, Reply, escape_refusal};
use crate::util::error::Result;

/// How far a statement got before control returned to the scheduler.
pub enum StatementProgress<T> {
    Finished(Box<Finished<T>>),
    Stopped(SessionId, Stop),
    BeganToWait(SessionId),
    StillWaits,
    /// The statement exceeded the step timeout, and was cancelled.
    TooSlow(SessionId, Request),
}

/// A statement that has finished. The caller must then call [`Sessions::end_statement`].
pub struct Finished<T> {
    pub session: SessionId,
    pub request: Request,
    pub sender: T,
    pub reply: Reply,
    pub committed: bool,
    pub was_in_transaction: bool,
    pub in_transaction: bool,
    /// The sender has disconnected, and will not get the reply.
    pub is_abandoned: bool,
}

impl<T> Sessions<T> {
    /// Sends a statement, and follows it until it finishes, waits for a lock or reaches `stop_at`. A
    /// statement that cannot run inside a transaction, such as a `CALL` that may commit, is never
    /// stopped.
    pub async fn send(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        request: Request,
        sender: T,
        stop_at: StopAt,
    ) -> Result<StatementProgress<T>> {
        if let Some(open) = self.open.get_mut(&session) {
            open.op = Some(request.op);
            let timeouts = &driver.features.routine_lock_timeouts;
            open.routine_lock_timeout = timeouts.get(&(request.op, request.index)).copied();
            if !open.in_transaction {
                open.began = request.sent;
            }
        }

        let can_wrap = driver.features.can_wrap(request.step());
        let stop_at = if can_wrap { stop_at } else { StopAt::Nowhere };
        let may_be_held = stop_at != StopAt::Nowhere || self.could_block(driver, session);
        // On the user's server, statements are wrapped so that `check_escape` can run before they
        // commit.
        let is_checked = !driver.lab().host.is_private();
        let is_wrapped = can_wrap && (may_be_held || is_checked) && !self.in_transaction(session);

        let pending = PendingStatement {
            request,
            sender,
            is_wrapped,
            rows: None,
            stop_at,
            stopped: None,
        };
        let action = pending.first_action(
            &driver.features,
            driver.may_read_clock(pending.request.op),
            self.in_transaction(session),
            self.peers().collect(),
        );
        self.follow(driver, session, Box::new(pending), action)
            .await
    }

    /// Lets a stopped statement go on.
    pub async fn resume(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        stop_at: StopAt,
    ) -> Result<StatementProgress<T>> {
        let Some(mut pending) = self.pending.remove(&session) else {
            return Ok(StatementProgress::StillWaits);
        };
        pending.stop_at = stop_at;

        let action = match pending.stopped.take() {
            Some(Stop::Write(passed)) => Action::Resume(stop_at.write(passed)),
            _ => pending.commit(),
        };
        self.follow(driver, session, pending, action).await
    }

    /// Follows the oldest statement that may have been freed.
    pub async fn recheck(&mut self, driver: &mut Driver) -> Result<Option<StatementProgress<T>>> {
        let next = self.waits.to_recheck().next();
        let Some((session, pending)) = next.and_then(|session| self.pending.remove_entry(&session))
        else {
            return Ok(None);
        };

        self.follow(driver, session, pending, Action::Follow)
            .await
            .map(Some)
    }

    async fn follow(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        mut pending: Box<PendingStatement<T>>,
        mut action: Action,
    ) -> Result<StatementProgress<T>> {
        // An abandoned statement is never stopped, because nothing would resume it.
        let may_stop = !self.is_abandoned(session);

        loop {
            let answer = self.call(driver, session, action).await?;
            if matches!(answer, Answer::Reply(Ok(_))) {
                self.check_escape(driver, session, &pending).await?;
            }

            action = match answer {
                Answer::Blocked(blockers) => {
                    return self.block(driver, session, pending, blockers).await;
                }
                Answer::Stopped(number) if may_stop => {
                    return Ok(self.stop(session, pending, Stop::Write(number)));
                }
                Answer::Stopped(_) => Action::Resume(None),
                Answer::Reply(Ok(rows)) if pending.is_wrapped => {
                    pending.rows = Some(rows);
                    let is_wanted =
                        matches!(pending.stop_at, StopAt::Next | StopAt::Point(Stop::Commit));
                    // A statement that holds no lock is not stopped before its commit, because no
                    // other session can observe when that happens.
                    if may_stop && is_wanted && self.holds_locks(driver, session).await? {
                        return Ok(self.stop(session, pending, Stop::Commit));
                    }
                    pending.commit()
                }
                Answer::Reply(reply) => {
                    let reply = reply.map(|last| pending.rows.take().unwrap_or(last));
                    return Ok(self.finish(driver, session, *pending, reply));
                }
                _ => return Ok(StatementProgress::TooSlow(session, pending.request)),
            };
        }
    }

    async fn check_escape(
        &self,
        driver: &mut Driver,
        session: SessionId,
        pending: &PendingStatement<T>,
    ) -> Result<()> {
        let step = pending.request.step();
        let is_open = pending.is_wrapped || self.in_transaction(session);
        if driver.lab().host.is_private() || !is_open || !driver.features.can_wrap(step) {
            return Ok(());
        }

        match self.call(driver, session, Action::CheckEscape).await? {
            Answer::Escapes(name) => Err(escape_refusal(step, &name)),
            _ => Ok(()),
        }
    }

    fn stop(
        &mut self,
        session: SessionId,
        mut pending: Box<PendingStatement<T>>,
        stop: Stop,
    ) -> StatementProgress<T> {
        pending.stopped = Some(stop);
        self.pending.insert(session, pending);
        self.waits.unblock(session);
        self.waits.moved(session);

        StatementProgress::Stopped(session, stop)
    }

    async fn block(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        pending: Box<PendingStatement<T>>,
        blockers: Vec<SessionId>,
    ) -> Result<StatementProgress<T>> {
        if self.waits.closes_cycle(session, &blockers) {
            self.call(driver, session, Action::Cancel).await?;
            let deadlock = Failure::raised(SqlState::T_R_DEADLOCK_DETECTED, "deadlock detected");
            return Ok(self.finish(driver, session, *pending, Err(deadlock)));
        }

        self.pending.insert(session, pending);
        let is_new = self.waits.block(session, blockers);
        Ok(if is_new {
            StatementProgress::BeganToWait(session)
        } else {
            StatementProgress::StillWaits
        })
    }

    fn finish(
        &mut self,
        driver: &mut Driver,
        id: SessionId,
        pending: PendingStatement<T>,
        reply: Reply,
    ) -> StatementProgress<T> {
        let step = pending.request.step();
        let was_in_transaction = self.in_transaction(id);
        let in_transaction = step.leaves_transaction_open(was_in_transaction);
        let committed = reply.is_ok() && step.commits(was_in_transaction);

        self.waits.unblock(id);
        self.open
            .entry(id)
            .and_modify(|session| session.in_transaction = in_transaction);
        if committed {
            driver.note_commit(id, pending.request.op);
        }

        StatementProgress::Finished(Box::new(Finished {
            session: id,
            committed,
            was_in_transaction,
            in_transaction,
            is_abandoned: self.is_abandoned(id),
            request: pending.request,
            sender: pending.sender,
            reply,
        }))
    }

    /// Cancels the session's unfinished statement, and gives it the failure that this timeout causes.
    pub async fn time_out(
        &mut self,
        driver: &mut Driver,
        timeout: Timeout,
    ) -> Result<StatementProgress<T>> {
        let session = timeout.session;
        let Some(pending) = self.pending.remove(&session) else {
            return Ok(StatementProgress::StillWaits);
        };

        self.call(driver, session, Action::Cancel).await?;
        Ok(self.finish(driver, session, *pending, Err(timeout.failure())))
    }
}
