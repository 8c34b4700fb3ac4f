//! Starts the actors of a run: workers, producers, tasks and the reaper.
//!
//! Each gets a proxy of its own. It is one of the user's programs if one was given for its operation, and
//! otherwise the design's SQL (`sql_client.rs`). Its random seed comes from the scenario's seed, its name
//! and how often it has been started, so that a run repeats and yet a restart draws new numbers.

use super::actor::{Actor, Client};
use super::sql_client::SqlClient;
use super::state::RealState;
use crate::format::scenario::{Command, Spawn, TaskRun};
use crate::format::trace::EventKind;
use crate::model::value::Value;
use crate::model::{ActorName, BuiltinParams, Op, Scope};
use crate::postgres::program::{Launch, Proxy};
use crate::postgres::supervisor::Seed;
use crate::util::error::{Error, Result};
use crate::util::limits;

/// Starts the actor that a `spawn`, `submit` or `do` line names. Returns why not, if it cannot.
pub fn start_actor(state: &mut RealState, command: &Command) -> Result<Option<String>> {
    let (name, runs, label, job) = match command {
        Command::Spawn(spawn) => (&spawn.worker, None, spawn.name.as_deref(), None),
        Command::Submit(producer, _) => (producer, Some(Op::Enqueue), None, None),
        Command::Do(run) => (&run.actor, Some(run.op), None, run.job),
        _ => return Ok(None),
    };
    if state.find(name).is_some() {
        return Ok(Some(format!("{name} is already running")));
    }
    let workers = state.actors.iter().filter(|actor| actor.is_worker());
    if runs.is_none() && workers.count() >= limits::REAL_WORKERS {
        return Err(Error::input(format!(
            "{name} cannot start: the limit is {} real workers at once",
            limits::REAL_WORKERS
        )));
    }
    let job = match job.map(|number| state.queue.jobs.numbered(number).ok_or(number)) {
        Some(Err(number)) => return Ok(Some(format!("there is no job {number}"))),
        job => job.and_then(Result::ok).map(|job| job.queue_id.clone()),
    };

    let starts = state.roster.starts.entry(name.clone()).or_default();
    *starts += 1;
    let seed = Seed::for_start(state.scenario.settings.seed, name, *starts);

    let host = state.lab.host.clone();
    let (label, now) = (label.unwrap_or(name), state.queue.origin.plus(state.now()));
    let (client, proxy) = match (
        host.programs.for_operation(runs, &state.scenario.design),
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
            let (program, proxy) = state.lab.launcher.start(&launch, host.upstream()?, now)?;
            (Client::Program(program.into()), proxy)
        }
        (None, Some(op)) if state.scenario.design.has(op) => {
            let mut scope = Scope::default();
            job.into_iter()
                .for_each(|job| scope.set(&"job".into(), job));
            let proxy = Proxy::open(host.upstream()?, label, seed)?;
            (
                Client::Sql(SqlClient::start(
                    &state.lab,
                    &proxy,
                    op,
                    scope,
                    params(state, command),
                )),
                proxy,
            )
        }
        (None, _) => return Ok(Some(format!("there is no program and no SQL for {name}"))),
    };

    state
        .actors
        .push(Actor::new(name, runs, client, proxy, state.now()));
    state
        .roster
        .newcomers
        .retain(|known| known.newcomer() != Some(name));
    state.roster.newcomers.push(command.clone());
    state.journal.emit(EventKind::WorkerSpawned {
        worker: name.clone(),
        runs,
    });
    Ok(None)
}

fn params(state: &RealState, command: &Command) -> BuiltinParams {
    let mut params = state.scenario.params();
    params.worker = command
        .newcomer()
        .map(|name| (&**name).into())
        .unwrap_or_default();
    params.worker_now = state.queue.origin.plus(state.now());

    // `:job` is the next job number, after those that the producers still running have taken.
    if let Command::Submit(_, key) = command {
        let producers = state
            .actors
            .iter()
            .filter(|actor| actor.runs == Some(Op::Enqueue));
        let taken = state.queue.jobs.all().len() + producers.count();
        params.job = Some(Value::bigint(taken as i64 + 1));
        params.key = key.clone();
    }
    params
}

pub fn has_reaper(state: &RealState) -> bool {
    let design = &state.scenario.design;
    design.has(Op::Reap) || state.lab.host.programs.reaper.is_some()
}

/// Starts a pass of the reaper, unless one is running or there is none. Returns whether it did.
pub fn start_reaper(state: &mut RealState) -> Result<bool> {
    if !has_reaper(state) || state.find(&ActorName::REAPER).is_some() {
        return Ok(false);
    }
    let pass = TaskRun {
        op: Op::Reap,
        actor: ActorName::REAPER,
        job: None,
    };
    start_actor(state, &Command::Do(pass))?;
    state.pacing.reaper.note_start(state.journal.now);
    Ok(true)
}

/// Starts an actor again, as its own script line did. Returns why not, if it cannot.
pub fn again(state: &mut RealState, name: &ActorName) -> Result<Option<String>> {
    let mut lines = state.roster.newcomers.iter();
    let line = lines.find(|line| {
        line.newcomer()
            .is_some_and(|own| own.eq_ignore_ascii_case(name))
    });
    match line.cloned() {
        Some(line) => start_actor(state, &line),
        None => Ok(Some(format!("there is no {name} in this run"))),
    }
}

/// Starts a worker under a name that this run has not used.
pub fn add_worker(state: &mut RealState) -> Result<()> {
    let names = || state.roster.newcomers.iter().filter_map(Command::newcomer);
    let worker =
        ActorName::first_free(|name| names().any(|known| known.eq_ignore_ascii_case(name)));

    start_actor(
        state,
        &Command::Spawn(Spawn {
            worker,
            ..Spawn::default()
        }),
    )?;
    state.pacing.replacement.note_start(state.journal.now);
    Ok(())
}
