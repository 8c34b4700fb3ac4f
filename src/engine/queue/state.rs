//! `Queue`: the jobs as the observer has seen them, and the events that describe each epoch's life.
//!
//! An epoch begins with `begin_epochs` for a simulated claim, or `begin_seen_epoch` for a real program's.
//! `conclude_write` reports how its write ended. An epoch is *stale* once its job has been claimed again or
//! its lease has run out.

use std::collections::BTreeSet;

use super::coverage::Coverage;
use super::drain::Drain;
use super::epoch::{Claim, HeldEpoch};
use super::jobs::Jobs;
use super::order::EnqueueRequest;
use super::rules::RuleResults;
use crate::check::journal::Journal;
use crate::engine::worker::Ending;
use crate::format::trace::{Author, BlockReason, Blocked, EventKind, ExitReason, Lease};
use crate::model::value::{Timestamp, Value};
use crate::model::{ActorName, JobId, JobState, Millis, Op, Scope, Token};
use crate::postgres::{Observation, QueueId};

/// How many jobs end between two vacuums.
const VACUUM_EVERY: usize = 1000;
/// Below this many jobs, a stale query plan costs too little to be worth a vacuum.
const FEW_JOBS: usize = 128;

#[derive(Debug, Clone, Default)]
pub struct Queue {
    /// The database's time at the start of the run.
    pub origin: Timestamp,
    pub jobs: Jobs,
    pub rules: RuleResults,
    pub coverage: Coverage,
    /// Present once the faults have stopped.
    pub drain: Option<Drain>,
    /// When the observer last looked.
    pub observed_at: Option<Millis>,
    /// How many jobs had ended when dead rows were last cleared.
    vacuumed_at: usize,
    /// How many jobs there were at the last vacuum.
    planned_for: usize,
}

impl Queue {
    pub fn new(origin: Timestamp) -> Self {
        Self {
            origin,
            ..Self::default()
        }
    }

    /// Merges an observation of the jobs in `scope`, or of all jobs, and returns the differences.
    /// New jobs are attributed to `order`.
    pub fn absorb(
        &mut self,
        seen: &Observation,
        now: Millis,
        scope: Option<&BTreeSet<QueueId>>,
        order: Option<&EnqueueRequest>,
    ) -> Vec<EventKind> {
        self.coverage
            .note_observation(seen.jobs.is_some(), seen.effects.is_some());
        self.observed_at = Some(now);
        self.jobs.absorb(seen, scope, self.origin, now, order)
    }

    /// Emits `changes`, each with its `author`. If they include commits that a table lock had hidden, the
    /// jobs and effects get no author, since an earlier commit may have changed them.
    pub fn report(
        &self,
        journal: &mut Journal,
        mut changes: Vec<EventKind>,
        author: impl Fn(&JobId) -> Author,
    ) {
        for change in &mut changes {
            match change {
                EventKind::JobChanged(change) if !self.coverage.jobs.is_catching_up => {
                    change.by = author(&change.job_id);
                }
                EventKind::EffectCommitted(effect) | EventKind::EffectRemoved(effect)
                    if !self.coverage.effects.is_catching_up =>
                {
                    effect.by = author(&effect.job_id);
                }
                EventKind::RuleChecked(result) => {
                    let Author { worker, op, .. } = author(&JobId::default());
                    result.by = Author {
                        worker,
                        op,
                        ..Author::default()
                    };
                }
                _ => {}
            }
        }

        journal.emit_together(changes);
    }

    /// Reports the leases that end after the journal's time, and by `to`.
    pub fn expire_leases(&self, journal: &mut Journal, to: Millis) {
        let ends = self
            .jobs
            .running()
            .filter_map(|job| Some((job.expires()?, job)));
        let mut ends: Vec<_> = ends
            .filter(|(expires, _)| journal.now < *expires && *expires <= to)
            .collect();
        ends.sort_by_key(|(expires, _)| *expires);

        for (expires, job) in ends {
            journal.emit_at(
                expires,
                EventKind::LeaseExpired {
                    job_id: job.id.clone(),
                    epoch: job.epoch,
                },
            );
        }
    }

