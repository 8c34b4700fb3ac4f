//! The director's state, with no connection in it.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use super::actor::{Actor, ActorId, Duty, Faults, Life, Role};
use super::chaos::Chaos;
use super::coverage::Coverage;
use super::drain::Recovery;
use super::jobs::Jobs;
use crate::check::Checker;
use crate::model::{ActorName, Guarantees, JobState, Millis, Op};
use crate::postgres::BuiltinParams;
use crate::scenario::{Fault, Point, Scenario, Spawn};
use crate::trace::narrate::{self, Tone};
use crate::trace::{Author, Condition, Event, EventKind};
use crate::value::Timestamp;
use crate::worker::Worker;

#[derive(Debug, Clone)]
pub struct World {
    pub now: Millis,
    /// The database's time when `now` was zero.
    pub origin: Timestamp,
    /// When the observer last looked.
    pub observed_at: Option<Millis>,
    pub sight: Coverage,
    pub actors: Vec<Actor>,
    pub jobs: Jobs,
    pub armed: Vec<Armed>,
    /// The interval at which jobs arrive, and when the next one does.
    pub supply: Option<(Millis, Millis)>,
    pub chaos: Chaos,
    pub recovery: Option<Recovery>,
    pub checker: Checker,
    pub events: Vec<Event>,
    /// How many events of the story there have been.
    pub story: u64,
    /// The loudest event since the last caption, for when captions must be made from events.
    pub headline: Option<(Tone, Event)>,
    /// How often an idle worker would look for work if there were any sign of it.
    pub tick: Millis,
    /// How many jobs had ended when dead rows were last cleared.
    pub vacuumed_at: usize,
    summary: Summary,
}

#[derive(Debug, Clone, Hash)]
pub struct Armed {
    pub fault: Fault,
    pub watched: ActorName,
    pub point: Point,
    pub text: String,
}

#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Summary {
    pub broken: Guarantees,
    pub unknown: Guarantees,
    pub stale_writes_blocked: u64,
    pub succeeded: usize,
    pub failed: usize,
    pub effects: u64,
    pub barriers_missed: u64,
    pub faults_unfired: u64,
}

impl World {
    pub const PRODUCER: ActorId = ActorId(0);
    pub const OPERATOR: ActorId = ActorId(1);

    pub fn new(scenario: &Scenario, origin: Timestamp) -> Self {
        let (
            now,
            observed_at,
            actors,
            jobs,
            armed,
            supply,
            recovery,
            checker,
            events,
            story,
            headline,
            summary,
        ) = Default::default();
        let (chaos, tick) = (
            Chaos::new(scenario),
            (scenario.lease() / 20).max(Millis::ONE),
        );
        let mut world = Self {
            now,
            origin,
            observed_at,
            actors,
            jobs,
            armed,
            supply,
            chaos,
            recovery,
            checker,
            events,
            story,
            headline,
            tick,
            vacuumed_at: 0,
            sight: Coverage::default(),
            summary,
        };
        world.add_helper(ActorName::PRODUCER, Duty::Producer, scenario.params());
        world.add_helper(ActorName::OPERATOR, Duty::Operator, scenario.params());
        if scenario.design.has(Op::Reap) {
            let every = scenario.settings.reaper.unwrap_or(scenario.lease());
            let params = BuiltinParams {
                worker: "reaper".into(),
                ..scenario.params()
            };
            let reaper = world.add_helper(ActorName::REAPER, Duty::Reaper { every }, params);
            world[reaper].wake = every;
            world.announce(reaper);
        }
        world
    }

    pub fn ids(&self) -> impl Iterator<Item = ActorId> + use<> {
        (0..self.actors.len()).map(ActorId)
    }

    /// By its exact name if there is one; otherwise letter case is forgiven.
    pub fn find(&self, name: &ActorName) -> Option<ActorId> {
        let find = |same: fn(&str, &str) -> bool| {
            self.actors.iter().position(|actor| same(&actor.name, name))
        };
        find(|a, b| a == b)
            .or_else(|| find(str::eq_ignore_ascii_case))
            .map(ActorId)
    }

    pub fn workers(&self) -> impl Iterator<Item = &Actor> {
        self.actors
            .iter()
            .filter(|actor| actor.machine().is_some() && actor.is_alive())
    }

    pub fn free_name(&self) -> ActorName {
        ActorName::first_free(|name| self.find(name).is_some())
    }

    /// A worker that was here before takes its old place.
    pub fn spawn(&mut self, scenario: &Scenario, spawn: &Spawn) -> ActorId {
        let (design, settings) = (&scenario.design, &scenario.settings);
        let machine = Worker::new(design, spawn.job.is_some(), settings.outside.is_some());
        // Work that took no time could loop forever within one instant.
        let work = spawn.work.unwrap_or(settings.work).max(Millis::ONE);
        let params = BuiltinParams {
            worker: spawn
                .name
                .clone()
                .unwrap_or_else(|| spawn.worker[..].into()),
            lease: design.lease.or(spawn.lease).unwrap_or(settings.lease),
            ..scenario.params()
        };
        let role = Role::Worker {
            machine,
            spawn: spawn.clone(),
            work,
        };
        let worker = self.place(Actor::new(
            spawn.worker.clone(),
            role,
            params.clone(),
            self.now,
        ));
        self.announce(worker);
        if design.has(Op::Renew) {
            let every = spawn.heartbeat.unwrap_or(settings.heartbeat);
            let heartbeat = self.add_helper(
                spawn.worker.heartbeat(),
                Duty::Heartbeat { worker, every },
                params,
            );
            if every > Millis::ZERO {
                self.announce(heartbeat);
            }
        }
        worker
    }

