//! Whose turn it is, and the smallest thing that each actor can do with it.

use super::actor::{ActorId, Duty, Life, QueuedOperation, Role};
use super::flight::{Flight, Transit};
use super::{Sim, World};
use crate::error::Result;
use crate::model::{Millis, Op, Token};
use crate::postgres::QueueId;
use crate::postgres::{Failure, Scope};
use crate::scenario::Enqueue;
use crate::trace::{Condition, EventKind, ExitReason};
use crate::value::Value;
use crate::worker::{Operation, Phase};

/// Within one instant, moves go in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    /// The server ends a session that sat in a transaction for too long.
    EndSession(ActorId),
    /// The server cancels the waiting statement at this place in the line.
    EndWait(usize),
    Chaos,
    Supply,
    Act(ActorId),
    /// The drain brings in a worker, or skips ahead.
    Tend,
}

impl Sim {
    /// What the server does by itself, even while every actor stands still.
    pub(super) fn next_timeout(&self) -> Option<(Millis, Move)> {
        let sessions = self
            .links
            .iter()
            .filter_map(|(actor, link)| Some((link.deadline()?, Move::EndSession(*actor))));
        let waits = self
            .flights
            .iter()
            .enumerate()
            .filter_map(|(place, flight)| Some((flight.deadline()?.0, Move::EndWait(place))));
        sessions
            .chain(waits)
            .map(|(at, what)| (at.max(self.world.now), what))
            .min()
    }

    pub(super) fn next_move(&self) -> Option<(Millis, Move)> {
        let world = &self.world;
        let actors = world
            .ids()
            .filter_map(|actor| Some((self.due(actor)?, Move::Act(actor))));
        let others = [
            self.next_timeout(),
            world.chaos.due().map(|at| (at, Move::Chaos)),
            world.supply.map(|(_, at)| (at, Move::Supply)),
            self.needs_tending().then_some((world.now, Move::Tend)),
        ];
        actors
            .chain(others.into_iter().flatten())
            .map(|(at, what)| (at.max(world.now), what))
            .min()
    }

    /// When an actor would move if it were left to itself.
    pub(super) fn due(&self, id: ActorId) -> Option<Millis> {
        let (actor, faults) = (&self.world[id], self.world.faults(id));
        let is_switched_off = match actor.duty() {
            Some(Duty::Heartbeat { every, .. }) => every == Millis::ZERO,
            Some(Duty::Reaper { every }) => every == Millis::ZERO && self.world.recovery.is_none(),
            _ => false,
        };
        if faults.paused_at.is_some()
            || (is_switched_off && actor.is_idle())
            || self.obstacle(id).is_some()
        {
            return None;
        }
        Some(if actor.operation().is_some() {
            actor.wake + faults.delay
        } else {
            actor.wake
        })
    }

