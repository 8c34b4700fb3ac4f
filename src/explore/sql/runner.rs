//! Expands nodes on one server: restores a state, makes each choice, and returns the new states.
//!
//! Each thread of the pool has one `Runner`. `expand` tries every choice of one node, and `walk` follows
//! random choices from the start to the end of one schedule. Most guarantees are checked as each step runs.
//! Those that concern the end of a run, such as `progress`, need the drain. It is run wherever no choice is
//! left, and (when pruning) once in each state in which every actor is idle or dead.
//!
//! Making a choice changes the simulation, so `return_to` must be called before the next one.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::budget::Budget;
use super::choice::{self, Choice};
use super::node::Node;
use super::plan::Plan;
use super::situation::Situation;
use super::unconfirmed::UnconfirmedViolation;
use super::{due, reduction};
use crate::engine::script::Playable;
use crate::engine::sim::{Checkpoint, RunMode, Sim};
use crate::explore::bound::MAX_STOP_POINTS;
use crate::explore::report::Restoring;
use crate::explore::tally::Tally;
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind};
use crate::model::ActorName;
use crate::postgres::Lab;
use crate::util::digest::Digest;
use crate::util::error::Result;

/// The result of expanding one node, or of one random walk. Its breaks are not yet blamed on steps.
#[derive(Default)]
pub struct RawExpansion {
    pub children: Vec<Node>,
    /// Each schedule that broke something.
    pub breaks: Vec<UnconfirmedViolation>,
    pub tally: Tally,
}

pub struct Runner {
    pub plan: Arc<Plan>,
    pub sim: Sim,
    start: Arc<Checkpoint>,
}

/// A node that is being expanded, with what is needed to return to it between choices.
struct Visit<'a> {
    node: &'a Node,
    checkpoint: Arc<Checkpoint>,
    tables: Digest,
    situation: Situation,
    choices: Vec<Choice>,
}

impl Runner {
    pub async fn start(plan: Arc<Plan>, lab: Lab) -> Result<Self> {
        let mut sim = Sim::start(lab, plan.scenario.clone(), RunMode::Search).await?;
        sim.track(
            plan.memo.clone(),
            plan.bound.jobs.max(plan.bound.producers) > 1,
        )
        .await?;

        Ok(Self {
            plan,
            start: sim.checkpoint(),
            sim,
        })
    }

    pub fn rewind(&mut self) {
        self.sim.rewind(&self.start);
    }

    /// The events of a whole run of `commands`, with its drain.
    pub async fn play(&mut self, commands: &[Command]) -> Result<Vec<Event>> {
        self.rewind();
        for command in commands {
            self.sim.run(&command.clone().into()).await?;
        }

        self.sim.drain().await?;
        Ok(self.sim.take_events())
    }

    pub async fn expand(&mut self, node: &Node) -> Result<RawExpansion> {
        let mut expansion = RawExpansion::default();
        self.go_to(node).await?;

        let is_at_rest = self.sim.is_at_rest();
        if is_at_rest {
            expansion
                .tally
                .end_states
                .insert(self.sim.database().tables());
        }

        let visit = self.visit(node).await?;
        for choice in &visit.choices {
            if let Some(trial) = reduction::no_op_trial(&self.plan, &visit.situation, choice)
                && self.changes_nothing(&visit, &trial).await?
            {
                continue;
            }

            self.return_to(&visit).await?;
            self.try_choice(&visit, choice, &mut expansion).await?;
        }

        // Drain where the schedule cannot go on, unless only a reduction's wait (after a `BEGIN` or a
        // silent kill) has left it without choices. A schedule can also end wherever every actor is idle,
        // so drain each such state on its first visit.
        let is_last =
            visit.choices.is_empty() && node.openers.is_empty() && !node.follows_silent_kill;
        if is_last
            || (self.plan.options.prunes && is_at_rest && !node.is_revisit && !node.path.is_empty())
        {
            self.return_to(&visit).await?;
            self.drain(node, &mut expansion).await?;
        }

        Ok(expansion)
    }

