//! One server's share of the search: goes back to a state, makes a choice, and says where that led.
//!
//! Two schedules that reach the same state need only be followed once. A state is the scheduler's
//! world, every committed row and sequence, and the open [`Sessions`].

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::bound::Used;
use super::choice::{self, Choice, Situation};
use super::plan::Plan;
use super::reduction;
use super::sessions::{Reach, Sessions, digest};
use crate::design::StepKind;
use crate::error::Result;
use crate::model::{ActorName, Guarantees, Op};
use crate::postgres::{Lab, Snapshot};
use crate::scenario::Command;
use crate::sim::{ActorStatus, Checkpoint, RunMode, Sim};
use crate::trace::EventKind;

/// Restores leave dead rows behind; every so often a slower one clears them.
const RESTORES_PER_TRUNCATE: u32 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

/// A state, and how to get back to it.
#[derive(Clone)]
pub struct Node {
    pub path: Vec<Command>,
    /// The last checkpoint on the path, and how long the path was there.
    base: (Arc<Checkpoint>, usize),
    /// A digest of what the tables hold.
    tables: u64,
    sessions: Sessions,
    /// Who has just sent a bare `BEGIN`.
    openers: Vec<(ActorName, Op)>,
    /// Whether any statement has waited for a lock since the checkpoint.
    has_waited_since_base: bool,
    pub fingerprint: Fingerprint,
    pub used: Used,
    /// Who has just moved, and could go straight on with its operation.
    midway: Option<ActorName>,
    /// How often something else happened instead.
    pub interruptions: u32,
    pub choices: Vec<Choice>,
    /// A schedule may end here, and there is something for the drain to do.
    pub needs_drain: bool,
    pub has_waited: bool,
}

/// What trying one node's choices, or one random walk, turned up.
#[derive(Default)]
pub struct Expansion {
    pub children: Vec<Node>,
    /// Each schedule that broke something, and what.
    pub breaks: Vec<(Vec<Command>, Guarantees)>,
    /// For each schedule that ran to its end, whether it met a lock wait.
    pub ended: Vec<bool>,
}

pub struct Runner {
    plan: Arc<Plan>,
    sim: Sim,
    /// What the tables hold, if that is known.
    tables: Option<Snapshot>,
    restores: u32,
    reach: Reach,
}

impl Runner {
    pub async fn start(plan: Arc<Plan>, lab: Lab) -> Result<Self> {
        let sim = Sim::start(lab, plan.scenario.clone(), RunMode::Search).await?;
        let reach = Reach::of(&plan.scenario.design, sim.lab().host.is_private());
        Ok(Self {
            plan,
            sim,
            tables: None,
            restores: 0,
            reach,
        })
    }

    pub async fn into_lab(self) -> Result<Lab> {
        self.sim.into_lab().await
    }

    /// Only a runner that has just started stands at the root.
    pub async fn root(&mut self) -> Result<Node> {
        let tables = self.read_tables().await?.unwrap_or_default();
        let situation = Situation::of(&self.plan, &self.sim, false);

        Ok(Node {
            path: Vec::new(),
            base: (Arc::new(self.sim.checkpoint(tables.clone())), 0),
            tables: digest(tables),
            sessions: Sessions::default(),
            openers: Vec::new(),
            has_waited_since_base: false,
            fingerprint: Fingerprint(0),
            used: Used::default(),
            midway: None,
            interruptions: 0,
            choices: choice::all(&self.plan, &situation, Used::default()),
            needs_drain: false,
            has_waited: false,
        })
    }

    pub async fn expand(&mut self, node: &Node) -> Result<Expansion> {
        let mut expansion = Expansion::default();
        let mut is_there = false;
        for choice in &node.choices {
            if !is_there {
                self.go_to(node).await?;
            }
            let child = self.choose(node, choice, &mut expansion).await?;
            // A claim or a pass that found nothing has left everything as it was.
            is_there = self.plan.prunes
                && child
                    .as_ref()
                    .is_some_and(|child| child.fingerprint == node.fingerprint);
            expansion.children.extend(child);
        }
        if node.needs_drain {
            self.go_to(node).await?;
            self.drain(node, &mut expansion).await?;
        }
        Ok(expansion)
    }

