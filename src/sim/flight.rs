//! A statement from the moment it is sent until it has an answer: lock waits, deadlocks and timeouts.
//!
//! Sending in one order is not yet determinism. Three more rules make it so:
//!
//! - A statement that could be freed by someone else's commit is wrapped in a transaction, so that
//!   commits happen, and are observed, one at a time.
//! - Only one statement waits for real. Of two waiters either may win, so the others are taken
//!   back, shown as waiting, and sent again in order.
//! - The director finds deadlocks itself, and cancels the statement that closed the cycle.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join};
use tokio_postgres::error::SqlState;

use super::Sim;
use super::actor::{ActorId, Held};
use super::link::Link;
use crate::design::StepKind;
use crate::error::Result;
use crate::model::{ActorName, Millis, Op};
use crate::postgres::BackendId;
use crate::postgres::{Failure, Reply, Rows};
use crate::scenario::Enqueue;
use crate::trace::EventKind;
use crate::value::Value;
use crate::worker::Operation;

/// Between two questions to the server about a statement that is slow rather than blocked.
const PATIENCE: Duration = Duration::from_millis(2);
const HEAD_START: Duration = Duration::from_micros(200);
/// The first questions follow each other with no pause, so that a lock wait is found at once.
const EAGER_QUESTIONS: u32 = 50;

pub struct Flight {
    pub actor: ActorId,
    /// Its sender has died or reconnected, and will never hear the reply.
    pub is_orphan: bool,
    /// Sent because the script said `step` or `advance`, so it is recorded even if it finds nothing.
    pub is_commanded: bool,
    pub link: Link,
    /// The sender's side of things when it was sent.
    pub operation: Operation,
    pub held: Vec<Held>,
    pub order: Option<Enqueue>,
    pub values: Vec<Value>,
    pub sent: Millis,
    pub progress: Transit,
}

#[derive(Default)]
pub struct Transit {
    /// Absent while the statement is taken back.
    pending: Option<LocalBoxFuture<'static, Reply>>,
    shield: Shield,
    blockers: Vec<BackendId>,
    /// One of the blockers has moved since.
    is_stirred: bool,
}

/// What the director has put around the statement.
#[derive(Default, Clone, Copy, PartialEq)]
enum Shield {
    #[default]
    None,
    Transaction,
    Savepoint,
}

impl Flight {
    pub fn is_awaited_by(&self, actor: ActorId) -> bool {
        self.actor == actor && !self.is_orphan
    }

    /// When `lock_timeout` or `statement_timeout` would end the wait, and which.
    pub fn deadline(&self) -> Option<(Millis, &'static str)> {
        let limits = [
            (self.link.timeouts.statement, "statement_timeout"),
            (self.link.timeouts.lock, "lock_timeout"),
        ];
        limits
            .into_iter()
            .filter_map(|(limit, name)| Some((self.sent + limit?, name)))
            .min_by_key(|(at, _)| *at)
    }

    fn label(&self) -> String {
        match self.operation.step_count() {
            1 => self.operation.op.to_string(),
            _ => format!("{}.{}", self.operation.op, self.operation.step().label),
        }
    }
}

impl Sim {
    pub(super) fn is_waiting(&self, actor: ActorId) -> bool {
        self.flights
            .iter()
            .any(|flight| flight.is_awaited_by(actor))
    }

    /// Who holds the lock that `actor` waits for.
    pub(super) fn blocker_of(&self, actor: ActorId) -> Option<ActorName> {
        let mut flight = self
            .flights
            .iter()
            .find(|flight| flight.is_awaited_by(actor))?;
        // Behind another waiter, name the holder at the head of the line.
        for _ in 0..self.flights.len() {
            let ahead = self
                .flights
                .iter()
                .find(|other| flight.progress.blockers.first() == Some(&other.link.conn.backend()));
            flight = ahead
                .filter(|ahead| !ahead.link.in_transaction)
                .unwrap_or(flight);
        }
        self.owner(*flight.progress.blockers.first()?)
            .map(|owner| self.name(owner))
    }

    fn owner(&self, backend: BackendId) -> Option<ActorId> {
        let idle = self.links.iter().map(|(actor, link)| (*actor, link));
        let busy = self
            .flights
            .iter()
            .map(|flight| (flight.actor, &flight.link));
        idle.chain(busy)
            .find(|(_, link)| link.conn.backend() == backend)
            .map(|(actor, _)| actor)
    }

