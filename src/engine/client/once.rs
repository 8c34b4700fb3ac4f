//! Actors that run one operation and exit: named producers and tasks. Errors here are reasons why a
//! script line is ignored.

use lean_string::LeanString;

use super::actor::QueuedOperation;
use crate::engine::queue::Jobs;
use crate::format::scenario::{Enqueue, Scenario, TaskRun};
use crate::model::{Op, Scope};

/// The operation by which a named producer enqueues one job.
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
