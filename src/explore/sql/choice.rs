//! Lists what can happen next in a state, as script lines.
//!
//! `all` offers each actor's next step and the faults that it can meet, the arrival of a producer or a
//! task, a database crash, and the moves of the clock. A statement can be sent in up to three ways:
//!
//! ```text
//! step A                 run it whole
//! drop-ack A, step A     run it whole, and lose the reply to its commit
//! step A into            stop inside it, before a write or before its commit
//! ```
//!
//! Choices that exceed the bound are left out here, and redundant ones afterwards, by `reduction.rs`. A
//! step that no other actor can observe, such as the end of a job's work, is joined with the statement that
//! follows it. That loses nothing: whatever others could do between the two, they can do before both.

use super::budget::{Budget, Used};
use super::node::Node;
use super::plan::Plan;
use super::situation::Situation;
use super::{clock, setup};
use crate::engine::sim::{ActorStatus, NextStatement};
use crate::explore::cell::{Cell, Deviation, StatementId};
use crate::format::design::StepKind;
use crate::format::scenario::{ActorFault, Command, Fault, TaskRun};
use crate::model::{ActorName, Op, Stop};

/// One edge of the search: a few script lines that are run together.
#[derive(Debug, Clone)]
pub struct Choice {
    pub commands: Vec<Command>,
    /// Who moves, and with which statement.
    pub sender: Option<(ActorName, Option<NextStatement>)>,
    /// What the schedule has used once this is done.
    pub used: Used,
}

impl Choice {
    /// The sender and its operation, if this choice sends only a `BEGIN`.
    pub fn opener(&self) -> Option<(ActorName, Op)> {
        match &self.sender {
            Some((name, Some(next))) if next.kind == StepKind::Begin => {
                Some((name.clone(), next.op))
            }
            _ => None,
        }
    }

    /// The child's cell in the table of what was tried: that of its last fault, or else of its first stall.
    pub fn cell(&self, parent: &Node, situation: &Situation) -> Option<Cell> {
        let at_next_of = |name: &ActorName, deviation| {
            let next = situation.status(name)?.next?;
            // The table has no row for a `BEGIN`, so the statement after it is used.
            let index = next.index + usize::from(next.kind == StepKind::Begin);
            Some(Cell {
                statement: StatementId::Step(next.op, index),
                deviation,
            })
        };
        let fault = self.commands.iter().find_map(|command| {
            let victim = command.targets().pop().or(parent.mid_operation.as_ref())?;
            at_next_of(victim, Deviation::of(command)?)
        });
        let stall = || {
            let mut busy = situation
                .actors
                .iter()
                .filter(|(.., status)| !status.is_idle)
                .map(|(name, ..)| name);
            let interrupted = parent
                .mid_operation
                .as_ref()
                .filter(|_| parent.is_interrupted_by(&self.commands));
            at_next_of(
                self.stopper()
                    .or(interrupted)
                    .or(busy.next().filter(|_| self.passes_time()))?,
                Deviation::Stall,
            )
        };
        fault.or(parent.path.cell).or_else(stall)
    }

    pub fn drops_ack(&self) -> bool {
        let is_drop_ack = |command: &Command| {
            matches!(command, Command::Fault(Fault::On(_, ActorFault::DropAck)))
        };
        self.commands.iter().any(is_drop_ack)
    }

    pub fn targets(&self) -> impl Iterator<Item = &ActorName> {
        self.commands.iter().flat_map(Command::targets)
    }

    pub fn passes_time(&self) -> bool {
        matches!(self.commands[..], [Command::Expire | Command::Jump(_), ..])
    }

    /// The actor that this choice stops inside a statement. Each further `step into` of that actor
    /// gives one more child state.
    pub fn stopper(&self) -> Option<&ActorName> {
        match self.commands.last() {
            Some(Command::StepInto(name)) => Some(name),
            _ => None,
        }
    }
}

