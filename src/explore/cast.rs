//! How a schedule can begin: where its jobs come from, and what is wrong from the start.

use super::bound::BACKLOG;
use super::budget::Budget;
use super::plan::Plan;
use crate::format::scenario::{ActorFault, Command, Enqueue, Spawn};
use crate::model::ActorName;

/// Some first lines, and what they cost.
pub type Cast = (Vec<Command>, Vec<Budget>);

pub fn all(plan: &Plan) -> Vec<Cast> {
    let mut sources = vec![(plan.opening(), vec![]), (vec![], vec![Budget::Producers])];
    if plan.scenario.design.uses_param("key") {
        sources.push((vec![], vec![Budget::Producers, Budget::SharedKey]));
    }

    let mut casts = combine(&combine(&sources, &spawns(plan)), &skews(plan));
    casts.extend(poison_job(plan));
    casts.push(backlog(plan));
    casts
}

/// One fault cannot use up a job's attempts. A poison job does, and the drain shows what then becomes of it.
fn poison_job(plan: &Plan) -> Option<Cast> {
    let job = Command::Enqueue(Enqueue {
        count: 1,
        poison: true,
        ..Enqueue::default()
    });

    (plan.scenario.design.claim_limits_attempts() && plan.bound.jobs > 0)
        .then(|| (vec![job], vec![Budget::PoisonJob]))
}

/// Two jobs cannot starve each other. These take one worker two leases, so the first are old before the last begin.
fn backlog(plan: &Plan) -> Cast {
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

fn combine(firsts: &[Cast], seconds: &[Cast]) -> Vec<Cast> {
    let mut casts = Vec::new();
    for (commands, costs) in firsts {
        for (more_commands, more_costs) in seconds {
            casts.push((
                [&commands[..], more_commands].concat(),
                [&costs[..], more_costs].concat(),
            ));
        }
    }
    casts
}

/// A shared name matters only to SQL that reads it.
fn spawns(plan: &Plan) -> Vec<Cast> {
    let plain: Vec<Command> = plan.workers.iter().map(Command::spawn).collect();
    let mut casts = vec![(plain.clone(), vec![])];

    for (second, worker) in plan.workers.iter().enumerate().filter(|_| plan.uses_names) {
        for first in &plan.workers[..second] {
            let mut commands = plain.clone();
            commands[second] = Command::Spawn(Spawn {
                worker: worker.clone(),
                name: Some(first[..].into()),
                ..Spawn::default()
            });
            casts.push((commands, vec![Budget::Fault]));
        }
    }
    casts
}

/// So does a wrong clock.
fn skews(plan: &Plan) -> Vec<Cast> {
    let scenario = &plan.scenario;
    let mut casts = vec![Cast::default()];

    for worker in plan
        .workers
        .iter()
        .filter(|_| scenario.design.uses_param("worker_now"))
    {
        for skew in [scenario.lease() * 2, scenario.lease() * -2] {
            casts.push((
                vec![Command::fault(worker, ActorFault::Skew(skew))],
                vec![Budget::Fault],
            ));
        }
    }
    casts
}