    /// Whether a vacuum is due: many jobs have ended since the last one, or the table has doubled,
    /// so that PostgreSQL's cached plans may scan all of it. A true answer resets the counters.
    pub fn take_due_vacuum(&mut self) -> bool {
        let ended = self.jobs.all().len() - self.jobs.open_count();
        let has_doubled = self.jobs.all().len() >= (self.planned_for * 2).max(FEW_JOBS);
        let is_due = has_doubled || ended >= self.vacuumed_at + VACUUM_EVERY;

        if is_due {
            self.planned_for = self.jobs.all().len();
            self.vacuumed_at = ended;
        }
        is_due
    }

    /// An epoch begins when its claim has finished, or sooner if a step of it has visibly taken the job.
    pub fn begin_epochs(
        &mut self,
        journal: &mut Journal,
        claim: &Claim,
        held: &mut Vec<HeldEpoch>,
        changes: &mut Vec<EventKind>,
    ) {
        for scope in claim.operation.scopes() {
            let Some(value) = scope.job() else { continue };
            let id = QueueId::of(value);
            if claim.is_done && self.jobs.get(&id).is_none() {
                changes.push(self.jobs.register(value, None));
            }

            let Some(job) = self.jobs.get(&id) else {
                continue;
            };
            let is_taken =
                claim.is_done || changes.iter().any(|change| change.job() == Some(&job.id));
            if !is_taken || held.iter().any(|held| held.id == id) {
                continue;
            }

            let Some(lease) = self.begin_epoch(&id, claim, scope) else {
                continue;
            };
            journal.emit(EventKind::LeaseAcquired(lease.clone().into()));
            held.push(HeldEpoch {
                id,
                lease,
                assumed_until: journal.now + claim.lease,
                renewable: true,
            });
        }
    }

    fn begin_epoch(&mut self, id: &QueueId, claim: &Claim, scope: &Scope) -> Option<Lease> {
        let job = self.jobs.get_mut(id)?;

        // While the claim's transaction is open, the observer still sees the row as it was.
        let is_current = !claim.in_transaction && !self.coverage.jobs.is_blind;
        let row = job.row.as_ref().filter(|_| is_current);
        let token = match scope.get("token") {
            Some(token) => token.as_token(),
            None if claim.is_done => None,
            None => row.and_then(|row| row.token.clone()),
        };
        let expires_ms = row.and_then(|row| row.expires);

        job.epoch = job.epoch.next();
        job.token = token.clone();
        if let Some(drain) = &mut self.drain {
            drain.note_epoch();
        }

        Some(Lease {
            worker: claim.worker.clone(),
            job_id: job.id.clone(),
            epoch: job.epoch,
            token,
            forced: claim.operation.op == Op::ClaimById,
            expires_ms,
        })
    }

    /// Begins an epoch from the job's row alone, since the lab does not interpret a real worker's replies.
    pub fn begin_seen_epoch(
        &mut self,
        journal: &mut Journal,
        job: &JobId,
        worker: &ActorName,
        length: Millis,
    ) -> Option<HeldEpoch> {
        let id = QueueId::of(&self.jobs.by_id(job)?.queue_id);
        let job = self.jobs.get_mut(&id)?;
        job.epoch = job.epoch.next();
        // If the job was claimed and ended in one commit, the row's token need not be this epoch's.
        let row = job
            .row
            .as_ref()
            .filter(|row| row.state == JobState::Running);
        job.token = row.and_then(|row| row.token.clone());

        let lease = Lease {
            worker: worker.clone(),
            job_id: job.id.clone(),
            epoch: job.epoch,
            token: job.token.clone(),
            forced: false,
            expires_ms: job.expires(),
        };
        journal.emit(EventKind::LeaseAcquired(lease.clone().into()));

        Some(HeldEpoch {
            id,
            lease,
            assumed_until: journal.now + length,
            renewable: true,
        })
    }

