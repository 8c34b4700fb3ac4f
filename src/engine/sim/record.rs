//! Writes a finished statement to the trace, as a `Step` event. `statement.rs` calls it.
//!
//! A write that was refused, or was sent for a stale epoch, also gets a *gate*: each condition of the
//! statement, evaluated by itself, so that the reader sees which one stopped the write or why none did.
//! Gates and typed values are only for display, so a search leaves them out.

use futures_util::FutureExt;
use lean_string::LeanString;

use super::scheduler::{RunMode, Scheduler};
use super::state::Sender;
use crate::engine::client::Actors;
use crate::engine::queue::HeldEpoch;
use crate::engine::worker::{Operation, Progress};
use crate::format::design::StepKind;
use crate::format::trace::fields::{self, Fields};
use crate::format::trace::{EventKind, Gate, ResultRows, StepRecord};
use crate::model::value::{Timestamp, Value};
use crate::model::{Op, Scope};
use crate::postgres::lockstep::{Finished, Request, SessionId};
use crate::postgres::{QueueId, Rows, Sent, assignments, explain_gate};
use crate::util::error::Result;
use crate::util::limits;

/// What the sender would conclude if the reply reached it.
pub struct ReplyOutcome {
    pub operation: Operation,
    pub progress: Progress,
}

impl ReplyOutcome {
    pub fn of(done: &Finished<Sender>) -> Self {
        let mut operation = done.sender.operation.clone();
        let progress = operation.take(&done.reply);
        Self {
            operation,
            progress,
        }
    }

    /// The jobs that the operation has named so far.
    pub fn jobs(&self) -> impl Iterator<Item = &Value> {
        self.operation.scopes().filter_map(Scope::job)
    }
}

/// Emits the `Step` event. Routine steps, such as empty polls, are left out unless the script asked
/// for that step or it failed.
pub async fn record_step(
    scheduler: &mut Scheduler,
    done: &Finished<Sender>,
    outcome: &ReplyOutcome,
    changes: &[EventKind],
) -> Result<()> {
    let Finished {
        request,
        sender,
        reply,
        ..
    } = done;
    let step = request.step();
    let is_routine = match request.op {
        _ if changes
            .iter()
            .any(|change| matches!(change, EventKind::RuleChecked(_))) =>
        {
            false
        }
        Op::Enqueue => sender.actor == Actors::PRODUCER,
        Op::Beat => changes.is_empty(),
        Op::Claim | Op::ClaimById | Op::Reap => {
            changes.is_empty() && !outcome.operation.has_touched_rows()
        }
        _ => false,
    };
    if is_routine && !sender.is_commanded && reply.is_ok() {
        return Ok(());
    }

    let refused = reply.is_err() || outcome.progress == Progress::Refused;
    let gate = match reply {
        // If the conditions disagree with the outcome, they were evaluated on other rows than the
        // statement saw, so they are dropped.
        Ok(_) if refused => gate(scheduler, done.session, request, sender)
            .await?
            .filter(|gate| !gate.is_open()),
        _ => sender.gate.clone().filter(|gate| gate.is_open()),
    };
    let origin = scheduler.state.queue.origin;

    let job = sender.operation.scope().job().or(outcome.jobs().next());
    let job = job.and_then(|job| scheduler.state.queue.jobs.get(&QueueId::of(job)));
    // A search runs millions of steps and writes no trace of them, so it skips the typed values.
    let (params, rows) = match scheduler.mode {
        RunMode::Search => Default::default(),
        _ => (
            typed(&step.params, &request.values),
            reply.as_ref().map(first_rows).unwrap_or_default(),
        ),
    };
    let record = StepRecord {
        params,
        rows,
        row_count: reply
            .as_ref()
            .ok()
            .filter(|_| step.kind == StepKind::Query)
            .map(|rows| rows.count),
        worker: scheduler.state.actors.name(sender.actor),
        op: request.op,
        step: step.label.clone(),
        number: request.index as u32 + 1,
        of: request.steps.len() as u32,
        job_id: job.map(|job| job.id.clone()),
        sql: None,
        transaction: None,
        values: match request.op {
            Op::Sql => step.text.clone(),
            _ => assignments(&step.params, &request.values),
        },
        result: match reply {
            Ok(rows) if step.kind == StepKind::Query => rows.to_string(),
            Ok(_) => "ok".into(),
            Err(failure) => failure.to_string(),
        },
        refused,
        gate,
        returned: reply
            .as_ref()
            .ok()
            .filter(|rows| request.op == Op::Sql && !rows.rows.is_empty())
            .map(|rows| kept(rows, origin).into()),
    };

    scheduler.state.emit(EventKind::Step(record.into()));
    Ok(())
}

/// Evaluates the conditions of a write that is about to be sent, if its sender's epoch is stale.
pub async fn gate_if_stale(
    scheduler: &Scheduler,
    session: SessionId,
    request: &Request,
    sender: &Sender,
) -> Result<Option<Box<Gate>>> {
    let state = &scheduler.state;

    match own_epoch(sender).filter(|own| state.queue.is_stale(own, state.now())) {
        Some(_) => gate(scheduler, session, request, sender).await,
        None => Ok(None),
    }
}

/// Evaluates each condition of a write, for display. A search skips this, as it shows none.
async fn gate(
    scheduler: &Scheduler,
    session: SessionId,
    request: &Request,
    sender: &Sender,
) -> Result<Option<Box<Gate>>> {
    if scheduler.mode == RunMode::Search || !sender.operation.op.is_write() {
        return Ok(None);
    }

    let state = &scheduler.state;
    let began = state
        .sessions
        .began(session)
        .filter(|_| sender.operation.in_transaction());
    let sent = Sent {
        step: request.step(),
        values: &request.values,
        transaction_began: began.unwrap_or(request.sent),
    };

    let gate = explain_gate(scheduler.driver.lab(), sent, state.queue.origin);
    Ok(gate.boxed_local().await?.map(Box::new))
}

fn typed<'a>(names: impl IntoIterator<Item = &'a LeanString>, values: &[Value]) -> Fields {
    fields::collect(
        names
            .into_iter()
            .zip(values.iter().map(fields::from_binary)),
    )
}

fn first_rows(rows: &Rows) -> Vec<Fields> {
    let names = || rows.columns.iter().map(|(name, _)| name);
    let first = rows.rows.iter().take(limits::STEP_ROWS);
    first.map(|row| typed(names(), row)).collect()
}

fn kept(rows: &Rows, origin: Timestamp) -> ResultRows {
    let cells = |row: &Vec<Value>| row.iter().map(|value| value.in_run(origin)).collect();

    ResultRows {
        columns: rows
            .columns
            .iter()
            .map(|(name, _)| name.to_string())
            .collect(),
        rows: rows.rows.iter().take(limits::SQL_ROWS).map(cells).collect(),
        count: rows.count,
    }
}

/// The epoch that a write was sent for: the sender's claim of the job in `:job`. `None` for other steps.
pub fn own_epoch(sender: &Sender) -> Option<&HeldEpoch> {
    if !sender.operation.op.is_write() {
        return None;
    }

    let id = QueueId::of(sender.operation.scope().job()?);
    sender.held.iter().find(|held| held.id == id)
}