    pub async fn walk(&mut self, root: &Node, seed: u64, number: u64) -> Result<Expansion> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number);
        let mut expansion = Expansion::default();
        self.go_to(root).await?;
        let mut latest: Option<Node> = None;
        loop {
            let node = latest.as_ref().unwrap_or(root);
            if node.choices.is_empty() {
                self.drain(node, &mut expansion).await?;
                expansion.ended.truncate(1);
                return Ok(expansion);
            }
            // Drawn evenly, the faults would nearly always be spent in the first few moves.
            let mut draw = || &node.choices[random.random_range(0..node.choices.len())];
            let choice = [draw(), draw(), draw()]
                .into_iter()
                .min_by_key(|choice| choice.used.of(super::bound::Budget::Fault));
            match self
                .choose(node, choice.unwrap_or(&node.choices[0]), &mut expansion)
                .await?
            {
                Some(next) => latest = Some(next),
                None => self.go_to(node).await?,
            }
        }
    }

    async fn go_to(&mut self, node: &Node) -> Result<()> {
        let (checkpoint, done) = &node.base;
        self.restores += 1;
        let exact = self.plan.bound.jobs > 1 || self.restores.is_multiple_of(RESTORES_PER_TRUNCATE);
        let held = self.tables.take().filter(|_| !exact);
        self.sim.rewind(checkpoint, held.as_ref(), exact).await?;
        self.sim
            .retrace(&node.path[*done..], node.has_waited_since_base)
            .await?;
        self.sim.take_events();
        Ok(())
    }

    /// Nothing, if the choice came to the same as a plainer one.
    async fn choose(
        &mut self,
        node: &Node,
        choice: &Choice,
        expansion: &mut Expansion,
    ) -> Result<Option<Node>> {
        let mut child = Node {
            used: choice.used,
            sessions: self.sessions_after(node, choice),
            ..node.clone()
        };
        child.path.extend_from_slice(&choice.commands);

        for command in &choice.commands {
            self.sim.run(&command.clone().into()).await?;
        }
        for name in self.sim.committers() {
            child.sessions.commit(&name, self.reach);
        }
        let events = self.collect(&child.path, expansion);

        let snapshot = self.read_tables().await?;
        if self.lost_no_reply(choice, &events) {
            return Ok(None);
        }

        self.note_state(&mut child, choice, &events, snapshot)
            .await?;
        self.note_future(&mut child, choice);
        Ok(Some(child))
    }

    /// A reply that was to be dropped, of a statement that committed nothing worth one.
    fn lost_no_reply(&self, choice: &Choice, events: &[EventKind]) -> bool {
        let was_lost = events
            .iter()
            .any(|kind| matches!(kind, EventKind::ReplyLost { .. }));
        let sender = choice
            .sender
            .as_ref()
            .and_then(|(name, _)| self.sim.status(name));

        choice.drops_ack() && !was_lost && !sender.is_some_and(|sender| sender.is_waiting)
    }

    /// Fills in what identifies the state that `choice` has led to, and how to get back to it.
    async fn note_state(
        &mut self,
        node: &mut Node,
        choice: &Choice,
        events: &[EventKind],
        snapshot: Option<Snapshot>,
    ) -> Result<()> {
        node.tables = match &snapshot {
            Some(snapshot) => digest(snapshot),
            // Behind a table lock nothing can be read, so the state equals no other.
            None => digest(format!("{:?}", node.path)),
        };

        let open = self.sim.open_sessions().await?;
        for kind in events {
            // A statement that was freed from a wait saw the tables as they are now.
            if let EventKind::Step(step) = kind {
                node.sessions
                    .note(&step.worker, (node.tables, self.sim.now()));
            }
        }
        node.sessions.keep_only(&open);

        match choice.opener().filter(|(name, _)| open.contains(name)) {
            Some(opener) => node.openers.push(opener),
            None => node.openers.clear(),
        }

        let mut state = DefaultHasher::new();
        self.sim.fingerprint(&mut state);
        (node.tables, &node.sessions, &node.openers).hash(&mut state);
        node.fingerprint = Fingerprint(state.finish());

        if let Some(tables) = snapshot.filter(|_| open.is_empty()) {
            node.base = (Arc::new(self.sim.checkpoint(tables)), node.path.len());
        }

        // A deadlock's victim has waited too, if only for an instant.
        let waits = events
            .iter()
            .any(|kind| matches!(kind, EventKind::LockWait { .. }));
        let retries = events
            .iter()
            .any(|kind| matches!(kind, EventKind::Retry { .. }));
        node.has_waited |= waits;
        node.has_waited_since_base =
            !open.is_empty() && (node.has_waited_since_base || waits || retries);
        Ok(())
    }

    /// Fills in what can follow `choice`.
    fn note_future(&self, node: &mut Node, choice: &Choice) {
        let situation = Situation::of(&self.plan, &self.sim, true);
        node.choices = choice::all(&self.plan, &situation, node.used);
        reduction::prune(&self.plan, &mut node.choices, node.used, &node.openers);

        // Once its budgets are spent a schedule ends where everyone is idle, so each such state is an ending.
        let is_last = node.choices.is_empty() && node.openers.is_empty();
        node.needs_drain = is_last || (self.plan.prunes && self.sim.is_at_rest());

        let sender = choice.sender.as_ref().map(|(name, _)| name);
        let is_midway =
            |status: ActorStatus| status.can_move && !status.is_idle && !status.is_working;
        if node.midway.is_some() && node.midway.as_ref() != sender {
            node.interruptions += 1;
        }
        node.midway = sender
            .filter(|name| self.sim.status(name).is_some_and(is_midway))
            .cloned();
    }

    /// Call while the run still stands at `node`.
    fn sessions_after(&self, node: &Node, choice: &Choice) -> Sessions {
        let mut sessions = node.sessions.clone();
        match &choice.sender {
            Some((name, Some(sent))) if sent.kind == StepKind::Begin => {
                sessions.note(name, self.sim.now())
            }
            Some((name, Some(sent))) => {
                let mut sender = DefaultHasher::new();
                self.sim.fingerprint_actor(name, &mut sender);
                let step = &self.plan.scenario.design.steps(sent.op)[sent.index];
                sessions.send(
                    name,
                    step,
                    (sender.finish(), node.tables, self.sim.now()),
                    self.reach,
                );
            }
            _ => {}
        }
        sessions
    }

    async fn drain(&mut self, node: &Node, expansion: &mut Expansion) -> Result<()> {
        self.tables = None;
        self.sim.drain().await?;
        self.collect(&node.path, expansion);
        expansion.ended.push(node.has_waited);
        Ok(())
    }

    fn collect(&mut self, path: &[Command], expansion: &mut Expansion) -> Vec<EventKind> {
        let events: Vec<EventKind> = self
            .sim
            .take_events()
            .into_iter()
            .map(|event| event.kind)
            .collect();
        let broken = |kind: &EventKind| {
            if let EventKind::GuaranteeBroken { guarantee, .. } = kind {
                Some(*guarantee)
            } else {
                None
            }
        };
        let broken: Guarantees = events.iter().filter_map(broken).collect();
        if !broken.is_empty() {
            expansion.breaks.push((path.to_vec(), broken));
        }
        events
    }

    async fn read_tables(&mut self) -> Result<Option<Snapshot>> {
        self.tables = self
            .sim
            .lab()
            .snapshotter
            .take(self.plan.bound.jobs > 1)
            .await?;
        Ok(self.tables.clone())
    }
}
