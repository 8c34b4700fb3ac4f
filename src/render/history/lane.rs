//! A `Lane` is one actor's row of the timeline: what the actor believed and what it did, over time.
//!
//! `History` passes each of the actor's events to `Lane::apply`. The lane keeps *phases*, which are
//! stretches of time such as "paused while holding job 1", and *marks*, which are instants such as a
//! claim.
//!
//! A lane follows what the actor was told, and not what the database holds. A paused worker keeps its
//! lease here after another worker has taken the job, and that difference is what the timeline is meant
//! to show.

use std::sync::Arc;

use lean_string::LeanString;

use super::track::{Entry, Moment, Track};
use crate::format::trace::{Condition, Event, EventKind, ExitReason, JobChange, Lease};
use crate::model::{ActorName, JobId, Millis, Op};

/// The most events that one commit produces: its row changes, their violations and its outcome. A mark
/// within this many events of a `Harm`, at the same time, is taken to come from the same write.
const MAX_EVENTS_PER_COMMIT: u32 = 4;

/// A stretch of a lane that looks the same throughout.
#[derive(Debug, Clone, Default)]
pub struct Phase {
    pub condition: Condition,
    /// The lease that the actor is working under, as the actor last heard of it.
    pub lease: Option<Arc<Lease>>,
    pub detail: Option<Arc<Detail>>,
    /// The single operation that a producer, a task's actor or an additional reaper runs. `None` for a
    /// worker.
    pub runs: Option<Op>,
}

#[derive(Debug)]
pub struct Detail {
    /// The point in its code at which the actor stands, such as `complete.write`.
    pub at: Option<LeanString>,
    /// The actor whose lock it is waiting for.
    pub blocked_by: Option<ActorName>,
}

/// Something that happened at one instant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Claim,
    Renewal,
    Commit,
    Step,
    /// The outside service acted on a call.
    Delivery,
    /// The outside service received a call, and did not act on it.
    Deduplicated,
    Failure,
    /// The reply was lost, so the worker cannot know whether its statement committed.
    OutcomeUnknown,
    AlreadyDone,
    Death,
    /// A stale worker's write was refused, as it should be.
    Blocked,
    /// A write by the job's current owner was refused.
    Refused,
    /// A guarantee broke here.
    Harm,
}

impl Mark {
    pub const PRIORITIES: usize = 6;

    pub fn of(kind: &EventKind) -> Option<Self> {
        Some(match kind {
            EventKind::LeaseAcquired(_) => Self::Claim,
            EventKind::LeaseRenewed(_) => Self::Renewal,
            EventKind::JobCompleted { .. } => Self::Commit,
            EventKind::Step(step) if !step.op.is_claim() && !step.op.is_write() => Self::Step,
            EventKind::Delivered { accepted: true, .. } => Self::Delivery,
            EventKind::Delivered {
                accepted: false, ..
            } => Self::Deduplicated,
            EventKind::AttemptFailed { .. }
            | EventKind::EpochAbandoned { .. }
            | EventKind::TimedOut { .. } => Self::Failure,
            EventKind::ReplyLost { .. } => Self::OutcomeUnknown,
            EventKind::AlreadyDone { .. } => Self::AlreadyDone,
            EventKind::WorkerExit {
                reason: ExitReason::Killed,
                ..
            } => Self::Death,
            EventKind::StaleWriteBlocked(blocked) if blocked.rightful => Self::Refused,
            EventKind::StaleWriteBlocked(_) => Self::Blocked,
            _ => return None,
        })
    }

    pub fn sign(self) -> char {
        match self {
            Self::Claim => '1',
            Self::Renewal => '↻',
            Self::Commit => '●',
            Self::Step => '»',
            Self::Delivery => '◆',
            Self::Deduplicated => '◇',
            Self::Failure => 'f',
            Self::OutcomeUnknown => '?',
            Self::AlreadyDone => '○',
            Self::Death => '†',
            Self::Blocked => '⊘',
            Self::Refused => '!',
            Self::Harm => '✗',
        }
    }

