//! Applies faults to simulated actors, and recovers from them.
//!
//! A fault comes from a script line, from a line that armed it for a point, or from chaos, and all go
//! through `apply_fault`. A kill, a disconnect or a crash acts on the real connection, so PostgreSQL
//! decides what is rolled back. The others set a field of the actor, which is obeyed at its later moves.

use super::scheduler::{RunMode, Scheduler};
use crate::engine::client::{ActorId, Actors, Faults, Life, Role, Shown};
use crate::engine::queue::Drain;
use crate::format::scenario::{ActorFault, Fault};
use crate::format::trace::{Condition, EventKind, ExitReason};
use crate::model::Op;
use crate::postgres::Failure;
use crate::postgres::lockstep::{SessionId, StopAt};
use crate::util::error::Result;

impl Scheduler {
    /// Applies a fault. Returns the reason if it is ignored.
    pub async fn apply_fault(&mut self, fault: &Fault) -> Result<Option<String>> {
        let Fault::On(name, fault) = fault else {
            self.crash().await?;
            return Ok(None);
        };
        let Some(id) = self.state.actors.find(name) else {
            return Ok(Some(format!("there is no {name} in this run")));
        };

        let now = self.state.now();
        let actor = &mut self.state.actors[id];
        match *fault {
            ActorFault::Restart => return self.restart(id).await,
            _ if !actor.is_alive() => {
                return Ok(Some(format!(
                    "{name} is gone; `restart {name}` brings it back"
                )));
            }
            // These differ only in what happens to a program's timers, and a simulated worker has none.
            ActorFault::Pause | ActorFault::Suspend => {
                _ = actor.faults.paused_at.get_or_insert(now)
            }
            ActorFault::Resume => actor.resume(now),
            ActorFault::Kill => self.remove(id, ExitReason::Killed).await?,
            ActorFault::Stop
                if actor.machine().is_some() && self.state.scenario.design.has(Op::OnStop) =>
            {
                actor.must_stop = true
            }
            ActorFault::Stop => actor.leaving = Some(ExitReason::Stopped),
            ActorFault::Delay(delay) => {
                actor.faults.delay = delay;
                if !actor.is_working() {
                    actor.wake = actor.wake.max(now);
                }
            }
            ActorFault::Partition => actor.faults.partitioned = true,
            ActorFault::Heal => actor.faults.partitioned = false,
            ActorFault::Disconnect => self.disconnect(id).await?,
            ActorFault::DropAck => actor.faults.drops_ack = true,
            ActorFault::Fail if actor.machine().is_none() => {
                return Ok(Some(format!("{name} does no work that could fail")));
            }
            ActorFault::Fail => self.fail(id),
            ActorFault::Hold => {
                return Ok(Some(
                    "only a real worker has other connections to go on; use `pause` or `delay`"
                        .into(),
                ));
            }
            ActorFault::Hang => actor.faults.hung = true,
            ActorFault::Skew(skew) => {
                actor.faults.skew = skew;
                self.state.client().wake_idle();
            }
        }
        Ok(None)
    }

    /// Makes a worker's work fail: at once if it has finished but not yet sent `complete`, and
    /// otherwise when the work next ends.
    fn fail(&mut self, worker: ActorId) {
        let next = self.state.actors[worker].operation();
        let is_unsent = next
            .is_some_and(|next| next.op == Op::Complete && next.is_at_start() && !next.was_tried());

        if is_unsent && !self.state.is_mid_statement(worker) {
            self.state.client().finish_work(worker, true);
        } else {
            self.state.actors[worker].faults.fails = true;
        }
    }

    /// Ends an actor's life, and its heartbeat's with it.
    pub async fn remove(&mut self, id: ActorId, reason: ExitReason) -> Result<()> {
        let (life, condition) = match reason {
            ExitReason::Killed => (Life::Dead, Condition::Dead),
            _ => (Life::Left, Condition::Left),
        };
        self.state.emit(EventKind::WorkerExit {
            worker: self.state.actors.name(id),
            reason,
        });
        self.state.actors[id].shown = Some(Shown {
            condition,
            ..Shown::default()
        });

        for id in [id].into_iter().chain(self.state.actors.heartbeat_of(id)) {
            let actor = &mut self.state.actors[id];
            actor.life = life;
            actor.faults = Faults::default();
            (actor.leaving, actor.must_stop) = (None, false);
            actor.held.clear();
            if let Role::Helper { queued, .. } = &mut actor.role {
                queued.clear();
            }

            if life == Life::Dead {
                self.disconnect(id).await?;
            } else {
                self.end_session(id).await?;
            }
            self.state.actors[id].link_lost = false;
        }
        Ok(())
    }

    async fn restart(&mut self, id: ActorId) -> Result<Option<String>> {
        let holder = self.state.actors.holder(id);
        if holder != id && !self.state.actors[holder].is_alive() {
            return Ok(Some("its worker is gone".into()));
        }
        if self.state.actors[id].is_alive() {
            self.remove(id, ExitReason::Killed).await?;
        }

        let state = &mut self.state;
        if let Role::Worker { spawn, .. } = state.actors[id].role.clone() {
            state
                .actors
                .spawn(&state.scenario, &spawn, &mut state.journal);
        } else {
            let actor = &mut state.actors[id];
            actor.life = Life::Alive;
            if let Role::Helper { queued, .. } = &mut actor.role {
                queued.extend(actor.sole_operation.as_deref().cloned());
            }
            state.actors.announce(id, &mut state.journal);
            state.client().schedule_pass(id);
        }
        Ok(None)
    }