    pub fn is_superseded(&self, held: &HeldEpoch) -> bool {
        self.jobs
            .get(&held.id)
            .is_some_and(|job| job.epoch > held.lease.epoch)
    }

    /// The lease that a renewal has given, going by what it returned.
    pub fn renew(&mut self, own: &HeldEpoch, returned: &Scope) -> Option<Lease> {
        let job = self.jobs.get_mut(&own.id)?;
        let token = returned.get("token").and_then(Value::as_token);

        if job.epoch == own.lease.epoch {
            job.token = token.clone();
        }
        job.unacknowledged.take_if(|(_, op)| *op == Op::Renew);

        Some(Lease {
            token,
            expires_ms: job.expires(),
            ..own.lease.clone()
        })
    }

    /// Reports how a `complete`, `fail` or `renew` ended.
    pub fn conclude_write(
        &mut self,
        journal: &mut Journal,
        worker: ActorName,
        held: &HeldEpoch,
        ending: Ending,
    ) -> ExitReason {
        let job_id = held.lease.job_id.clone();
        let epoch = held.lease.epoch;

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
            Ending::Refused(op) | Ending::Raised(op) if self.take_unacknowledged(held, op) => {
                let reason = if op == Op::Fail {
                    ExitReason::Failed
                } else {
                    ExitReason::Success
                };
                (EventKind::AlreadyDone { worker, job_id }, reason)
            }
            // The work goes on without its heartbeat, and the step's own event reports the error.
            Ending::Raised(Op::Renew) if !self.is_stale(held, journal.now) => {
                return ExitReason::Abandoned;
            }
            Ending::Raised(op) if !self.is_stale(held, journal.now) => (
                EventKind::EpochAbandoned {
                    worker,
                    job_id,
                    why: format!("its {op} raised an error"),
                },
                ExitReason::Abandoned,
            ),
            Ending::Refused(op) | Ending::Raised(op) => {
                let (current_token, reason) = self.why_refused(held, journal.now);
                let stale_token = held.lease.token.clone();
                let sent = journal.last_step().zip(stale_token.as_ref());
                let blocked = Blocked {
                    token_unsent: sent.is_some_and(|(step, token)| !step.may_have_sent(token)),
                    worker,
                    job_id,
                    stale_token,
                    current_token,
                    reason,
                    op: Some(op),
                    rightful: !self.is_stale(held, journal.now),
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

        journal.emit(event);
        reason
    }

    /// Whether the epoch has been superseded, or its lease is over.
    pub fn is_stale(&self, held: &HeldEpoch, now: Millis) -> bool {
        let Some(job) = self.jobs.get(&held.id) else {
            return held.end() <= now;
        };

        // The row's expiry is preferred, because it includes a renewal whose reply was lost.
        job.epoch > held.lease.epoch || job.expires().unwrap_or(held.end()) <= now
    }

    /// Whether this very write had committed before, without its worker hearing of it.
    fn take_unacknowledged(&mut self, held: &HeldEpoch, op: Op) -> bool {
        let Some(job) = self.jobs.get_mut(&held.id) else {
            return false;
        };
        job.unacknowledged
            .take_if(|known| *known == (held.lease.epoch, op))
            .is_some()
    }

    /// The job's current token and the likely reason for a refusal. Both are inferred from the
    /// job's row, because a statement that matches no row does not say which condition failed.
    fn why_refused(&self, held: &HeldEpoch, now: Millis) -> (Option<Token>, BlockReason) {
        let Some(job) = self.jobs.get(&held.id) else {
            return (None, BlockReason::Other);
        };
        let shown = job.row.as_ref().and_then(|row| row.token.clone());
        let current = shown.or_else(|| job.token.clone());
        let has_expired = job.expires().is_some_and(|expires| expires <= now);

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
}
