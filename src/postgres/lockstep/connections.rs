//! The real connections behind the sessions. The `Driver` passes each call to `Connections::execute`.
//!
//! A blocked statement sends no reply, so while one runs the observer polls `pg_blocking_pids`. The
//! call returns when the reply arrives, or when PostgreSQL names a blocker. A statement is never taken
//! to be blocked merely because it is slow, so the polling delays below affect only the speed of a run.
//!
//! A *stop* holds a statement before one of its writes. It is a lock wait too: a trigger waits for an
//! advisory lock that the observer holds (`sql/stops.sql`).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join};
use tokio_postgres::error::SqlState;

use super::call::{Action, Answer, Call, Login, Peer};
use super::request::{Request, SessionId};
use crate::format::design::Step;
use crate::model::Op;
use crate::model::value::Value;
use crate::postgres::{BackendId, Conn, Failure, Lab, Reply, Rows, Suspended};
use crate::util::error::{Error, Result};
use crate::util::waiting::Stopwatch;

/// The pause between two `pg_blocking_pids` polls for a statement that is slow.
const POLL: Duration = Duration::from_millis(2);
/// The delay before the first poll. Most statements finish within it, and a poll would compete with
/// them for the processor.
const FIRST_POLL_DELAY: Duration = Duration::from_micros(600);
/// The same delay for a statement that is to be stopped, which reaches its stop sooner.
const FIRST_POLL_DELAY_FOR_STOP: Duration = Duration::from_micros(200);
/// The number of polls made with no pause, so that a likely lock wait is found at once.
const EAGER_POLLS: u32 = 50;
/// Added to a step's index in the cache of prepared statements, to keep the form that `stoppable` makes
/// apart from the plain one.
const STOPPABLE_PLAN_OFFSET: usize = 1 << 20;

pub struct Connections {
    // Declared before `lab`, so that suspended backends are resumed before the server stops.
    open: BTreeMap<SessionId, Connection>,
    pub lab: Lab,
    has_advisory_locks: bool,
}

struct Connection {
    conn: Conn,
    login: Arc<Login>,
    /// The reply to come, while a statement is blocked or stopped.
    running: Option<LocalBoxFuture<'static, Reply>>,
    /// The number of the write before which the observer's advisory lock stops the statement.
    stop: Option<u8>,
    /// Set while the backend waits for a lock. Of two waiters either could win, so each is suspended
    /// and runs only in its turn. That is not possible on the user's server, where PostgreSQL picks the
    /// winner.
    suspended: Option<Suspended>,
}

impl Connections {
    pub fn new(lab: Lab, has_advisory_locks: bool) -> Self {
        Self {
            has_advisory_locks,
            open: BTreeMap::new(),
            lab,
        }
    }

    /// Whether the server has ended the session.
    pub fn is_lost(&self, session: SessionId) -> bool {
        self.open
            .get(&session)
            .is_some_and(|connection| connection.conn.is_closed())
    }

    pub fn is_open_for(&self, call: &Call) -> bool {
        self.open
            .get(&call.session)
            .is_some_and(|connection| connection.login == call.login)
    }

    pub async fn open_for(&mut self, call: &Call) -> Result<()> {
        if self.is_open_for(call) {
            return Ok(());
        }
        self.release(call.session, false).await?;

        let conn = self
            .lab
            .connect(call.login.kind, &call.login.params)
            .await?;
        let login = call.login.clone();
        self.open.insert(
            call.session,
            Connection {
                conn,
                login,
                running: None,
                stop: None,
                suspended: None,
            },
        );
        Ok(())
    }

    /// Makes a call. `likely_held` says that it will probably wait for a lock or reach a stop, and
    /// makes the first polls come without pauses.
    pub async fn execute(&mut self, call: &Call, likely_held: bool) -> Result<Answer> {
        let session = call.session;
        match call.action {
            Action::Connect => self.release(session, false).await?,
            Action::Release { in_transaction } => {
                return self
                    .release(session, in_transaction)
                    .await
                    .map(|()| Answer::Done);
            }
            Action::Close => return self.close(session).await.map(|()| Answer::Done),
            _ => {}
        }

        self.open_for(call).await?;
        let conn = self.open[&session].conn.clone();

        match &call.action {
            Action::Connect | Action::Release { .. } | Action::Close => return Ok(Answer::Done),
            Action::Cancel => return self.cancel(session).await.map(|()| Answer::Done),
            Action::ReadTimeouts => {
                return match conn.timeouts().await {
                    Err(Failure::Raised {
                        code: SqlState::INVALID_PARAMETER_VALUE,
                        message,
                        ..
                    }) => Err(Error::input(message)),
                    // A failed transaction answers nothing, and waits for nothing either.
                    timeouts => Ok(Answer::Timeouts(timeouts.unwrap_or_default())),
                };
            }
            Action::CheckEscape => {
                let Some(escape) = &self.lab.observer.escape else {
                    return Ok(Answer::Done);
                };
                return Ok(escape
                    .reached(&conn)
                    .await?
                    .map_or(Answer::Done, Answer::Escapes));
            }
            Action::HoldsLocks => {
                return self.holds_locks(session).await.map(Answer::HoldsLocks);
            }
            Action::Send {
                request,
                before,
                stop,
                peers,
                ..
            } => {
                let before = self.introduce(peers).await? + before;
                self.move_stop(session, *stop).await?;
                self.start(session, send(conn, request.clone(), before, stop.is_some()));
            }
            Action::Begin(sql) | Action::SendText(sql) => {
                let sql = sql.clone();
                self.start(session, async move {
                    conn.batch(&sql).await.map(|()| Rows::default())
                });
            }
            Action::Resume(stop) => self.move_stop(session, *stop).await?,
            Action::Follow => {}
        }

        self.follow(session, likely_held).await
    }