    fn could_block(&self) -> bool {
        let someone_holds_locks =
            self.links.values().any(|link| link.in_transaction) || !self.flights.is_empty();
        !self.expects_no_wait
            && (someone_holds_locks || self.traits.takes_session_locks || self.lab.is_spoiled())
    }

    fn has_real_waiter(&self) -> bool {
        self.flights
            .iter()
            .any(|flight| flight.progress.pending.is_some())
    }

    fn launch(&self, flight: &mut Flight) {
        let (kind, sent, inside) = (
            flight.operation.step().kind,
            flight.sent.0,
            flight.link.in_transaction,
        );
        let pin_transaction = format!("SET LOCAL leaselab.transaction_ms = {sent};");
        let pin_statement = format!("SET LOCAL leaselab.statement_ms = {sent};");
        let (shield, mut before) = match kind {
            StepKind::Query if !inside && self.could_block() => {
                (Shield::Transaction, format!("BEGIN; {pin_transaction}"))
            }
            StepKind::Query if inside && self.has_real_waiter() => {
                (Shield::Savepoint, "SAVEPOINT leaselab;".into())
            }
            _ => (Shield::None, String::new()),
        };
        if self.traits.reads_statement_time && (inside || shield == Shield::Transaction) {
            before += &pin_statement;
        }
        let (conn, operation, values) = (
            flight.link.conn.clone(),
            flight.operation.clone(),
            flight.values.clone(),
        );
        let mode = self.lab.host.mode;
        let send = async move {
            let step = operation.step();
            if !step.does_work() {
                let pin = if kind == StepKind::Begin && !inside {
                    &pin_transaction
                } else {
                    ""
                };
                return conn
                    .batch(&format!("{}; {pin}", step.sql(mode)))
                    .await
                    .map(|()| Rows::default());
            }
            let statement = conn.run(
                (operation.op != Op::Sql).then(|| (operation.op, operation.index())),
                step,
                &values,
            );
            if before.is_empty() {
                return statement.await;
            }
            let (opened, reply) = join(conn.batch(&before), statement).await;
            opened.and(reply)
        };
        (flight.progress.pending, flight.progress.shield) = (Some(send.boxed_local()), shield);
    }

    /// Follows a statement until it has landed, or waits for a lock and stands at `place` in the line.
    pub(super) async fn follow(&mut self, mut flight: Flight, place: usize) -> Result<()> {
        let was_waiting = !flight.progress.blockers.is_empty();
        if flight.progress.pending.is_none() {
            self.launch(&mut flight);
        }
        while let Some(reply) = self.reply_or_wait(&mut flight).await? {
            let conn = flight.link.conn.clone();
            match (std::mem::take(&mut flight.progress.shield), reply) {
                // This commit can wait too, for a deferred constraint.
                (Shield::Transaction, Ok(rows)) => {
                    flight.progress.pending =
                        Some(async move { conn.batch("COMMIT").await.map(|()| rows) }.boxed_local())
                }
                (Shield::Savepoint, Ok(rows)) => {
                    flight.progress.pending = Some(
                        async move { conn.batch("RELEASE leaselab").await.map(|()| rows) }
                            .boxed_local(),
                    )
                }
                (_, reply) => {
                    drop(conn);
                    return self.land(flight, reply).await;
                }
            }
        }
        if self.closes_cycle(&flight) {
            self.cancel(&mut flight).await?;
            return self
                .land(
                    flight,
                    Err(Failure::raised(
                        SqlState::T_R_DEADLOCK_DETECTED,
                        "deadlock detected",
                    )),
                )
                .await;
        }
        if self.has_real_waiter() && flight.progress.shield != Shield::None {
            self.cancel(&mut flight).await?;
            let undo = if flight.progress.shield == Shield::Savepoint {
                "ROLLBACK TO leaselab; RELEASE leaselab"
            } else {
                "ROLLBACK"
            };
            // If the link has gone, sending the statement again will say so.
            _ = flight.link.conn.batch(undo).await;
        }
        let (actor, at) = (flight.actor, flight.label().into());
        self.flights.insert(place, flight);
        if !was_waiting {
            self.world.emit(EventKind::LockWait {
                worker: self.name(actor),
                at,
                blocked_by: self.blocker_of(actor),
            });
        }
        Ok(())
    }

