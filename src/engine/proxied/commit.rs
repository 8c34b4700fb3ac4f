//! Handles a batch that the server has answered, before its sender sees the reply.
//!
//! `statement.rs` calls `finish`. If the batch committed a write, the observer reads the tables. The
//! statement is then recorded in the trace, the commit's changes are reported, and last the reply is
//! released, or dropped if a fault says so. The sender gets no reply before the observer has looked, so its
//! next statement cannot be confused with this one.

use super::actor::{LostReply, Stage, StatementName};
use super::authors::{self, Commit};
use super::log;
use super::sent::Transaction;
use super::state::{Place, RealState};
use crate::format::scenario::Point;
use crate::format::trace::{EventKind, StepRecord};
use crate::model::{JobId, Millis, Op};
use crate::postgres::program::{Reply, Statement};
use crate::util::error::Result;
use crate::util::text;

const MAX_SQL_CHARS: usize = 4000;

/// `is_commanded` says that a script's `step` asked for this batch, so it is recorded even if it finds
/// nothing.
pub async fn finish(
    state: &mut RealState,
    place: Place,
    reply: Reply,
    is_commanded: bool,
) -> Result<()> {
    let named = note_statement(state, place, &reply).await?;
    if let Some(recording) = &mut state.records.recording {
        recording.add_statement(state.journal.now, &state.actors[place.actor].name, &reply);
    }
    // Some drivers prepare each statement in a batch of its own, which runs nothing.
    let has_run = !reply.commands.is_empty()
        || reply.error.is_some()
        || !state.actors[place.actor].sessions[&place.link]
            .transaction
            .is_empty();
    let has_written =
        reply.ends_transaction && has_run && state.lab.watcher.has_new_commit().await?;
    let commit = read_commit(state, place, has_written).await?;
    let op = commit.op();

    let mut is_recorded = false;
    if let (Some(named), Some(statement)) = (&named, &reply.statement)
        && (is_worth_recording(state, place, named, statement, &reply)
            || is_commanded
            || state.records.details.is_some()
            || commit.has_changes())
    {
        record(state, place, named, statement, &reply, &commit);
        is_recorded = true;
    }
    if let Some(details) = &mut state.records.details {
        let sender = (&state.actors[place.actor], place.link);
        details.note(
            sender,
            &reply,
            &state.lab.watcher.relations,
            is_recorded,
            has_written,
        );
    }
    if let Some(setting) = reply.timeout() {
        let worker = state.actors[place.actor].name.clone();
        state.journal.emit(EventKind::TimedOut {
            worker,
            setting: setting.into(),
        });
    }
    let outcome = Transaction {
        has_written,
        op,
        adds_effect: commit.adds_effect(),
    };
    log::note_reply(state, place, &reply, outcome);
    if reply.ends_transaction {
        end_transaction(state, place, commit, named.as_ref(), reply.error.is_some());
    }
    // Two commits never share a timestamp, as on a real clock.
    if has_written {
        state.set_time(state.now() + Millis::ONE);
    }

    let actor = &mut state.actors[place.actor];
    let lost = actor.faults.lost_reply.take_if(|lost| match lost {
        LostReply::OfNextCommit => has_written,
        LostReply::At(point) => named.is_some_and(|named| named.point == *point),
    });
    if lost.is_some() {
        return lose_reply(state, place, op).await;
    }
    if let Some(link) = actor.proxy.links.get_mut(&place.link) {
        link.release(reply);
    }
    Ok(())
}

/// Call when a statement begins to wait. A procedure, or a batch of several transactions, may have
/// committed something before that, and this reports it.
pub async fn note_wait(state: &mut RealState, place: Place) -> Result<()> {
    if state.lab.watcher.has_new_commit().await? {
        let commit = read_commit(state, place, true).await?;
        commit.report(state, place.actor);
    }
    if let Some(link) = state.actors[place.actor].proxy.links.get_mut(&place.link) {
        link.release_part();
    }
    state.show_conditions();
    Ok(())
}

/// Adds the statement to its session, and returns its name.
async fn note_statement(
    state: &mut RealState,
    place: Place,
    reply: &Reply,
) -> Result<Option<StatementName>> {
    let actor = &mut state.actors[place.actor];
    let session = actor.sessions.entry(place.link).or_default();
    if std::mem::take(&mut session.has_stop_lock) {
        let backend = actor.proxy.links[&place.link].backend();
        state.lab.observer.move_stop(backend, Some(1), None).await?;
    }
    state.order.may_be_freed = true;

    let named = session.sent.take();
    let Some(statement) = &reply.statement else {
        return Ok(named);
    };
    session.transaction.push(statement.clone());
    state
        .pacing
        .timers
        .note_statement(state.healthy.points.routine.contains(&statement.shape));
    *actor
        .repeats
        .entry(crc32fast::hash(
            format!("{}{}", statement.sql, statement.values).as_bytes(),
        ))
        .or_default() += 1;
    if actor.runs.is_none()
        && actor.leases.is_empty()
        && !state.records.learnt.routine.contains(&statement.shape)
    {
        state.records.learnt.routine.insert(statement.shape.clone());
    }

    if let Some(known) = named.as_ref().and_then(|named| named.known.as_ref()) {
        session.known_op = Some(known.op);
        actor.last_known = Some(known.clone());
        let working = actor
            .leases
            .iter_mut()
            .find(|lease| lease.stage == Stage::Working);
        if let Some(lease) = working.filter(|_| known.op == Op::Complete) {
            lease.stage = Stage::Completing;
        }
    }
    Ok(named)
}

