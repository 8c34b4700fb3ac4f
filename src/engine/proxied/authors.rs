//! What a real worker's commit meant, read off the changes in `jobs` and `effects`.

use super::worker::{HeldLease, Stage, Worker};
use crate::check::journal::Journal;
use crate::engine::queue::{self, HeldEpoch, Job, Queue};
use crate::engine::worker::Ending;
use crate::format::trace::{Author, EventKind, JobChange};
use crate::model::{JobId, JobState, Millis, Op};

/// A transaction that has ended, with what the observer saw of it.
pub struct Commit<'a> {
    pub changes: Vec<EventKind>,
    /// The jobs that it changed, as they were before.
    pub before: &'a [Job],
    /// It holds some of the healthy run's completion.
    pub completes: bool,
    pub now: Millis,
}

impl Commit<'_> {
    /// What the worker did to one job.
    pub fn op_on(&self, job: &JobId, worker: &Worker) -> Op {
        let before = self.before.iter().find(|old| old.id == *job);
        let old = before.and_then(|old| old.row.as_ref());
        let new = self.row_of(job);
        let has_effect = self.changes.iter().any(
            |change| matches!(change, EventKind::EffectCommitted(effect) if effect.job_id == *job),
        );

        if let Some(new) = new.filter(|new| new.state == JobState::Running) {
            let is_taken = old.is_none_or(|old| {
                old.state != JobState::Running
                    || old.token != new.token
                    || new.owner.is_some() && old.owner != new.owner
            });
            if is_taken {
                return Op::Claim;
            }
        }

        // A library's rescue runs inside its workers too, and touches only leases that are over.
        let had_expired = old.is_some_and(|old| {
            old.state == JobState::Running && old.expires.is_none_or(|end| end <= self.now)
        });
        let own_lease = worker
            .epochs
            .iter()
            .find(|own_lease| own_lease.held.lease.job_id == *job);

        let is_superseded = own_lease
            .zip(before)
            .is_some_and(|(own_lease, before)| own_lease.held.lease.epoch < before.epoch);
        // No rescue has any business with a live lease, or with a job that has succeeded.
        let needs_no_rescue = old.is_some_and(|old| match old.state {
            JobState::Running => !had_expired,
            JobState::Succeeded => new.is_some_and(|new| new.state != old.state),
            _ => false,
        });

        match new.map(|new| new.state) {
            _ if has_effect || self.completes => Op::Complete,
            Some(JobState::Succeeded) if old.is_some_and(|old| !old.state.has_ended()) => {
                Op::Complete
            }
            _ if old.is_none() => Op::Enqueue,
            _ if own_lease.is_none() || new.is_some_and(|new| new.gone) => Op::Reap,
            Some(JobState::Running)
                if new.is_some_and(|new| new.expires_ms.is_some())
                    && old.and_then(|old| old.expires) != new.and_then(|new| new.expires_ms) =>
            {
                Op::Renew
            }
            // A worker that shuts down may give up its lease, and leave the job to a rescue.
            Some(JobState::Running)
                if !had_expired && new.is_some_and(|new| new.expires_ms.is_none()) =>
            {
                Op::Fail
            }
            Some(JobState::Running) => Op::Reap,
            _ if is_superseded && needs_no_rescue => Op::Fail,
            _ if had_expired
                || own_lease.is_some_and(|own_lease| own_lease.stage == Stage::Over) =>
            {
                Op::Reap
            }
            _ => Op::Fail,
        }
    }

    fn row_of(&self, job: &JobId) -> Option<&JobChange> {
        self.changes.iter().find_map(|change| match change {
            EventKind::JobChanged(change) if change.job_id == *job => Some(&**change),
            _ => None,
        })
    }

    /// Each changed job, with what was done to it.
    pub fn ops(&self, worker: &Worker) -> Vec<(JobId, Op)> {
        let mut ops: Vec<(JobId, Op)> = Vec::new();

        for job in self.changes.iter().filter_map(EventKind::job) {
            if ops.iter().all(|(known, _)| known != job) {
                ops.push((job.clone(), self.op_on(job, worker)));
            }
        }
        ops
    }

    /// Emits the epochs that its `ops` began, its changes, and how the worker's epochs ended.
    pub fn report(
        self,
        ops: Vec<(JobId, Op)>,
        worker: &mut Worker,
        queue: &mut Queue,
        journal: &mut Journal,
        lease: Millis,
    ) {
        for (job, _) in ops.iter().filter(|(_, op)| *op == Op::Claim) {
            if let Some(held) = queue.begin_seen_epoch(journal, job, &worker.name, lease) {
                worker
                    .epochs
                    .retain(|own_lease| own_lease.held.id != held.id);
                worker.epochs.push(HeldLease {
                    held,
                    stage: Stage::Working,
                });
            }
        }

        let held: Vec<HeldEpoch> = worker
            .epochs
            .iter()
            .map(|own_lease| own_lease.held.clone())
            .collect();
        let author = |job: &JobId| -> Author {
            let op = ops
                .iter()
                .find(|(known, _)| known == job)
                .map_or(Op::Reap, |(_, op)| *op);
            let own = held
                .iter()
                .find(|held| op.is_write() && held.lease.job_id == *job);
            queue::author(&worker.name, op, own, &held, job)
        };
        let states: Vec<_> = ops
            .iter()
            .map(|(job, _)| self.row_of(job).map(|row| (row.state, row.gone)))
            .collect();
        queue.report(journal, self.changes, author);

        for ((job, op), state) in ops.into_iter().zip(states) {
            if let Some(own_lease) = worker
                .epochs
                .iter_mut()
                .find(|own_lease| own_lease.held.lease.job_id == job)
            {
                conclude(own_lease, op, state, queue, journal);
            }
        }
    }
}