/// Every choice that the bound has room for.
pub fn all(plan: &Plan, situation: &Situation, node: &Node) -> Vec<Choice> {
    // Poison-job and backlog schedules do not branch: the drain runs them in a single order.
    if node.used.of(Budget::PoisonJob) + node.used.of(Budget::Backlog) > 0 {
        return Vec::new();
    }
    let mut choices = Choices {
        plan,
        situation,
        node,
        found: Vec::new(),
    };

    if situation.has_begun {
        for (name, budget, status) in &situation.actors {
            choices.faults_of(name, status);
            choices.moves_of(name, *budget, status);
        }
        if situation.is_exposed_to_crash {
            choices.add(vec![Command::Fault(Fault::CrashDb)], None, &[Budget::Fault]);
        }
        choices.submissions();
        choices.task_runs();
        choices.restart_after_kill();
        for (command, costs) in clock::moves(plan, situation) {
            choices.add(vec![command], None, costs);
        }
        if let Some(commands) = &situation.until_due {
            choices.add(commands.clone(), None, &[]);
        }
    } else {
        for (commands, costs) in setup::all(plan) {
            choices.add(commands, None, &costs);
        }
    }

    choices.found
}

struct Choices<'a> {
    plan: &'a Plan,
    situation: &'a Situation,
    node: &'a Node,
    found: Vec<Choice>,
}

