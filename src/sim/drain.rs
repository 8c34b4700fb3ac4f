//! The end of a run: the faults stop, and the queue gets a fair, bounded chance to finish its jobs.

use super::actor::{ActorId, Duty, Faults, Role};
use super::{Sim, World, fault};
use crate::error::Result;
use crate::model::{Millis, Op};
use crate::scenario::Spawn;
use crate::trace::EventKind;

/// Skips with no expiry or due time in sight. Each is twice the last, so a delay that the `jobs`
/// query does not show is still outlasted.
const MAX_BLIND_SKIPS: u32 = 24;
const LONGEST_SKIP: Millis = Millis::secs(30 * 86_400);

/// What has been tried since the number of open jobs last fell.
#[derive(Debug, Clone, Default)]
pub struct Recovery {
    fewest_open: usize,
    skips: u32,
    blind_skips: u32,
    epochs: u32,
    /// Moves made while nobody held a job.
    idle_moves: u32,
}

impl World {
    pub fn note_epoch(&mut self) {
        if let Some(recovery) = &mut self.recovery {
            recovery.epochs += 1;
        }
    }

    pub fn note_move(&mut self) {
        let Some(recovery) = &mut self.recovery else {
            return;
        };
        recovery.idle_moves += u32::from(self.actors.iter().all(|actor| actor.held.is_empty()));
        if self.jobs.open_count() < recovery.fewest_open {
            *recovery = Recovery {
                fewest_open: self.jobs.open_count(),
                ..Recovery::default()
            };
        }
    }
}

impl Sim {
    /// Heals every fault and resumes everyone.
    pub(super) async fn recover(&mut self) -> Result<()> {
        let now = self.world.now;
        for armed in std::mem::take(&mut self.world.armed) {
            self.world
                .emit(EventKind::FaultUnfired { text: armed.text });
        }
        self.world.supply = None;
        self.world.chaos.switch(false, now);
        self.cut(World::OPERATOR).await?;
        for id in self.world.ids() {
            if self.world[id].duty().is_some() && !self.world[id].is_alive() {
                self.restart(id).await?;
            }
            let fits = self.work_fits_lease(id);
            let actor = &mut self.world[id];
            fault::resume(actor, now);
            (actor.faults, actor.quiet) = (Faults::default(), false);
            if actor.is_idle() && !matches!(actor.duty(), Some(Duty::Heartbeat { .. })) {
                actor.wake = now;
            }
            // One that always outlasts its lease would keep taking jobs from those who can finish them.
            if let Role::Worker { spawn, .. } = &mut actor.role {
                spawn.once |= !fits;
            }
        }
        if self.world.jobs.watch_list().is_some() {
            self.audit().await?;
        }
        self.world.recovery = Some(Recovery {
            fewest_open: self.world.jobs.open_count(),
            ..Recovery::default()
        });
        Ok(())
    }

    fn work_fits_lease(&self, id: ActorId) -> bool {
        let (actor, lease) = (&self.world[id], self.world[id].params.lease);
        let Role::Worker { work, .. } = actor.role else {
            return false;
        };
        let duty = self
            .world
            .heartbeat_of(id)
            .and_then(|heartbeat| self.world[heartbeat].duty());
        work < lease
            || matches!(duty, Some(Duty::Heartbeat { every, .. }) if Millis::ZERO < every && every < lease)
    }

    fn can_finish(&self, id: ActorId) -> bool {
        let actor = &self.world[id];
        let Role::Worker { spawn, .. } = &actor.role else {
            return false;
        };
        let is_open = |number| {
            self.world
                .jobs
                .numbered(number)
                .is_some_and(|job| !job.state().has_ended())
        };
        let has_a_job = spawn.job.is_none_or(is_open) || !self.scenario.design.has(Op::ClaimById);
        actor.is_alive() && self.work_fits_lease(id) && has_a_job
    }

    fn needs_worker(&self) -> bool {
        self.world.jobs.open_count() > 0 && !self.world.ids().any(|id| self.can_finish(id))
    }

    /// Nothing will happen until a lease or a delay ends.
    fn is_stalled(&self) -> bool {
        let rests = |id: ActorId| {
            let actor = &self.world[id];
            actor.quiet
                || self.due(id).is_none()
                || matches!(actor.duty(), Some(Duty::Heartbeat { .. }))
        };
        self.next_timeout().is_none() && !self.is_settled() && self.world.ids().all(rests)
    }

    pub(super) fn needs_tending(&self) -> bool {
        self.world.recovery.is_some()
            && !self.has_given_up()
            && (self.needs_worker() || self.is_stalled())
    }

    pub(super) fn tend(&mut self) {
        let (now, lease) = (self.world.now, self.scenario.lease());
        if self.needs_worker() {
            let lease = lease.max(Millis(10));
            let work = Some(self.scenario.settings.work.min(lease / 2));
            self.world.spawn(
                &self.scenario,
                &Spawn {
                    worker: self.world.free_name(),
                    work,
                    lease: Some(lease),
                    ..Spawn::default()
                },
            );
            return self.world.note_epoch();
        }
        let deadline = self.world.jobs.next_deadline(now);
        let Some(recovery) = &mut self.world.recovery else {
            return;
        };
        recovery.skips += 1;
        recovery.blind_skips += u32::from(deadline.is_none());
        let blind = now + (lease * (1 << recovery.blind_skips.saturating_sub(1))).min(LONGEST_SKIP);
        let target = deadline.map_or(blind, |deadline| deadline.next_tick(self.world.tick));
        for actor in self.world.actors.iter_mut().filter(|actor| actor.is_idle()) {
            (actor.wake, actor.quiet) = (target, false);
        }
    }

    /// Every job has ended, and no epoch or pass is open.
    pub(super) fn is_settled(&self) -> bool {
        self.world.jobs.open_count() == 0 && self.is_at_rest()
    }

    pub fn is_at_rest(&self) -> bool {
        self.flights.is_empty()
            && self
                .world
                .actors
                .iter()
                .all(|actor| actor.is_idle() || !actor.is_alive())
    }

    pub(super) fn has_given_up(&self) -> bool {
        let Some(recovery) = &self.world.recovery else {
            return false;
        };
        // A job may need each of its attempts, and each of those a skip and a new worker.
        let tries = 40
            + 3 * self
                .scenario
                .settings
                .max_attempts
                .min(1000)
                .max(self.world.jobs.most_fails());
        let crowd = self.world.actors.len() as u32;
        recovery.blind_skips > MAX_BLIND_SKIPS
            || recovery.skips > tries
            || recovery.epochs
                > tries
                    .saturating_mul(recovery.fewest_open.max(1) as u32)
                    .saturating_add(crowd.min(1000) / 4)
            || recovery.idle_moves > tries * 10 * (self.world.workers().count() as u32 + 2)
    }
}
