//! The drain: after the script the faults stop, and the queue gets a bounded chance to finish its jobs.
//!
//! Actors move as usual, and the drain helps in two ways. It adds a healthy worker if no living one could
//! finish a job, and it skips idle time when everyone is waiting. It ends when every job has ended, or when
//! a bound in `engine/queue/drain.rs` is passed.

use super::state::SimState;
use crate::engine::client::{ActorId, Faults, HelperKind, Role};
use crate::engine::queue::Polls;
use crate::format::design;
use crate::format::scenario::Spawn;
use crate::format::trace::EventKind;
use crate::model::{JobState, Millis, Op};
use crate::util::digest::Digest;

impl SimState {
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

        // A worker whose work always outlasts its lease exits after this job. Otherwise it would
        // keep taking jobs from workers that can finish them.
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

    pub fn needs_worker(&self) -> bool {
        self.has_work_left() && !self.actors.ids().any(|id| self.can_finish(id))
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

    pub fn spawn_healthy_worker(&mut self) {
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

    /// Skips idle time, by setting the idle actors to wake when something could next happen.
    ///
    /// Skipping polls that only read loses nothing. But a poll that writes may be what keeps a dead
    /// worker's job from being rescued, and skipping it would free a job that stays stuck in production. So
    /// if polls may write, `tables` is a digest of the tables, from which `Drain::judge_polls` tells
    /// whether they did.
    pub fn skip_ahead(&mut self, tables: Option<Digest>) {
        let now = self.now();
        let lease = self.scenario.lease();
        let deadline = self.queue.jobs.next_deadline(now);
        let deadline = deadline.map(|deadline| deadline.next_tick(self.actors.tick));
        let has_beats = self.scenario.design.has(Op::Beat);
        let may_change_later = tables.is_some() && self.may_change_after(deadline.unwrap_or(now));
        let Some(drain) = &mut self.queue.drain else {
            return;
        };

        let polls = tables.map_or(Polls::Harmless, |tables| {
            drain.judge_polls(now, tables, deadline)
        });
        let target = match polls {
            // Several deadlines have passed with no claim, so a live worker's beats are pushing them on.
            // Ignore them, and skip further each time.
            Polls::Harmless if has_beats && drain.has_waited_in_vain() => {
                drain.skip(now, None, lease)
            }
            Polls::Harmless | Polls::Write => drain.skip(now, deadline, lease),
            Polls::KeepLeaseAlive if may_change_later => drain.skip(now, None, lease),
            Polls::KeepLeaseAlive => return drain.give_up(),
            Polls::MustRun => deadline.unwrap_or(Millis::NEVER).min(now + lease),
        };

        let skips_writes = polls != Polls::Harmless && target > now + lease;
        if skips_writes && self.queue.jobs.running().next().is_some() {
            self.emit(EventKind::PollsSkipped);
        }

        for actor in self.actors.iter_mut().filter(|actor| actor.is_idle()) {
            actor.quiet = false;
            actor.wake = match actor.helper_kind() {
                _ if polls == Polls::MustRun => actor.wake.min(target),
                // Live workers beat and poll first, so that nobody takes them for dead.
                Some(HelperKind::Heartbeat { .. }) => target,
                Some(HelperKind::Reaper { .. }) if polls != Polls::Harmless => target + Millis(2),
                _ if has_beats => target + Millis::ONE,
                _ => target,
            };
        }
    }

    /// Whether a due time, `:max_runtime` or a long interval in the SQL could still change a job
    /// after `deadline`.
    fn may_change_after(&self, deadline: Millis) -> bool {
        let design = &self.scenario.design;
        let ahead = deadline - self.now() + self.scenario.lease();
        let is_queued = self
            .queue
            .jobs
            .all()
            .any(|job| job.state() == JobState::Queued && job.due() > Some(self.now()));

        is_queued
            || design.uses_param("max_runtime")
            || design::intervals(design).last() > Some(&ahead)
    }

    /// Whether every job has ended, and no actor is in the middle of an operation.
    pub fn is_settled(&self) -> bool {
        !self.has_work_left() && self.is_at_rest()
    }

    fn has_work_left(&self) -> bool {
        self.queue.jobs.open_count() > 0 && self.scenario.design.has_queue()
    }

    pub fn is_at_rest(&self) -> bool {
        !self.sessions.has_pending()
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
        let attempts = attempts.max(self.queue.jobs.max_fails());

        drain.has_given_up(
            attempts,
            self.actors.ids().len(),
            self.actors.workers().count(),
        )
    }
}