    /// Where marks crowd, those of higher priority stay.
    pub fn priority(self) -> usize {
        match self {
            Self::Harm => 5,
            Self::Blocked | Self::Refused => 4,
            Self::Death | Self::OutcomeUnknown => 3,
            Self::Claim => 2,
            Self::Commit
            | Self::Failure
            | Self::AlreadyDone
            | Self::Delivery
            | Self::Deduplicated => 1,
            Self::Renewal | Self::Step => 0,
        }
    }
}

#[derive(Debug, Default)]
pub struct Lane {
    pub name: ActorName,
    /// The moment at which the actor first appears.
    pub born: Moment,
    /// What it sends as `:worker`, if that is not its own name.
    pub alias: Option<String>,
    pub phases: Track<Phase>,
    /// The marks, in one track for each priority.
    pub marks: [Track<Mark>; Mark::PRIORITIES],
    /// The leases that ran out while the actor held them, each at the time of its expiry. One that runs
    /// out in the latest phase is added only when the next phase begins; see [`Self::lease_ending`].
    ended_leases: Track<Arc<Lease>>,
    pub steps: Track<()>,
    /// The lines that a real worker printed.
    pub output: Track<()>,
    current: Phase,
    /// The leases that the worker holds. A batch is worked in order, so the first is the current one.
    held: Vec<Arc<Lease>>,
}

/// Adds a mark, unless it is a `Harm` or a `Commit` from a write that already has a `Harm`. A write that
/// broke several guarantees thus gets one cross, and no sign of success.
pub fn add_mark(marks: &mut [Track<Mark>; Mark::PRIORITIES], at: Moment, t: Millis, mark: Mark) {
    let follows_harm = marks[Mark::Harm.priority()]
        .all()
        .last()
        .is_some_and(|harm| harm.t == t && at.0 - harm.at.0 <= MAX_EVENTS_PER_COMMIT);
    if !(follows_harm && matches!(mark, Mark::Harm | Mark::Commit)) {
        marks[mark.priority()].push(at, t, mark);
    }
}

/// The end of the lease that is held in this phase, unless it had passed when the phase began.
fn lease_end(phase: &Entry<Phase>) -> Option<(Millis, &Arc<Lease>)> {
    let lease = phase.value.lease.as_ref()?;
    Some((lease.expires_ms.filter(|end| *end >= phase.t)?, lease))
}

impl Lane {
    pub fn new(name: ActorName, born: Moment, t: Millis) -> Self {
        let mut lane = Self {
            name,
            born,
            ..Self::default()
        };
        lane.phases.push(born, t, Phase::default());
        lane
    }

    pub fn mark(&mut self, at: Moment, t: Millis, mark: Mark) {
        add_mark(&mut self.marks, at, t, mark);
    }

    /// Updates the lane for one of its actor's events.
    ///
    /// With `exclusive`, a new claim replaces every lease that the actor held. That is for other
    /// programs' logs, which do not record when a worker gives up a job.
    pub fn apply(&mut self, at: Moment, event: &Event, exclusive: bool) {
        match &event.kind {
            EventKind::Step(_) => return self.steps.push(at, event.t, ()),
            EventKind::WorkerSpawned { runs, .. } => {
                self.current = Phase {
                    runs: *runs,
                    ..Phase::default()
                };
            }
            EventKind::WorkerState {
                state,
                at,
                blocked_by,
                ..
            } => {
                let detail = (at.is_some() || blocked_by.is_some()).then(|| Detail {
                    at: at.clone(),
                    blocked_by: blocked_by.clone(),
                });
                self.current.condition = *state;
                self.current.detail = detail.map(Arc::new);
            }
            EventKind::WorkerExit { reason, .. } => {
                let condition = if *reason == ExitReason::Killed {
                    Condition::Dead
                } else {
                    Condition::Left
                };
                self.current = Phase {
                    condition,
                    runs: self.current.runs,
                    ..Phase::default()
                };
                self.held.clear();
            }
            EventKind::LeaseAcquired(lease) => {
                self.held
                    .retain(|held| !exclusive && held.job_id != lease.job_id);
                if exclusive {
                    self.current.condition = Condition::Healthy;
                }
                if !matches!(self.current.condition, Condition::Dead | Condition::Left) {
                    self.held.push(lease.clone());
                }
            }
            EventKind::LeaseRenewed(lease) => match self
                .held
                .iter_mut()
                .find(|held| held.job_id == lease.job_id)
            {
                Some(held) => *held = lease.clone(),
                None => return,
            },
            EventKind::ReplyLost { op, .. } if op.is_claim() => self.held.clear(),
            EventKind::StaleWriteBlocked(blocked) if blocked.op != Some(Op::Renew) => {
                self.release(&blocked.job_id)
            }
            EventKind::JobCompleted { job_id, .. }
            | EventKind::AttemptFailed { job_id, .. }
            | EventKind::AlreadyDone { job_id, .. }
            | EventKind::EpochAbandoned { job_id, .. } => self.release(job_id),
            _ => return,
        }

        self.begin_phase(at, event.t);
    }

