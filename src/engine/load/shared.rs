//! What the free-running workers share. They are tasks on one thread, so a `RefCell` is enough.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::plan::Plan;
use crate::check::audit::{Audit, Tick};
use crate::engine::worker::Operation;
use crate::format::design::Design;
use crate::format::trace::{Event, EventKind, Recorder};
use crate::model::{BuiltinParams, Millis, Op, Scope};
use crate::postgres::{Catalog, Conn, Connector, Lab, Reply, SessionKind};
use crate::util::error::{Error, Result};

/// A server that has just lost a connection may still count it against the limit.
const RECONNECT_LIMIT: Duration = Duration::from_secs(1);

pub struct SharedState {
    pub connector: Connector,
    pub design: Arc<Design>,
    pub catalog: Catalog,
    pub began: Cell<Instant>,
    pub audit: RefCell<Audit>,
    pub tally: RefCell<Tally>,
    /// For each worker, what its `start` returned. `None` while it must send no `beat`.
    pub start_scopes: RefCell<Vec<Option<Scope>>>,
    /// The events not yet written. `None` if no trace was asked for.
    events: Option<RefCell<Vec<Event>>>,
    pub is_crashing: Cell<bool>,
    pub faults_are_on: Cell<bool>,
}

#[derive(Default)]
pub struct Tally {
    pub completed: u64,
    pub last_commit: Duration,
    /// From sending the claim to the commit's reply, for each completed job.
    pub latencies_us: Vec<u32>,
    pub blocked: u64,
    pub faults: u64,
    pub empty_claims: u64,
    /// How many workers hold a job.
    pub busy: usize,
    /// For each worker, the step whose reply it waits for.
    pub pending: Vec<Option<PendingStep>>,
}

#[derive(Clone, Copy)]
pub struct PendingStep {
    pub sent: Tick,
    pub op: Op,
    pub index: usize,
}

impl SharedState {
    pub fn new(lab: &Lab, plan: &Plan, keeps_events: bool) -> Self {
        let design = plan.scenario.design.clone();

        // Where beats keep a worker alive, its lease runs from the last beat, not from the claim.
        let knows_lease =
            (design.uses_param("lease") || design.lease.is_some()) && !design.has(Op::Beat);
        let lease = knows_lease.then(|| plan.scenario.lease().to_duration());
        let audit = Audit::new(plan.scenario.settings.jobs, lease);

        let tally = Tally {
            pending: vec![None; plan.workers],
            ..Tally::default()
        };

        Self {
            connector: lab.connector(),
            catalog: lab.catalog.clone(),
            design,
            began: Cell::new(Instant::now()),
            audit: RefCell::new(audit),
            tally: RefCell::new(tally),
            start_scopes: RefCell::new(vec![None; plan.workers]),
            events: keeps_events.then(RefCell::default),
            is_crashing: Cell::new(false),
            faults_are_on: Cell::new(plan.chaos),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.get().elapsed()
    }

    pub fn emit(&self, event: impl FnOnce() -> EventKind) {
        if let Some(events) = &self.events {
            events.borrow_mut().push(Event {
                t: Millis::from(self.elapsed()),
                kind: event(),
            });
        }
    }

    pub fn pending_events(&self) -> usize {
        self.events
            .as_ref()
            .map_or(0, |events| events.borrow().len())
    }

    /// Writes the events since the last call.
    pub fn flush(&self, recorder: Option<&mut Recorder>) -> Result<()> {
        match (recorder, &self.events) {
            (Some(recorder), Some(events)) => recorder.record(&events.take()),
            _ => Ok(()),
        }
    }

    /// Opens a worker's connection, retrying for as long as the server is recovering from a crash.
    pub async fn connect(&self, params: &BuiltinParams) -> Result<Conn> {
        let mut failing_since = Instant::now();

        loop {
            match self.connector.open(SessionKind::Worker, params).await {
                Err(_) if self.is_crashing.get() => failing_since = Instant::now(),
                Err(Error::Environment(_)) if failing_since.elapsed() < RECONNECT_LIMIT => {}
                opened => return opened,
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Sends the next step of `operation`. A mistake in the SQL ends the run.
    pub async fn send(
        &self,
        conn: &Conn,
        operation: &Operation,
        params: &BuiltinParams,
    ) -> Result<Reply> {
        let step = operation.step();
        let values = self.catalog.bind(step, operation.scope(), params);
        let reply = conn
            .run(Some((operation.op, operation.index())), step, &values)
            .await;

        if let Err(failure) = &reply
            && let Some(error) = self.connector.fatal(step, failure)
        {
            return Err(error);
        }
        Ok(reply)
    }

    /// Runs a whole operation, with no faults and no audit. Returns its last reply.
    pub async fn perform(
        &self,
        conn: &Conn,
        op: Op,
        scope: Scope,
        params: &BuiltinParams,
    ) -> Result<Reply> {
        let mut operation = Operation::new(op, self.design.shared_steps(op), scope, false);

        loop {
            let was_inside = operation.in_transaction() && !operation.step().ends_transaction();
            let reply = self.send(conn, &operation, params).await?;
            let goes_on = operation.take(&reply).goes_on();

            // A step that fails or refuses leaves its transaction open on the server.
            if was_inside && !operation.in_transaction() {
                _ = conn.batch("ROLLBACK").await;
            }
            if !goes_on {
                return Ok(reply);
            }
        }
    }
}
