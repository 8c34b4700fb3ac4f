//! All the actors of a simulated run, in the order of spawning.
//!
//! The first two are always the producer, which runs `enqueue` lines, and the operator, which runs `sql`
//! lines. The reapers follow, and then the actors that the script starts. No actor is ever removed, so an
//! `ActorId` stays valid after a kill or a restart.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use super::actor::{Actor, ActorId, Faults, HelperKind, Life, Role, Shown};
use crate::check::journal::Journal;
use crate::engine::queue::HeldEpoch;
use crate::engine::worker::BEATS_PER_LEASE;
use crate::engine::worker::Worker;
use crate::format::scenario::{Scenario, Spawn};
use crate::format::trace::{Condition, EventKind};
use crate::model::{ActorName, BuiltinParams, Millis, Op};
use crate::util::limits;

#[derive(Debug, Clone)]
pub struct Actors {
    all: Vec<Actor>,
    /// The polling interval of an idle worker after something has changed.
    pub tick: Millis,
}

impl Actors {
    pub const PRODUCER: ActorId = ActorId(0);
    pub const OPERATOR: ActorId = ActorId(1);

    pub fn new(scenario: &Scenario, journal: &mut Journal) -> Self {
        let mut actors = Self {
            all: Vec::new(),
            tick: (scenario.lease() / 20).max(Millis::ONE),
        };
        actors.add_helper(
            ActorName::PRODUCER,
            HelperKind::Producer,
            scenario.params(),
            Millis::ZERO,
        );
        actors.add_helper(
            ActorName::OPERATOR,
            HelperKind::Operator,
            scenario.params(),
            Millis::ZERO,
        );

        let reapers = if scenario.design.has(Op::Reap) {
            scenario.design.copies(Op::Reap)
        } else {
            0
        };
        for name in (0..reapers).map(|copy| ActorName::REAPER.copy(copy)) {
            let every = scenario.settings.reaper.unwrap_or(scenario.lease());
            let params = scenario.params().for_worker(&name);
            let reaper = actors.add_helper(name, HelperKind::Reaper { every }, params, every);
            actors.announce(reaper, journal);
        }

        actors
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = ActorId> + use<> {
        (0..self.all.len()).map(ActorId)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Actor> {
        self.all.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Actor> {
        self.all.iter_mut()
    }

    /// Everyone but the producer and the operator, who only carry out script lines.
    pub fn targets(&self) -> impl Iterator<Item = ActorId> + use<> {
        self.ids().skip(Self::OPERATOR.0 + 1)
    }

    pub fn name(&self, actor: ActorId) -> ActorName {
        self[actor].name.clone()
    }

    /// Finds an actor by its exact name, or failing that, ignoring letter case.
    pub fn find(&self, name: &ActorName) -> Option<ActorId> {
        let exact = self.iter().position(|actor| actor.name == *name);
        let loose = || {
            self.iter()
                .position(|actor| actor.name.eq_ignore_ascii_case(name))
        };

        exact.or_else(loose).map(ActorId)
    }

    pub fn workers(&self) -> impl Iterator<Item = &Actor> {
        self.iter()
            .filter(|actor| actor.machine().is_some() && actor.is_alive())
    }

    /// Every epoch that anyone holds.
    pub fn held(&self) -> impl Iterator<Item = &HeldEpoch> {
        self.iter().flat_map(|actor| &actor.held)
    }

    pub fn free_name(&self) -> ActorName {
        ActorName::first_free(|name| self.find(name).is_some())
    }

    /// Checks that an actor of this name may be added, and gives the reason if not.
    pub fn admit(&self, name: &ActorName) -> Result<(), String> {
        let living = || self.iter().filter(|actor| actor.is_alive());
        let is_counted =
            |actor: &&Actor| matches!(actor.helper_kind(), None | Some(HelperKind::Once(_)));

        if living().any(|actor| actor.name == *name) {
            return Err(format!("{name} is already running"));
        }
        if living().filter(is_counted).count() >= limits::WORKERS {
            return Err(format!("the limit is {} workers", limits::WORKERS));
        }
        Ok(())
    }

    /// Adds a worker and its heartbeat. A name that was used before keeps its `ActorId`.
    pub fn spawn(&mut self, scenario: &Scenario, spawn: &Spawn, journal: &mut Journal) {
        let Scenario {
            design, settings, ..
        } = scenario;
        let params = BuiltinParams {
            worker: spawn
                .name
                .clone()
                .unwrap_or_else(|| spawn.worker[..].into()),
            lease: design.lease.or(spawn.lease).unwrap_or(settings.lease),
            ..scenario.params()
        };
        let role = Role::Worker {
            machine: Worker::new(design, spawn.job.is_some(), settings.outside.is_some()),
            spawn: spawn.clone(),
            // Work that took no time could loop forever within one instant.
            work: spawn.work.unwrap_or(settings.work).max(Millis::ONE),
        };

        let worker = self.place(Actor::new(
            spawn.worker.clone(),
            role,
            params.clone(),
            journal.now,
        ));
        self.announce(worker, journal);

        if design.has(Op::Renew) || design.has(Op::Beat) {
            let mut every = spawn.heartbeat.unwrap_or(settings.heartbeat);
            let renews = every > Millis::ZERO;
            if !renews && design.has(Op::Beat) && spawn.heartbeat.is_none() {
                every = (params.lease / BEATS_PER_LEASE).max(Millis::ONE);
            }

            let helper_kind = HelperKind::Heartbeat {
                worker,
                every,
                renews,
            };
            let heartbeat =
                self.add_helper(spawn.worker.heartbeat(), helper_kind, params, journal.now);
            if every > Millis::ZERO {
                self.announce(heartbeat, journal);
            }
        }
    }

    fn add_helper(
        &mut self,
        name: ActorName,
        helper_kind: HelperKind,
        params: BuiltinParams,
        wake: Millis,
    ) -> ActorId {
        let role = Role::Helper {
            helper_kind,
            queued: VecDeque::new(),
        };
        self.place(Actor::new(name, role, params, wake))
    }

    pub(super) fn place(&mut self, mut actor: Actor) -> ActorId {
        let Some(place) = self.iter().position(|old| old.name == actor.name) else {
            self.all.push(actor);
            return ActorId(self.all.len() - 1);
        };

        actor.shown = self.all[place].shown.take();
        self.all[place] = actor;
        ActorId(place)
    }

    /// Emits `WorkerSpawned`, which gives the actor a lane in the timeline.
    pub fn announce(&mut self, actor: ActorId, journal: &mut Journal) {
        self[actor].shown = Some(Shown::default());
        let runs = match self[actor].helper_kind() {
            Some(HelperKind::Once(op)) => Some(op),
            Some(HelperKind::Reaper { .. }) if self[actor].name != ActorName::REAPER => {
                Some(Op::Reap)
            }
            _ => None,
        };

        journal.emit(EventKind::WorkerSpawned {
            worker: self.name(actor),
            runs,
        });
    }

    /// The worker whose epochs this actor works on: itself, unless it is a heartbeat.
    pub fn holder(&self, actor: ActorId) -> ActorId {
        match self[actor].helper_kind() {
            Some(HelperKind::Heartbeat { worker, .. }) => worker,
            _ => actor,
        }
    }

    pub fn heartbeat_of(&self, worker: ActorId) -> Option<ActorId> {
        // A heartbeat comes after its worker, but not directly if the worker reused a task's id.
        let mut later = self.ids().skip(worker.0 + 1);
        later.find(|id| self.holder(*id) == worker)
    }

    /// An actor's own faults, and those that a heartbeat shares with its worker.
    pub fn faults(&self, actor: ActorId) -> Faults {
        let own = &self[actor].faults;
        let shared = &self[self.holder(actor)].faults;

        Faults {
            paused_at: own.paused_at.or(shared.paused_at),
            partitioned: own.partitioned || shared.partitioned,
            delay: own.delay.max(shared.delay),
            skew: if own.skew == Millis::ZERO {
                shared.skew
            } else {
                own.skew
            },
            ..own.clone()
        }
    }

    pub fn condition(&self, actor: ActorId, is_waiting: bool) -> Condition {
        let faults = self.faults(actor);

        match self[actor].life {
            Life::Dead => Condition::Dead,
            Life::Left => Condition::Left,
            _ if faults.paused_at.is_some() => Condition::Paused,
            _ if faults.partitioned => Condition::Partitioned,
            _ if is_waiting => Condition::Waiting,
            _ if faults.hung => Condition::Hung,
            _ if faults.delay > Millis::ZERO => Condition::Delayed,
            _ => Condition::Healthy,
        }
    }

    /// Whether a worker can finish a job before its lease runs out, by its speed or its heartbeat.
    pub fn work_fits_lease(&self, id: ActorId) -> bool {
        let Role::Worker { work, .. } = self[id].role else {
            return false;
        };
        let lease = self[id].params.lease;

        match self
            .heartbeat_of(id)
            .and_then(|heartbeat| self[heartbeat].helper_kind())
        {
            Some(HelperKind::Heartbeat {
                every,
                renews: true,
                ..
            }) if every < lease => true,
            _ => work < lease,
        }
    }
}

impl Index<ActorId> for Actors {
    type Output = Actor;

    fn index(&self, id: ActorId) -> &Actor {
        &self.all[id.0]
    }
}

impl IndexMut<ActorId> for Actors {
    fn index_mut(&mut self, id: ActorId) -> &mut Actor {
        &mut self.all[id.0]
    }
}
