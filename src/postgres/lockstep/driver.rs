//! Answers each call of `Sessions`, either from PostgreSQL or from the [`Memo`].
//!
//! In an ordinary run every call goes straight to the server. A search first calls `Driver::track`. The
//! driver then keeps the run's `DatabaseState`, and looks each call up in the memo. A remembered answer
//! advances that state but not the server, which lags behind until `catch_up` brings it to the run's
//! state for a call that the memo lacks.
//!
//! Two things must stay true. The key of a call (`Driver::key`) covers all that its answer can depend
//! on. And while a run is tracked, no question about its rows goes to the server without `catch_up`
//! first.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::call::{Action, Answer, Call, JobFilter, SharedObservation};
use super::clock::RealClock;
use super::connections::Connections;
use super::features::SqlFeatures;
use super::footprint::{Footprint, Footprints};
use super::memo::Memo;
use super::request::SessionId;
use super::state::{DatabaseState, Outcome, Tables};
use super::tracker::Tracker;
use crate::format::design::{Mode, StepKind};
use crate::model::value::Timestamp;
use crate::model::{Millis, Op};
use crate::postgres::{Lab, RuleRows, Snapshot};
use crate::util::digest::Digest;
use crate::util::error::Result;

pub struct Driver {
    pub features: SqlFeatures,
    connections: Connections,
    real_clock: Option<RealClock>,
    clock: Millis,
    tracker: Option<Tracker>,
}

impl Driver {
    /// Also returns the database's time at the start of the run.
    pub async fn start(mut lab: Lab, seed: u64) -> Result<(Self, Timestamp)> {
        let asked = Instant::now();
        let origin = lab.begin_run(seed).await?;

        let features = SqlFeatures::of(&lab.design, lab.host.is_private());
        let driver = Self {
            real_clock: (lab.host.mode == Mode::Real).then(|| RealClock::read_since(asked)),
            connections: Connections::new(lab, features.has_advisory_locks),
            features,
            clock: Millis::ZERO,
            tracker: None,
        };
        Ok((driver, origin))
    }

    pub fn lab(&self) -> &Lab {
        &self.connections.lab
    }

    pub fn lab_mut(&mut self) -> &mut Lab {
        &mut self.connections.lab
    }

