//! The events of a run. `docs/traces.md` describes each one.
//!
//! These types are the trace format: serde writes their names as they stand here, so renaming a variant
//! or a field breaks stored traces. A new field needs a default, so that older traces still open.
//!
//! Some events say what a worker was told, such as `LeaseAcquired` and `JobCompleted`. Others say what
//! the *observer*, the lab's own connection, found committed, such as `JobChanged` and
//! `EffectCommitted`. An *epoch* is one claim of one job, and an *effect* is a row of the design's
//! `effects` query, such as a payment. The *drain* ends each run: the faults stop, and the queue must
//! finish its jobs.

use std::sync::Arc;

use lean_string::LeanString;
use serde::{Deserialize, Serialize};

use super::call::{Delivery, Request};
use super::header::Header;
use super::step::StepRecord;
use crate::model::{
    ActorName, Epoch, Guarantee, Guarantees, JobId, JobState, Millis, Op, Stop, TimeScale, Token,
};

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    /// The database clock, from the start of the run.
    pub t: Millis,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum EventKind {
    RunStarted(Box<Header>),
    Command {
        text: String,
    },
    /// The last command was interrupted. `text` is a script line that does just the part that was
    /// played.
    CommandCut {
        text: String,
    },
    CommandIgnored {
        text: String,
        why: String,
    },
    /// A line such as `until A complete` ended without its actor reaching the point.
    BarrierMissed {
        text: String,
        why: String,
    },
    Caption {
        text: String,
        worker: Option<ActorName>,
    },
    /// A fault that was waiting for its point, or a random one from `chaos`, took effect.
    FaultFired {
        text: String,
        worker: Option<ActorName>,
    },
    /// A fault was waiting for a point that was never reached.
    FaultUnfired {
        text: String,
    },
    WorkerSpawned {
        worker: ActorName,
        /// The only operation that this actor runs, if it is a named producer, a task or an extra
        /// reaper.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        runs: Option<Op>,
    },
    WorkerState {
        worker: ActorName,
        state: Condition,
        at: Option<LeanString>,
        blocked_by: Option<ActorName>,
    },
    WorkerExit {
        worker: ActorName,
        #[serde(default)]
        reason: ExitReason,
    },
    JobEnqueued {
        job_id: JobId,
        queue_id: Option<LeanString>,
    },
    NothingEnqueued {
        key: Option<LeanString>,
    },
    Step(Box<StepRecord>),
    /// A statement is being held partway through. Its `step` event comes once it has finished.
    StatementStopped {
        worker: ActorName,
        /// The step: `claim`, `complete.write`.
        at: LeanString,
        before: Stop,
    },
    /// The drain moved the clock past polls that would have written. The skip itself may have let a
    /// lease expire, so this run cannot show that `progress` holds.
    PollsSkipped,
    LockWait {
        worker: ActorName,
        at: LeanString,
        blocked_by: Option<ActorName>,
    },
    Retry {
        worker: ActorName,
        op: Op,
        why: String,
    },
    TimedOut {
        worker: ActorName,
        setting: LeanString,
    },
    ReplyLost {
        worker: ActorName,
        op: Op,
        job_id: Option<JobId>,
    },
    /// The lab cannot tell what this commit did, for example because a table lock hid it from the
    /// observer.
    Unobserved {
        worker: ActorName,
        op: Op,
    },
    DatabaseCrashed,
    LeaseAcquired(Arc<Lease>),
    LeaseRenewed(Arc<Lease>),
    LeaseExpired {
        job_id: JobId,
        epoch: Epoch,
    },
    /// A lease ended before its expiry. This comes only from a real worker or another program's log.
    LeaseReleased {
        job_id: JobId,
        epoch: Epoch,
    },
    ExecutionStarted {
        worker: ActorName,
        job_id: JobId,
        token: Option<Token>,
    },
    Delivered {
        job_id: JobId,
        #[serde(default)]
        worker: ActorName,
        #[serde(default)]
        epoch: Epoch,
        accepted: bool,
        /// A real program's request.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<Box<Delivery>>,
    },
    /// A real program made a call that delivers no job, such as a `GET`.
    OutsideCalled {
        worker: ActorName,
        request: Box<Request>,
    },
    /// A real program called the outside service, and the lab cannot tell for which job.
    DeliveryUnplaced {
        worker: ActorName,
    },
    JobCompleted {
        worker: ActorName,
        job_id: JobId,
        epoch: Epoch,
    },
    AttemptFailed {
        worker: ActorName,
        job_id: JobId,
        epoch: Epoch,
    },
    /// The worker let go of the job without telling the database.
    EpochAbandoned {
        worker: ActorName,
        job_id: JobId,
        why: String,
    },
    StaleWriteBlocked(Box<Blocked>),
    /// The worker sent a completion again, and it was refused because the first one had committed.
    AlreadyDone {
        worker: ActorName,
        job_id: JobId,
    },
    JobChanged(Box<JobChange>),
    EffectCommitted(Box<Effect>),
    EffectRemoved(Box<Effect>),
    RuleChecked(Box<RuleResult>),
    DrainStarted,
    DrainFinished,
    /// Jobs remained, and the lab stopped waiting for the real workers before it could tell whether
    /// they were stuck.
    DrainAbandoned,
    /// A line that a real program printed.
    WorkerOutput {
        worker: ActorName,
        text: String,
    },
    GuaranteeBroken {
        guarantee: Guarantee,
        /// Empty for a rule.
        job_id: JobId,
        detail: String,
    },
    RunFinished {
        broken: Guarantees,
    },
    /// An event that this release does not know. Readers skip it.
    #[serde(other)]
    Unknown,
}

