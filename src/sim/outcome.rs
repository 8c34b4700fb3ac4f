//! The actor's side of a finished statement: what it makes of the reply, and what it does next.

use super::Sim;
use super::actor::{ActorId, Duty, Held, QueuedOperation, Role};
use crate::model::{JobState, Millis, Op};
use crate::postgres::QueueId;
use crate::postgres::{Reply, Scope};
use crate::trace::{BlockReason, Blocked, EventKind, ExitReason, Lease};
use crate::value::Value;
use crate::worker::{Ending, Operation, Outcome, Progress};

impl Sim {
    /// `own` is the epoch that the step was sent for, if the caller knows it.
    pub(super) fn deliver(&mut self, actor: ActorId, reply: &Reply, own: Option<&Held>) {
        let (design, now) = (self.scenario.design.clone(), self.world.now);
        let Some(op) = self.world[actor].operation().map(|operation| operation.op) else {
            return;
        };
        (self.world[actor].wake, self.world[actor].quiet) = (now, false);
        match &mut self.world[actor].role {
            Role::Worker { machine, .. } => {
                let outcome = machine.take(&design, reply);
                self.act_on(actor, op, outcome);
            }
            Role::Helper { errands, .. } => {
                let Some(progress) = errands
                    .front_mut()
                    .map(|errand| errand.operation.take(reply))
                else {
                    return;
                };
                match progress {
                    Progress::Continues => {}
                    Progress::Repeats(why) => self.world.emit(EventKind::Retry {
                        worker: self.name(actor),
                        op,
                        why: why.into(),
                    }),
                    ended => self.end_errand(actor, ended, own),
                }
            }
        }
    }

    pub(super) fn act_on(&mut self, worker: ActorId, op: Op, outcome: Outcome) {
        match outcome {
            Outcome::Stepped => {}
            Outcome::Retrying(why) => {
                if op.is_claim() {
                    self.forget_unclaimed(worker);
                }
                self.world.emit(EventKind::Retry {
                    worker: self.name(worker),
                    op,
                    why: why.into(),
                });
            }
            Outcome::NothingToClaim => {
                self.forget_unclaimed(worker);
                self.rest(worker);
            }
            Outcome::Claimed => {
                self.forget_unclaimed(worker);
                self.start_work(worker);
                if let Some(heartbeat) = self.world.heartbeat_of(worker) {
                    self.schedule_pass(heartbeat);
                }
            }
            Outcome::Ended(scope, ending) => self.end_epoch(worker, &scope, ending),
        }
    }

