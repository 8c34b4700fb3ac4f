//! One entry of a run's log: a statement or outside call that an actor sent, and the state at that time.
//!
//! `log.rs` writes the entries. From them the search in `explore/programs` decides where to try a fault,
//! and which two statements to try in the other order. It reads nothing else of a run for that.

use std::sync::Arc;

use super::footprint::Footprint;
use crate::format::scenario::Point;
use crate::model::{ActorName, Millis, Op, Stop};
use crate::postgres::program::LinkId;
use crate::util::digest::Digest;

/// A statement, or a call to the outside service.
#[derive(Debug, Clone)]
pub struct Sent {
    pub actor: ActorName,
    /// What a producer, a task or a reaper runs. `None` for a worker.
    pub runs: Option<Op>,
    /// `None` for a call to the outside service.
    pub connection: Option<LinkId>,
    /// The name by which a script waits for it.
    pub point: Point,
    /// A digest of its text without its values. This is finer than `point`, which two statements share if
    /// they differ only in their `WHERE`.
    pub shape: Digest,
    /// Its text, or for a call its route.
    pub text: Arc<str>,
    pub time: Millis,
    /// This is the second entry of a statement that was stopped or had to wait. It marks where it finished.
    pub is_continuation: bool,
    /// A transaction was open on its connection when it was sent.
    pub is_in_transaction: bool,
    /// Workers also send it before they have any job, as they do their polls.
    pub is_routine: bool,
    /// Its sender has a timer or another connection, and so could act while this is under way.
    pub can_be_overtaken: bool,
    pub before: StateBefore,
    pub answer: Answer,
    /// Unknown for a statement that never finished.
    pub footprint: Footprint,
    /// The part of `footprint` that comes before the first of its `stops`.
    pub reads_before_write: Footprint,
    /// The points inside it at which it can be stopped.
    pub stops: Vec<Stop>,
    pub ends_transaction: bool,
    pub transaction: Transaction,
    /// Its sender then ended by itself, without another sleep.
    pub is_followed_by_exit: bool,
}

/// The queue and the sender, just before an operation.
#[derive(Debug, Clone, Copy, Default)]
pub struct StateBefore {
    /// A digest of the state, epoch and effects of each job.
    pub jobs: Digest,
    /// How many jobs the queue has had.
    pub job_count: u32,
    /// When a lease last ended or a job fell due.
    pub last_deadline: Millis,
    /// Some job is running under a lease that has ended.
    pub has_expired_lease: bool,
    /// How many workers are alive and have not been told to stop. Stalled ones count.
    pub workers: usize,
    /// How many jobs the sender believes that it holds, and when the first of their leases ends.
    pub jobs_held: usize,
    pub lease_end: Option<Millis>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Answer {
    pub rows: u64,
    pub has_failed: bool,
    /// A digest of the statement's text, its values and its first row.
    pub details: Digest,
}

/// What came of the whole transaction that a statement was part of.
#[derive(Debug, Clone, Copy, Default)]
pub struct Transaction {
    /// It wrote or locked a row.
    pub has_written: bool,
    pub adds_effect: bool,
    /// What it did to a job, if anything.
    pub op: Option<Op>,
}

impl Sent {
    /// An entry for an operation of which nothing more is known yet.
    pub fn new(actor: ActorName, point: Point, time: Millis) -> Self {
        Self {
            actor,
            runs: None,
            connection: None,
            point,
            shape: Digest::default(),
            text: Arc::default(),
            time,
            is_continuation: false,
            is_in_transaction: false,
            is_routine: false,
            can_be_overtaken: false,
            before: StateBefore::default(),
            answer: Answer::default(),
            footprint: Footprint::UNKNOWN,
            reads_before_write: Footprint::UNKNOWN,
            stops: Vec::new(),
            ends_transaction: false,
            transaction: Transaction::default(),
            is_followed_by_exit: false,
        }
    }

    pub fn is_call(&self) -> bool {
        self.point == Point::Send
    }

    pub fn is_by_worker(&self) -> bool {
        self.runs.is_none()
    }

    pub fn commits_write(&self) -> bool {
        self.ends_transaction && self.transaction.has_written
    }

    /// Whether someone slept between `earlier` and this entry. Each commit takes a millisecond and only a
    /// sleep takes more, so a gap of 50 ms or more is taken for a sleep.
    pub fn follows_sleep_since(&self, earlier: &Self) -> bool {
        earlier.has_slept_by(self.time)
    }

    pub(super) fn has_slept_by(&self, time: Millis) -> bool {
        time - self.time >= Millis(50)
    }
}
