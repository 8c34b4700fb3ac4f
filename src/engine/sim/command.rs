//! Starts a script line: applies its immediate effect, and returns the goal of the part that takes time.
//!
//! For example, `pause A` is finished when `begin` returns, while `wait 5s` only gives a `Goal` for
//! `running.rs` to pursue. A line that cannot apply, such as a fault on a dead worker, is recorded as
//! ignored and does not end the run.

use std::sync::Arc;

use super::scheduler::{RunMode, Scheduler};
use super::state::{SimState, Supply};
use crate::engine::client::{Actors, QueuedOperation};
use crate::engine::script::Goal;
use crate::engine::worker::Operation;
use crate::format::design::{self, Guard, Step};
use crate::format::scenario::{self, Command, Line, Spawn};
use crate::format::source::Source;
use crate::format::trace::EventKind;
use crate::model::{Millis, Op, Scope};
use crate::postgres::{CRASH_REFUSAL, Host};
use crate::util::error::{Error, Result};
use crate::util::text;

/// Fails if the command is not allowed on this server, such as a crash of a server that is not the lab's.
pub fn permitted(command: &Command, host: &Host) -> Result<()> {
    if command.crashes_database() && !host.is_private() {
        return Err(Error::input(CRASH_REFUSAL));
    }

    if let Command::Sql(sql) = command {
        let confinement = host.confinement();
        for step in statements(sql)? {
            confinement.check(&step)?;
        }
    }
    Ok(())
}

/// Fails unless the actors and the point that a command names exist.
pub fn check_names_exist(command: &Command, state: &SimState) -> Result<()> {
    let actors = &state.actors;
    if let Some(unknown) = command
        .targets()
        .into_iter()
        .find(|name| actors.find(name).is_none())
    {
        let known = actors.targets().map(|id| &actors[id].name[..]);
        return Err(Error::input(text::unknown("worker", unknown, known)));
    }

    scenario::check_names(command, &state.scenario.design).map_err(Error::input)
}

fn statements(sql: &str) -> Result<Vec<Step>> {
    design::statements(&Source::embedded("sql", sql))
}

pub async fn begin(scheduler: &mut Scheduler, line: &Line) -> Result<Option<Goal>> {
    let state = &mut scheduler.state;
    state.emit(EventKind::Command {
        text: line.text.clone(),
    });

    let only_watches = matches!(
        line.command,
        Command::Wait(..) | Command::Until(..) | Command::UntilTurn(..)
    ) || line.command.is_caption();
    if !only_watches {
        state.queue.drain = None;
    }

    let goal = Goal::of(&line.command, state.now(), || state.end_of_all_leases());
    if let Some(why) = apply(scheduler, line).await? {
        scheduler.state.emit(EventKind::CommandIgnored {
            text: line.text.clone(),
            why,
        });
    }

    scheduler.settle().await?;
    scheduler.fire_armed().await?;
    Ok(goal)
}

/// Applies a line's immediate effect. Returns the reason if the line is ignored.
async fn apply(scheduler: &mut Scheduler, line: &Line) -> Result<Option<String>> {
    let state = &mut scheduler.state;
    let now = state.now();

    match &line.command {
        Command::Spawn(spawn) => return Ok(self::spawn(state, spawn)),
        Command::Enqueue(order) => return scheduler.enqueue(order.clone()).await,
        Command::Submit(producer, key) => {
            return Ok(state.client().submit(producer, key.clone()).err());
        }
        Command::Do(run) => return Ok(state.client().begin_task(run).err()),
        Command::Fault(fault) => return scheduler.apply_fault(fault).await,
        Command::Supply(Millis::ZERO) => state.supply = None,
        &Command::Supply(every) => {
            state.supply = Some(Supply {
                every,
                next: now + every,
            })
        }
        Command::Arm(..) => state.armed.add(line),
        Command::Chaos(on) => state.chaos.switch(*on, now),
        Command::Recover => scheduler.recover().await?,
        Command::Sql(sql) => run_sql(scheduler, sql).await?,
        Command::Say(caption) if state.scenario.own_design || scheduler.mode == RunMode::Person => {
            say(state, caption)
        }
        // The caption was written for the scenario's own design and may be false under this one. So
        // describe the most notable recent event instead.
        Command::Say(_) | Command::Narrate => state.journal.narrate(),
        Command::Step(..)
        | Command::StepInto(_)
        | Command::Advance(..)
        | Command::Until(..)
        | Command::UntilTurn(..)
        | Command::Wait(..)
        | Command::Expire
        | Command::Jump(_) => {}
    }
    Ok(None)
}

fn spawn(state: &mut SimState, spawn: &Spawn) -> Option<String> {
    if !state.scenario.design.has_queue() {
        return Some("this design has no `claim`, so a worker has nothing to do".into());
    }
    if let Err(why) = state.actors.admit(&spawn.worker) {
        return Some(why);
    }

    state
        .actors
        .spawn(&state.scenario, spawn, &mut state.journal);
    None
}

async fn run_sql(scheduler: &mut Scheduler, sql: &str) -> Result<()> {
    scheduler.driver.lab_mut().mark_dirty();

    let operations = statements(sql)?.into_iter().map(|mut step| {
        step.guard = Guard::Optional;
        // Marked as inside a transaction so that it is never retried: that is up to the operator.
        QueuedOperation::new(Operation::new(
            Op::Sql,
            Arc::new(vec![step]),
            Scope::default(),
            true,
        ))
    });
    scheduler.run_at_once(Actors::OPERATOR, operations).await
}

/// Emits a caption. It is attached to the first actor that it names, or else to the actor of the
/// most notable recent event.
fn say(state: &mut SimState, caption: &str) {
    let headline = state.journal.take_headline();
    let headline_actor = headline.and_then(|event| event.kind.worker().cloned());

    let mut words = caption
        .split([' ', ',', ':', '\'', '?'])
        .map(|word| word.trim_end_matches('.'));
    let with_lane = |word: &str| {
        state
            .actors
            .iter()
            .find(|actor| *actor.name == *word && actor.shown.is_some())
    };
    let named = words.find_map(with_lane).map(|actor| actor.name.clone());

    state.emit(EventKind::Caption {
        text: caption.into(),
        worker: named.or(headline_actor),
    });
}
