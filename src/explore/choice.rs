//! What can happen next, as script lines.

use super::bound::{Budget, Used};
use super::plan::Plan;
use crate::design::StepKind;
use crate::model::{ActorName, Millis, Op};
use crate::scenario::{ActorFault, Command, Fault, Spawn};
use crate::sim::{ActorStatus, NextStatement, Sim};

#[derive(Debug, Clone)]
pub struct Choice {
    pub commands: Vec<Command>,
    /// Who moves, and with which statement.
    pub sender: Option<(ActorName, Option<NextStatement>)>,
    /// What the schedule has used once this is done.
    pub used: Used,
}

impl Choice {
    /// Whose `BEGIN` this is, if that is all it is.
    pub fn opener(&self) -> Option<(ActorName, Op)> {
        match &self.sender {
            Some((name, Some(next))) if next.kind == StepKind::Begin => {
                Some((name.clone(), next.op))
            }
            _ => None,
        }
    }

    pub fn drops_ack(&self) -> bool {
        let is_it = |command: &Command| {
            matches!(command, Command::Fault(Fault::On(_, ActorFault::DropAck)))
        };
        self.commands.iter().any(is_it)
    }

    pub fn targets(&self) -> impl Iterator<Item = &ActorName> {
        self.commands.iter().flat_map(Command::targets)
    }

    pub fn passes_time(&self) -> bool {
        matches!(self.commands[..], [Command::Expire | Command::Jump(_)])
    }
}

/// All that the choices depend on.
#[derive(Debug, Default)]
pub struct Situation {
    pub now: Millis,
    /// Whether the workers have been spawned.
    pub has_begun: bool,
    /// The living, each with the budget that its next operation needs.
    pub actors: Vec<(ActorName, Budget, ActorStatus)>,
    pub end_of_leases: Option<Millis>,
    pub next_deadline: Option<Millis>,
}

impl Situation {
    pub fn of(plan: &Plan, sim: &Sim, has_begun: bool) -> Self {
        let mut names = Vec::new();
        for (index, worker) in plan.workers().into_iter().enumerate() {
            let heartbeat = worker.heartbeat();
            names.extend([(worker, Budget::Claim(index)), (heartbeat, Budget::Renewal)]);
        }
        names.push((ActorName::REAPER, Budget::ReaperPass));

        let alive = |(name, budget)| sim.status(&name).map(|status| (name, budget, status));
        Self {
            now: sim.now(),
            has_begun,
            actors: names.into_iter().filter_map(alive).collect(),
            end_of_leases: sim.end_of_all_leases(),
            next_deadline: sim.next_deadline(),
        }
    }

    fn has_valid_lease(&self) -> bool {
        self.end_of_leases.is_some_and(|end| end >= self.now)
    }
}

/// Every choice that the bound has room for.
pub fn all(plan: &Plan, situation: &Situation, used: Used) -> Vec<Choice> {
    let mut choices = Choices {
        plan,
        situation,
        used,
        found: Vec::new(),
    };

    if situation.has_begun {
        for (name, budget, status) in &situation.actors {
            choices.faults_of(name, status);
            choices.moves_of(name, *budget, status);
        }
        choices.clock_moves();
    } else {
        choices.casts();
    }

    choices.found
}

struct Choices<'a> {
    plan: &'a Plan,
    situation: &'a Situation,
    used: Used,
    found: Vec<Choice>,
}

