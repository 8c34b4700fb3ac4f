//! Epochs as their workers hold them, and the blame that follows from that.

use crate::engine::worker::Operation;
use crate::format::trace::{Author, Lease};
use crate::model::{ActorName, JobId, Millis, Op};
use crate::postgres::QueueId;

#[derive(Debug, Clone, Hash)]
pub struct HeldEpoch {
    pub id: QueueId,
    pub lease: Lease,
    /// Where the design shows no expiry, the lease that the worker asked for stands in.
    pub assumed_until: Millis,
    /// A heartbeat that was refused does not ask again. The work goes on: stopping it is best effort.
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

/// A write speaks for its `own` epoch; a claim for the epoch that it began on the changed job.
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