async fn read_commit(state: &mut RealState, place: Place, has_written: bool) -> Result<Commit> {
    if !has_written {
        return Ok(Commit::default());
    }
    let before: Vec<_> = state.queue.jobs.all().cloned().collect();
    let changes = state.observe(Some(place.actor)).await?;
    let is_hidden = state.queue.coverage.note_commit();

    Ok(Commit::read(state, place, &before, changes, is_hidden))
}

fn end_transaction(
    state: &mut RealState,
    place: Place,
    commit: Commit,
    named: Option<&StatementName>,
    has_failed: bool,
) {
    let actor = &mut state.actors[place.actor];
    let held_job = actor.holds_job();
    actor.faults.woken_link.take_if(|link| *link == place.link);
    let session = actor.sessions.entry(place.link).or_default();
    let transaction = std::mem::take(&mut session.transaction);
    let completes = session.known_op.take() == Some(Op::Complete);
    session.recorded_as = None;

    match commit.op() {
        Some(Op::Claim) if actor.is_worker() => {
            state.records.learnt.learn(Op::Claim, &transaction, false)
        }
        Some(Op::Complete) if actor.is_worker() => {
            let needs_job = held_job || !commit.takes_job_unseen();
            state
                .records
                .learnt
                .learn(Op::Complete, &transaction, needs_job)
        }
        None if completes => {
            let is_last = named.is_some_and(|named| named.place.0 == named.place.1) && !has_failed;
            authors::report_noop_completion(state, place.actor, is_last)
        }
        _ => {}
    }
    commit.report(state, place.actor);
}

/// Whether a statement that changed no job belongs in the trace. It does if it may concern a job, unless
/// the same outcome has been recorded since the last change. That keeps repeated polls out.
fn is_worth_recording(
    state: &mut RealState,
    place: Place,
    named: &StatementName,
    statement: &Statement,
    reply: &Reply,
) -> bool {
    let actor = &state.actors[place.actor];
    let is_poll = matches!(named.point, Point::Step(Op::Claim, _));
    let is_busy = actor.holds_job() && !is_poll || !actor.is_worker();
    let has_met_something = reply.rows > 0 || reply.error.is_some();
    let is_related =
        named.known.is_some() || state.lab.watcher.queue_names.are_used_by(&statement.sql);

    let is_recorded = actor.sessions[&place.link].recorded_as.is_some();
    if is_recorded && (is_related || reply.ends_transaction) {
        return true;
    }
    let outcome = if reply.error.is_some() {
        u64::MAX
    } else {
        reply.rows
    };
    (is_related && (has_met_something || is_busy) || is_busy && reply.error.is_some())
        && state
            .records
            .idle_steps
            .insert((actor.name.clone(), named.point.clone(), outcome))
}

fn record(
    state: &mut RealState,
    place: Place,
    named: &StatementName,
    statement: &Statement,
    reply: &Reply,
    commit: &Commit,
) {
    let actor = &mut state.actors[place.actor];
    let session = actor.sessions.entry(place.link).or_default();
    let transaction = *session
        .recorded_as
        .get_or_insert_with(|| state.records.last_transaction.advance());
    let Point::Step(named_op, Some(label)) = &named.point else {
        return;
    };

    // An unnumbered statement is recorded under the operation that it turned out to perform.
    let done = commit.op().or(actor.runs).filter(|_| *named_op == Op::Sql);
    let record = StepRecord {
        worker: actor.name.clone(),
        op: done.unwrap_or(*named_op),
        step: label.clone(),
        number: named.place.0,
        of: named.place.1,
        job_id: commit.job().or_else(|| {
            actor
                .latest_job()
                .filter(|_| *named_op != Op::Claim && actor.holds_job())
        }),
        values: statement.values.clone(),
        sql: Some(text::clip(&statement.sql, MAX_SQL_CHARS).into()),
        transaction: Some(transaction),
        params: reply.exchange.params(),
        result: result(reply),
        rows: reply.exchange.rows().into(),
        row_count: (reply.counts_rows && reply.error.is_none()).then_some(reply.rows),
        refused: reply.error.is_some(),
        gate: None,
        returned: None,
    };
    state.journal.emit(EventKind::Step(record.into()));
}

/// Describes the reply in the same words as `sim` uses for a design's steps.
fn result(reply: &Reply) -> String {
    let rows = text::count(reply.rows, "row");

    match (&reply.error, &reply.exchange.first_row) {
        (Some(error), _) => format!("error {error}"),
        (None, Some(row)) if !row.is_empty() => format!("{rows}: {row}"),
        _ if reply.counts_rows => rows,
        _ => "ok".into(),
    }
}

async fn lose_reply(state: &mut RealState, place: Place, op: Option<Op>) -> Result<()> {
    let actor = &mut state.actors[place.actor];
    let worker = actor.name.clone();
    let job_id: Option<JobId> = actor.latest_job();
    if op == Some(Op::Claim)
        && let Some(lease) = actor.leases.last_mut()
    {
        lease.stage = Stage::Over;
    }

    state.journal.emit(match op {
        Some(op) => EventKind::ReplyLost { worker, op, job_id },
        None => EventKind::FaultFired {
            text: format!("disconnect {worker}"),
            worker: Some(worker),
        },
    });
    state.close(place).await
}
