//! What can happen next, as script lines.

use super::Plan;
use super::bound::{Budget, Used};
use crate::design::{Step, StepKind};
use crate::model::{ActorName, Millis, Op};
use crate::scenario::{ActorFault, Command, Spawn};
use crate::sim::{ActorStatus, Sim};

#[derive(Debug, Clone)]
pub struct Choice {
    pub commands: Vec<Command>,
    /// Who sends a statement, and which.
    pub sender: Option<(ActorName, Option<Sent>)>,
    /// What the schedule has used once this is done.
    pub used: Used,
}

#[derive(Debug, Clone, Copy)]
pub struct Sent {
    pub op: Op,
    pub index: usize,
    pub kind: StepKind,
}

impl Choice {
    /// Whose `BEGIN` this is, if that is all it is.
    pub fn opener(&self) -> Option<(ActorName, Op)> {
        let (name, sent) = self.sender.as_ref()?;
        sent.filter(|sent| sent.kind == StepKind::Begin)
            .map(|sent| (name.clone(), sent.op))
    }

    pub fn drops_ack(&self) -> bool {
        self.commands.iter().any(|command| {
            matches!(
                command,
                Command::Fault(crate::scenario::Fault::On(_, ActorFault::DropAck))
            )
        })
    }
}

struct Choices<'a> {
    plan: &'a Plan,
    sim: &'a Sim,
    used: Used,
    found: Vec<Choice>,
}

/// `openers` have each just sent a bare `BEGIN`, and nothing else has happened since.
pub fn all(plan: &Plan, sim: &Sim, used: Used, openers: &[(ActorName, Op)]) -> Vec<Choice> {
    let mut choices = Choices {
        plan,
        sim,
        used,
        found: Vec::new(),
    };
    let workers = plan.workers();
    if sim.stance(&workers[0]).is_none() {
        choices.casts(&workers);
        return choices.found;
    }
    for (index, worker) in workers.iter().enumerate() {
        // Until they have claimed, workers differ only in name, so they may as well start in order.
        if !plan.prunes || index == 0 || used.of(Budget::Claim(index - 1)) > 0 {
            choices.moves_of(worker, Budget::Claim(index), Op::Claim);
        }
        choices.moves_of(&worker.heartbeat(), Budget::Renewal, Op::Renew);
    }
    choices.moves_of(&ActorName::REAPER, Budget::ReaperPass, Op::Reap);
    let before = choices.found.len();
    let pass_time = if sim.has_valid_lease() {
        Some(Command::Expire)
    } else {
        sim.time_to_deadline()
            .map(|span| Command::Jump(span + Millis::ONE))
    };
    choices.add(pass_time.into_iter().collect(), None, [Budget::Expiry]);
    let extra_stop = plan
        .reclaim
        .get()
        .and_then(|reclaim| Some(sim.end_of_all_leases()? + reclaim.stop()? - sim.now()));
    choices.add(
        extra_stop
            .filter(|span| *span > Millis::ZERO)
            .map(Command::Jump)
            .into_iter()
            .collect(),
        None,
        [Budget::Expiry],
    );
    let time_can_pass = choices.found.len() > before;
    if plan.prunes {
        // `BEGIN` only fixes `now()`, so it commutes with every step of the others. It need only be tried
        // right before its sender's next step, and before time passes if the transaction can read `now()`.
        let awaits_time = time_can_pass
            && openers
                .iter()
                .all(|(_, op)| plan.reads_transaction_time.contains(op));
        let follows = |choice: &Choice| {
            let mut names = choice.commands.iter().flat_map(Command::targets).peekable();
            match openers {
                [] => true,
                _ if names.peek().is_none() || choice.opener().is_some() => {
                    awaits_time || names.any(|name| name.worker() == openers[0].0.worker())
                }
                [(opener, _)] => names.all(|name| name.worker() == opener.worker()),
                [(first, _), ..] => {
                    openers
                        .iter()
                        .all(|(name, _)| name.worker() == first.worker())
                        && names.all(|name| name.worker() == first.worker())
                }
            }
        };
        choices.found.retain(follows);
    }
    choices.found
}

impl<'a> Choices<'a> {
    fn add(
        &mut self,
        commands: Vec<Command>,
        sender: Option<(ActorName, Option<Sent>)>,
        rations: impl IntoIterator<Item = Budget>,
    ) {
        if let Some(used) = self
            .used
            .plus(rations, &self.plan.bound)
            .filter(|_| !commands.is_empty())
        {
            self.found.push(Choice {
                commands,
                sender,
                used,
            });
        }
    }

