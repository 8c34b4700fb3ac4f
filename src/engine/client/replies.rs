//! How a simulated actor reacts to a reply, and its moves that send no statement, such as ending its work.
//!
//! `sim` calls `Client::deliver` with each reply. That advances the actor's operation, sets the time of its
//! next move, and emits what it has learnt, such as a completed job or a blocked write.

use lean_string::LeanString;

use super::actor::{Actor, ActorId, HelperKind, QueuedOperation, Role};
use super::actors::Actors;
use super::once;
use crate::check::journal::Journal;
use crate::engine::queue::{Drain, HeldEpoch, Queue};
use crate::engine::worker::{Ending, Outcome, Progress};
use crate::format::scenario::{Enqueue, Scenario, TaskRun};
use crate::format::trace::{EventKind, ExitReason, Lease};
use crate::model::{ActorName, Millis, Op, Scope, Token};
use crate::postgres::{QueueId, Reply};

/// The actors, borrowed together with the parts of the run that their reactions change.
pub struct Client<'a> {
    pub scenario: &'a Scenario,
    pub actors: &'a mut Actors,
    pub queue: &'a mut Queue,
    pub journal: &'a mut Journal,
}

impl Client<'_> {
    /// Gives an actor the reply to its step. `own` is the epoch that the step was sent for, if
    /// known.
    pub fn deliver(&mut self, id: ActorId, reply: &Reply, own: Option<&HeldEpoch>) {
        let actor = &mut self.actors[id];
        let Some(op) = actor.operation().map(|operation| operation.op) else {
            return;
        };
        actor.wake = self.journal.now;
        actor.quiet = false;

        match &mut actor.role {
            Role::Worker { machine, .. } => {
                let outcome = machine.take(&self.scenario.design, reply);
                self.act_on(id, op, outcome);
            }
            Role::Helper { queued, .. } => match queued[0].operation.take(reply) {
                Progress::Continues => {}
                Progress::Repeats(why) => self.report_retry(id, op, why),
                ended => self.end_queued(id, ended, reply, own),
            },
        }
    }

    fn act_on(&mut self, worker: ActorId, op: Op, outcome: Outcome) {
        if op.is_claim() && outcome != Outcome::Stepped {
            self.forget_unclaimed(worker);
        }

        match outcome {
            Outcome::Stepped => {}
            Outcome::Retrying(why) => self.report_retry(worker, op, why),
            Outcome::Started => {
                if let Some(heartbeat) = self.actors.heartbeat_of(worker) {
                    self.schedule_pass(heartbeat);
                }
            }
            Outcome::Stopped => self.actors[worker].leaving = Some(ExitReason::Stopped),
            Outcome::NothingToClaim => self.sleep(worker),
            Outcome::Claimed => {
                self.start_work(worker);
                // Beats keep their own time, or a worker that claims often would never send one.
                if let Some(heartbeat) = self.actors.heartbeat_of(worker)
                    && !self.scenario.design.has(Op::Beat)
                {
                    self.schedule_pass(heartbeat);
                }
            }
            Outcome::Ended(scope, ending) => self.end_epoch(worker, &scope, ending),
        }
    }

    fn report_retry(&mut self, actor: ActorId, op: Op, why: &str) {
        let worker = self.actors.name(actor);
        self.journal.emit(EventKind::Retry {
            worker,
            op,
            why: why.into(),
        });
    }

    pub fn conclude_write(
        &mut self,
        actor: ActorId,
        held: &HeldEpoch,
        ending: Ending,
    ) -> ExitReason {
        self.queue
            .conclude_write(self.journal, self.actors.name(actor), held, ending)
    }

    /// Abandons the epochs that began in the database although the worker never learned of them.
    fn forget_unclaimed(&mut self, worker: ActorId) {
        let actor = &mut self.actors[worker];
        let scopes = actor
            .machine()
            .into_iter()
            .flat_map(|machine| machine.held());
        let known: Vec<QueueId> = scopes.filter_map(Scope::job).map(QueueId::of).collect();
        let lost: Vec<HeldEpoch> = actor
            .held
            .extract_if(.., |held| !known.contains(&held.id))
            .collect();

        for held in lost {
            self.conclude_write(
                worker,
                &held,
                Ending::Abandoned("it never learned of the claim"),
            );
        }
    }

    /// Puts an idle worker to sleep until the next deadline, or for one lease at most. `wake_idle`
    /// ends the sleep early.
    fn sleep(&mut self, worker: ActorId) {
        let now = self.journal.now;
        let mut wake = now + self.scenario.lease();
        if let Some(deadline) = self.queue.jobs.next_deadline(now) {
            wake = wake.min(deadline.next_tick(self.actors.tick));
        }

        self.actors[worker].wake = wake;
        self.actors[worker].quiet = true;
    }

    /// Something changed, so everyone who is idle looks again at the next tick.
    pub fn wake_idle(&mut self) {
        let soon = self.journal.now.next_tick(self.actors.tick);
        let is_draining = self.queue.drain.is_some();

        for actor in self.actors.iter_mut() {
            let is_reaper = matches!(actor.helper_kind(), Some(HelperKind::Reaper { .. }));
            let polls = actor.machine().is_some() || (is_draining && is_reaper);
            if std::mem::take(&mut actor.quiet) && polls {
                actor.wake = actor.wake.min(soon);
            }
        }
    }

    fn start_work(&mut self, id: ActorId) {
        let now = self.journal.now;
        let actor = &mut self.actors[id];

        if let Some(held) = actor.current_epoch() {
            let Lease {
                worker,
                job_id,
                token,
                ..
            } = held.lease.clone();
            self.journal.emit(EventKind::ExecutionStarted {
                worker,
                job_id,
                token,
            });
        }

        if let Role::Worker { work, .. } = actor.role {
            actor.wake = now + work;
            actor.faults.paused_at = actor.faults.paused_at.and(Some(now));
        }
    }

    /// Whether the worker's current job kills it now.
    pub fn is_killed_by_job(&mut self, worker: ActorId) -> bool {
        let held = self.actors[worker].current_epoch();
        let Some(job) = held.and_then(|held| self.queue.jobs.get_mut(&held.id)) else {
            return false;
        };
        if job.kills == 0 {
            return job.poison;
        }

        // A job with `kills` kills only that many workers. Start the drain's limits afresh, so that it does
        // not give up on the job before then.
        job.kills -= 1;
        if let Some(drain) = &mut self.queue.drain {
            *drain = Drain::new(self.queue.jobs.open_count());
        }
        true
    }

    /// Ends a worker's work, with a failure if a fault on the worker or on its job asks for one.
    pub fn end_work(&mut self, worker: ActorId) {
        let actor = &mut self.actors[worker];
        let mut fails = std::mem::take(&mut actor.faults.fails);

        if let Some(job) = actor
            .current_epoch()
            .and_then(|held| self.queue.jobs.get_mut(&held.id))
        {
            fails |= job.fails > 0;
            job.fails = job.fails.saturating_sub(1);
        }

        self.finish_work(worker, fails);
    }

    pub fn finish_work(&mut self, worker: ActorId, fails: bool) {
        let actor = &mut self.actors[worker];
        actor.wake = self.journal.now;
        let Role::Worker { machine, .. } = &mut actor.role else {
            return;
        };

        if fails {
            let outcome = machine.fail(&self.scenario.design);
            self.act_on(worker, Op::Fail, outcome);
        } else {
            machine.succeed(&self.scenario.design);
        }
    }

    /// A worker that has been told to stop lets go of its jobs, and runs the design's `stop`.
    pub fn begin_stop(&mut self, worker: ActorId) {
        let actor = &mut self.actors[worker];
        (actor.must_stop, actor.wake, actor.quiet) = (false, self.journal.now, false);
        let Role::Worker { machine, .. } = &mut actor.role else {
            return;
        };
        let outcome = machine.stop(&self.scenario.design);

        for held in std::mem::take(&mut actor.held) {
            self.journal.emit(EventKind::LeaseReleased {
                job_id: held.lease.job_id.clone(),
                epoch: held.lease.epoch,
            });
            self.conclude_write(worker, &held, Ending::Abandoned("it was told to stop"));
        }
        self.act_on(worker, Op::OnStop, outcome);
    }

    pub fn call_outside(&mut self, id: ActorId) {
        if let Some(checks) = self.scenario.settings.outside
            && let Some(held) = self.actors[id].current_epoch()
            && let Some(job) = self.queue.jobs.get_mut(&held.id)
        {
            let Lease {
                job_id,
                worker,
                epoch,
                token,
                ..
            } = held.lease.clone();
            let accepted = job.call_outside(checks, token.as_ref().and_then(Token::number));
            self.journal.emit(EventKind::Delivered {
                job_id,
                worker,
                epoch,
                accepted,
                call: None,
            });
        }

        self.finish_work(id, false);
    }

    fn end_epoch(&mut self, worker: ActorId, scope: &Scope, ending: Ending) {
        let id = scope.job().map(QueueId::of);
        let ended = self.actors[worker]
            .held
            .extract_if(.., |held| Some(&held.id) == id.as_ref())
            .next();
        let reason = match ended {
            Some(held) => self.conclude_write(worker, &held, ending),
            None => ExitReason::Abandoned,
        };

        let next_tick = self.journal.now.next_tick(self.actors.tick);
        let actor = &mut self.actors[worker];
        // If a transaction was lost, it belonged to the epoch that has ended, and must not fail the next
        // step.
        actor.link_lost = false;

        if matches!(&actor.role, Role::Worker { spawn, .. } if spawn.once) {
            actor.leaving = Some(reason);
        } else if actor.is_working() {
            self.start_work(worker);
        } else if reason != ExitReason::Success {
            actor.wake = next_tick;
        }
    }

    /// Starts a named producer, or gives the reason why it cannot start.
    pub fn submit(&mut self, producer: &ActorName, key: Option<LeanString>) -> Result<(), String> {
        let operation = once::submission(self.scenario, key)?;
        self.spawn_once(producer, operation)
    }

    /// Starts a run of a task, or gives the reason why it cannot start.
    pub fn begin_task(&mut self, run: &TaskRun) -> Result<(), String> {
        let operation = once::task_run(self.scenario, &self.queue.jobs, run)?;
        self.spawn_once(&run.actor, operation)
    }

    /// Adds an actor that runs `operation` and exits.
    fn spawn_once(&mut self, name: &ActorName, operation: QueuedOperation) -> Result<(), String> {
        self.actors.admit(name)?;
        let role = Role::Helper {
            helper_kind: HelperKind::Once(operation.operation.op),
            queued: [operation.clone()].into(),
        };
        let params = self.scenario.params().for_worker(name);
        let id = self.actors.place(Actor {
            sole_operation: Some(operation.into()),
            ..Actor::new(name.clone(), role, params, self.journal.now)
        });
        self.actors.announce(id, self.journal);
        Ok(())
    }

    /// Queues the operations of one pass of an idle reaper or heartbeat.
    pub fn begin_pass(&mut self, helper: ActorId, is_commanded: bool) {
        let design = &self.scenario.design;
        let holder = &self.actors[self.actors.holder(helper)];
        let renews = is_commanded
            || matches!(
                self.actors[helper].helper_kind(),
                Some(HelperKind::Heartbeat { renews: true, .. })
            );

        let beat = |life: &Scope| QueuedOperation::begin(design, Op::Beat, life.clone());
        let renewal = |scope: &Scope| {
            let id = QueueId::of(scope.job()?);
            let epoch = holder
                .held
                .iter()
                .find(|held| held.renewable && held.id == id)?;
            Some(QueuedOperation {
                epoch: Some(epoch.clone()),
                ..QueuedOperation::begin(design, Op::Renew, scope.clone())
            })
        };
        let pass = match holder.machine() {
            Some(machine) => {
                let beats = machine
                    .start_scope()
                    .filter(|_| design.has(Op::Beat))
                    .map(beat);
                let held = machine
                    .held()
                    .iter()
                    .filter(|_| renews && design.has(Op::Renew));
                beats.into_iter().chain(held.filter_map(renewal)).collect()
            }
            None => [QueuedOperation::begin(design, Op::Reap, Scope::default())].into(),
        };

        let actor = &mut self.actors[helper];
        actor.wake = self.journal.now;
        actor.quiet = false;
        if let Role::Helper { queued, .. } = &mut actor.role {
            *queued = pass;
        }
    }

    fn end_queued(
        &mut self,
        helper: ActorId,
        ended: Progress,
        reply: &Reply,
        own: Option<&HeldEpoch>,
    ) {
        let order = self.actors[helper]
            .queued()
            .and_then(|queued| queued.order.clone());
        let rest = order.map(|order| order.jobs).filter(|jobs| jobs.count > 1);
        let rest = rest.map(|jobs| {
            let count = jobs.count - 1;
            QueuedOperation::enqueue(&self.scenario.design, Enqueue { count, ..jobs })
        });

        let Role::Helper {
            helper_kind,
            queued,
        } = &mut self.actors[helper].role
        else {
            return;
        };
        let Some(QueuedOperation { operation, .. }) = queued.pop_front() else {
            return;
        };
        if let Some(rest) = rest {
            queued.push_front(rest);
        }

        match (*helper_kind, own) {
            (HelperKind::Heartbeat { worker, .. }, Some(own)) => {
                self.end_renewal(helper, worker, own, ended, reply)
            }
            (HelperKind::Once(_), _) => self.actors[helper].leaving = Some(ExitReason::Success),
            _ => {}
        }

        if self.actors[helper].is_idle() {
            self.schedule_pass(helper);
            self.actors[helper].quiet = !operation.has_touched_rows() || self.queue.drain.is_some();
        }
    }

    fn end_renewal(
        &mut self,
        heartbeat: ActorId,
        worker: ActorId,
        own: &HeldEpoch,
        ended: Progress,
        reply: &Reply,
    ) {
        match ended {
            Progress::Done(scopes) => {
                for scope in &scopes {
                    self.renewed(heartbeat, worker, own, scope);
                }
            }
            Progress::Refused => {
                self.conclude_write(heartbeat, own, Ending::stopped_by(Op::Renew, reply));
                for held in &mut self.actors[worker].held {
                    held.renewable &= held.id != own.id;
                }
            }
            _ => {}
        }
    }

    fn renewed(&mut self, heartbeat: ActorId, worker: ActorId, own: &HeldEpoch, scope: &Scope) {
        let Some(lease) = self.queue.renew(own, scope) else {
            return;
        };
        let actor = &mut self.actors[worker];

        // The worker may have moved on to a later epoch of the same job while this was under way.
        let is_same = |held: &&mut HeldEpoch| held.id == own.id && held.lease.epoch == lease.epoch;
        if let Some(held) = actor.held.iter_mut().find(is_same) {
            held.lease = lease.clone();
            held.assumed_until = self.journal.now + actor.params.lease;
            if let Role::Worker { machine, .. } = &mut actor.role {
                machine.renewed(&self.scenario.design, scope);
            }
        }

        let lease = Lease {
            worker: self.actors.name(heartbeat),
            ..lease
        };
        self.journal.emit(EventKind::LeaseRenewed(lease.into()));
    }

    pub fn schedule_pass(&mut self, helper: ActorId) {
        let actor = &mut self.actors[helper];

        if let Some(HelperKind::Heartbeat { every, .. } | HelperKind::Reaper { every }) =
            actor.helper_kind()
            && actor.is_idle()
        {
            let interval = if every > Millis::ZERO {
                every
            } else {
                self.scenario.lease()
            };
            actor.wake = self.journal.now + interval;
        }
    }
}