    fn add_helper(&mut self, name: ActorName, duty: Duty, params: BuiltinParams) -> ActorId {
        self.place(Actor::new(
            name,
            Role::Helper {
                duty,
                errands: VecDeque::new(),
            },
            params,
            self.now,
        ))
    }

    fn place(&mut self, mut actor: Actor) -> ActorId {
        let place = self
            .actors
            .iter()
            .position(|old| old.name == actor.name)
            .unwrap_or(self.actors.len());
        match self.actors.get_mut(place) {
            Some(old) => {
                actor.shown = old.shown.take();
                *old = actor;
            }
            None => self.actors.push(actor),
        }
        ActorId(place)
    }

    /// Gives an actor its lane.
    pub fn announce(&mut self, actor: ActorId) {
        self[actor].shown = Some((Condition::Healthy, None, None));
        self.emit(EventKind::WorkerSpawned {
            worker: self[actor].name.clone(),
        });
    }

    /// The worker whose epochs this actor works on: itself, unless it is a heartbeat.
    pub fn holder(&self, actor: ActorId) -> ActorId {
        match self[actor].duty() {
            Some(Duty::Heartbeat { worker, .. }) => worker,
            _ => actor,
        }
    }

    pub fn heartbeat_of(&self, worker: ActorId) -> Option<ActorId> {
        // It is placed right after its worker.
        Some(ActorId(worker.0 + 1))
            .filter(|next| next.0 < self.actors.len() && self.holder(*next) == worker)
    }

    /// An actor's own faults, and those that a heartbeat shares with its worker.
    pub fn faults(&self, actor: ActorId) -> Faults {
        let (own, shared) = (&self[actor].faults, &self[self.holder(actor)].faults);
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

    /// Something changed, so everyone who is idle looks again at the next tick.
    pub fn nudge(&mut self) {
        let (soon, is_recovering) = (self.now.next_tick(self.tick), self.recovery.is_some());
        for actor in &mut self.actors {
            let looks = actor.machine().is_some()
                || (is_recovering && matches!(actor.duty(), Some(Duty::Reaper { .. })));
            if std::mem::take(&mut actor.quiet) && looks {
                actor.wake = actor.wake.min(soon);
            }
        }
    }

    /// Emits what the observer saw, in the name of whoever committed it.
    pub fn report(
        &mut self,
        changes: Vec<EventKind>,
        author: impl Fn(&crate::model::JobId) -> Author,
    ) {
        if !changes.is_empty() {
            self.nudge();
        }
        let mut verdicts = Vec::new();
        for mut change in changes {
            match &mut change {
                EventKind::JobChanged(change) if !self.sight.jobs.is_catching_up => {
                    change.by = author(&change.job_id)
                }
                EventKind::EffectCommitted(effect) | EventKind::EffectRemoved(effect)
                    if !self.sight.effects.is_catching_up =>
                {
                    effect.by = author(&effect.job_id)
                }
                _ => {}
            }
            verdicts.extend(self.record(self.now, change));
        }
        verdicts.into_iter().for_each(|verdict| self.emit(verdict));
    }

    pub fn emit(&mut self, kind: EventKind) {
        self.emit_at(self.now, kind);
    }

    pub fn emit_at(&mut self, t: Millis, kind: EventKind) {
        for verdict in self.record(t, kind) {
            self.record(t, verdict);
        }
    }

    /// Returns the events that report what this one broke.
    fn record(&mut self, t: Millis, kind: EventKind) -> Vec<EventKind> {
        match kind {
            EventKind::StaleWriteBlocked(_) => self.summary.stale_writes_blocked += 1,
            EventKind::EffectCommitted(_) => self.summary.effects += 1,
            EventKind::EffectRemoved(_) => self.summary.effects -= 1,
            EventKind::BarrierMissed { .. } => self.summary.barriers_missed += 1,
            EventKind::FaultUnfired { .. } => self.summary.faults_unfired += 1,
            _ => {}
        }
        let event = Event { t, kind };
        if event.kind.is_story() {
            self.story += 1;
            // An expiry is only the prelude to whatever comes of it.
            let tone = narrate::tone(&event.kind).map(|tone| {
                if matches!(event.kind, EventKind::LeaseExpired { .. }) {
                    Tone::Plain
                } else {
                    tone
                }
            });
            let is_news = |tone: &Tone| {
                *tone >= Tone::Plain
                    && self
                        .headline
                        .as_ref()
                        .is_none_or(|(loudest, _)| tone >= loudest)
            };
            if let Some(tone) = tone.filter(is_news) {
                self.headline = Some((tone, event.clone()));
            }
        }
        let violations = self.checker.observe(&event);
        self.events.push(event);
        violations.into_iter().map(EventKind::from).collect()
    }

    pub fn summary(&self) -> Summary {
        let count = |state| self.jobs.all().filter(|job| job.state() == state).count();
        let (succeeded, failed) = (count(JobState::Succeeded), count(JobState::Failed));
        Summary {
            broken: self.checker.broken().clone(),
            unknown: self.checker.unknown(),
            succeeded,
            failed,
            ..self.summary.clone()
        }
    }
}

impl Index<ActorId> for World {
    type Output = Actor;
    fn index(&self, id: ActorId) -> &Actor {
        &self.actors[id.0]
    }
}

impl IndexMut<ActorId> for World {
    fn index_mut(&mut self, id: ActorId) -> &mut Actor {
        &mut self.actors[id.0]
    }
}
