//! The plain schedules: who is there, and in which order they arrive.
//!
//! Starting a process is most of a schedule's cost, so a world has one worker, and the others join
//! when it is stalled or has gone.

use super::plan::{Plan, enqueue, producer, task_run};
use super::schedule::{Focus, Held, Schedule, Step, lines};
use crate::format::scenario::Command;
use crate::model::ActorName;
use crate::util::digest::Digest;

pub fn all(plan: &Plan) -> Vec<Schedule> {
    let bound = &plan.options.bound;
    let (jobs, worker) = (enqueue(bound.jobs), Command::spawn(&ActorName::nth(0)));
    let mut worlds = vec![(Focus::All, lines([jobs.clone(), worker.clone()]))];

    // The helpers go first, so that the worker can come in between any two of their statements.
    let before_worker = |helpers: Vec<Command>| {
        (
            Focus::Helpers,
            lines(helpers.into_iter().chain([worker.clone()])),
        )
    };
    let after_the_end = |first: &[Command], helper: Command| {
        let mut steps = lines(first.iter().chain([&worker]).cloned());
        steps.extend([
            Step::Settle(plan.long_stall(), Held::Nobody),
            Step::Line(helper),
        ]);
        (Focus::None, steps)
    };
    let with_jobs = std::slice::from_ref(&jobs);

    if bound.workers > 1 {
        let workers = (0..bound.workers).map(|index| Command::spawn(&ActorName::nth(index.into())));
        worlds.push((
            Focus::None,
            lines([jobs.clone()].into_iter().chain(workers)),
        ));
    }
    if bound.producers > 0 {
        let submit =
            |index, key: Option<&str>| Command::Submit(producer(index), key.map(Into::into));
        let producers = |key| {
            (0..bound.producers)
                .map(|index| submit(index, key))
                .collect()
        };

        worlds.push((
            Focus::Claims,
            lines([enqueue(bound.jobs + 1), worker.clone()]),
        ));
        worlds.push(before_worker(vec![jobs.clone(), submit(0, None)]));
        worlds.push(before_worker(producers(None)));
        if plan.scenario.design.uses_param("key") {
            worlds.push(before_worker(producers(Some("k"))));
        }
        worlds.push(after_the_end(&[], submit(0, None)));
        worlds.push(after_the_end(with_jobs, submit(0, None)));
    }
    for &(op, needs_job) in plan.tasks.iter().filter(|_| bound.task_runs > 0) {
        for job in 1..=if needs_job { bound.jobs.into() } else { 1 } {
            let run = |index| task_run(op, index, Some(job).filter(|_| needs_job));
            for runs in 1..=bound.task_runs {
                worlds.push(before_worker(
                    [jobs.clone()]
                        .into_iter()
                        .chain((0..runs).map(run))
                        .collect(),
                ));
            }
            worlds.push(after_the_end(with_jobs, run(0)));
        }
    }

    let schedule = |(number, (focus, steps)): (usize, (Focus, Vec<Step>))| Schedule {
        fixed: steps.len(),
        steps,
        focus,
        history: Digest::of(number),
        ..Schedule::default()
    };
    worlds.into_iter().enumerate().map(schedule).collect()
}
