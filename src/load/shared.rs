//! What the free-running workers share. They are tasks on one thread, so a `RefCell` is enough.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::check::audit::{Audit, Tick};
use crate::design::Design;
use crate::error::Result;
use crate::model::{Millis, Op};
use crate::postgres::{BuiltinParams, Reply};
use crate::postgres::{Catalog, Conn, Connector, SessionKind};
use crate::trace::{Event, EventKind};
use crate::worker::Operation;

/// A server that has just lost a connection may still count it against the limit.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(1);

pub struct SharedState {
    pub connector: Connector,
    pub design: Arc<Design>,
    pub catalog: Catalog,
    pub began: Cell<Instant>,
    pub audit: RefCell<Audit>,
    pub tally: RefCell<Tally>,
    /// Absent when no trace was asked for.
    pub events: Option<RefCell<Vec<Event>>>,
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
    /// For each worker, the step that it has sent and when.
    pub in_flight: Vec<Option<(Tick, Op, usize)>>,
}

impl SharedState {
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

    /// Waits out a crash.
    pub async fn connect(&self, params: &BuiltinParams) -> Result<Conn> {
        let mut failing_since = Instant::now();
        loop {
            match self.connector.open(SessionKind::Worker, params).await {
                Err(_) if self.is_crashing.get() => failing_since = Instant::now(),
                Err(crate::error::Error::Environment(_))
                    if failing_since.elapsed() < RECONNECT_PATIENCE => {}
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
        reply
            .as_ref()
            .err()
            .and_then(|failure| self.connector.fatal(step, failure))
            .map_or(Ok(reply), Err)
    }

    /// Runs an operation that needs no supervision to its end. Returns its last reply.
    pub async fn perform(&self, conn: &Conn, op: Op, params: &BuiltinParams) -> Result<Reply> {
        let mut operation =
            Operation::new(op, self.design.shared_steps(op), Default::default(), false);
        loop {
            let was_inside = operation.in_transaction() && !operation.step().ends_transaction();
            let reply = self.send(conn, &operation, params).await?;
            let goes_on = operation.take(&reply).goes_on();
            if was_inside && !operation.in_transaction() {
                _ = conn.batch("ROLLBACK").await;
            }
            if !goes_on {
                return Ok(reply);
            }
        }
    }
}
