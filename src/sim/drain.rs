//! The end of a run: the faults stop, and the queue gets a fair, bounded chance to finish its jobs.

use super::world::World;
use crate::client::{ActorId, Faults, Role};
use crate::model::{Millis, Op};
use crate::scenario::Spawn;

impl World {
    /// Ends an actor's faults, and has it look for work at once.
    pub fn heal(&mut self, id: ActorId) {
        let now = self.now();
        let work_fits_lease = self.actors.work_fits_lease(id);
        let actor = &mut self.actors[id];

        actor.resume(now);
        actor.faults = Faults::default();
        actor.quiet = false;
        if actor.is_idle() && !actor.is_heartbeat() {
            actor.wake = now;
        }

        // One that always outlasts its lease would keep taking jobs from those who can finish them.
        if let Role::Worker { spawn, .. } = &mut actor.role {
            spawn.once |= !work_fits_lease;
        }
    }

    pub fn note_move(&mut self) {
        if let Some(drain) = &mut self.queue.drain {
            drain.note_move(
                self.actors.held().next().is_none(),
                self.queue.jobs.open_count(),
            );
        }
    }

    pub fn drain_must_help(&self) -> bool {
        self.queue.drain.is_some()
            && !self.has_given_up()
            && (self.needs_worker() || self.is_stalled())
    }

    pub fn help_drain(&mut self) {
        if self.needs_worker() {
            self.spawn_healthy_worker();
        } else {
            self.skip_ahead();
        }
    }

    fn needs_worker(&self) -> bool {
        self.queue.jobs.open_count() > 0 && !self.actors.ids().any(|id| self.can_finish(id))
    }

    fn can_finish(&self, id: ActorId) -> bool {
        let actor = &self.actors[id];
        let Role::Worker { spawn, .. } = &actor.role else {
            return false;
        };

        let is_open = |number| {
            self.queue
                .jobs
                .numbered(number)
                .is_some_and(|job| !job.state().has_ended())
        };
        let has_a_job = spawn.job.is_none_or(is_open) || !self.scenario.design.has(Op::ClaimById);

        actor.is_alive() && has_a_job && self.actors.work_fits_lease(id)
    }

    fn spawn_healthy_worker(&mut self) {
        let lease = self.scenario.lease().max(Millis(10));
        let spawn = Spawn {
            worker: self.actors.free_name(),
            work: Some(self.scenario.settings.work.min(lease / 2)),
            lease: Some(lease),
            ..Spawn::default()
        };

        self.actors.spawn(&self.scenario, &spawn, &mut self.journal);
        if let Some(drain) = &mut self.queue.drain {
            drain.note_epoch();
        }
    }

    fn skip_ahead(&mut self) {
        let now = self.now();
        let deadline = self.queue.jobs.next_deadline(now);
        let deadline = deadline.map(|deadline| deadline.next_tick(self.actors.tick));
        let Some(drain) = &mut self.queue.drain else {
            return;
        };
        let target = drain.skip(now, deadline, self.scenario.lease());

        for actor in self.actors.iter_mut().filter(|actor| actor.is_idle()) {
            actor.wake = target;
            actor.quiet = false;
        }
    }

    /// Every job has ended, and no epoch or pass is open.
    pub fn is_settled(&self) -> bool {
        self.queue.jobs.open_count() == 0 && self.is_at_rest()
    }

    pub fn is_at_rest(&self) -> bool {
        let nobody_waits = self.sessions.waiters().next().is_none();
        nobody_waits
            && self
                .actors
                .iter()
                .all(|actor| actor.is_idle() || !actor.is_alive())
    }

    pub fn has_given_up(&self) -> bool {
        let Some(drain) = &self.queue.drain else {
            return false;
        };
        let attempts = self.scenario.settings.max_attempts.min(1000);
        let attempts = attempts.max(self.queue.jobs.most_fails());

        drain.has_given_up(
            attempts,
            self.actors.ids().len(),
            self.actors.workers().count(),
        )
    }
}
