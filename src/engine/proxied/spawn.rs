//! Starts the actors of a run: workers, producers, tasks and the reaper.
//!
//! Each gets a proxy of its own. It is one of the user's programs if one was given for its operation, and
//! otherwise the design's SQL (`sql_client.rs`). Its random seed comes from the scenario's seed, its name
//! and how often it has been started, so that a run repeats and yet a restart draws new numbers.

use super::actor::{Actor, Client};
use super::sql_client::SqlClient;
use super::world::World;
use crate::format::scenario::{Command, Spawn, TaskRun};
use crate::format::trace::EventKind;
use crate::model::value::Value;
use crate::model::{ActorName, BuiltinParams, Op, Scope};
use crate::postgres::program::{Launch, Proxy};
use crate::postgres::supervisor::Seed;
use crate::util::error::{Error, Result};
use crate::util::limits;

/// Starts the actor that a `spawn`, `submit` or `do` line names. Returns why not, if it cannot.
pub fn bring_in(world: &mut World, command: &Command) -> Result<Option<String>> {
    let (name, runs, label, job) = match command {
        Command::Spawn(spawn) => (&spawn.worker, None, spawn.name.as_deref(), None),
        Command::Submit(producer, _) => (producer, Some(Op::Enqueue), None, None),
        Command::Do(run) => (&run.actor, Some(run.op), None, run.job),
        _ => return Ok(None),
    };
    if world.find(name).is_some() {
        return Ok(Some(format!("{name} is already running")));
    }
    let workers = world.actors.iter().filter(|actor| actor.is_worker());
    if runs.is_none() && workers.count() >= limits::REAL_WORKERS {
        return Err(Error::input(format!(
            "{name} cannot start: the limit is {} real workers at once",
            limits::REAL_WORKERS
        )));
    }
    let job = match job.map(|number| world.queue.jobs.numbered(number).ok_or(number)) {
        Some(Err(number)) => return Ok(Some(format!("there is no job {number}"))),
        job => job.and_then(Result::ok).map(|job| job.queue_id.clone()),
    };

    let starts = world.starts.entry(name.clone()).or_default();
    *starts += 1;
    let seed = Seed::for_start(world.scenario.settings.seed, name, *starts);

    let host = world.lab.host.clone();
    let (label, now) = (label.unwrap_or(name), world.queue.origin.plus(world.now()));
    let (client, proxy) = match (
        host.programs.for_operation(runs, &world.scenario.design),
        runs,
    ) {
        (Some(line), _) => {
            let job = job.and_then(|job| job.as_text());
            let launch = Launch {
                seed,
                is_worker: runs.is_none(),
                line: line.clone(),
                name: label.into(),
                job: job.map(Into::into),
            };
            let (program, proxy) = world.lab.launcher.start(&launch, host.upstream()?, now)?;
            (Client::Program(program.into()), proxy)
        }
        (None, Some(op)) if world.scenario.design.has(op) => {
            let mut scope = Scope::default();
            job.into_iter()
                .for_each(|job| scope.set(&"job".into(), job));
            let proxy = Proxy::open(host.upstream()?, label, seed)?;
            (
                Client::Sql(SqlClient::start(
                    &world.lab,
                    &proxy,
                    op,
                    scope,
                    params(world, command),
                )),
                proxy,
            )
        }
        (None, _) => return Ok(Some(format!("there is no program and no SQL for {name}"))),
    };

    world
        .actors
        .push(Actor::new(name, runs, client, proxy, world.now()));
    world
        .newcomers
        .retain(|known| known.newcomer() != Some(name));
    world.newcomers.push(command.clone());
    world.journal.emit(EventKind::WorkerSpawned {
        worker: name.clone(),
        runs,
    });
    Ok(None)
}

fn params(world: &World, command: &Command) -> BuiltinParams {
    let mut params = world.scenario.params();
    params.worker = command
        .newcomer()
        .map(|name| (&**name).into())
        .unwrap_or_default();
    params.worker_now = world.queue.origin.plus(world.now());

    // `:job` is the next job number, after those that the producers still running have taken.
    if let Command::Submit(_, key) = command {
        let producers = world
            .actors
            .iter()
            .filter(|actor| actor.runs == Some(Op::Enqueue));
        let taken = world.queue.jobs.all().len() + producers.count();
        params.job = Some(Value::bigint(taken as i64 + 1));
        params.key = key.clone();
    }
    params
}

pub fn has_reaper(world: &World) -> bool {
    let design = &world.scenario.design;
    design.has(Op::Reap) || world.lab.host.programs.reaper.is_some()
}

/// Starts a pass of the reaper, unless one is running or there is none. Returns whether it did.
pub fn start_reaper(world: &mut World) -> Result<bool> {
    if !has_reaper(world) || world.find(&ActorName::REAPER).is_some() {
        return Ok(false);
    }
    let pass = TaskRun {
        op: Op::Reap,
        actor: ActorName::REAPER,
        job: None,
    };
    bring_in(world, &Command::Do(pass))?;
    world.pacing.reaper.note_start(world.journal.now);
    Ok(true)
}

/// Starts an actor again, as its own script line did. Returns why not, if it cannot.
pub fn again(world: &mut World, name: &ActorName) -> Result<Option<String>> {
    let mut lines = world.newcomers.iter();
    let line = lines.find(|line| {
        line.newcomer()
            .is_some_and(|own| own.eq_ignore_ascii_case(name))
    });
    match line.cloned() {
        Some(line) => bring_in(world, &line),
        None => Ok(Some(format!("there is no {name} in this run"))),
    }
}

/// Starts a worker under a name that this run has not used.
pub fn add_worker(world: &mut World) -> Result<()> {
    let names = || world.newcomers.iter().filter_map(Command::newcomer);
    let worker =
        ActorName::first_free(|name| names().any(|known| known.eq_ignore_ascii_case(name)));

    bring_in(
        world,
        &Command::Spawn(Spawn {
            worker,
            ..Spawn::default()
        }),
    )?;
    world.pacing.replacement.note_start(world.journal.now);
    Ok(())
}
