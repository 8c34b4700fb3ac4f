//! The real connections. Each call returns once PostgreSQL has answered, or says that it must wait.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join};

use super::clock::RealClock;
use super::request::{Request, SessionId, SqlFeatures};
use crate::design::Mode;
use crate::error::Result;
use crate::model::{Millis, Op};
use crate::postgres::{
    BackendId, BuiltinParams, Conn, Failure, Lab, Reply, Rows, SessionKind, Timeouts,
};
use crate::value::Timestamp;

/// Between two questions to the server about a statement that is slow rather than blocked.
const POLL: Duration = Duration::from_millis(2);
/// Most statements do not wait, and a question takes the processor away from them.
const HEAD_START: Duration = Duration::from_micros(200);
/// The first questions follow each other with no pause, so that a lock wait is found at once.
const EAGER_QUESTIONS: u32 = 50;

pub struct Driver {
    pub lab: Lab,
    pub features: SqlFeatures,
    /// The caller has sent these very statements before, and none of them waited.
    pub expects_no_wait: bool,
    real_clock: Option<RealClock>,
    connections: BTreeMap<SessionId, Connection>,
}

struct Connection {
    conn: Conn,
    kind: SessionKind,
    running: Option<LocalBoxFuture<'static, Reply>>,
}

pub enum Answer {
    Reply(Reply),
    /// It waits for a lock of these sessions.
    Blocked(Vec<SessionId>),
    /// It outran the step timeout, and was cancelled.
    TooSlow,
}

impl Driver {
    /// Also returns the database's time at the start of the run.
    pub async fn start(mut lab: Lab, seed: u64) -> Result<(Self, Timestamp)> {
        let asked = Instant::now();
        let origin = lab.begin_run(seed).await?;

        let driver = Self {
            features: SqlFeatures::of(&lab.design),
            expects_no_wait: false,
            real_clock: (lab.host.mode == Mode::Real).then(|| RealClock::read_since(asked)),
            connections: BTreeMap::new(),
            lab,
        };
        Ok((driver, origin))
    }

    pub fn has_real_clock(&self) -> bool {
        self.real_clock.is_some()
    }

    /// Lets time pass from `now` until `to`. Returns the time, which on the real clock may be later.
    pub async fn pass_time(&self, now: Millis, to: Millis) -> Millis {
        let Some(clock) = &self.real_clock else {
            return to;
        };

        if to > now {
            clock.sleep_until(to).await;
        }
        to.max(clock.now())
    }

    pub(super) async fn open(
        &mut self,
        session: SessionId,
        kind: SessionKind,
        params: &BuiltinParams,
    ) -> Result<()> {
        let conn = self.lab.connect(kind, params).await?;
        self.connections.insert(
            session,
            Connection {
                conn,
                kind,
                running: None,
            },
        );
        Ok(())
    }

    /// Whether the server has ended the session.
    pub(super) fn is_lost(&self, session: SessionId) -> bool {
        self.connections[&session].conn.is_closed()
    }

    /// Sends `request`, after the lab's own SQL in `before`.
    pub(super) fn send(&mut self, session: SessionId, request: &Request, before: String) {
        let request = request.clone();

        self.run(session, async move |conn| {
            // The operator's statements all have the same place, so their plans cannot be kept.
            let key = (request.op != Op::Sql).then_some((request.op, request.index));
            let statement = conn.run(key, request.step(), &request.values);
            if before.is_empty() {
                return statement.await;
            }

            let (opened, reply) = join(conn.batch(&before), statement).await;
            opened.and(reply)
        });
    }

    /// Sends SQL that has no parameters and no rows.
    pub(super) fn send_text(&mut self, session: SessionId, sql: String) {
        self.run(session, async move |conn| {
            conn.batch(&sql).await.map(|()| Rows::default())
        });
    }

    fn run(&mut self, session: SessionId, work: impl AsyncFnOnce(Conn) -> Reply + 'static) {
        if let Some(connection) = self.connections.get_mut(&session) {
            let conn = connection.conn.clone();
            connection.running = Some(async move { work(conn).await }.boxed_local());
        }
    }

