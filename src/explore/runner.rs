//! One server's share of the search: goes back to a state, makes a choice, and says where that led.
//!
//! Two schedules that reach the same state need only be followed once. A state is the director's
//! world, every committed row and sequence, and the open [`Sessions`].

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Plan;
use super::bound::Used;
use super::choice::{self, Choice};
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
        let (base, used) = (
            (Arc::new(self.sim.checkpoint(tables.clone())), 0),
            Used::default(),
        );
        let (choices, fingerprint) = (
            choice::all(&self.plan, &self.sim, used, &[]),
            Fingerprint(0),
        );
        Ok(Node {
            path: Vec::new(),
            base,
            tables: digest(tables),
            sessions: Sessions::default(),
            openers: Vec::new(),
            has_waited_since_base: false,
            fingerprint,
            used,
            midway: None,
            interruptions: 0,
            choices,
            needs_drain: false,
            has_waited: false,
        })
    }

    pub async fn expand(&mut self, node: &Node) -> Result<Expansion> {
        let mut harvest = Expansion::default();
        let mut is_there = false;
        for choice in &node.choices {
            if !is_there {
                self.go_to(node).await?;
            }
            let child = self.choose(node, choice, &mut harvest).await?;
            // A claim or a pass that found nothing has left everything as it was.
            is_there = self.plan.prunes
                && child
                    .as_ref()
                    .is_some_and(|child| child.fingerprint == node.fingerprint);
            harvest.children.extend(child);
        }
        if node.needs_drain {
            self.go_to(node).await?;
            self.drain(node, &mut harvest).await?;
        }
        Ok(harvest)
    }

    pub async fn walk(&mut self, root: &Node, seed: u64, number: u64) -> Result<Expansion> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number);
        let mut harvest = Expansion::default();
        self.go_to(root).await?;
        let mut latest: Option<Node> = None;
        loop {
            let node = latest.as_ref().unwrap_or(root);
            if node.choices.is_empty() {
                self.drain(node, &mut harvest).await?;
                harvest.ended.truncate(1);
                return Ok(harvest);
            }
            // Drawn evenly, the faults would nearly always be spent in the first few moves.
            let mut draw = || &node.choices[random.random_range(0..node.choices.len())];
            let choice = [draw(), draw(), draw()]
                .into_iter()
                .min_by_key(|choice| choice.used.of(super::bound::Budget::Fault));
            match self
                .choose(node, choice.unwrap_or(&node.choices[0]), &mut harvest)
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
        harvest: &mut Expansion,
    ) -> Result<Option<Node>> {
        let mut sessions = self.sessions_after(node, choice);
        for command in &choice.commands {
            self.sim.run(&command.clone().into()).await?;
        }
        let path = [&node.path[..], &choice.commands].concat();
        self.sim
            .committers()
            .iter()
            .for_each(|name| sessions.commit(name, self.reach));
        let events = self.collect(&path, harvest);
        let snapshot = self.read_tables().await?;
        // Behind a table lock nothing can be read, so the state equals no other.
        let tables = snapshot
            .as_ref()
            .map_or_else(|| digest(format!("{path:?}")), digest);
        let is_waiting = |name: &ActorName| {
            self.sim
                .stance(name)
                .is_some_and(|stance| stance.is_waiting)
        };
        let sender = choice.sender.as_ref().map(|(name, _)| name);
        if choice.drops_ack()
            && !events
                .iter()
                .any(|kind| matches!(kind, EventKind::ReplyLost { .. }))
            && !sender.is_some_and(is_waiting)
        {
            return Ok(None);
        }
        let open = self.sim.open_sessions().await?;
        for kind in &events {
            // A statement that was freed from a wait saw the tables as they are now.
            if let EventKind::Step(step) = kind {
                sessions.note(&step.worker, (tables, self.sim.now()));
            }
        }
        sessions.keep_only(&open);
        let opener = choice.opener().filter(|(name, _)| open.contains(name));
        let openers =
            opener.map_or_else(Vec::new, |opener| [&node.openers[..], &[opener]].concat());
        let mut state = DefaultHasher::new();
        self.sim.fingerprint(&mut state);
        (tables, &sessions, &openers).hash(&mut state);
        let base = snapshot.filter(|_| open.is_empty()).map_or_else(
            || node.base.clone(),
            |tables| (Arc::new(self.sim.checkpoint(tables)), path.len()),
        );
        let choices = choice::all(&self.plan, &self.sim, choice.used, &openers);
        // Once its rations are spent a schedule ends where everyone is idle, so each such state is an ending.
        let needs_drain = (choices.is_empty() && openers.is_empty())
            || (self.plan.prunes && self.sim.is_at_rest());
        // A deadlock's victim has waited too, if only for an instant.
        let waits = events
            .iter()
            .any(|kind| matches!(kind, EventKind::LockWait { .. } | EventKind::Retry { .. }));
        let has_waited = node.has_waited
            || events
                .iter()
                .any(|kind| matches!(kind, EventKind::LockWait { .. }));
        let has_waited_since_base = !open.is_empty() && (node.has_waited_since_base || waits);
        let is_midway =
            |stance: ActorStatus| stance.can_move && !stance.is_idle && !stance.is_working;
        let interrupts = node
            .midway
            .as_ref()
            .is_some_and(|midway| Some(midway) != sender);
        let fingerprint = Fingerprint(state.finish());
        Ok(Some(Node {
            path,
            base,
            tables,
            sessions,
            openers,
            has_waited_since_base,
            fingerprint,
            used: choice.used,
            midway: sender
                .filter(|name| self.sim.stance(name).is_some_and(is_midway))
                .cloned(),
            interruptions: node.interruptions + u32::from(interrupts),
            choices,
            needs_drain,
            has_waited,
        }))
    }

    /// Call while the director still stands at `node`.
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

    async fn drain(&mut self, node: &Node, harvest: &mut Expansion) -> Result<()> {
        self.tables = None;
        self.sim.drain().await?;
        self.collect(&node.path, harvest);
        harvest.ended.push(node.has_waited);
        Ok(())
    }

    fn collect(&mut self, path: &[Command], harvest: &mut Expansion) -> Vec<EventKind> {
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
            harvest.breaks.push((path.to_vec(), broken));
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
