//! What can happen next, as script lines.

use super::bound::{Budget, Used};
use super::clock;
use super::plan::Plan;
use super::situation::Situation;
use crate::design::StepKind;
use crate::model::{ActorName, Op, Stop};
use crate::scenario::{ActorFault, Command, Fault, Spawn};
use crate::sim::{ActorStatus, NextStatement};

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
        matches!(self.commands[0], Command::Expire | Command::Jump(_))
    }

    /// Who stops inside a statement. Each further `step into` leads to one more choice.
    pub fn stopper(&self) -> Option<&ActorName> {
        match self.commands.last() {
            Some(Command::StepInto(name)) => Some(name),
            _ => None,
        }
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
        for (command, costs) in clock::moves(plan, situation) {
            choices.add(vec![command], None, costs);
        }
        if let Some(commands) = &situation.until_due {
            choices.add(commands.clone(), None, &[]);
        }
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
        let workers = &self.plan.workers;
        let plain: Vec<Command> = workers.iter().map(Command::spawn).collect();
        self.cast(&plain, 0);

        if !self.plan.uses_names {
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
        for worker in &self.plan.workers {
            for skew in [scenario.lease() * 2, scenario.lease() * -2] {
                let mut commands = spawns.to_vec();
                commands.push(Command::fault(worker, ActorFault::Skew(skew)));
                self.add(commands, None, &vec![Budget::Fault; faults + 1]);
            }
        }
    }

    fn faults_of(&mut self, name: &ActorName, status: &ActorStatus) {
        // A heartbeat dies with its worker.
        if !status.is_idle && !name.is_heartbeat() {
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
        let begins = status.is_idle && !status.is_retrying;
        let costs = if begins { vec![budget] } else { Vec::new() };
        let sender = Some((name.clone(), status.next));

        // In the instant of its claim, a renewal would write the expiry that is there already.
        let mut lead_in = Vec::new();
        if begins && budget == Budget::Renewal {
            lead_in.extend(clock::mid_lease(self.situation));
        }
        // Nobody can see work end, so that goes together with what follows it.
        if status.is_working {
            lead_in.push(Command::Step(name.clone(), 1));
        }
        let with = |last: &[Command]| [&lead_in, last].concat();
        let plus = |more: Budget| [&costs[..], &[more]].concat();

        let step = Command::Step(name.clone(), 1);
        self.add(with(std::slice::from_ref(&step)), sender.clone(), &costs);

        let Some(next) = status.next else { return };
        if next.commits {
            let drop_ack = Command::fault(name, ActorFault::DropAck);
            self.add(
                with(&[drop_ack, step]),
                sender.clone(),
                &plus(Budget::Fault),
            );
        }
        if matches!(next.kind, StepKind::Query | StepKind::Utility)
            && status.stopped != Some(Stop::Commit)
        {
            self.add(
                with(&[Command::StepInto(name.clone())]),
                sender,
                &plus(Budget::Stop),
            );
        }
    }
}