    /// Plays one random schedule. The seed and `number` alone decide which, so it can be repeated.
    pub async fn walk(&mut self, number: u64) -> Result<RawExpansion> {
        let mut random = ChaCha8Rng::seed_from_u64(self.plan.options.seed);
        random.set_stream(number);

        let mut expansion = RawExpansion::default();
        let mut node = Node::default();
        self.go_to(&node).await?;

        loop {
            let mut visit = self.visit(&node).await?;
            while expansion.children.is_empty() && !visit.choices.is_empty() {
                let choice = draw(&mut visit.choices, &mut random);
                self.return_to(&visit).await?;
                self.try_choice(&visit, &choice, &mut expansion).await?;
            }

            if expansion.children.is_empty() {
                self.return_to(&visit).await?;
                self.drain(&node, &mut expansion).await?;
                return Ok(expansion);
            }

            node = expansion
                .children
                .swap_remove(random.random_range(0..expansion.children.len()));
            expansion.children.clear();
            self.go_to(&node).await?;
        }
    }

    async fn go_to(&mut self, node: &Node) -> Result<()> {
        match &node.parent {
            Some(parent) => {
                self.sim.rewind(parent);
                self.sim.run_quietly(node.path.last_choice()).await?;
            }
            None => {
                self.rewind();
                self.sim.run_quietly(&node.path.commands()).await?;
            }
        }

        self.sim.take_events();
        Ok(())
    }