    /// Waits for what was sent. Where it is `likely_blocked`, the server is asked at once.
    pub(super) async fn follow(
        &mut self,
        session: SessionId,
        likely_blocked: bool,
    ) -> Result<Answer> {
        let Some((backend, mut running)) = self.take_running(session) else {
            return Ok(Answer::Reply(Err(Failure::LinkLost)));
        };
        let began = Instant::now();
        let mut eager = if likely_blocked { EAGER_QUESTIONS } else { 0 };

        while began.elapsed() < self.lab.host.step_timeout {
            let blockers = tokio::select! {
                biased;
                reply = &mut running => return Ok(Answer::Reply(reply)),
                blockers = self.blockers(backend, began, eager > 0) => blockers?,
            };
            eager = eager.saturating_sub(1);

            if !blockers.is_empty() {
                self.connections
                    .entry(session)
                    .and_modify(|connection| connection.running = Some(running));
                return Ok(Answer::Blocked(blockers));
            }
        }

        self.lab.observer.cancel(backend).await?;
        Ok(Answer::TooSlow)
    }

    /// Anyone who is not one of the sessions, such as a vacuum, will move on by itself.
    async fn blockers(
        &self,
        backend: BackendId,
        sent: Instant,
        is_eager: bool,
    ) -> Result<Vec<SessionId>> {
        if !is_eager {
            tokio::time::sleep(POLL).await;
        }
        while sent.elapsed() < HEAD_START {
            std::thread::yield_now();
            tokio::task::yield_now().await;
        }

        let backends = self.lab.observer.blockers(backend).await?;
        let blocking = self
            .connections
            .iter()
            .filter(|(_, other)| backends.contains(&other.conn.backend()));
        Ok(blocking.map(|(session, _)| *session).collect())
    }

    fn take_running(
        &mut self,
        session: SessionId,
    ) -> Option<(BackendId, LocalBoxFuture<'static, Reply>)> {
        let connection = self.connections.get_mut(&session)?;
        Some((connection.conn.backend(), connection.running.take()?))
    }

    pub(super) async fn cancel(&mut self, session: SessionId) -> Result<()> {
        if let Some((backend, running)) = self.take_running(session) {
            self.lab.observer.cancel(backend).await?;
            _ = tokio::time::timeout(self.lab.host.step_timeout, running).await;
        }
        Ok(())
    }

    /// If the connection has gone, its next statement will say so.
    pub(super) async fn undo(&self, session: SessionId, sql: &str) {
        _ = self.connections[&session].conn.batch(sql).await;
    }

    pub(super) async fn timeouts(&self, session: SessionId) -> Timeouts {
        if !self.features.sets_timeouts && !self.lab.is_spoiled() {
            return Timeouts::default();
        }
        self.connections[&session]
            .conn
            .timeouts()
            .await
            .unwrap_or_default()
    }

    pub async fn holds_session_lock(&self, session: SessionId) -> Result<bool> {
        let backend = self.connections[&session].conn.backend();
        Ok(self.features.takes_session_locks
            && self.lab.observer.holds_session_lock(backend).await?)
    }

    /// Closes the connection, and returns once its locks are free.
    pub(super) async fn close(&mut self, session: SessionId) -> Result<()> {
        let Some(connection) = self.connections.remove(&session) else {
            return Ok(());
        };
        let backend = connection.conn.backend();

        drop(connection);
        self.lab.observer.wait_until_gone(backend).await
    }

    /// Keeps the connection for whoever comes next.
    pub(super) async fn release(&mut self, session: SessionId, rolls_back: bool) {
        if let Some(Connection { conn, kind, .. }) = self.connections.remove(&session) {
            self.lab.release(kind, conn, rolls_back).await;
        }
    }

    pub(super) async fn crash(&mut self) -> Result<()> {
        self.lab.crash().await?;
        self.connections.clear();
        Ok(())
    }
}
