//! Decides which guarantees a run has tested: those that some event could have broken.
//!
//! A run in which one worker finishes one job breaks nothing, but says nothing about stale writes
//! either. `no_stale_write` counts as tested only once a worker has tried to write to a job that was
//! claimed again. The `Checker` calls `Coverage::observe` with each event, before it updates its facts.
//! Coverage only separates "held" from "untested", and never decides whether a guarantee broke.

use std::collections::BTreeMap;

use super::facts::JobFacts;
use super::rules;
use crate::format::trace::{Blocked, Event, EventKind, Lease, StepRecord};
use crate::model::Guarantee::{self, *};
use crate::model::{Epoch, JobId, JobState, Millis, Op, Token};

type Jobs = BTreeMap<JobId, JobFacts>;

#[derive(Debug, Clone, Default)]
pub struct Coverage {
    /// The last commit whose reply was lost, which its worker will send again.
    unanswered: Option<(JobId, Op)>,
    has_seen_work: bool,
    /// A second job was submitted, and the queue turned it away.
    pub has_seen_duplicate: bool,
    /// Some job was taken from its holder, by another claim or by a rescue.
    pub has_seen_takeover: bool,
}

impl Coverage {
    /// The guarantees that `event` tests, given the jobs as they were before it.
    pub fn observe(&mut self, event: &Event, jobs: &Jobs) -> &'static [Guarantee] {
        self.has_seen_work |=
            matches!(event.kind, EventKind::Step(_) | EventKind::LeaseAcquired(_));

        self.has_seen_duplicate |= matches!(event.kind, EventKind::NothingEnqueued { .. });

        let job = || jobs.get(event.kind.job()?);
        self.has_seen_takeover |= match &event.kind {
            EventKind::LeaseAcquired(_) => job().is_some_and(JobFacts::is_held),
            EventKind::JobChanged(change) => {
                let is_rescue = matches!(change.by.op, Some(Op::Reap | Op::Start | Op::Task(_)));
                is_rescue
                    && change.state != JobState::Running
                    && job().is_some_and(JobFacts::is_held)
            }
            _ => false,
        };
        let is_superseded =
            |epoch| job().is_some_and(|job| rules::breaks_no_stale_write(epoch, job.epoch));

        match &event.kind {
            EventKind::LeaseAcquired(claim) => job().map_or(&[], |job| tested_by_claim(claim, job)),
            EventKind::Step(step) if meets_live_lease(step, event.t, jobs) => &[ExclusiveLease],
            EventKind::Step(step)
                if step.op.is_write()
                    && job()
                        .and_then(|job| job.state)
                        .is_some_and(JobState::has_ended) =>
            {
                &[StaysEnded]
            }

            EventKind::StaleWriteBlocked(blocked)
                if job().is_some_and(|job| was_superseded(blocked, job)) =>
            {
                &[NoStaleWrite]
            }
            EventKind::LeaseRenewed(lease) if is_superseded(lease.epoch) => &[NoStaleWrite],
            EventKind::JobCompleted { epoch, .. } | EventKind::AttemptFailed { epoch, .. }
                if is_superseded(*epoch) =>
            {
                &[NoStaleWrite]
            }

            EventKind::ReplyLost { op, job_id, .. } => {
                self.unanswered = job_id.clone().map(|id| (id, *op));
                &[]
            }
            EventKind::JobCompleted { job_id, .. } if self.repeats(job_id, Op::Complete) => {
                &[SingleEffect]
            }
            EventKind::AlreadyDone { job_id, .. } if !self.repeats(job_id, Op::Fail) => {
                &[SingleEffect]
            }

            EventKind::DrainFinished if jobs.values().any(|job| job.state.is_some()) => {
                &[NoLostJob, Progress]
            }
            _ => &[],
        }
    }

    /// Whether anything has happened that could have made a rule false.
    pub fn has_seen_work(&self) -> bool {
        self.has_seen_work
    }

    /// Whether the last lost reply was that of `op` on this job, so that its worker is sending it
    /// again.
    fn repeats(&self, job: &JobId, op: Op) -> bool {
        matches!(&self.unanswered, Some((id, lost)) if id == job && *lost == op)
    }
}

/// The guarantees that a claim tests. A job's first claim tests none, as it has no rival.
fn tested_by_claim(claim: &Lease, job: &JobFacts) -> &'static [Guarantee] {
    if job.epoch == Epoch::default() {
        return &[];
    }

    match (&claim.token, job.highest_token) {
        (Some(Token::Number(_)), Some(_)) => {
            &[ExclusiveLease, SingleEffect, SingleDelivery, RisingToken]
        }
        _ => &[ExclusiveLease, SingleEffect, SingleDelivery],
    }
}

/// Whether a claim came away empty while someone else's lease was valid.
fn meets_live_lease(step: &StepRecord, now: Millis, jobs: &Jobs) -> bool {
    let is_live = |job: &JobFacts| {
        job.holder != step.worker && job.valid_until.is_some_and(|until| now < until)
    };

    step.op.is_claim() && step.refused && !step.is_error() && jobs.values().any(is_live)
}

/// Whether the refused writer's job had been claimed again. A write that was refused only because its
/// lease had ended was not stale, and so does not test `no_stale_write`.
fn was_superseded(blocked: &Blocked, job: &JobFacts) -> bool {
    let has_old_token = blocked.stale_token != blocked.current_token;
    let has_other_holder = blocked.worker.worker() != job.holder;

    job.epoch > Epoch(1) && (has_other_holder || has_old_token && blocked.stale_token.is_some())
}