    /// Saves the state and lists its choices. The run must already be at `node`.
    async fn visit<'a>(&mut self, node: &'a Node) -> Result<Visit<'a>> {
        let checkpoint = self.sim.checkpoint();
        let tables = self.sim.database().tables();
        let mut situation = Situation::of(&self.plan, &self.sim, !node.path.is_empty());
        if situation.has_begun && !node.follows_silent_kill {
            situation.until_due =
                due::until_due(&mut self.sim, &checkpoint, &self.plan.workers).await?;
        }

        let mut choices = choice::all(&self.plan, &situation, node);
        reduction::prune(&self.plan, node, &situation, &mut choices);

        Ok(Visit {
            node,
            checkpoint,
            tables,
            situation,
            choices,
        })
    }

    async fn return_to(&mut self, visit: &Visit<'_>) -> Result<()> {
        match self.plan.restoring {
            Restoring::Snapshot | Restoring::OrderedSnapshot => self.sim.rewind(&visit.checkpoint),
            Restoring::Replay => self.go_to(visit.node).await?,
        }
        Ok(())
    }

    async fn changes_nothing(&mut self, visit: &Visit<'_>, commands: &[Command]) -> Result<bool> {
        self.return_to(visit).await?;
        self.sim.run_quietly(commands).await?;

        let database = self.sim.database();
        Ok(database.is_at_rest() && database.tables() == visit.tables)
    }

    /// Adds the states that `choice` leads to: none if it had the same effect as a simpler choice,
    /// and for a stop, one for each point inside the statement.
    async fn try_choice(
        &mut self,
        visit: &Visit<'_>,
        choice: &Choice,
        expansion: &mut RawExpansion,
    ) -> Result<()> {
        let mut commands = choice.commands.clone();
        self.sim.run_quietly(&commands).await?;

        let unseen = reduction::eager_retry_steps(&self.plan, choice, &self.sim);
        self.sim.run_quietly(&unseen).await?;
        commands.extend(unseen);

        for _ in 0..MAX_STOP_POINTS {
            let events = self.sim.take_events();
            if self.fault_had_no_effect(choice, &events) {
                break;
            }

            let child = self.child(visit, choice, commands.clone(), &events);
            expansion
                .breaks
                .extend(UnconfirmedViolation::of(&child.path, &events));
            self.count(visit, choice, &events, &mut expansion.tally);
            expansion.children.push(child);

            let is_stopped = |name: &&ActorName| {
                self.sim
                    .status(name)
                    .is_some_and(|status| status.stopped.is_some())
            };
            let Some(name) = choice.stopper().filter(is_stopped) else {
                break;
            };

            commands.push(Command::StepInto(name.clone()));
            self.sim
                .run_quietly(&commands[commands.len() - 1..])
                .await?;
        }
        Ok(())
    }

    /// Whether the choice's stop was never reached, or its dropped reply never happened. The choice
    /// then equals the plain step, which is tried separately.
    fn fault_had_no_effect(&self, choice: &Choice, events: &[Event]) -> bool {
        let sender = choice
            .sender
            .as_ref()
            .and_then(|(name, _)| self.sim.status(name));
        if sender.is_some_and(|sender| sender.is_waiting || sender.stopped.is_some()) {
            return false;
        }

        let lost_reply = events
            .iter()
            .any(|event| matches!(event.kind, EventKind::ReplyLost { .. }));
        choice.stopper().is_some() || (choice.drops_ack() && !lost_reply)
    }

    fn child(
        &self,
        visit: &Visit<'_>,
        choice: &Choice,
        commands: Vec<Command>,
        events: &[Event],
    ) -> Node {
        let parent = visit.node;
        let mut openers = Vec::new();
        if let Some(opener) = choice
            .opener()
            .filter(|_| !self.sim.database().is_at_rest())
        {
            openers = [&parent.openers[..], &[opener]].concat();
        }

        let is_wide = choice.used.is_wide();
        let can_go_on = |name: &&ActorName| {
            let status = self.sim.status(name).unwrap_or_default();
            status.can_move && !status.is_idle && (is_wide || !status.is_working)
        };
        let mover = choice.commands.last().and_then(|last| last.targets().pop());
        let mid_operation = mover.filter(can_go_on).cloned();
        let interrupts = parent.is_interrupted_by(&choice.commands);
        let waits = events
            .iter()
            .any(|event| matches!(event.kind, EventKind::LockWait { .. }));

        let follows_silent_kill =
            self.plan.options.prunes && reduction::is_silent_kill(&visit.situation, choice);

        let mut child = Node {
            path: parent.path.then(commands),
            follows_silent_kill,
            parent: (self.plan.restoring != Restoring::Replay).then(|| visit.checkpoint.clone()),
            fingerprint: Digest::of((self.sim.fingerprint(), &openers, follows_silent_kill)),
            used: choice.used,
            openers,
            mid_operation,
            interruptions: if is_wide {
                0
            } else {
                parent.interruptions + u32::from(interrupts)
            },
            has_waited: parent.has_waited || waits,
            is_revisit: false,
        };
        child.path.deviations = child.weight();
        child.path.cell = choice.cell(parent, &visit.situation);
        child
    }

    fn count(&self, visit: &Visit<'_>, choice: &Choice, events: &[Event], tally: &mut Tally) {
        tally.count_events(events);
        tally.note_completions(events);
        tally.note_verdict(self.sim.checker());

        if let Some((_, Some(next))) = &choice.sender
            && self.sim.database().tables() != visit.tables
        {
            tally.writers.insert(next.op);
        }

        if let Some((name, Some(next))) = &choice.sender
            && let Some(status) = visit.situation.status(name)
        {
            let begins_write = next.op.is_write() && next.index == 0 && status.stopped.is_none();
            tally.reached.stale_attempts += u64::from(begins_write && status.is_superseded);
        }
    }

    async fn drain(&mut self, node: &Node, expansion: &mut RawExpansion) -> Result<()> {
        self.sim.drain().await?;

        let events = self.sim.take_events();
        expansion
            .breaks
            .extend(UnconfirmedViolation::of(&node.path, &events));
        expansion.tally.note_completions(&events);
        expansion.tally.note_verdict(self.sim.checker());
        expansion.tally.count_schedule(node.has_waited);
        Ok(())
    }
}

/// Removes one choice at random. It takes the least faulty of three draws, because a uniform draw
/// would nearly always spend the fault budget in the first few moves.
fn draw(choices: &mut Vec<Choice>, random: &mut ChaCha8Rng) -> Choice {
    let rare = |place: &usize| {
        let used = choices[*place].used;
        [Budget::Fault, Budget::Stop, Budget::RareTime]
            .map(|budget| u32::from(used.of(budget)))
            .iter()
            .sum::<u32>()
    };
    let drawn = [(); 3].map(|()| random.random_range(0..choices.len()));

    let place = drawn.into_iter().min_by_key(rare).unwrap_or(0);
    choices.swap_remove(place)
}