/// One claim of one job, with the token and the expiry that its worker was given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub worker: ActorName,
    pub job_id: JobId,
    pub epoch: Epoch,
    pub token: Option<Token>,
    /// The job was claimed by its id, instead of being picked by the queue.
    pub forced: bool,
    pub expires_ms: Option<Millis>,
}

/// A renewal, completion or failure report that the database refused.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Blocked {
    pub worker: ActorName,
    pub job_id: JobId,
    pub stale_token: Option<Token>,
    pub current_token: Option<Token>,
    pub reason: BlockReason,
    pub op: Option<Op>,
    /// The worker held the job's latest lease, which was still valid, so the write was not stale.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rightful: bool,
    /// The refused statement was not given the worker's token, so something else stopped it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub token_unsent: bool,
}

/// A job's row as the observer saw it after a change, and who made the change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobChange {
    pub job_id: JobId,
    pub state: JobState,
    pub owner: Option<LeanString>,
    pub expires_ms: Option<Millis>,
    pub token: Option<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_ms: Option<Millis>,
    /// The row has left the `jobs` query.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
    #[serde(flatten)]
    pub by: Author,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub job_id: JobId,
    #[serde(flatten)]
    pub by: Author,
}

/// What a rule's query returned: at the start, whenever that changes, and at the end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RuleResult {
    pub rule: Guarantee,
    /// The number of rows, or `None` if a table lock blocked the query.
    pub count: Option<u64>,
    /// The first few rows, each written like "entry_id = 1, times = 2".
    #[serde(default)]
    pub rows: Vec<String>,
    /// The rule counts rows or joins a table to itself, so a run with one job may be unable to break
    /// it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compares_rows: bool,
    #[serde(flatten)]
    pub by: Author,
}

/// Whose commit made a change. All fields are `None` if no commit did: the change came from time
/// passing or from a crash, or was first seen in the audit at the end of the run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Author {
    pub worker: Option<ActorName>,
    pub op: Option<Op>,
    pub epoch: Option<Epoch>,
    /// The job that `epoch` belongs to, where that is not the job that changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch_job_id: Option<JobId>,
}

/// What keeps an actor from running normally, if anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Paused,
    Delayed,
    Partitioned,
    Hung,
    Waiting,
    Dead,
    Left,
    #[default]
    #[serde(other)]
    Healthy,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitReason {
    Success,
    Stale,
    Killed,
    Stopped,
    Failed,
    Abandoned,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockReason {
    TokenMismatch,
    LeaseExpired,
    NotRunning,
    #[default]
    #[serde(other)]
    Other,
}

impl JobChange {
    /// "running, token 2, owner B, expires 4s".
    pub fn describe(&self) -> String {
        let mut fields = vec![self.state.to_string()];
        fields.extend(self.token.iter().map(|token| format!("token {token}")));
        fields.extend(self.owner.iter().map(|owner| format!("owner {owner}")));
        fields.extend(
            self.expires_ms
                .map(|end| format!("expires {}", end.stamp())),
        );
        fields.extend(self.gone.then(|| "no longer listed".into()));

        crate::util::text::list(fields)
    }
}

impl Blocked {
    pub fn fate(&self) -> &'static str {
        if self.rightful { "refused" } else { "blocked" }
    }
}