    /// The reply, or nothing once the server says that the statement waits for one of the actors.
    async fn reply_or_wait(&self, flight: &mut Flight) -> Result<Option<Reply>> {
        let Some(mut pending) = flight.progress.pending.take() else {
            return Ok(None);
        };
        let (began, backend) = (Instant::now(), flight.link.conn.backend());
        let mut eager = if self.could_block() && flight.operation.step().does_work() {
            EAGER_QUESTIONS
        } else {
            0
        };
        while began.elapsed() < self.lab.host.step_timeout {
            let question = async {
                if eager == 0 {
                    tokio::time::sleep(PATIENCE).await;
                }
                // Most statements do not wait, and a question takes the processor away from them.
                while began.elapsed() < HEAD_START {
                    std::thread::yield_now();
                    tokio::task::yield_now().await;
                }
                self.lab.observer.blockers(backend).await
            };
            let mut blockers = tokio::select! {
                biased;
                reply = &mut pending => return Ok(Some(reply)),
                blockers = question => blockers?,
            };
            eager = eager.saturating_sub(1);
            // Anyone else, such as a vacuum, will move on by itself.
            blockers.retain(|blocker| self.owner(*blocker).is_some());
            if !blockers.is_empty() {
                blockers.sort_by_key(|blocker| self.owner(*blocker));
                flight.progress = Transit {
                    pending: Some(pending),
                    shield: flight.progress.shield,
                    blockers,
                    is_stirred: false,
                };
                return Ok(None);
            }
        }
        self.lab.observer.cancel(backend).await?;
        Err(self.lab.host.too_slow(
            flight.operation.step(),
            &format!("{}'s step `{}`", self.name(flight.actor), flight.label()),
        ))
    }

    fn closes_cycle(&self, flight: &Flight) -> bool {
        let mut reached = flight.progress.blockers.clone();
        let mut next = 0;
        while let Some(&backend) = reached.get(next) {
            let waiter = self
                .flights
                .iter()
                .find(|other| other.link.conn.backend() == backend && !other.progress.is_stirred);
            for blocker in waiter
                .into_iter()
                .flat_map(|waiter| &waiter.progress.blockers)
            {
                if !reached.contains(blocker) {
                    reached.push(*blocker);
                }
            }
            next += 1;
        }
        reached.contains(&flight.link.conn.backend())
    }

    pub(super) async fn cancel(&self, flight: &mut Flight) -> Result<()> {
        if let Some(pending) = flight.progress.pending.take() {
            self.lab.observer.cancel(flight.link.conn.backend()).await?;
            _ = tokio::time::timeout(self.lab.host.step_timeout, pending).await;
        }
        Ok(())
    }

    /// This backend may have let go of a lock.
    pub(super) fn mark_stirred(&mut self, backend: BackendId) {
        for flight in &mut self.flights {
            flight.progress.is_stirred |= flight.progress.blockers.contains(&backend);
        }
    }

    /// Follows every statement that may have been freed: the real waiter first, as it is already running.
    pub(super) async fn settle(&mut self) -> Result<()> {
        loop {
            let stirred = self
                .flights
                .iter()
                .enumerate()
                .filter(|(_, flight)| flight.progress.is_stirred);
            let Some((place, _)) =
                stirred.min_by_key(|(_, flight)| flight.progress.pending.is_none())
            else {
                return Ok(());
            };
            let flight = self.flights.remove(place);
            self.follow(flight, place).await?;
        }
    }

    pub(super) async fn time_out(&mut self, place: usize) -> Result<()> {
        self.sync_clock().await?;
        let mut flight = self.flights.remove(place);
        self.cancel(&mut flight).await?;
        let setting = flight
            .deadline()
            .map_or("lock_timeout", |(_, setting)| setting);
        self.world.emit(EventKind::TimedOut {
            worker: self.name(flight.actor),
            setting: setting.into(),
        });
        let code = if setting == "lock_timeout" {
            SqlState::LOCK_NOT_AVAILABLE
        } else {
            SqlState::QUERY_CANCELED
        };
        self.land(
            flight,
            Err(Failure::raised(
                code,
                &format!("canceling statement due to {}", setting.replace('_', " ")),
            )),
        )
        .await
    }
}