    /// Cuts an actor's connection. A statement that is under way is left to run on without it.
    pub async fn disconnect(&mut self, actor: ActorId) -> Result<()> {
        self.sync_clock().await?;
        let state = &mut self.state;
        let Some(session) = state.session(actor) else {
            return Ok(());
        };

        if state.is_mid_statement(actor) {
            state.sessions.abandon(session);
            if state.actors[actor].is_alive() {
                state.client().deliver(actor, &Err(Failure::LinkLost), None);
            }
            if state.sessions.stopped(session).is_some() {
                self.resume(session, StopAt::Nowhere).await?;
            }
            return Ok(());
        }

        if actor != Actors::OPERATOR {
            state.actors[actor].lose_link(state.sessions.in_transaction(session));
        }
        self.close(session).await
    }

    /// Ends an actor's session cleanly. A connection that holds no lock is kept for reuse.
    async fn end_session(&mut self, actor: ActorId) -> Result<()> {
        let Some(session) = self
            .state
            .session(actor)
            .filter(|_| !self.state.is_mid_statement(actor))
        else {
            return self.disconnect(actor).await;
        };

        if self.may_hold_locks(session) {
            return self.close(session).await;
        }
        self.state
            .sessions
            .close(&mut self.driver, session, true)
            .await
    }

    pub async fn close(&mut self, session: SessionId) -> Result<()> {
        if self.may_hold_locks(session) {
            self.state.client().wake_idle();
        }

        let keeps_connection = self.mode == RunMode::Search;
        self.state
            .sessions
            .close(&mut self.driver, session, keeps_connection)
            .await
    }

    fn may_hold_locks(&self, session: SessionId) -> bool {
        self.state.sessions.in_transaction(session) || self.driver.features.takes_session_locks
    }

    async fn crash(&mut self) -> Result<()> {
        self.sync_clock().await?;
        let lost = self.state.sessions.crash(&mut self.driver).await?;
        self.state.emit(EventKind::DatabaseCrashed);

        for session in lost.ids().filter(|session| !lost.is_abandoned(*session)) {
            let actor = ActorId(session.owner);
            if lost.pending(session).is_some() {
                self.state
                    .client()
                    .deliver(actor, &Err(Failure::LinkLost), None);
            } else if actor != Actors::OPERATOR {
                self.state.actors[actor].lose_link(lost.in_transaction(session));
            }
        }

        self.state.client().wake_idle();
        self.audit().await
    }

    /// Ends every fault, restarts dead heartbeats and reapers, and begins the drain's bookkeeping.
    pub async fn recover(&mut self) -> Result<()> {
        self.state.armed.disarm(&mut self.state.journal);
        self.state.supply = None;
        self.state.chaos.switch(false, self.state.journal.now);
        self.disconnect(Actors::OPERATOR).await?;

        for id in self.state.actors.ids() {
            let actor = &self.state.actors[id];
            if actor.helper_kind().is_some() && actor.sole_operation.is_none() && !actor.is_alive()
            {
                self.restart(id).await?;
            }
            self.state.heal(id);
        }

        self.audit_if_large().await?;
        self.state.queue.drain = Some(Drain::new(self.state.queue.jobs.open_count()));
        Ok(())
    }

    /// Fires each armed fault whose actor stands at its point.
    pub async fn fire_armed(&mut self) -> Result<()> {
        loop {
            let state = &mut self.state;
            let due = state
                .armed
                .barriers()
                .position(|(name, point)| state.stands_at(name, point));
            let Some(place) = due else { return Ok(()) };

            let armed = state.armed.take(place);
            self.fire(&armed.fault).await?;
        }
    }

    pub async fn fire_chaos(&mut self) -> Result<()> {
        let state = &mut self.state;

        match state
            .chaos
            .draw(state.journal.now, state.scenario.lease(), &state.actors)
        {
            Some(fault) => self.fire(&fault).await,
            None => Ok(()),
        }
    }

    /// Applies an armed or chaos fault. No script line is running it, so it gets its own event.
    async fn fire(&mut self, fault: &Fault) -> Result<()> {
        let actors = &self.state.actors;
        let event = match fault {
            // The line may have had the name in another letter case.
            Fault::On(name, fault) if let Some(id) = actors.find(name) => EventKind::FaultFired {
                text: Fault::On(actors.name(id), *fault).to_string(),
                worker: Some(actors.name(id)),
            },
            _ => EventKind::FaultFired {
                text: fault.to_string(),
                worker: None,
            },
        };
        self.state.emit(event);

        if let Some(why) = self.apply_fault(fault).await? {
            self.state.emit(EventKind::CommandIgnored {
                text: fault.to_string(),
                why,
            });
        }
        self.settle().await
    }
}