impl Event {
    /// Scales every time in the event, to match a run with another length of lease.
    pub fn rescale(&mut self, scale: TimeScale) {
        if scale.changes_nothing() {
            return;
        }
        let moved = |time: Option<Millis>| time.map(|time| scale.time(time));

        self.t = scale.time(self.t);
        match &mut self.kind {
            EventKind::LeaseAcquired(lease) | EventKind::LeaseRenewed(lease) => {
                Arc::make_mut(lease).expires_ms = moved(lease.expires_ms);
            }
            EventKind::JobChanged(change) => {
                change.expires_ms = moved(change.expires_ms);
                change.due_ms = moved(change.due_ms);
            }
            _ => {}
        }
    }
}

impl EventKind {
    /// Whether it says that a script line did not do what it was written to do.
    pub fn is_unplayed_line(&self) -> bool {
        matches!(
            self,
            Self::CommandIgnored { .. } | Self::BarrierMissed { .. }
        )
    }

    pub fn worker(&self) -> Option<&ActorName> {
        match self {
            Self::WorkerSpawned { worker, .. }
            | Self::WorkerState { worker, .. }
            | Self::WorkerExit { worker, .. }
            | Self::WorkerOutput { worker, .. }
            | Self::LockWait { worker, .. }
            | Self::StatementStopped { worker, .. }
            | Self::Retry { worker, .. }
            | Self::Unobserved { worker, .. }
            | Self::TimedOut { worker, .. }
            | Self::ReplyLost { worker, .. }
            | Self::ExecutionStarted { worker, .. }
            | Self::Delivered { worker, .. }
            | Self::OutsideCalled { worker, .. }
            | Self::DeliveryUnplaced { worker }
            | Self::JobCompleted { worker, .. }
            | Self::AttemptFailed { worker, .. }
            | Self::EpochAbandoned { worker, .. }
            | Self::AlreadyDone { worker, .. } => Some(worker),
            Self::FaultFired { worker, .. } => worker.as_ref(),
            Self::Step(step) => Some(&step.worker),
            Self::LeaseAcquired(lease) | Self::LeaseRenewed(lease) => Some(&lease.worker),
            Self::StaleWriteBlocked(blocked) => Some(&blocked.worker),
            _ => self.author()?.worker.as_ref(),
        }
    }

    pub fn job(&self) -> Option<&JobId> {
        match self {
            Self::JobEnqueued { job_id, .. }
            | Self::LeaseExpired { job_id, .. }
            | Self::LeaseReleased { job_id, .. }
            | Self::ExecutionStarted { job_id, .. }
            | Self::Delivered { job_id, .. }
            | Self::JobCompleted { job_id, .. }
            | Self::AttemptFailed { job_id, .. }
            | Self::EpochAbandoned { job_id, .. }
            | Self::AlreadyDone { job_id, .. } => Some(job_id),
            Self::GuaranteeBroken { job_id, .. } => Some(job_id).filter(|id| !id.is_empty()),
            Self::ReplyLost { job_id, .. } => job_id.as_ref(),
            Self::Step(step) => step.job_id.as_ref(),
            Self::LeaseAcquired(lease) | Self::LeaseRenewed(lease) => Some(&lease.job_id),
            Self::StaleWriteBlocked(blocked) => Some(&blocked.job_id),
            Self::JobChanged(change) => Some(&change.job_id),
            Self::EffectCommitted(effect) | Self::EffectRemoved(effect) => Some(&effect.job_id),
            _ => None,
        }
    }

    /// Whether a stale worker's write was refused, as opposed to one by the job's current holder.
    pub fn is_stale_write_blocked(&self) -> bool {
        matches!(self, Self::StaleWriteBlocked(blocked) if !blocked.rightful)
    }

    /// Who committed it, for the events that report what the observer saw.
    pub fn author(&self) -> Option<&Author> {
        match self {
            Self::JobChanged(change) => Some(&change.by),
            Self::EffectCommitted(effect) | Self::EffectRemoved(effect) => Some(&effect.by),
            Self::RuleChecked(result) => Some(&result.by),
            _ => None,
        }
    }

    /// Whether the event is about the queue and its workers, as opposed to the script that drives them.
    /// Two runs that differ only in how their commands were phrased have the same such events.
    pub fn is_story(&self) -> bool {
        !matches!(
            self,
            Self::RunStarted(_)
                | Self::Command { .. }
                | Self::CommandCut { .. }
                | Self::CommandIgnored { .. }
                | Self::BarrierMissed { .. }
                | Self::Caption { .. }
                | Self::FaultUnfired { .. }
                | Self::DrainStarted
                | Self::DrainFinished
                | Self::DrainAbandoned
                | Self::WorkerOutput { .. }
                | Self::RunFinished { .. }
                | Self::Unknown
        )
    }
}
