//! Actors that run one operation and leave: named producers, and those who do a task.

use lean_string::LeanString;

use super::actor::{Actor, ActorId, Duty, QueuedOperation, Role};
use super::actors::Actors;
use crate::check::journal::Journal;
use crate::engine::queue::Jobs;
use crate::format::scenario::{Enqueue, Scenario, TaskRun};
use crate::model::{ActorName, BuiltinParams, Op, Scope};

/// Each of these says why not, if it cannot be done.
pub fn submission(scenario: &Scenario, key: Option<LeanString>) -> Result<QueuedOperation, String> {
    if !scenario.design.has(Op::Enqueue) {
        return Err("this design has no `enqueue`".into());
    }

    let jobs = Enqueue {
        count: 1,
        key,
        ..Enqueue::default()
    };
    Ok(QueuedOperation::enqueue(&scenario.design, jobs))
}

pub fn task_run(
    scenario: &Scenario,
    jobs: &Jobs,
    run: &TaskRun,
) -> Result<QueuedOperation, String> {
    let TaskRun { op, job, .. } = *run;
    if !scenario.design.has(op) {
        return Err(format!("this design has no `{op}`"));
    }

    let mut scope = Scope::default();
    if let Some(number) = job {
        let job = jobs
            .numbered(number)
            .ok_or_else(|| format!("there is no job {number}"))?;
        scope.set(&"job".into(), job.queue_id.clone());
    } else if scenario.design.needs_job(op) {
        return Err(format!(
            "`{op}` uses `:job`; say which, as in `do {op} job=1`"
        ));
    }

    Ok(QueuedOperation::begin(&scenario.design, op, scope))
}

pub fn bring_in(
    actors: &mut Actors,
    scenario: &Scenario,
    journal: &mut Journal,
    name: &ActorName,
    operation: QueuedOperation,
) -> Result<ActorId, String> {
    actors.admit(name)?;

    let role = Role::Helper {
        duty: Duty::Once(operation.operation.op),
        queued: [operation.clone()].into(),
    };
    let params = BuiltinParams {
        worker: name[..].into(),
        ..scenario.params()
    };
    let actor = Actor {
        purpose: Some(operation.into()),
        ..Actor::new(name.clone(), role, params, journal.now)
    };

    let id = actors.place(actor);
    actors.announce(id, journal);
    Ok(id)
}
