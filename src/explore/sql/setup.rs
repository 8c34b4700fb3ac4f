//! The ways in which a schedule can begin. These are the choices of the root node.
//!
//! An ordinary setup combines a source of jobs (a filled queue, or producers), the workers' names
//! (distinct, or two that share one), and the workers' clocks (right, or one of them skewed). Two more
//! setups, the poison job and the backlog, need far more steps than the bound allows. They do not branch:
//! the drain plays each in a single order.

use super::budget::Budget;
use super::plan::Plan;
use crate::explore::bound::{BACKLOG, poison_kills};
use crate::format::scenario::{ActorFault, Command, Enqueue, Spawn};
use crate::model::ActorName;

/// The first script lines of a schedule, and the budgets that they spend.
pub type InitialSetup = (Vec<Command>, Vec<Budget>);

pub fn all(plan: &Plan) -> Vec<InitialSetup> {
    let producers = [Budget::Wide, Budget::Producers];
    let mut sources = vec![(plan.opening(), vec![]), (vec![], producers.into())];
    if plan.scenario.design.uses_param("key") {
        sources.push((vec![], [&producers[..], &[Budget::SharedKey]].concat()));
    }

    let mut setups = combine(&combine(&sources, &spawns(plan)), &skews(plan));
    setups.extend(poison_job(plan));
    setups.push(backlog(plan));
    setups
}

/// A job that kills the workers that take it. The fault budget is too small to use up a job's attempts, so
/// only this setup shows what happens after the last attempt.
///
/// If the claim uses `:max_attempts`, there is a limit, and the job kills every worker. Otherwise a limit
/// may be hidden in a literal or a row, or there may be none, which is no flaw. The job then stops killing
/// after `poison_kills` workers, so that a queue that retries for ever can still finish.
fn poison_job(plan: &Plan) -> Option<InitialSetup> {
    let poison = plan.scenario.design.claim_limits_attempts();
    let job = Command::Enqueue(Enqueue {
        count: 1,
        kills: if poison {
            0
        } else {
            poison_kills(&plan.scenario.design)
        },
        poison,
        ..Enqueue::default()
    });

    (plan.bound.jobs > 0 && plan.bound.workers > 0).then(|| (vec![job], vec![Budget::PoisonJob]))
}

/// Enough jobs to keep one worker busy for two leases, so that the first are old before the last
/// begin. Starvation cannot show with the one or two jobs of the other setups.
fn backlog(plan: &Plan) -> InitialSetup {
    let mut commands = Vec::new();
    for number in 1..=BACKLOG {
        let producer = ActorName::from(format!("P{number}").as_str());
        commands.push(Command::Submit(producer.clone(), None));
        commands.push(Command::Advance(producer, None));
    }

    commands.push(Command::Spawn(Spawn {
        worker: ActorName::nth(0),
        work: Some(plan.scenario.lease() / 4),
        ..Spawn::default()
    }));
    (commands, vec![Budget::Backlog])
}

/// Every setup of `firsts` followed by every setup of `seconds`.
fn combine(firsts: &[InitialSetup], seconds: &[InitialSetup]) -> Vec<InitialSetup> {
    let mut setups = Vec::new();
    for (commands, costs) in firsts {
        for (more_commands, more_costs) in seconds {
            setups.push((
                [&commands[..], more_commands].concat(),
                [&costs[..], more_costs].concat(),
            ));
        }
    }
    setups
}

/// The workers with distinct names, and then with each pair sharing a name. A shared name is tried
/// only if the SQL reads `:worker`, since it can change nothing otherwise.
fn spawns(plan: &Plan) -> Vec<InitialSetup> {
    let plain: Vec<Command> = plan.workers.iter().map(Command::spawn).collect();
    let mut setups = vec![(plain.clone(), vec![])];

    for (second, worker) in plan.workers.iter().enumerate().filter(|_| plan.uses_names) {
        for first in &plan.workers[..second] {
            let mut commands = plain.clone();
            commands[second] = Command::Spawn(Spawn {
                worker: worker.clone(),
                name: Some(first[..].into()),
                ..Spawn::default()
            });
            setups.push((commands, vec![Budget::Fault]));
        }
    }
    setups
}

/// No clock skew, and then each worker's clock two leases ahead or behind. Skew is tried only if
/// the SQL reads `:worker_now`, since it can change nothing otherwise.
fn skews(plan: &Plan) -> Vec<InitialSetup> {
    let scenario = &plan.scenario;
    let mut setups = vec![InitialSetup::default()];

    for worker in plan
        .workers
        .iter()
        .filter(|_| scenario.design.uses_param("worker_now"))
    {
        for skew in [scenario.lease() * 2, scenario.lease() * -2] {
            setups.push((
                vec![Command::fault(worker, ActorFault::Skew(skew))],
                vec![Budget::Fault],
            ));
        }
    }
    setups
}