    /// Opens the peers' connections, and returns the SQL that maps their real process ids to the
    /// made-up ones, for `sql/sessions.sql` to read.
    async fn introduce(&mut self, peers: &[Peer]) -> Result<String> {
        let mut pids = Vec::new();
        for Peer {
            session,
            login,
            pid,
        } in peers
        {
            let call = Call {
                session: *session,
                login: login.clone(),
                op: None,
                action: Action::Connect,
            };
            self.open_for(&call).await?;
            pids.push(format!(
                "\"{}\": {pid}",
                self.open[session].conn.backend().0
            ));
        }

        Ok(match pids.is_empty() {
            true => String::new(),
            false => format!("SET leaselab.pids = '{{{}}}';", pids.join(", ")),
        })
    }

    pub async fn holds_locks(&self, session: SessionId) -> Result<bool> {
        let Connection { conn, running, .. } = &self.open[&session];

        // Locking a row assigns a transaction id, which is far cheaper to read than `pg_locks`.
        match running {
            _ if self.has_advisory_locks => self.lab.observer.holds_locks(conn.backend()).await,
            Some(_) => self.lab.observer.has_transaction_id(conn.backend()).await,
            None => Ok(conn.has_transaction_id().await.unwrap_or(true)),
        }
    }

    fn start(&mut self, session: SessionId, work: impl Future<Output = Reply> + 'static) {
        if let Some(connection) = self.open.get_mut(&session) {
            connection.running = Some(work.boxed_local());
        }
    }

    async fn move_stop(&mut self, session: SessionId, to: Option<u8>) -> Result<()> {
        let Some(connection) = self
            .open
            .get_mut(&session)
            .filter(|connection| connection.stop != to)
        else {
            return Ok(());
        };

        let from = std::mem::replace(&mut connection.stop, to);
        self.lab
            .observer
            .move_stop(connection.conn.backend(), from, to)
            .await
    }

    /// Waits until the session's statement replies, is blocked or stopped, or exceeds the step timeout.
    async fn follow(&mut self, session: SessionId, likely_held: bool) -> Result<Answer> {
        let Some((backend, mut running)) = self.take_running(session) else {
            return Ok(Answer::Reply(Err(Failure::LinkLost)));
        };
        let is_to_stop = self.open[&session].stop.is_some();
        let first_poll = Instant::now()
            + if is_to_stop {
                FIRST_POLL_DELAY_FOR_STOP
            } else {
                FIRST_POLL_DELAY
            };
        let mut eager = if likely_held { EAGER_POLLS } else { 0 };

        let mut stopwatch = Stopwatch::start();
        while stopwatch.read() < self.lab.host.step_timeout {
            let blockers = tokio::select! {
                biased;
                reply = &mut running => {
                    self.move_stop(session, None).await?;
                    return Ok(Answer::Reply(reply));
                }
                blockers = ask_for_blockers(&self.lab, backend, first_poll, eager > 0) => blockers?,
            };
            eager = eager.saturating_sub(1);

            if let Some(answer) = self.held_by(session, &blockers)
                && let Some(connection) = self.open.get_mut(&session)
            {
                connection.running = Some(running);
                if matches!(answer, Answer::Blocked(_)) {
                    connection.suspended = self.lab.host.suspend(backend);
                }
                return Ok(answer);
            }
        }

        self.lab.observer.cancel(backend).await?;
        Ok(Answer::TooSlow)
    }

    /// The answer for a statement with these blockers, or `None` to keep waiting. A blocker that is
    /// neither a session nor the observer, such as a vacuum, is ignored because it will finish by
    /// itself.
    fn held_by(&self, session: SessionId, blockers: &[BackendId]) -> Option<Answer> {
        if blockers.contains(&self.lab.observer.backend()) {
            return self.open[&session].stop.map(Answer::Stopped);
        }

        let blocking = self
            .open
            .iter()
            .filter(|(_, other)| blockers.contains(&other.conn.backend()));
        let sessions: Vec<SessionId> = blocking.map(|(session, _)| *session).collect();
        (!sessions.is_empty()).then_some(Answer::Blocked(sessions))
    }

