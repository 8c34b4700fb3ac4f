//! Enqueues jobs for real workers, with the design's `enqueue` section, or else with the `--submit`
//! program.
//!
//! Each submission runs to its end at once, outside the scheduler, so no fault can hit it. (A `submit` line
//! starts an actor instead; see `spawn.rs`.) The state after a run's first jobs is cached, and later runs
//! restore it. That loses nothing, since no actor has started yet and the seed and the time are the same.

use std::sync::PoisonError;

use super::outside::Caller;
use super::world::World;
use crate::engine::worker::Operation;
use crate::format::trace::EventKind;
use crate::model::value::Value;
use crate::model::{ActorName, BuiltinParams, Millis, Op, Scope};
use crate::postgres::SessionKind;
use crate::postgres::program::{self, Call, Launch, Until};
use crate::postgres::supervisor::Seed;
use crate::util::error::{Error, Result};

pub async fn enqueue(world: &mut World, count: u32) -> Result<()> {
    if count == 0 || world.now() > Millis::ZERO || !world.newcomers.is_empty() {
        return one_by_one(world, count).await;
    }

    let first_jobs = world.healthy.first_jobs.clone();
    let known = || first_jobs.lock().unwrap_or_else(PoisonError::into_inner);
    let saved = known().get(&count).cloned();
    if let Some((rows, outside, time)) = saved {
        world.outside = outside;
        world.lab.snapshotter.restore(&rows, true).await?;
        world.lab.flush_log().await?;
        world.lab.watcher.has_new_commit().await?;
        world.audit().await?;
        world.set_time(time);
        world.note_change();
        return Ok(());
    }

    one_by_one(world, count).await?;
    let rows = world.lab.snapshotter.take(true).await?;
    known().extend(rows.map(|rows| (count, (rows, world.outside.clone(), world.now()))));
    Ok(())
}

async fn one_by_one(world: &mut World, count: u32) -> Result<()> {
    for _ in 0..count {
        let known = world.queue.jobs.all().len();
        match world.scenario.design.has(Op::Enqueue) {
            true => by_design(world, known as i64 + 1).await?,
            false => by_program(world).await?,
        }
        world.lab.watcher.has_new_commit().await?;
        world.audit().await?;

        // A queue may reject a later job as a duplicate. If it has no job at all, the design is wrong.
        let now_known = world.queue.jobs.all().len();
        match now_known {
            _ if world.recording.is_some() => world.note_change(),
            0 => {
                return Err(Error::input(
                    "a job was submitted, but the `jobs` query shows none",
                ));
            }
            _ if now_known == known => world.journal.emit(EventKind::NothingEnqueued { key: None }),
            _ => world.note_change(),
        }
        world.set_time(world.now() + Millis::ONE);
    }
    Ok(())
}

/// The seed includes the time, so that each submission draws different random numbers.
fn seed(world: &World) -> Seed {
    Seed::for_start(world.scenario.settings.seed, "submit", world.now().0 as u64)
}

async fn by_program(world: &mut World) -> Result<()> {
    let host = &world.lab.host;
    let Some(line) = &host.programs.submit else {
        return Err(Error::input(
            "nothing can enqueue a job: give --submit CMD, or add a `-- name: enqueue` section to the design",
        ));
    };

    let origin = world.queue.origin;
    let launch = Launch {
        line: line.clone(),
        name: "submit".into(),
        job: None,
        is_worker: false,
        seed: seed(world),
    };
    let (upstream, now) = (host.upstream()?, origin.plus(world.now()));
    world.share_outside_calls();
    let serve = async |call: Call, time| {
        let caller = Caller {
            name: ActorName::PRODUCER,
            time,
            ..Caller::default()
        };
        let answer = world
            .outside
            .serve(&world.lab, &call.request, caller)
            .await?;
        call.reply(&answer);
        Ok(())
    };
    let end = program::run_alone(&launch, upstream, now, Until::End, serve).await?;
    world.set_time(end.since(origin));
    Ok(())
}

async fn by_design(world: &mut World, number: i64) -> Result<()> {
    let params = BuiltinParams {
        job: Some(Value::bigint(number)),
        worker_now: world.queue.origin.plus(world.journal.now),
        ..world.scenario.params()
    };
    let seeding = program::seeding(seed(world));
    let lab = &mut world.lab;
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