    /// `busy` are the sessions that the run has left in a transaction or a statement.
    pub(super) async fn into_lab(self, busy: Vec<SessionId>) -> Result<Lab> {
        let busy = match &self.tracker {
            Some(tracker) => tracker
                .server
                .as_ref()
                .unwrap_or(&tracker.state)
                .sessions
                .ids(),
            None => busy,
        };

        self.connections.into_lab(&busy).await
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

    /// The simulated time of the calls that follow.
    pub fn set_clock(&mut self, now: Millis) {
        self.clock = now;
    }

    /// Starts to track the database's state and to use `memo`. No session may hold a lock or a
    /// transaction yet.
    pub async fn track(&mut self, memo: Arc<Memo>, has_several_jobs: bool) -> Result<()> {
        self.tracker =
            Some(Tracker::start(self.lab(), &self.features, memo, has_several_jobs).await?);
        Ok(())
    }

    /// The database's state, or `None` if it is not tracked.
    pub fn state(&self) -> Option<&DatabaseState> {
        self.tracker.as_ref().map(|tracker| &tracker.state)
    }

    /// Goes back to a state that this driver, or another with the same design, has been in. The server
    /// is left as it is until a call needs it.
    pub fn rewind(&mut self, to: &DatabaseState) {
        if let Some(tracker) = &mut self.tracker {
            let left = std::mem::replace(&mut tracker.state, to.clone());
            tracker.server.get_or_insert(left);
        }
    }

    /// A digest of every row and sequence, or `None` if a table lock prevents reading them.
    pub async fn tables_digest(&self) -> Result<Option<Digest>> {
        match self.state() {
            Some(state) => Ok(Some(state.tables())),
            None => Ok(self.lab().snapshotter.take(false).await?.map(Digest::of)),
        }
    }

    pub async fn observe(&mut self, only: JobFilter<'_>) -> Result<SharedObservation> {
        let memo = self.observer_key(|all| all.jobs.as_ref(), only);
        if let Some(seen) = memo.as_ref().and_then(|(memo, key)| memo.observe(*key)) {
            return Ok(seen);
        }

        let ask = async {
            self.catch_up(None).await?;
            self.lab().observer.observe(only).await
        };
        let seen = Arc::new(ask.boxed_local().await?);
        if let Some((memo, key)) = memo {
            memo.keep_observation(key, &seen);
        }
        Ok(seen)
    }

    /// Checks the invariants, and with `is_end` the `finally` rules too.
    pub async fn ask_rules(&mut self, is_end: bool) -> Result<Arc<[RuleRows]>> {
        let memo = self.observer_key(|all| all.rules.as_ref(), is_end);
        if let Some(results) = memo.as_ref().and_then(|(memo, key)| memo.rules(*key)) {
            return Ok(results);
        }

        let ask = async {
            self.catch_up(None).await?;
            self.lab().observer.rules.ask(is_end).await
        };
        let results = ask.boxed_local().await?.into();
        if let Some((memo, key)) = memo {
            memo.keep_rules(key, &results);
        }
        Ok(results)
    }

    /// The memo and the key for one of the observer's queries. The observer sees only what is
    /// committed, so the key leaves out the open sessions.
    fn observer_key(
        &self,
        footprint: fn(&Footprints) -> Option<&Footprint>,
        what: impl Hash,
    ) -> Option<(Arc<Memo>, Digest)> {
        let tracker = self.tracker.as_ref()?;
        Some((
            tracker.memo.clone(),
            Digest::of((
                tracker
                    .state
                    .view(footprint(&tracker.footprints), self.clock),
                what,
            )),
        ))
    }

    pub(super) async fn call(&mut self, call: Call, likely_held: bool) -> Result<Answer> {
        if self.tracker.is_none() {
            return self.execute(&call, likely_held).await;
        }

        if let Some(outcome) = self.outcome_if_lock_free(&call).await? {
            self.advance(call, &outcome, false);
            return Ok(outcome.answer.clone());
        }
        Ok(self.tracked_call(call, likely_held).await?.answer.clone())
    }

    async fn tracked_call(&mut self, call: Call, likely_held: bool) -> Result<Arc<Outcome>> {
        let key = self.key(&call);
        let (outcome, was_asked) = match self.tracker().memo.outcome(key) {
            Some(outcome) => (outcome, false),
            None => (self.ask(key, &call, likely_held).boxed_local().await?, true),
        };

        self.advance(call, &outcome, was_asked);
        Ok(outcome)
    }

    /// Answers a call as if the other sessions did not exist, provided that it then locks no row and
    /// changes nothing. Otherwise returns `None`, and the call must be made in the true state.
    ///
    /// A statement that locks no row has no lock to wait for or to skip, and cannot see uncommitted
    /// rows. So it does the same whatever the other sessions hold, and one remembered answer serves all
    /// those states. `SqlFeatures::may_be_lock_free` excludes the SQL for which that is not true.
    async fn outcome_if_lock_free(&mut self, call: &Call) -> Result<Option<Arc<Outcome>>> {
        let may_be = self.tracker().memo.remembers()
            && matches!(
                &call.action,
                Action::Send { request, in_transaction: true, stop: None, .. }
                    if self.features.may_be_lock_free(request.op, request.index)
            );
        let state = &self.tracker().state;
        let Some(alone) = may_be.then(|| state.with_only(call.session)).flatten() else {
            return Ok(None);
        };
        let here = state.clone();

        self.rewind(&alone);
        let outcome = self.tracked_call(call.clone(), false).await?;
        let changes_nothing = self.tracker().state.tables() == here.tables();
        self.rewind(&here);

        Ok((outcome.holds_no_locks && changes_nothing).then_some(outcome))
    }

    fn tracker(&self) -> &Tracker {
        self.tracker.as_ref().expect("the run is tracked")
    }

    /// The memo's key for a call: a digest of the call and of all that its answer can depend on.
    ///
    /// In general that is the tables and the time within its footprint, and the open sessions that it
    /// can observe. Three kinds of call need less. Timeouts that only `connect` sets are always the
    /// same. A `BEGIN` reads nothing, and neither does the end of a transaction that holds no lock. A
    /// rollback leaves the committed rows as they are, whatever the time and the other sessions.
    fn key(&self, call: &Call) -> Digest {
        let Tracker {
            state, footprints, ..
        } = self.tracker();
        let view = |clock| state.view(footprints.of_call(call), clock);
        let in_full = || {
            Digest::of((
                view(self.clock),
                state.sessions.as_seen_by(call.session),
                call,
            ))
        };

        match call.action {
            Action::ReadTimeouts if !self.features.changes_timeouts => Digest::of(call),
            _ if self.features.keeps_session_state => in_full(),
            _ if self.leaves_tables_alone(call) => Digest::of(call),
            _ if call.action.rolls_back() => Digest::of((view(Millis::ZERO), call)),
            _ => in_full(),
        }
    }

    pub(super) fn may_read_clock(&self, op: Op) -> bool {
        let footprint = self
            .tracker
            .as_ref()
            .and_then(|tracker| tracker.footprints.operations.get(&op));
        footprint.is_none_or(|footprint| footprint.reads_clock)
    }

    /// Whether the call begins a transaction, or ends one that has written and locked nothing.
    fn leaves_tables_alone(&self, call: &Call) -> bool {
        matches!(call.action, Action::Begin(_))
            || (call.action.ends_transaction() && self.tracker().state.holds_no_locks(call.session))
    }

    /// Applies an outcome to the run's state. Unless the server `was_asked`, it now lags behind.
    fn advance(&mut self, call: Call, outcome: &Outcome, was_asked: bool) {
        let Some(tracker) = self.tracker.as_mut().filter(|_| !call.action.only_reads()) else {
            return;
        };

        if !was_asked && tracker.server.is_none() {
            tracker.server = Some(tracker.state.clone());
        }
        let footprint = tracker.footprints.of_call(&call);
        tracker
            .state
            .advance(call, self.clock, outcome, footprint, &self.features);
    }

    /// Runs a call on the server. The future is boxed to keep the callers' futures small.
    fn execute<'a>(
        &'a mut self,
        call: &'a Call,
        likely_held: bool,
    ) -> LocalBoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            self.catch_up(Some(call)).await?;
            self.connections.execute(call, likely_held).await
        })
    }

    /// Makes a call on the server, reads the tables that it leaves, and keeps both in the memo under
    /// `key`.
    async fn ask(&mut self, key: Digest, call: &Call, likely_held: bool) -> Result<Arc<Outcome>> {
        let answer = self.execute(call, likely_held).await?;
        let tracker = self.tracker();

        let mut tables = None;
        if !call.action.only_reads() && !self.leaves_tables_alone(call) {
            let snapshot = self.lab().snapshotter.take(tracker.keeps_row_order).await?;
            let digest = snapshot.as_ref().map_or(key, Digest::of);
            tracker.check_footprint(call, snapshot.as_ref())?;
            tables = Some(Tables { digest, snapshot });
        }

        let held_nothing =
            !tracker.state.holds(call.session) || tracker.state.holds_no_locks(call.session);
        let holds_no_locks = match (&call.action, &answer) {
            _ if self.features.sees_readers || self.features.takes_session_locks => false,
            (Action::Begin(_), _) => true,
            // Asking for locks takes a snapshot. That is harmless only after a query, which has
            // taken one already.
            (Action::Send { request, .. }, Answer::Reply(_))
                if request.step().kind != StepKind::Query =>
            {
                false
            }
            (_, Answer::Stopped(_))
            | (
                Action::Send {
                    in_transaction: true,
                    ..
                },
                Answer::Reply(Ok(_)),
            ) => held_nothing && !self.connections.holds_locks(call.session).await?,
            _ => false,
        };

        Ok(tracker.memo.keep_outcome(
            key,
            Outcome {
                answer,
                tables,
                holds_no_locks,
            },
        ))
    }

    /// Brings the server to the run's state and time, ready for `next`.
    async fn catch_up(&mut self, next: Option<&Call>) -> Result<()> {
        if let Some(tracker) = &mut self.tracker {
            // `connect` may write, and opening the connection now would repeat a write that belongs
            // earlier in the run. So it is opened first, and the tables are restored.
            let must_open = |call: &&Call| {
                !matches!(call.action, Action::Connect) && !self.connections.is_open_for(call)
            };
            let to_open = next
                .filter(|_| self.features.connect_may_write)
                .filter(must_open);

            let server = tracker.server.as_ref().unwrap_or(&tracker.state);
            if to_open.is_some() || server.id() != tracker.state.id() {
                tracker
                    .restore(&mut self.connections, to_open, &self.features)
                    .await?;
            }
            tracker.server = None;
        }

        self.connections.lab.set_clock(self.clock).await
    }

    /// Whether the server has ended the session, which never happens in a search.
    pub(super) fn is_lost(&self, session: SessionId) -> bool {
        self.tracker.is_none() && self.connections.is_lost(session)
    }

    pub(super) fn note_commit(&mut self, session: SessionId, op: Op) {
        if let Some(tracker) = &mut self.tracker {
            tracker.state.note_commit(
                session,
                self.features.commits_asynchronously(op),
                &self.features,
            );
        }
    }

    /// Records that the session holds nothing beyond what the tables show.
    pub(super) fn note_at_rest(&mut self, session: SessionId) {
        if let Some(tracker) = &mut self.tracker {
            tracker.state.forget(session);
        }
    }

    /// The tables that a crash at this moment would leave, or `None` if the state is not tracked.
    fn after_crash(&self) -> Option<Snapshot> {
        let tracker = self.tracker.as_ref()?;
        Some(
            self.lab()
                .snapshotter
                .after_crash(tracker.state.saved(), &tracker.first),
        )
    }

    pub fn would_crash_change_tables(&self) -> bool {
        self.after_crash() != self.tracker().state.tables.snapshot
    }

    /// Crashes the server. A search only moves to the state that a crash would leave.
    pub(super) async fn crash(&mut self) -> Result<()> {
        let Some(left) = self.after_crash() else {
            return self.connections.crash().await;
        };
        self.rewind(&DatabaseState::at_rest(left, &self.features));
        Ok(())
    }
}
