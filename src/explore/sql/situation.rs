//! The facts about a state from which its choices are computed.
//!
//! `runner.rs` reads a `Situation` off the simulation once for each node. `choice.rs` and `clock.rs` work
//! from this plain data and never from the simulation, so `tests.rs` can check them without a database.

use super::budget::Budget;
use super::plan::Plan;
use crate::engine::script::Playable;
use crate::engine::sim::{ActorStatus, Sim};
use crate::format::scenario::Command;
use crate::model::{ActorName, Millis, Op};

#[derive(Debug, Default)]
pub struct Situation {
    pub now: Millis,
    /// Whether the workers have been spawned.
    pub has_begun: bool,
    /// The living actors, each with the budget that its next operation spends.
    pub actors: Vec<(ActorName, Budget, ActorStatus)>,
    /// How many jobs the queue has had.
    pub jobs: u32,
    pub end_of_leases: Option<Millis>,
    /// The expiries and due times that are not past, in order.
    pub deadlines: Vec<Millis>,
    pub next_timeout: Option<Millis>,
    /// A database crash is worth trying in this state.
    pub is_exposed_to_crash: bool,
    /// The commands that make a queued job claimable, if none is claimable now.
    pub until_due: Option<Vec<Command>>,
}

impl Situation {
    pub fn of(plan: &Plan, sim: &Sim, has_begun: bool) -> Self {
        let mut names = Vec::new();
        for (index, worker) in plan.workers.iter().enumerate() {
            let next = sim.status(worker).and_then(|status| status.next);
            let is_starting = next.is_some_and(|next| next.op == Op::Start);
            let budget = if is_starting {
                Budget::Start(index)
            } else {
                Budget::Claim(index)
            };

            names.push((worker.clone(), budget));
            names.push((worker.heartbeat(), Budget::Renewal));
        }
        let with = |budget| move |name: &ActorName| (name.clone(), budget);
        names.extend(plan.reapers.iter().map(with(Budget::ReaperPass)));
        names.extend(plan.producers.iter().map(with(Budget::Submission)));
        for (index, task) in plan.tasks.iter().enumerate() {
            names.extend(task.actors.iter().map(with(Budget::Task(index))));
        }

        let alive = |(name, budget)| sim.status(&name).map(|status| (name, budget, status));
        Self {
            now: sim.now(),
            has_begun,
            actors: names.into_iter().filter_map(alive).collect(),
            jobs: sim.job_count(),
            end_of_leases: sim.end_of_all_leases(),
            deadlines: sim.deadlines(),
            next_timeout: sim.next_timeout(),
            is_exposed_to_crash: sim.is_exposed_to_crash(),
            until_due: None,
        }
    }

    pub fn status(&self, name: &ActorName) -> Option<&ActorStatus> {
        self.actors
            .iter()
            .find(|(known, ..)| known == name)
            .map(|(.., status)| status)
    }
}