    /// Epochs that began in the database, but that the worker never got to know of.
    fn forget_unclaimed(&mut self, worker: ActorId) {
        let actor = &mut self.world[worker];
        let known: Vec<QueueId> = actor
            .machine()
            .iter()
            .flat_map(|machine| machine.held())
            .filter_map(Scope::job)
            .map(QueueId::of)
            .collect();
        let lost: Vec<Held> = actor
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

    /// An idle worker looks again when a lease or a delay ends, when anything changes, and once a lease anyway.
    fn rest(&mut self, worker: ActorId) {
        let (now, tick) = (self.world.now, self.world.tick);
        let routine = now + self.scenario.lease();
        let wake = self
            .world
            .jobs
            .next_deadline(now)
            .map_or(routine, |deadline| deadline.next_tick(tick).min(routine));
        (self.world[worker].wake, self.world[worker].quiet) = (wake, true);
    }

    pub(super) fn in_hand(&self, worker: ActorId) -> Option<&Held> {
        let id = QueueId::of(self.world[worker].machine()?.held().front()?.job()?);
        self.world[worker].held.iter().find(|held| held.id == id)
    }

    fn start_work(&mut self, worker: ActorId) {
        if let Some(Lease {
            worker,
            job_id,
            token,
            ..
        }) = self.in_hand(worker).map(|held| held.lease.clone())
        {
            self.world.emit(EventKind::ExecutionStarted {
                worker,
                job_id,
                token,
            });
        }
        let now = self.world.now;
        let actor = &mut self.world[worker];
        if let Role::Worker { work, .. } = actor.role {
            actor.wake = now + work;
            actor.faults.paused_at = actor.faults.paused_at.and(Some(now));
        }
    }

    fn end_epoch(&mut self, worker: ActorId, scope: &Scope, ending: Ending) {
        let id = scope.job().map(QueueId::of);
        let ended = self.world[worker]
            .held
            .extract_if(.., |held| Some(&held.id) == id.as_ref())
            .next();
        let reason = ended.map_or(ExitReason::Abandoned, |held| {
            self.conclude_write(worker, &held, ending)
        });
        let (now, tick) = (self.world.now, self.world.tick);
        let actor = &mut self.world[worker];
        // A transaction that was lost belonged to this epoch.
        actor.link_lost = false;
        if matches!(&actor.role, Role::Worker { spawn, .. } if spawn.once) {
            actor.leaving = Some(reason);
        } else if actor.is_working() {
            self.start_work(worker);
        } else if reason != ExitReason::Success {
            actor.wake = now.next_tick(tick);
        }
    }

    /// Reports how a `complete`, `fail` or `renew` ended.
    pub(super) fn conclude_write(
        &mut self,
        actor: ActorId,
        held: &Held,
        ending: Ending,
    ) -> ExitReason {
        let (worker, job_id, epoch) = (
            self.name(actor),
            held.lease.job_id.clone(),
            held.lease.epoch,
        );
        let mut had_landed = |op| {
            self.world
                .jobs
                .get_mut(&held.id)
                .and_then(|job| job.unacknowledged.take_if(|known| *known == (epoch, op)))
                .is_some()
        };
        let (event, reason) = match ending {
            Ending::Committed(Op::Fail) => (
                EventKind::AttemptFailed {
                    worker,
                    job_id,
                    epoch,
                },
                ExitReason::Failed,
            ),
            Ending::Committed(_) => (
                EventKind::JobCompleted {
                    worker,
                    job_id,
                    epoch,
                },
                ExitReason::Success,
            ),
            Ending::Refused(op) if had_landed(op) => (
                EventKind::AlreadyDone { worker, job_id },
                if op == Op::Fail {
                    ExitReason::Failed
                } else {
                    ExitReason::Success
                },
            ),
            Ending::Refused(op) => {
                let (current_token, reason) = self.why_refused(held);
                let blocked = Blocked {
                    worker,
                    job_id,
                    stale_token: held.lease.token.clone(),
                    current_token,
                    reason,
                    op: Some(op),
                };
                (
                    EventKind::StaleWriteBlocked(blocked.into()),
                    ExitReason::Stale,
                )
            }
            Ending::Abandoned(why) => (
                EventKind::EpochAbandoned {
                    worker,
                    job_id,
                    why: why.into(),
                },
                ExitReason::Abandoned,
            ),
        };
        self.world.emit(event);
        reason
    }

    /// Read off the job's row, since a gate that matches no row does not say which test failed.
    fn why_refused(&self, held: &Held) -> (Option<crate::model::Token>, BlockReason) {
        let Some(job) = self.world.jobs.get(&held.id) else {
            return (None, BlockReason::Other);
        };
        let current = job
            .row
            .as_ref()
            .and_then(|row| row.token.clone())
            .or_else(|| job.token.clone());
        let has_expired = job
            .row
            .as_ref()
            .and_then(|row| row.expires)
            .is_some_and(|expires| expires <= self.world.now);
        let reason = match job.state() {
            _ if held.lease.token.is_some() && current != held.lease.token => {
                BlockReason::TokenMismatch
            }
            state if has_expired && !state.has_ended() => BlockReason::LeaseExpired,
            JobState::Running => BlockReason::Other,
            _ => BlockReason::NotRunning,
        };
        (current, reason)
    }

    fn end_errand(&mut self, helper: ActorId, ended: Progress, own: Option<&Held>) {
        let design = self.scenario.design.clone();
        let Role::Helper { duty, errands } = &mut self.world[helper].role else {
            return;
        };
        let (
            duty,
            Some(QueuedOperation {
                operation, order, ..
            }),
        ) = (*duty, errands.pop_front())
        else {
            return;
        };
        if let Some(mut rest) = order.filter(|order| order.count > 1) {
            rest.count -= 1;
            let operation = Operation::new(
                Op::Enqueue,
                design.shared_steps(Op::Enqueue),
                Scope::default(),
                false,
            );
            errands.push_front(QueuedOperation {
                operation,
                order: Some(rest),
                epoch: None,
            });
        }
        if let (Duty::Heartbeat { worker, .. }, Some(own)) = (duty, own) {
            match ended {
                Progress::Done(scopes) => scopes
                    .iter()
                    .for_each(|scope| self.renewed(helper, worker, own, scope)),
                Progress::Refused => {
                    self.conclude_write(helper, own, Ending::Refused(Op::Renew));
                    self.world[worker]
                        .held
                        .iter_mut()
                        .filter(|held| held.id == own.id)
                        .for_each(|held| held.renewable = false);
                }
                _ => {}
            }
        }
        if self.world[helper].is_idle() {
            self.schedule_pass(helper);
            self.world[helper].quiet =
                !operation.has_touched_rows() || self.world.recovery.is_some();
        }
    }

    fn renewed(&mut self, heartbeat: ActorId, worker: ActorId, own: &Held, scope: &Scope) {
        let (design, token) = (
            self.scenario.design.clone(),
            scope.get("token").and_then(Value::as_token),
        );
        let Some(job) = self.world.jobs.get_mut(&own.id) else {
            return;
        };
        if job.epoch == own.lease.epoch {
            job.token.clone_from(&token);
        }
        job.unacknowledged.take_if(|(_, op)| *op == Op::Renew);
        let lease = Lease {
            token,
            expires_ms: job.row.as_ref().and_then(|row| row.expires),
            ..own.lease.clone()
        };
        let assumed_until = self.world.now + self.world[worker].params.lease;
        let actor = &mut self.world[worker];
        // The worker may have moved on to a later epoch of the same job while this was under way.
        if let Some(held) = actor
            .held
            .iter_mut()
            .find(|held| held.id == own.id && held.lease.epoch == lease.epoch)
        {
            (held.lease, held.assumed_until) = (lease.clone(), assumed_until);
            if let Role::Worker { machine, .. } = &mut actor.role {
                machine.renewed(&design, scope);
            }
        }
        self.world.emit(EventKind::LeaseRenewed(
            Lease {
                worker: self.name(heartbeat),
                ..lease
            }
            .into(),
        ));
    }

    pub(super) fn schedule_pass(&mut self, helper: ActorId) {
        if let Some(Duty::Heartbeat { every, .. } | Duty::Reaper { every }) =
            self.world[helper].duty()
            && self.world[helper].is_idle()
        {
            self.world[helper].wake = self.world.now
                + if every > Millis::ZERO {
                    every
                } else {
                    self.scenario.lease()
                };
        }
    }
}
