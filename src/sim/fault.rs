//! Faults, and their cures. Each acts on the real connection.

use super::Sim;
use super::actor::{Actor, ActorId, Faults, Life, Role};
use crate::error::Result;
use crate::model::{Millis, Op};
use crate::postgres::Failure;
use crate::scenario::{ActorFault, Fault};
use crate::trace::{Condition, EventKind, ExitReason};

impl Sim {
    /// Returns why it could not be done, if it could not.
    pub(super) async fn inflict(&mut self, fault: &Fault) -> Result<Option<String>> {
        let Fault::On(name, harm) = fault else {
            return self.crash().await.map(|()| None);
        };
        let Some(id) = self.world.find(name) else {
            return Ok(Some(format!("there is no {name} in this run")));
        };
        let now = self.world.now;
        let actor = &mut self.world[id];
        match *harm {
            ActorFault::Restart => return self.restart(id).await,
            _ if !actor.is_alive() => {
                return Ok(Some(format!(
                    "{name} is gone; `restart {name}` brings it back"
                )));
            }
            ActorFault::Pause => _ = actor.faults.paused_at.get_or_insert(now),
            ActorFault::Resume => resume(actor, now),
            ActorFault::Kill => self.remove(id, ExitReason::Killed).await?,
            ActorFault::Stop => actor.leaving = Some(ExitReason::Stopped),
            ActorFault::Delay(delay) => {
                actor.faults.delay = delay;
                if !actor.is_working() {
                    actor.wake = actor.wake.max(now);
                }
            }
            ActorFault::Partition => actor.faults.partitioned = true,
            ActorFault::Heal => actor.faults.partitioned = false,
            ActorFault::Disconnect => self.cut(id).await?,
            ActorFault::DropAck => actor.faults.drops_ack = true,
            ActorFault::Fail if actor.machine().is_none() => {
                return Ok(Some(format!("{name} does no work that could fail")));
            }
            ActorFault::Fail => self.fail(id),
            ActorFault::Hang => actor.faults.hung = true,
            ActorFault::Skew(skew) => {
                actor.faults.skew = skew;
                self.world.nudge();
            }
        }
        Ok(None)
    }

    /// A worker that has its result in hand, but has told nobody yet, can still find it to be wrong.
    fn fail(&mut self, worker: ActorId) {
        let actor = &self.world[worker];
        let is_untold = actor
            .operation()
            .is_some_and(|next| next.op == Op::Complete && next.is_at_start() && !next.was_tried());
        if is_untold && !self.is_waiting(worker) {
            self.finish_work(worker, true);
        } else {
            self.world[worker].faults.fails = true;
        }
    }

    /// Takes an actor off the stage, and its heartbeat with it.
    pub(super) async fn remove(&mut self, id: ActorId, reason: ExitReason) -> Result<()> {
        let is_killed = reason == ExitReason::Killed;
        self.world.emit(EventKind::WorkerExit {
            worker: self.name(id),
            reason,
        });
        self.world[id].shown = Some((
            if is_killed {
                Condition::Dead
            } else {
                Condition::Left
            },
            None,
            None,
        ));
        for id in [Some(id), self.world.heartbeat_of(id)]
            .into_iter()
            .flatten()
        {
            let actor = &mut self.world[id];
            (actor.life, actor.faults, actor.leaving) = (
                if is_killed { Life::Dead } else { Life::Left },
                Faults::default(),
                None,
            );
            actor.held.clear();
            if let Role::Helper { errands, .. } = &mut actor.role {
                errands.clear();
            }
            if is_killed {
                self.cut(id).await?
            } else {
                self.hang_up(id).await?
            }
            self.world[id].link_lost = false;
        }
        Ok(())
    }

    pub(super) async fn restart(&mut self, id: ActorId) -> Result<Option<String>> {
        if !self.world[self.world.holder(id)].is_alive() && self.world.holder(id) != id {
            return Ok(Some("its worker is gone".into()));
        }
        if self.world[id].is_alive() {
            self.remove(id, ExitReason::Killed).await?;
        }
        if let Role::Worker { spawn, .. } = self.world[id].role.clone() {
            self.world.spawn(&self.scenario, &spawn);
        } else {
            self.world[id].life = Life::Alive;
            self.world.announce(id);
            self.schedule_pass(id);
        }
        Ok(None)
    }

    async fn crash(&mut self) -> Result<()> {
        self.sync_clock().await?;
        self.lab.crash().await?;
        self.world.emit(EventKind::DatabaseCrashed);
        for (actor, link) in std::mem::take(&mut self.links) {
            self.world[actor].link_lost = link.in_transaction && actor != super::World::OPERATOR;
        }
        for flight in std::mem::take(&mut self.flights)
            .into_iter()
            .filter(|flight| !flight.is_orphan)
        {
            self.deliver(flight.actor, &Err(Failure::LinkLost), None);
        }
        self.world.nudge();
        self.audit().await
    }

    /// Fires each armed fault whose actor stands at its point.
    pub(super) async fn fire_armed(&mut self) -> Result<()> {
        while let Some(place) = self
            .world
            .armed
            .iter()
            .position(|armed| self.stands_at(&armed.watched, &armed.point))
        {
            let armed = self.world.armed.remove(place);
            self.fire(&armed.fault).await?;
        }
        Ok(())
    }

    /// A fault that no command of this moment asked for, so it gets an event of its own.
    pub(super) async fn fire(&mut self, fault: &Fault) -> Result<()> {
        let worker = match fault {
            Fault::On(name, _) => self.world.find(name).map(|id| self.name(id)),
            Fault::CrashDb => None,
        };
        let text = match (fault, &worker) {
            (Fault::On(_, harm), Some(name)) => Fault::On(name.clone(), *harm).to_string(),
            _ => fault.to_string(),
        };
        self.world.emit(EventKind::FaultFired { text, worker });
        if let Some(why) = self.inflict(fault).await? {
            self.world.emit(EventKind::CommandIgnored {
                text: fault.to_string(),
                why,
            });
        }
        self.wrap_up().await
    }
}

/// Work that was frozen takes up where it stopped.
pub(super) fn resume(actor: &mut Actor, now: Millis) {
    if let Some(since) = actor.faults.paused_at.take().filter(|_| actor.is_working()) {
        actor.wake += now - since;
    }
    actor.faults.hung = false;
}