    fn begin_phase(&mut self, at: Moment, t: Millis) {
        let ended = self.phases.all().last().and_then(lease_end);
        if let Some((end, lease)) = ended.filter(|(end, _)| *end <= t) {
            self.ended_leases.push(at, end, lease.clone());
        }

        self.current.lease = self.held.first().cloned();
        self.phases.push(at, t, self.current.clone());
    }

    /// A lease that ran out between `from` and `to` while the worker held it, or that will do so if
    /// nothing changes after `moment`. A lease that was renewed or given up in time is not returned.
    pub fn lease_ending(&self, moment: Moment, from: Millis, to: Millis) -> Option<&Lease> {
        let past = self.ended_leases.between(moment, from, to).last();
        let latest = self.phases.latest(moment).and_then(lease_end);

        latest
            .filter(|(end, _)| (from..to).contains(end))
            .map(|(_, lease)| &**lease)
            .or(past.map(|entry| &*entry.value))
    }

    /// Moves the expiry of a held lease after the worker's `beat` has changed the job's row. It does
    /// nothing if the row has another token than the worker's.
    pub fn extend_lease(&mut self, at: Moment, t: Millis, change: &JobChange) {
        let is_same =
            |held: &&mut Arc<Lease>| held.job_id == change.job_id && held.token == change.token;
        let Some(held) = self.held.iter_mut().find(is_same) else {
            return;
        };

        Arc::make_mut(held).expires_ms = change.expires_ms;
        self.begin_phase(at, t);
    }

    fn release(&mut self, job: &JobId) {
        self.held.retain(|held| held.job_id != *job);
    }

    pub fn phase(&self, moment: Moment) -> Option<&Phase> {
        self.phases.latest(moment).map(|entry| &entry.value)
    }

    /// The single operation that the actor was last started for. `None` for a worker, which runs several.
    pub fn runs(&self) -> Option<Op> {
        self.current.runs
    }

    /// Its name, and what it runs unless the name says so: "P (enqueue)", "scheduler2".
    pub fn title(&self) -> String {
        match self.runs() {
            Some(op) if !self.name.starts_with(op.as_str()) => format!("{} ({op})", self.name),
            _ => match &self.alias {
                Some(alias) => format!("{} (as {alias})", self.name),
                None => self.name.to_string(),
            },
        }
    }

    /// Whether the actor was started for a single operation, and has finished and left.
    pub fn is_done(&self, moment: Moment) -> bool {
        self.phase(moment)
            .is_some_and(|phase| phase.runs.is_some() && phase.condition == Condition::Left)
    }

    /// Whether this is a reaper with no recorded step and no fault so far. Such a lane is hidden.
    pub fn is_idle_reaper(&self, moment: Moment) -> bool {
        let mut phases = self.phases.until(moment).iter();

        self.name == ActorName::REAPER
            && self.steps.count(moment) == 0
            && phases.all(|phase| phase.value.condition == Condition::Healthy)
    }

    pub fn forget(&mut self, moment: Moment) {
        self.phases.forget(moment);
        self.ended_leases.forget(moment);
        self.steps.forget(moment);
        self.output.forget(moment);
        self.marks.iter_mut().for_each(|marks| marks.forget(moment));
    }
}
