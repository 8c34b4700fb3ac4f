//! The open sessions of a run, with their unfinished statements and lock waits.
//!
//! Use [`Sessions::connect`] to get an actor's session, [`Sessions::send`] to run a statement on it,
//! and [`Sessions::end_statement`] once the reply has been handled. Then call `recheck` until it
//! returns `None`, so that the statements which were waiting for it can go on.
//!
//! This file opens and closes sessions, and `statement.rs` follows one statement. `Sessions` is plain
//! data that a search copies and hashes, so each method that needs the database takes the `Driver`.

mod statement;

pub use statement::{Finished, StatementProgress};

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use super::call::{Action, Answer, Call, Login, Peer};
use super::driver::Driver;
use super::pending::PendingStatement;
use super::request::{Request, SessionId};
use super::session::Session;
use super::timeouts::Timeout;
use super::waits::WaitGraph;
use crate::model::{BuiltinParams, Millis, Stop};
use crate::postgres::{Lab, SessionKind};
use crate::util::error::Result;

/// Each statement carries a `T`, the caller's context, which is returned with the reply.
#[derive(Debug, Clone)]
pub struct Sessions<T> {
    open: BTreeMap<SessionId, Session>,
    /// The statements that wait for a lock, or stand at a stop.
    pending: BTreeMap<SessionId, Box<PendingStatement<T>>>,
    waits: WaitGraph,
    /// For each owner, how many made-up process ids it has been given, so that a new session gets a new
    /// one.
    opened: BTreeMap<usize, u32>,
}

impl<T> Default for Sessions<T> {
    fn default() -> Self {
        Self {
            open: BTreeMap::new(),
            pending: BTreeMap::new(),
            waits: WaitGraph::default(),
            opened: BTreeMap::new(),
        }
    }
}

/// Hashes what the rest of the run depends on. A session that is only connected is left out,
/// unless the SQL can see it.
impl<T: Hash> Hash for Sessions<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.pending, &self.waits, &self.opened).hash(state);
        self.peers().for_each(|peer| peer.hash(state));

        for session in self.pending.keys() {
            self.is_abandoned(*session).hash(state);
        }
        for timeout in self.timeouts() {
            timeout.hash(state);
        }
    }
}

impl<T> Sessions<T> {
    pub fn ids(&self) -> impl Iterator<Item = SessionId> {
        self.open.keys().copied()
    }

    fn peers(&self) -> impl Iterator<Item = Peer> {
        self.open.iter().filter_map(|(id, session)| {
            Some(Peer {
                session: *id,
                pid: session.pid?,
                login: session.login.clone(),
            })
        })
    }

    /// The current session of `owner`, not counting those that it has abandoned.
    pub fn of(&self, owner: usize) -> Option<SessionId> {
        let first = SessionId { owner, number: 0 };
        let own = self
            .open
            .range(first..)
            .take_while(|(id, _)| id.owner == owner);
        own.filter(|(_, session)| !session.is_abandoned)
            .map(|(id, _)| *id)
            .next()
    }

    pub fn in_transaction(&self, session: SessionId) -> bool {
        self.open
            .get(&session)
            .is_some_and(|session| session.in_transaction)
    }

    /// When the session's latest transaction began.
    pub fn began(&self, session: SessionId) -> Option<Millis> {
        Some(self.open.get(&session)?.began)
    }

    pub fn is_abandoned(&self, session: SessionId) -> bool {
        self.open
            .get(&session)
            .is_some_and(|session| session.is_abandoned)
    }

    /// The statement that this session has under way.
    pub fn pending(&self, session: SessionId) -> Option<&Request> {
        self.pending.get(&session).map(|pending| &pending.request)
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// The point at which the session's statement is stopped, if it is.
    pub fn stopped(&self, session: SessionId) -> Option<Stop> {
        self.pending.get(&session)?.stopped
    }

    /// Who holds the lock that `session` waits for.
    pub fn holder(&self, session: SessionId) -> Option<SessionId> {
        self.waits
            .holder(session, |ahead| !self.in_transaction(ahead))
    }

    /// Each timeout that is running, with the time at which it will fire.
    pub fn timeouts(&self) -> impl Iterator<Item = (Millis, Timeout)> {
        self.open.iter().flat_map(|(id, session)| {
            let sent = self.pending(*id).map(|request| request.sent);
            let place = sent.and_then(|_| self.waits.waiters().position(|waiter| waiter == *id));
            let deadlines = session.deadlines(sent, place.is_some());

            let timeout = move |setting| Timeout::new(*id, setting, place.unwrap_or(0));
            deadlines
                .into_iter()
                .filter_map(move |(at, setting)| Some((at?, timeout(setting))))
        })
    }

    async fn call(
        &self,
        driver: &mut Driver,
        session: SessionId,
        action: Action,
    ) -> Result<Answer> {
        let likely_held = match &action {
            Action::Send { stop: Some(_), .. } | Action::Resume(Some(_)) | Action::Follow => true,
            Action::Send { .. } | Action::Resume(None) => self.could_block(driver, session),
            _ => false,
        };

        let (login, op) = (self.open[&session].login.clone(), self.open[&session].op);
        driver
            .call(
                Call {
                    session,
                    login,
                    op,
                    action,
                },
                likely_held,
            )
            .await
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
            // A lost connection is replaced silently, unless a transaction was lost with it.
            if self.in_transaction(id) || !driver.is_lost(id) {
                return Ok(id);
            }
            self.close(driver, id, false).await?;
        }

        let mut id = SessionId { owner, number: 0 };
        while self.open.contains_key(&id) {
            id.number += 1;
        }

        let params = if driver.features.connect_has_params {
            params.clone()
        } else {
            BuiltinParams::default()
        };
        let pid = (driver.features.reads_sessions && driver.state().is_some()).then(|| {
            let opened = self.opened.entry(owner).or_default();
            *opened += 1;
            owner as u32 * 1000 + *opened
        });
        self.open
            .insert(id, Session::new(Login { kind, params }, pid));

        // A `connect` that may write must run at this point of the schedule. One that only changes
        // settings can wait for the first statement, which in a search may never reach the server.
        if driver.features.connect_may_write {
            self.call(driver, id, Action::Connect).await?;
        }
        self.read_timeouts(driver, id, driver.features.sets_timeouts)
            .await?;
        Ok(id)
    }