    /// A shared name and a wrong clock hold from the start. Each matters only to SQL that reads it.
    fn casts(&mut self, workers: &[ActorName]) {
        let (design, lease) = (&self.plan.scenario.design, self.plan.scenario.lease());
        let plain: Vec<Command> = workers.iter().map(Command::spawn).collect();
        let mut casts = vec![(plain.clone(), 0)];
        for second in (1..workers.len()).filter(|_| design.uses_param("worker")) {
            for first in &workers[..second] {
                let mut twins = plain.clone();
                twins[second] = Command::Spawn(Spawn {
                    worker: workers[second].clone(),
                    name: Some(first[..].into()),
                    ..Spawn::default()
                });
                casts.push((twins, 1));
            }
        }
        for (cast, faults) in casts {
            self.add(cast.clone(), None, vec![Budget::Fault; faults]);
            for worker in workers.iter().filter(|_| design.uses_param("worker_now")) {
                for skew in [lease * 2, lease * -2] {
                    let skewed = cast
                        .iter()
                        .cloned()
                        .chain([Command::fault(worker, ActorFault::Skew(skew))])
                        .collect();
                    self.add(skewed, None, vec![Budget::Fault; faults + 1]);
                }
            }
        }
    }

    /// An actor that is idle needs a `ration` to start its `op`.
    fn moves_of(&mut self, name: &ActorName, ration: Budget, op: Op) {
        let Some(stance) = self.sim.stance(name).filter(|stance| stance.is_alive) else {
            return;
        };
        // A heartbeat dies with its worker.
        if (!stance.is_idle || stance.is_waiting) && !name.is_heartbeat() {
            self.add(
                vec![Command::fault(name, ActorFault::Kill)],
                None,
                [Budget::Fault],
            );
            if self.plan.bound.disconnects {
                self.add(
                    vec![Command::fault(name, ActorFault::Disconnect)],
                    None,
                    [Budget::Fault],
                );
            }
        }
        if !stance.can_move {
            return;
        }
        if stance.is_working {
            self.add(
                vec![
                    Command::fault(name, ActorFault::Fail),
                    Command::Step(name.clone(), 1),
                ],
                None,
                [Budget::Fault],
            );
        }
        let is_retry = stance
            .operation
            .is_some_and(|operation| operation.was_tried());
        let ration = (stance.is_idle && !is_retry).then_some(ration);
        // Nobody can see work end, so that goes together with what follows it.
        let step = Command::Step(name.clone(), if stance.is_working { 2 } else { 1 });
        let next = self.next_statement(&stance, op);
        let sender = Some((name.clone(), next.map(|(sent, _)| sent)));
        // In the very instant of a later claim, a stale renewal would write the expiry that is there and not show.
        let is_hidden =
            stance.is_idle && stance.is_superseded && op == Op::Renew && self.sim.has_valid_lease();
        let lead_in: Vec<_> = is_hidden
            .then_some(Command::Jump(Millis::ONE))
            .into_iter()
            .collect();
        self.add(
            [&lead_in[..], std::slice::from_ref(&step)].concat(),
            sender.clone(),
            ration,
        );
        if next.is_some_and(|(_, step)| {
            if stance.in_transaction {
                step.kind == StepKind::Commit
            } else {
                step.does_work()
            }
        }) {
            self.add(
                [
                    lead_in,
                    vec![Command::fault(name, ActorFault::DropAck), step],
                ]
                .concat(),
                sender,
                ration.into_iter().chain([Budget::Fault]),
            );
        }
    }

    /// Nothing, if the next move is the call to the outside service.
    fn next_statement(&self, stance: &ActorStatus, when_idle: Op) -> Option<(Sent, &'a Step)> {
        let scenario = &self.plan.scenario;
        let (op, index) = match stance.operation {
            Some(operation) => (operation.op, operation.index()),
            None if stance.is_idle => (when_idle, 0),
            None if stance.is_working && scenario.settings.outside.is_none() => (Op::Complete, 0),
            None => return None,
        };
        scenario.design.steps(op).get(index).map(|step| {
            (
                Sent {
                    op,
                    index,
                    kind: step.kind,
                },
                step,
            )
        })
    }
}
