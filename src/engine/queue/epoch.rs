//! An epoch is one worker's hold on one job, from a claim to the next claim. This file has the
//! worker's view of it, and attributes changes to epochs.

use crate::engine::worker::Operation;
use crate::format::trace::{Author, Lease};
use crate::model::{ActorName, JobId, Millis, Op};
use crate::postgres::QueueId;

#[derive(Debug, Clone, Hash)]
pub struct HeldEpoch {
    pub id: QueueId,
    pub lease: Lease,
    /// The end of the lease that the worker asked for. It is used if the design shows no expiry.
    pub assumed_until: Millis,
    /// False once a renewal was refused. The heartbeat then stops, but the work goes on.
    pub renewable: bool,
}

impl HeldEpoch {
    pub fn end(&self) -> Millis {
        self.lease.expires_ms.unwrap_or(self.assumed_until)
    }
}

/// A claim that has just taken a step.
pub struct Claim<'a> {
    pub worker: &'a ActorName,
    pub operation: &'a Operation,
    /// The length of lease that it asked for.
    pub lease: Millis,
    pub is_done: bool,
    pub in_transaction: bool,
}

/// The author of a change to the job `changed`. A renewal, completion or failure is attributed to `own`,
/// the epoch that it was sent for. A claim is attributed to the epoch in `held` that it began on that job.
pub fn author(
    worker: &ActorName,
    op: Op,
    own: Option<&HeldEpoch>,
    held: &[HeldEpoch],
    changed: &JobId,
) -> Author {
    let claimed = held
        .iter()
        .find(|held| op.is_claim() && held.lease.job_id == *changed);
    let lease = own.or(claimed).map(|held| &held.lease);

    Author {
        worker: Some(worker.clone()),
        op: Some(op),
        epoch: lease.map(|lease| lease.epoch),
        epoch_job_id: lease
            .map(|lease| lease.job_id.clone())
            .filter(|job| job != changed),
    }
}
