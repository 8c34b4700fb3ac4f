//! Enqueues jobs for real workers, with the design's `enqueue` section, or else with the `--submit`
//! program.
//!
//! Each submission runs to its end at once, outside the scheduler, so no fault can hit it. (A `submit` line
//! starts an actor instead; see `spawn.rs`.) The state after a run's first jobs is cached, and later runs
//! restore it. That loses nothing, since no actor has started yet and the seed and the time are the same.

use std::sync::PoisonError;

use super::outside::Caller;
use super::state::RealState;
use crate::engine::worker::Operation;
use crate::format::trace::EventKind;
use crate::model::value::Value;
use crate::model::{ActorName, BuiltinParams, Millis, Op, Scope};
use crate::postgres::SessionKind;
use crate::postgres::program::{self, Call, Launch, Until};
use crate::postgres::supervisor::Seed;
use crate::util::error::{Error, Result};

pub async fn enqueue(state: &mut RealState, count: u32) -> Result<()> {
    if count == 0 || state.now() > Millis::ZERO || !state.roster.newcomers.is_empty() {
        return one_by_one(state, count).await;
    }

    let first_jobs = state.healthy.first_jobs.clone();
    let known = || first_jobs.lock().unwrap_or_else(PoisonError::into_inner);
    let saved = known().get(&count).cloned();
    if let Some((rows, outside, time)) = saved {
        state.outside = outside;
        state.lab.snapshotter.restore(&rows, true).await?;
        state.lab.flush_log().await?;
        state.lab.watcher.has_new_commit().await?;
        state.audit().await?;
        state.set_time(time);
        state.note_change();
        return Ok(());
    }

    one_by_one(state, count).await?;
    let rows = state.lab.snapshotter.take(true).await?;
    known().extend(rows.map(|rows| (count, (rows, state.outside.clone(), state.now()))));
    Ok(())
}

async fn one_by_one(state: &mut RealState, count: u32) -> Result<()> {
    for _ in 0..count {
        let known = state.queue.jobs.all().len();
        match state.scenario.design.has(Op::Enqueue) {
            true => by_design(state, known as i64 + 1).await?,
            false => by_program(state).await?,
        }
        state.lab.watcher.has_new_commit().await?;
        state.audit().await?;

        // A queue may reject a later job as a duplicate. If it has no job at all, the design is wrong.
        let now_known = state.queue.jobs.all().len();
        match now_known {
            _ if state.records.recording.is_some() => state.note_change(),
            0 => {
                return Err(Error::input(
                    "a job was submitted, but the `jobs` query shows none",
                ));
            }
            _ if now_known == known => state.journal.emit(EventKind::NothingEnqueued { key: None }),
            _ => state.note_change(),
        }
        state.set_time(state.now() + Millis::ONE);
    }
    Ok(())
}

/// The seed includes the time, so that each submission draws different random numbers.
fn seed(state: &RealState) -> Seed {
    Seed::for_start(state.scenario.settings.seed, "submit", state.now().0 as u64)
}

async fn by_program(state: &mut RealState) -> Result<()> {
    let host = &state.lab.host;
    let Some(line) = &host.programs.submit else {
        return Err(Error::input(
            "nothing can enqueue a job: give --submit CMD, or add a `-- name: enqueue` section to the design",
        ));
    };

    let origin = state.queue.origin;
    let launch = Launch {
        line: line.clone(),
        name: "submit".into(),
        job: None,
        is_worker: false,
        seed: seed(state),
    };
    let (upstream, now) = (host.upstream()?, origin.plus(state.now()));
    state.share_outside_calls();
    let serve = async |call: Call, time| {
        let caller = Caller {
            name: ActorName::PRODUCER,
            time,
            ..Caller::default()
        };
        let answer = state
            .outside
            .serve(&state.lab, &call.request, caller)
            .await?;
        call.reply(&answer);
        Ok(())
    };
    let end = program::run_alone(&launch, upstream, now, Until::End, serve).await?;
    state.set_time(end.since(origin));
    Ok(())
}

async fn by_design(state: &mut RealState, number: i64) -> Result<()> {
    let params = BuiltinParams {
        job: Some(Value::bigint(number)),
        worker_now: state.queue.origin.plus(state.journal.now),
        ..state.scenario.params()
    };
    let seeding = program::seeding(seed(state));
    let lab = &mut state.lab;
    let conn = lab.connect(SessionKind::Plain, &params).await?;
    conn.batch(&seeding)
        .await
        .map_err(|_| Error::server_gone())?;
    let mut operation = Operation::new(
        Op::Enqueue,
        lab.design.shared_steps(Op::Enqueue),
        Scope::default(),
        false,
    );

    loop {
        let step = operation.step();
        let values = lab.catalog.bind(step, operation.scope(), &params);
        let reply =
            tokio::time::timeout(lab.host.step_timeout, conn.run(None, step, &values)).await;
        let reply = reply.map_err(|_| lab.host.too_slow(step, "`enqueue`"))?;

        if let Err(failure) = &reply {
            return Err(lab.connector().mistake(step, failure));
        }
        if !operation.take(&reply).goes_on() {
            return lab.release(SessionKind::Plain, conn, true).await;
        }
    }
}