fn conclude(
    own_lease: &mut HeldLease,
    op: Op,
    state_and_gone: Option<(JobState, bool)>,
    queue: &mut Queue,
    journal: &mut Journal,
) {
    let held = &own_lease.held;
    let worker = held.lease.worker.clone();

    match (op, state_and_gone) {
        (Op::Claim, _) => journal.emit(EventKind::ExecutionStarted {
            worker,
            job_id: held.lease.job_id.clone(),
            token: held.lease.token.clone(),
        }),
        (Op::Renew, _) => {
            let expires_ms = queue.jobs.get(&held.id).and_then(Job::expires);
            own_lease.held.lease.expires_ms = expires_ms;
            journal.emit(EventKind::LeaseRenewed(own_lease.held.lease.clone().into()));
        }
        (Op::Complete | Op::Fail, Some((state, _))) if state != JobState::Running => {
            queue.conclude_write(journal, worker, held, Ending::Committed(op));
            own_lease.stage = Stage::Over;
        }
        // It may have been the library's rescue, or this superseded worker's report of a failure.
        // Long after, a row that leaves the table has only been pruned.
        (Op::Reap, Some((_, is_gone)))
            if queue.is_superseded(held) && !(is_gone && own_lease.stage == Stage::Over) =>
        {
            journal.emit(EventKind::Unobserved {
                worker,
                op: Op::Fail,
            });
        }
        _ => {}
    }
}

/// The healthy run's completion has changed nothing.
pub fn report_refusal(worker: &mut Worker, queue: &mut Queue, journal: &mut Journal) {
    let now = journal.now;
    let mut open = worker
        .epochs
        .iter_mut()
        .filter(|own_lease| own_lease.stage != Stage::Over);

    if let Some(own_lease) = open.find(|own_lease| queue.is_stale(&own_lease.held, now)) {
        queue.conclude_write(
            journal,
            worker.name.clone(),
            &own_lease.held,
            Ending::Refused(Op::Complete),
        );
        own_lease.stage = Stage::Over;
    }
}