    /// Takes a session's running statement, and resumes its backend.
    fn take_running(
        &mut self,
        session: SessionId,
    ) -> Option<(BackendId, LocalBoxFuture<'static, Reply>)> {
        let connection = self.open.get_mut(&session)?;
        connection.suspended = None;

        Some((connection.conn.backend(), connection.running.take()?))
    }

    async fn cancel(&mut self, session: SessionId) -> Result<()> {
        if let Some((backend, running)) = self.take_running(session) {
            self.lab.observer.cancel(backend).await?;
            _ = tokio::time::timeout(self.lab.host.step_timeout, running).await;
        }

        self.move_stop(session, None).await
    }

    /// Closes the connection, and returns once its locks are free.
    async fn close(&mut self, session: SessionId) -> Result<()> {
        let Some(connection) = self.open.remove(&session) else {
            return Ok(());
        };
        let backend = connection.conn.backend();

        drop(connection);
        self.lab.observer.wait_until_gone(backend).await
    }

    /// Gives a session's connection back to the lab for reuse.
    async fn release(&mut self, session: SessionId, in_transaction: bool) -> Result<()> {
        match self.open.remove(&session) {
            Some(Connection { conn, login, .. }) => {
                self.lab.release(login.kind, conn, in_transaction).await
            }
            None => Ok(()),
        }
    }

    /// Cancels the statements of the `busy` sessions and rolls them back. No other session may hold a
    /// lock.
    pub async fn reset(&mut self, busy: &[SessionId]) -> Result<()> {
        // All are cancelled before any lock is freed, so that none of them runs on.
        for session in busy {
            self.cancel(*session).await?;
        }
        for session in busy {
            self.release(*session, true).await?;
        }
        Ok(())
    }

    pub async fn into_lab(mut self, busy: &[SessionId]) -> Result<Lab> {
        self.reset(busy).await?;

        while let Some(session) = self.open.keys().next().copied() {
            self.release(session, false).await?;
        }
        Ok(self.lab)
    }

    pub async fn crash(&mut self) -> Result<()> {
        // A suspended backend cannot handle the signal to exit. Cancelling its statement resumes
        // it, and keeps it from writing more.
        for session in self.open.keys().copied().collect::<Vec<_>>() {
            self.cancel(session).await?;
        }

        self.lab.crash().await?;
        self.open.clear();
        Ok(())
    }
}

async fn send(conn: Conn, request: Request, before: String, is_stoppable: bool) -> Reply {
    let stoppable = if is_stoppable {
        stoppable(request.step())
    } else {
        None
    };
    let index = request.index
        + if stoppable.is_some() {
            STOPPABLE_PLAN_OFFSET
        } else {
            0
        };
    // A script's own SQL (`Op::Sql`) has different texts under the same op and index, so it is not
    // cached.
    let key = (request.op != Op::Sql).then_some((request.op, index));

    let statement = conn.run(
        key,
        stoppable.as_ref().unwrap_or(request.step()),
        &request.values,
    );
    let mut rows = match before.is_empty() {
        true => statement.await?,
        false => {
            let (opened, reply) = join(conn.batch(&before), statement).await;
            opened.and(reply)?
        }
    };

    // Without `ORDER BY`, the order of a result depends on where the rows lie on disk, which a restore
    // may change. Sorting makes the reply repeatable, at the price that the other orders are never
    // tried.
    if rows.rows.len() > 1 && request.op != Op::Sql && request.step().leaves_order_open() {
        let key = |value: &Value| (value.as_integer(), value.as_timestamp(), value.to_string());
        rows.rows
            .sort_by_cached_key(|row| row.iter().map(key).collect::<Vec<_>>());
    }
    Ok(rows)
}

/// A query that only locks rows fires no trigger. To stop it, it is wrapped in a condition that
/// PostgreSQL evaluates before the first row.
fn stoppable(step: &Step) -> Option<Step> {
    if !step.only_locks() {
        return None;
    }

    let text = format!(
        "SELECT * FROM ({}\n) AS stoppable WHERE (SELECT leaselab_stop())",
        step.text
    );
    Step::with_params(&text, step.place.clone()).ok()
}

async fn ask_for_blockers(
    lab: &Lab,
    backend: BackendId,
    not_before: Instant,
    is_eager: bool,
) -> Result<Vec<BackendId>> {
    if !is_eager {
        tokio::time::sleep(POLL).await;
    }
    while Instant::now() < not_before {
        std::thread::yield_now();
        tokio::task::yield_now().await;
    }

    lab.observer.blockers(backend).await
}
