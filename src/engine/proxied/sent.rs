//! What a search is told of each statement of a run.

use super::points;
use crate::format::scenario::Point;
use crate::model::{ActorName, Millis, Op, Stop};
use crate::postgres::program::{AdvisoryLock, LinkId};
use crate::util::digest::Digest;

/// A statement, or a call to the outside service.
#[derive(Debug, Clone)]
pub struct Sent {
    pub actor: ActorName,
    /// The one operation of its actor, unless that is a worker.
    pub runs: Option<Op>,
    pub point: Point,
    pub shape: String,
    pub time: Millis,
    /// When a lease last ended or a job fell due.
    pub last_deadline: Millis,
    /// A digest of the state, epoch and effects of each job, before the statement.
    pub jobs: Digest,
    /// How many workers could run, its own among them.
    pub workers: usize,
    /// How many jobs the queue has had.
    pub job_count: u32,
    pub has_open_job: bool,
    /// Some job is running under a lease that has ended.
    pub has_expired_lease: bool,
    pub jobs_held: usize,
    /// When the first of their leases ends.
    pub lease_end: Option<Millis>,
    /// Workers also send it before they have any job, as they do their polls.
    pub is_routine: bool,
    /// `None` for a call to the outside service.
    pub connection: Option<LinkId>,
    /// A transaction was open on that connection when it was sent.
    pub is_in_transaction: bool,
    /// It is of a kind that meets rows, and it met some or failed.
    pub has_met_rows: bool,
    pub has_failed: bool,
    pub ends_transaction: bool,
    /// It can itself touch a table that the verdict reads.
    pub touches_queue: bool,
    pub stops: Vec<Stop>,
    pub advisory_lock: Option<AdvisoryLock>,
    pub transaction: Transaction,
}

/// What came of the whole transaction that a statement was part of.
#[derive(Debug, Clone, Copy, Default)]
pub struct Transaction {
    /// Some statement of it can touch a table that the verdict reads.
    pub touches_queue: bool,
    /// It wrote or locked a row.
    pub has_written: bool,
    pub adds_effect: bool,
    /// What it did to a job, if anything.
    pub op: Option<Op>,
}

impl Sent {
    pub fn is_commit(&self) -> bool {
        ["commit", "end"].contains(&self.shape.as_str())
    }

    pub fn is_read(&self) -> bool {
        self.shape.starts_with("select ")
    }

    pub fn takes_lock(&self) -> bool {
        self.advisory_lock
            .is_some_and(|lock| lock != AdvisoryLock::Release)
    }

    pub fn has_table(&self) -> bool {
        self.shape
            .split(' ')
            .any(|word| ["update", "into", "from"].contains(&word))
    }

    pub fn table(&self) -> &str {
        points::table(&self.shape)
    }
}