impl Choices<'_> {
    fn add(
        &mut self,
        commands: Vec<Command>,
        sender: Option<(ActorName, Option<NextStatement>)>,
        costs: &[Budget],
    ) {
        if let Some(used) = self.used.plus(costs, &self.plan.bound) {
            self.found.push(Choice {
                commands,
                sender,
                used,
            });
        }
    }

    /// A shared name and a wrong clock hold from the start. Each matters only to SQL that reads it.
    fn casts(&mut self) {
        let workers = self.plan.workers();
        let plain: Vec<Command> = workers.iter().map(Command::spawn).collect();
        self.cast(&plain, 0);

        if !self.plan.scenario.design.uses_param("worker") {
            return;
        }
        for (second, worker) in workers.iter().enumerate() {
            for first in &workers[..second] {
                let twin = Spawn {
                    worker: worker.clone(),
                    name: Some(first[..].into()),
                    ..Spawn::default()
                };
                let mut cast = plain.clone();
                cast[second] = Command::Spawn(twin);
                self.cast(&cast, 1);
            }
        }
    }

    fn cast(&mut self, spawns: &[Command], faults: usize) {
        self.add(spawns.to_vec(), None, &vec![Budget::Fault; faults]);

        let scenario = &self.plan.scenario;
        if !scenario.design.uses_param("worker_now") {
            return;
        }
        for worker in self.plan.workers() {
            for skew in [scenario.lease() * 2, scenario.lease() * -2] {
                let mut commands = spawns.to_vec();
                commands.push(Command::fault(&worker, ActorFault::Skew(skew)));
                self.add(commands, None, &vec![Budget::Fault; faults + 1]);
            }
        }
    }

    fn faults_of(&mut self, name: &ActorName, status: &ActorStatus) {
        // A heartbeat dies with its worker.
        let is_busy = !status.is_idle || status.is_waiting;
        if is_busy && !name.is_heartbeat() {
            self.add(
                vec![Command::fault(name, ActorFault::Kill)],
                None,
                &[Budget::Fault],
            );
            if self.plan.bound.disconnects {
                self.add(
                    vec![Command::fault(name, ActorFault::Disconnect)],
                    None,
                    &[Budget::Fault],
                );
            }
        }

        if status.can_move && status.is_working {
            let commands = vec![
                Command::fault(name, ActorFault::Fail),
                Command::Step(name.clone(), 1),
            ];
            self.add(commands, None, &[Budget::Fault]);
        }
    }

    /// An actor that is idle needs its `budget` to begin an operation.
    fn moves_of(&mut self, name: &ActorName, budget: Budget, status: &ActorStatus) {
        if !status.can_move {
            return;
        }
        let mut costs = Vec::new();
        if status.is_idle && !status.is_retrying {
            costs.push(budget);
        }

        // In the very instant of a later claim, a stale renewal would write the expiry that is there and not show.
        let mut commands = Vec::new();
        let is_stale_renewal = status.is_idle && status.is_superseded && budget == Budget::Renewal;
        if is_stale_renewal && self.situation.has_valid_lease() {
            commands.push(Command::Jump(Millis::ONE));
        }

        // Nobody can see work end, so that goes together with what follows it.
        commands.push(Command::Step(
            name.clone(),
            if status.is_working { 2 } else { 1 },
        ));
        let sender = Some((name.clone(), status.next));
        self.add(commands.clone(), sender.clone(), &costs);

        if status.next.is_some_and(|next| next.commits) {
            commands.insert(
                commands.len() - 1,
                Command::fault(name, ActorFault::DropAck),
            );
            costs.push(Budget::Fault);
            self.add(commands, sender, &costs);
        }
    }

    fn clock_moves(&mut self) {
        let Situation {
            now,
            end_of_leases,
            next_deadline,
            ..
        } = *self.situation;

        if self.situation.has_valid_lease() {
            self.add(vec![Command::Expire], None, &[Budget::Expiry]);
        } else if let Some(deadline) = next_deadline {
            self.add(
                vec![Command::Jump(deadline - now + Millis::ONE)],
                None,
                &[Budget::Expiry],
            );
        }

        let offset = self.plan.reclaim.get().and_then(|reclaim| reclaim.stop());
        if let Some((end, offset)) = end_of_leases.zip(offset)
            && end + offset > now
        {
            self.add(
                vec![Command::Jump(end + offset - now)],
                None,
                &[Budget::Expiry],
            );
        }
    }
}