    /// Whether a statement of `session` might have to wait for another session's lock. It errs towards
    /// yes.
    fn could_block(&self, driver: &Driver, session: SessionId) -> bool {
        let holds_no_locks = |id| driver.state().is_some_and(|state| state.holds_no_locks(id));
        let holds_locks = |(id, other): (&SessionId, &Session)| {
            *id != session
                && (other.in_transaction || self.pending.contains_key(id))
                && !holds_no_locks(*id)
        };

        self.open.iter().any(holds_locks)
            || driver.features.takes_session_locks
            || driver.lab().is_dirty()
    }

    async fn holds_locks(&self, driver: &mut Driver, session: SessionId) -> Result<bool> {
        let answer = self.call(driver, session, Action::HoldsLocks).await?;
        Ok(matches!(answer, Answer::HoldsLocks(true)))
    }

    async fn read_timeouts(
        &mut self,
        driver: &mut Driver,
        id: SessionId,
        may_have_changed: bool,
    ) -> Result<()> {
        if (may_have_changed || driver.lab().is_dirty())
            && let Answer::Timeouts(timeouts) = self.call(driver, id, Action::ReadTimeouts).await?
        {
            self.open
                .entry(id)
                .and_modify(|session| session.timeouts = timeouts);
        }
        Ok(())
    }

    /// Rolls back. A lost connection is not reported here, but by the next statement.
    pub async fn roll_back(&mut self, driver: &mut Driver, id: SessionId) -> Result<()> {
        self.call(driver, id, Action::SendText("ROLLBACK".into()))
            .await?;
        self.open
            .entry(id)
            .and_modify(|session| session.in_transaction = false);
        Ok(())
    }

    /// Call this once a statement's reply has been handled. It starts the session's idle timeouts at
    /// `now`, and marks the sessions that waited for it for a recheck.
    pub async fn end_statement(
        &mut self,
        driver: &mut Driver,
        id: SessionId,
        now: Millis,
    ) -> Result<()> {
        self.read_timeouts(driver, id, driver.features.changes_timeouts)
            .await?;
        self.waits.moved(id);

        self.open
            .entry(id)
            .and_modify(|session| session.set_idle_since(now));

        let is_tracked = driver.state().is_some();
        if !is_tracked || self.in_transaction(id) || driver.features.keeps_session_state {
            return Ok(());
        }
        if !driver.features.takes_session_locks || !self.holds_locks(driver, id).await? {
            driver.note_at_rest(id);
        }
        Ok(())
    }

    /// Records that the owner has disconnected. Its statement runs on, as it would in PostgreSQL.
    pub fn abandon(&mut self, id: SessionId) {
        self.open
            .entry(id)
            .and_modify(|session| session.is_abandoned = true);
    }

    /// Ends a session and frees its locks. With `keeps_connection` that is done by a rollback.
    pub async fn close(
        &mut self,
        driver: &mut Driver,
        session: SessionId,
        keeps_connection: bool,
    ) -> Result<()> {
        let in_transaction = self.in_transaction(session);
        let holds_nothing = driver.state().is_some_and(|state| !state.holds(session));

        if !holds_nothing {
            let action = if keeps_connection {
                Action::Release { in_transaction }
            } else {
                Action::Close
            };
            self.call(driver, session, action).await?;
        }

        self.open.remove(&session);
        self.waits.moved(session);
        Ok(())
    }

    /// Ends every session, and keeps the connections for the next run.
    pub async fn into_lab(self, driver: Driver) -> Result<Lab> {
        let is_busy = |session: &SessionId| {
            self.in_transaction(*session) || self.pending.contains_key(session)
        };
        driver.into_lab(self.ids().filter(is_busy).collect()).await
    }

    /// Crashes the server. Returns the sessions as they were.
    pub async fn crash(&mut self, driver: &mut Driver) -> Result<Self> {
        driver.crash().await?;
        let lost = std::mem::take(self);
        self.opened.clone_from(&lost.opened);
        Ok(lost)
    }
}
