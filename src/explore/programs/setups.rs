//! The set-ups from which the search of programs starts: how many jobs are waiting, and who begins. Each is
//! a schedule with no deviation, and together they are the roots of the search.
//!
//! Most begin with one actor. The others (a worker, a producer or a task) arrive when a deviation stalls
//! it. So each kind of actor is stalled in some set-up, and each kind gets to run during that stall.

use super::plan::{Plan, enqueue, producer, task_run};
use super::schedule::{Held, Purpose, Schedule, Step, lines};
use crate::engine::proxied::SettleUntil;
use crate::format::scenario::Command;
use crate::model::ActorName;
use crate::util::digest::Digest;

pub fn all(plan: &Plan) -> Vec<Schedule> {
    let bound = &plan.options.bound;
    let (jobs, worker) = (enqueue(bound.jobs), Command::spawn(&ActorName::nth(0)));
    let workers = (0..bound.workers).map(|index| Command::spawn(&ActorName::nth(index.into())));
    let submit = |key: Option<&str>| Command::Submit(producer(0), key.map(Into::into));

    let plain = |commands: Vec<Command>| Schedule {
        fixed: commands.len(),
        steps: lines(commands),
        ..Schedule::default()
    };
    let then_a_worker = |commands: Vec<Command>| {
        let mut schedule = plain(commands);
        schedule.steps.extend([
            Step::Settle(plan.short_stall(), SettleUntil::NobodyCanMove, Held::Nobody),
            Step::Line(worker.clone()),
        ]);
        schedule
    };

    let mut setups = vec![Schedule {
        purpose: Purpose::FirstSetup,
        ..plain(vec![jobs.clone(), worker.clone()])
    }];
    if bound.workers > 1 {
        setups.push(plain([jobs.clone()].into_iter().chain(workers).collect()));
    }
    if bound.producers > 0 {
        setups.push(plain(vec![enqueue(bound.jobs + 1), worker.clone()]));
        setups.push(plain(vec![worker.clone()]));

        // A producer on an empty queue, and one beside the first jobs. The `enqueue` line runs that same
        // producer, so once it is done, the state may be the one in which a set-up above begins. What
        // follows is then searched only there.
        for (start, joins) in [(vec![], bound.jobs == 1), (vec![jobs.clone()], true)] {
            let mut setup = then_a_worker([start, vec![submit(None)]].concat());
            if joins && plan.options.prunes {
                setup.purpose = Purpose::SetupThatJoinsAnother;
            }
            setups.push(setup);
        }
        if plan.scenario.design.uses_param("key") {
            setups.push(then_a_worker(vec![submit(Some("k"))]));
        }
    }

    for &(op, needs_job) in plan.tasks.iter().filter(|_| bound.task_runs > 0) {
        for job in 1..=if needs_job { bound.jobs.into() } else { 1 } {
            let run = task_run(op, 0, Some(job).filter(|_| needs_job));
            setups.push(then_a_worker(vec![jobs.clone(), run]));
        }
    }

    for (number, setup) in setups.iter_mut().enumerate() {
        setup.id = Digest::of(number);
    }
    setups
}