    /// Why an actor cannot move even when it is told to.
    pub(super) fn obstacle(&self, id: ActorId) -> Option<&'static str> {
        let (actor, faults) = (&self.world[id], self.world.faults(id));
        let has_work = match actor.duty() {
            Some(Duty::Heartbeat { worker, .. }) => {
                self.world[worker].held.iter().any(|held| held.renewable)
                    && !self.is_claiming(worker)
            }
            Some(Duty::Producer | Duty::Operator) => false,
            _ => true,
        };
        match actor.life {
            Life::Dead => Some("is dead"),
            Life::Left => Some("has left"),
            _ if self.is_waiting(id) => Some("waits for a lock"),
            _ if faults.partitioned && actor.operation().is_some() => Some("is cut off"),
            _ if faults.hung && (actor.is_working() || actor.machine().is_none()) => Some("hangs"),
            _ if actor.is_idle() && !has_work => Some("has nothing to do"),
            _ => None,
        }
    }

    fn is_claiming(&self, worker: ActorId) -> bool {
        self.world[worker]
            .operation()
            .is_some_and(|operation| operation.op.is_claim())
    }

    pub(super) async fn make(&mut self, what: Move) -> Result<()> {
        match what {
            Move::EndSession(actor) => {
                self.world.emit(EventKind::TimedOut {
                    worker: self.name(actor),
                    setting: crate::design::TIMEOUTS[0].into(),
                });
                self.cut(actor).await
            }
            Move::EndWait(place) => self.time_out(place).await,
            Move::Chaos => self.stir_chaos().await,
            Move::Supply => self.supply().await,
            Move::Act(actor) => self.act(actor, false).await,
            Move::Tend => {
                self.tend();
                Ok(())
            }
        }
    }

    pub(super) async fn act(&mut self, actor: ActorId, is_commanded: bool) -> Result<()> {
        match self.world[actor].machine().map(|machine| machine.phase()) {
            Some(Phase::Working) => return self.end_work(actor).await,
            Some(Phase::Sending) => self.call_outside(actor),
            _ if self.world[actor].operation().is_some() => {
                return self.send(actor, is_commanded).await;
            }
            _ => self.begin_pass(actor),
        }
        Ok(())
    }

    async fn send(&mut self, actor: ActorId, is_commanded: bool) -> Result<()> {
        if std::mem::take(&mut self.world[actor].link_lost) {
            self.deliver(actor, &Err(Failure::LinkLost), None);
            return Ok(());
        }
        self.sync_clock().await?;
        let order = self.set_ambient(actor);
        let link = self.take_link(actor).await?;
        let sender = &self.world[actor];
        let Some(operation) = sender.operation().cloned() else {
            return Ok(());
        };
        let values = self
            .lab
            .catalog
            .bind(operation.step(), operation.scope(), &sender.params);
        let held = match &sender.role {
            Role::Worker { .. } => sender.held.clone(),
            Role::Helper { errands, .. } => errands
                .front()
                .and_then(|errand| errand.epoch.clone())
                .into_iter()
                .collect(),
        };
        let (sent, progress) = (self.world.now, Transit::default());
        let flight = Flight {
            actor,
            is_orphan: false,
            is_commanded,
            link,
            operation,
            held,
            order,
            values,
            sent,
            progress,
        };
        self.follow(flight, self.flights.len()).await
    }

    /// Fills in the parameters that depend on the moment. Returns the producer's order in hand.
    fn set_ambient(&mut self, id: ActorId) -> Option<Enqueue> {
        let world = &self.world;
        let (job, order) = match &world[id].role {
            Role::Worker { spawn, .. } => {
                let absent = || Value::null(self.lab.catalog.job_type.clone());
                (
                    spawn.job.map(|number| {
                        world
                            .jobs
                            .numbered(number)
                            .map_or_else(absent, |job| job.queue_id.clone())
                    }),
                    None,
                )
            }
            Role::Helper { errands, .. } => {
                match errands.front().filter(|errand| errand.order.is_some()) {
                    Some(errand) if errand.operation.is_at_start() => (
                        Some(Value::bigint(world.jobs.next_number().into())),
                        errand.order.clone(),
                    ),
                    errand => (
                        world[id].params.job.clone(),
                        errand.and_then(|errand| errand.order.clone()),
                    ),
                }
            }
        };
        let worker_now = world.origin.plus(world.now + world.faults(id).skew);
        let params = &mut self.world[id].params;
        (params.job, params.key, params.worker_now) = (
            job,
            order.as_ref().and_then(|order| order.key.clone()),
            worker_now,
        );
        order
    }

    async fn end_work(&mut self, worker: ActorId) -> Result<()> {
        let mut fails = std::mem::take(&mut self.world[worker].faults.fails);
        if let Some(job) = self
            .in_hand(worker)
            .map(|held| held.id.clone())
            .and_then(|id| self.world.jobs.get_mut(&id))
        {
            if job.poison {
                return self.remove(worker, ExitReason::Killed).await;
            }
            fails |= job.fails > 0;
            job.fails = job.fails.saturating_sub(1);
        }
        self.finish_work(worker, fails);
        Ok(())
    }

    pub(super) fn finish_work(&mut self, worker: ActorId, fails: bool) {
        let design = self.scenario.design.clone();
        self.world[worker].wake = self.world.now;
        match &mut self.world[worker].role {
            Role::Worker { machine, .. } if fails => {
                let outcome = machine.fail(&design);
                self.act_on(worker, Op::Fail, outcome);
            }
            Role::Worker { machine, .. } => machine.succeed(&design),
            Role::Helper { .. } => {}
        }
    }

    fn call_outside(&mut self, worker: ActorId) {
        if let Some((held, checks)) = self
            .in_hand(worker)
            .cloned()
            .zip(self.scenario.settings.outside)
            && let Some(job) = self.world.jobs.get_mut(&held.id)
        {
            let accepted =
                job.call_outside(checks, held.lease.token.as_ref().and_then(Token::number));
            self.world.emit(EventKind::Delivered {
                job_id: held.lease.job_id,
                worker: held.lease.worker,
                epoch: held.lease.epoch,
                accepted,
            });
        }
        self.finish_work(worker, false);
    }

    pub(super) fn begin_pass(&mut self, helper: ActorId) {
        let errand = |op, scope: &Scope, epoch| QueuedOperation {
            operation: Operation::new(
                op,
                self.scenario.design.shared_steps(op),
                scope.clone(),
                false,
            ),
            order: None,
            epoch,
        };
        let holder = &self.world[self.world.holder(helper)];
        let pass = match holder.machine() {
            Some(machine) => {
                let epoch = |scope: &Scope| {
                    holder.held.iter().find(|held| {
                        held.renewable && scope.job().map(QueueId::of).as_ref() == Some(&held.id)
                    })
                };
                machine
                    .held()
                    .iter()
                    .filter_map(|scope| Some(errand(Op::Renew, scope, Some(epoch(scope)?.clone()))))
                    .collect()
            }
            None => [errand(Op::Reap, &Scope::default(), None)].into(),
        };
        if let Role::Helper { errands, .. } = &mut self.world[helper].role {
            *errands = pass;
        }
        (self.world[helper].wake, self.world[helper].quiet) = (self.world.now, false);
    }

    /// What follows from any move or command: freed statements land, and workers that are done leave.
    pub(super) async fn wrap_up(&mut self) -> Result<()> {
        loop {
            self.settle().await?;
            // A worker that gave up without a step, as when work fails, may still hold its claim's transaction.
            let is_done =
                |actor: &ActorId| self.world[*actor].is_idle() && *actor != World::OPERATOR;
            if let Some(actor) = self
                .links
                .iter()
                .filter(|(_, link)| link.in_transaction)
                .map(|(actor, _)| *actor)
                .find(is_done)
            {
                self.cut(actor).await?;
                self.world[actor].link_lost = false;
                continue;
            }
            let leaver = self.world.ids().find_map(|id| {
                let actor = &self.world[id];
                let reason = actor.leaving.filter(|_| actor.is_alive())?;
                (reason != ExitReason::Stopped || (actor.is_idle() && !self.is_waiting(id)))
                    .then_some((id, reason))
            });
            match leaver {
                Some((actor, reason)) => self.remove(actor, reason).await?,
                None => break,
            }
        }
        self.show_conditions();
        Ok(())
    }

    fn show_conditions(&mut self) {
        for id in self.world.ids().skip(World::OPERATOR.0) {
            let state = self.world.condition(id, self.is_waiting(id));
            let actor = &self.world[id];
            let is_own_trouble = actor.faults.paused_at.is_some()
                || actor.faults.partitioned
                || state == Condition::Waiting;
            if actor.shown.is_none() && !is_own_trouble {
                continue;
            }
            let stands_still = matches!(
                state,
                Condition::Paused | Condition::Partitioned | Condition::Waiting
            );
            let at = actor
                .point()
                .filter(|_| stands_still)
                .map(|point| point.to_string().into());
            let shown = Some((state, at, self.blocker_of(id)));
            if let Some((state, at, blocked_by)) = shown.clone().filter(|_| shown != actor.shown) {
                self.world[id].shown = shown;
                self.world.emit(EventKind::WorkerState {
                    worker: self.name(id),
                    state,
                    at,
                    blocked_by,
                });
            }
        }
    }
}