impl Choices<'_> {
    /// Adds a choice if the bound has room for its `costs`, and for what it implies: a move to the wide
    /// search, a rare fault, or an interruption.
    fn add(
        &mut self,
        commands: Vec<Command>,
        sender: Option<(ActorName, Option<NextStatement>)>,
        costs: &[Budget],
    ) {
        let bound = &self.plan.bound;
        if !commands.iter().all(|command| bound.allows(command)) {
            return;
        }
        let mut used = self.node.used;
        let is_past_every_order = used.of(Budget::Fault) >= bound.faults_in_every_order
            && costs.contains(&Budget::Fault)
            || commands
                .iter()
                .any(|command| !bound.has_in_every_order(command));
        if is_past_every_order && !used.is_wide() {
            used = used.widened(self.node.interruptions);
        }

        let is_rare = commands.iter().any(Command::is_rare_fault);
        let interrupts = used.is_wide() && self.node.is_interrupted_by(&commands);
        let more = [
            (is_rare, Budget::RareFault),
            (interrupts, Budget::Interruption),
        ];
        let used = more
            .into_iter()
            .filter(|(applies, _)| *applies)
            .fold(used.plus(costs, bound), |used, (_, budget)| {
                used?.plus(&[budget], bound)
            });

        self.found.extend(used.map(|used| Choice {
            commands,
            sender,
            used,
        }));
    }

    fn submissions(&mut self) {
        let used = self.node.used;
        let Some(producer) = self
            .plan
            .producers
            .get(usize::from(used.of(Budget::Submission)))
        else {
            return;
        };

        let key = (used.of(Budget::SharedKey) > 0).then(|| "k".into());
        self.first_moves(
            Command::Submit(producer.clone(), key),
            Op::Enqueue,
            Budget::Submission,
        );
    }

    fn task_runs(&mut self) {
        let Self {
            plan, situation, ..
        } = *self;

        for (index, task) in plan.tasks.iter().enumerate() {
            let jobs: Vec<Option<u32>> = match task.needs_job {
                true => (1..=situation.jobs).map(Some).collect(),
                false => vec![None],
            };

            for actor in task
                .actors
                .iter()
                .filter(|actor| situation.status(actor).is_none())
            {
                for &job in &jobs {
                    let run = TaskRun {
                        op: task.op,
                        actor: actor.clone(),
                        job,
                    };
                    self.first_moves(Command::Do(run), task.op, Budget::Task(index));
                }
            }
        }
    }

    /// Adds the first statement of a new actor. The other actors cannot observe its arrival, so the
    /// arrival and the statement are one choice.
    fn first_moves(&mut self, arrival: Command, op: Op, budget: Budget) {
        let next = NextStatement::of(&self.plan.scenario.design, op, 0, false);

        if let Some(name) = arrival.newcomer().cloned() {
            self.sends(&name, next, &[arrival], &[budget], None);
        }
    }

    /// Offers to restart a worker right after it was killed. A later restart adds no behaviour,
    /// because a restarted worker can wait as long as it likes before its first step.
    fn restart_after_kill(&mut self) {
        if let [Command::Fault(Fault::On(name, ActorFault::Kill))] = self.node.path.last_choice()
            && self.plan.workers.contains(name)
        {
            self.add(vec![Command::fault(name, ActorFault::Restart)], None, &[]);
        }
    }

    fn faults_of(&mut self, name: &ActorName, status: &ActorStatus) {
        let has_stop =
            self.plan.scenario.design.has(Op::OnStop) && self.plan.workers.contains(name);
        let faults = [
            // A heartbeat dies with its worker.
            (ActorFault::Kill, !status.is_idle && !name.is_heartbeat()),
            (ActorFault::Disconnect, status.needs_connection),
            (
                ActorFault::Stop,
                has_stop && (status.is_idle || status.is_working),
            ),
        ];
        for (fault, _) in faults.into_iter().filter(|(_, can_come)| *can_come) {
            self.add(vec![Command::fault(name, fault)], None, &[Budget::Fault]);
        }

        if status.can_move && status.is_working {
            let failure = [
                Command::fault(name, ActorFault::Fail),
                Command::Step(name.clone(), 1),
            ];

            // The other actors cannot observe failed work, so the failure and the statement that
            // reports it are one choice.
            match status.next_on_failure {
                None => self.add(failure.into(), None, &[Budget::Fault]),
                report => self.sends(name, report, &failure, &[Budget::Fault], None),
            }
        }
    }

    /// Adds the next step of an actor. An idle actor spends `budget` to begin an operation.
    fn moves_of(&mut self, name: &ActorName, budget: Budget, status: &ActorStatus) {
        if !status.can_move {
            return;
        }
        let begins = status.is_idle && !status.is_retrying;
        let costs = if begins { vec![budget] } else { Vec::new() };
        let mut prefix = Vec::new();

        // Time passes first, because a renewal in the instant of the claim would write the expiry
        // that the row already has.

        if begins && budget == Budget::Renewal {
            prefix.extend(clock::mid_lease(self.situation));
        }
        // The other actors cannot observe the end of work, so it is one choice with the statement
        // that follows.
        if status.is_working {
            prefix.push(Command::Step(name.clone(), 1));
        }
        self.sends(name, status.next, &prefix, &costs, status.stopped);
    }

    /// The ways to send `next`: whole, with its reply lost, or as far as a stop inside it.
    fn sends(
        &mut self,
        name: &ActorName,
        next: Option<NextStatement>,
        prefix: &[Command],
        costs: &[Budget],
        stopped: Option<Stop>,
    ) {
        let sender = Some((name.clone(), next));
        let with = |last: &[Command]| [prefix, last].concat();
        let plus = |more: Budget| [costs, &[more]].concat();

        let step = Command::Step(name.clone(), 1);
        self.add(with(std::slice::from_ref(&step)), sender.clone(), costs);

        let Some(next) = next else { return };
        if next.commits {
            let drop_ack = Command::fault(name, ActorFault::DropAck);
            self.add(
                with(&[drop_ack, step]),
                sender.clone(),
                &plus(Budget::Fault),
            );
        }
        if matches!(next.kind, StepKind::Query | StepKind::Utility) && stopped != Some(Stop::Commit)
        {
            self.add(
                with(&[Command::StepInto(name.clone())]),
                sender,
                &plus(Budget::Stop),
            );
        }
    }
}
