//! Decides whether a real program's commit was a claim, a renewal, a completion, a failure or a rescue.
//!
//! A rescue (`Op::Reap`) frees a job that its worker is thought to have lost. A program does not say which
//! of these it intends, so the lab infers it from three things: the rows of `jobs` and `effects` before and
//! after, the leases that the actor has held, and whether the healthy run sent the same statements.
//!
//! `commit.rs` calls `Commit::read` to classify the changes, and later `Commit::report` to emit them. If a
//! commit could be either a stale write or a rescue, it is reported as unobserved and not as a violation.

use super::actor::{Actor, HeldLease, Stage};
use super::state::{Place, RealState};
use crate::engine::queue::{self, Job, Row};
use crate::engine::worker::Ending;
use crate::format::trace::{Author, EventKind, JobChange};
use crate::model::{JobId, JobState, Millis, Op};

/// A transaction that has ended, with what the observer saw of it.
#[derive(Default)]
pub struct Commit {
    changes: Vec<EventKind>,
    /// Each changed job, with what was done to it.
    acts: Vec<(JobId, Act)>,
    /// The commit may have been a stale write or a takeover, but the rows cannot show whether it was.
    is_doubtful: bool,
    /// The commit did more than extend a lease. Only then does it count as a change that restarts the
    /// pacing.
    changes_job: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Did(Op),
    /// The actor claimed and completed the job in one transaction, with the row lock serving as its lease.
    TookAndCompleted,
    /// A worker freed a job that has been claimed again since its own claim. That may be the library
    /// rescuing the job, or the worker reporting its own failure too late.
    Unclear,
}

impl Act {
    fn op(self) -> Op {
        match self {
            Self::Did(op) => op,
            Self::TookAndCompleted => Op::Complete,
            Self::Unclear => Op::Reap,
        }
    }
}

/// The evidence from which the lab infers what a commit did to one job.
struct JobEvidence<'a> {
    old: Option<&'a Row>,
    new: Option<&'a JobChange>,
    has_effect: bool,
    /// The job already had an effect before this commit.
    had_effect: bool,
    own: Option<&'a HeldLease>,
    is_superseded: bool,
    /// The job was running and its lease had ended. If its row shows no expiry, the lease is assumed to
    /// last for the scenario's `lease` from the claim.
    had_expired: bool,
    /// The operation of the healthy run that the transaction belongs to.
    known_op: Option<Op>,
    /// Workers send all of this transaction's statements before they have any job, as they do a poll or a
    /// rescue. So sending them is no sign that the worker acts as this job's holder.
    is_routine: bool,
}

impl JobEvidence<'_> {
    fn act(&self) -> Act {
        let state = self.new.map(|new| new.state);
        if let Some(new) = self.new.filter(|_| state == Some(JobState::Running))
            && self.is_claim(new)
        {
            return Act::Did(Op::Claim);
        }

        let was = self.old.map(|old| old.state);
        let succeeds =
            state == Some(JobState::Succeeded) && was.is_some_and(|was| !was.has_ended());
        let is_gone = self.new.is_some_and(|new| new.gone);
        let is_open = self.own.is_some_and(|own| own.stage != Stage::Over);

        match state {
            _ if succeeds
                && (self.has_effect || self.had_effect && self.own.is_none())
                && !is_open
                && was == Some(JobState::Queued)
                && !self.is_superseded =>
            {
                Act::TookAndCompleted
            }
            _ if self.has_effect || succeeds && (is_open || !is_gone || self.own.is_none()) => {
                Act::Did(Op::Complete)
            }
            _ if self.old.is_none() => Act::Did(Op::Enqueue),
            // An actor that never held the job can only be rescuing it. Deleting the row of a job that the
            // actor has already finished with is clean-up, and no write of that epoch.
            _ if self.own.is_none() || is_gone && !is_open => Act::Did(Op::Reap),
            Some(JobState::Running) => self.act_on_running_job(),
            _ if self.known_op == Some(Op::Complete) && !self.is_routine => Act::Did(Op::Fail),
            _ if self.is_routine && (self.is_superseded || self.had_expired || !is_open) => {
                Act::Did(Op::Reap)
            }
            // A rescue would not touch a live lease or a job that has succeeded. So a superseded worker
            // that does is reporting its own failure, which is a stale write.
            _ if self.is_superseded => match was {
                Some(JobState::Succeeded) => Act::Did(Op::Fail),
                Some(JobState::Running) if !self.had_expired => Act::Did(Op::Fail),
                _ => Act::Unclear,
            },
            // A worker whose completion was refused may still give the job back while the lease is live.
            _ if is_open || was == Some(JobState::Running) && !self.had_expired => {
                Act::Did(Op::Fail)
            }
            _ => Act::Did(Op::Reap),
        }
    }

    fn extends_lease(&self) -> bool {
        self.old.zip(self.new).is_some_and(|(old, new)| {
            [old.state, new.state] == [JobState::Running; 2] && new.expires_ms > old.expires
        })
    }

    fn is_claim(&self, new: &JobChange) -> bool {
        let Some(old) = self.old.filter(|old| old.state == JobState::Running) else {
            return true;
        };
        let is_later = new.expires_ms > old.expires;
        let has_new_owner = new.owner.is_some() && old.owner != new.owner;
        // Some queues raise the token with each renewal. So a new token from the current holder of a live
        // lease is not by itself a claim.
        let is_rightful = self.own.is_some_and(|own| own.stage != Stage::Over)
            && !self.is_superseded
            && !self.had_expired;
        let shows_only_expiry = new.token.is_none() && new.owner.is_none();

        has_new_owner
            || self.known_op == Some(Op::Claim)
                && (old.token != new.token || is_later && !is_rightful)
            || old.token != new.token && !is_rightful
            || is_later && shows_only_expiry && self.own.is_none()
    }

    fn act_on_running_job(&self) -> Act {
        match self.new.and_then(|new| new.expires_ms) {
            Some(_) => Act::Did(Op::Renew),
            // A worker that shuts down may give up its lease, and leave the job to a rescue.
            None if !self.had_expired && !self.is_superseded => Act::Did(Op::Fail),
            None => Act::Did(Op::Reap),
        }
    }
}

impl Commit {
    /// Classifies the `changes` that the observer saw after the commit at `place`. `before` holds the jobs
    /// as they were. `is_hidden` says that a table lock kept the observer from reading.
    pub fn read(
        state: &RealState,
        place: Place,
        before: &[Job],
        changes: Vec<EventKind>,
        is_hidden: bool,
    ) -> Self {
        let actor = &state.actors[place.actor];
        let session = &actor.sessions[&place.link];
        let routine = [&state.healthy.points.routine, &state.records.learnt.routine];
        let mut shapes = session.transaction.iter().map(|statement| &statement.shape);
        let is_routine = shapes.all(|shape| routine.iter().any(|known| known.contains(shape)));
        let mut commit = Self {
            changes,
            ..Self::default()
        };

        for job in commit.changes.iter().filter_map(EventKind::job) {
            if commit.acts.iter().any(|(known, _)| known == job) {
                continue;
            }
            let before = before.iter().find(|old| old.id == *job);
            let own = actor.lease_of(job);
            let facts = JobEvidence {
                old: before.and_then(|job| job.row.as_ref()),
                new: row_of(&commit.changes, job),
                has_effect: commit.changes.iter().any(
                    |change| matches!(change, EventKind::EffectCommitted(effect) if effect.job_id == *job),
                ),
                had_effect: before.is_some_and(|job| job.effects() > 0),
                own,
                is_superseded: own.zip(before).is_some_and(|(own, job)| own.held.lease.epoch < job.epoch),
                had_expired: before.is_some_and(|job| has_expired(state, job)),
                known_op: session.known_op,
                is_routine,
            };
            let act = actor.runs.map_or_else(|| facts.act(), Act::Did);
            commit.changes_job |= match act {
                Act::Did(Op::Renew) => false,
                Act::Did(Op::Reap) => !facts.extends_lease(),
                _ => true,
            };
            commit.acts.push((job.clone(), act));
        }

        // A takeover leaves no mark if `jobs` has no token, no owner and no expiry.
        let is_bare =
            |row: &Row| row.token.is_none() && row.owner.is_none() && row.expires.is_none();
        let is_unseen_takeover = session.known_op == Some(Op::Claim)
            && commit.acts.is_empty()
            && state
                .queue
                .jobs
                .running()
                .any(|job| job.row.as_ref().is_some_and(is_bare));
        commit.is_doubtful = is_hidden && actor.holds_job()
            || is_unseen_takeover
            || commit.acts.iter().any(|(_, act)| *act == Act::Unclear);
        commit
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn adds_effect(&self) -> bool {
        self.changes
            .iter()
            .any(|change| matches!(change, EventKind::EffectCommitted(_)))
    }

    pub fn op(&self) -> Option<Op> {
        self.acts.first().map(|(_, act)| act.op())
    }

    pub fn job(&self) -> Option<JobId> {
        self.acts.first().map(|(job, _)| job.clone())
    }

    pub fn takes_job_unseen(&self) -> bool {
        self.acts
            .iter()
            .any(|(_, act)| *act == Act::TookAndCompleted)
    }

    /// Emits the epochs that the commit began, then its changes, then how the actor's epochs ended.
    pub fn report(self, state: &mut RealState, index: usize) {
        if self.changes_job {
            state.note_change();
        } else if !self.acts.is_empty() {
            state.pacing.has_seen_renewal = true;
        }
        let length = state.scenario.lease();
        let RealState {
            actors,
            queue,
            journal,
            ..
        } = state;
        let actor = &mut actors[index];
        if self.is_doubtful {
            journal.emit(EventKind::Unobserved {
                worker: actor.name.clone(),
                op: Op::Complete,
            });
        }

        for (job, act) in &self.acts {
            if matches!(act, Act::Did(Op::Claim) | Act::TookAndCompleted)
                && let Some(held) = queue.begin_seen_epoch(journal, job, &actor.name, length)
            {
                actor.leases.retain(|lease| lease.held.id != held.id);
                actor.leases.push(HeldLease {
                    held,
                    stage: Stage::Working,
                });
            }
        }

        let job_states: Vec<_> = self
            .acts
            .iter()
            .map(|(job, _)| row_of(&self.changes, job).map(|row| row.state))
            .collect();
        queue.report(journal, self.changes, |job| author(actor, &self.acts, job));

        for ((job, act), job_state) in self.acts.iter().zip(job_states) {
            if *act == Act::Did(Op::Reap) && job_state == Some(JobState::Queued) {
                release_if_own(state, index, job);
            }
            conclude(state, index, job, act.op(), job_state);
        }
    }
}

/// Attributes the change of `job` to the actor and its epoch. A changed rule result belongs to no job, so
/// it is attributed to the first thing that the commit did.
fn author(actor: &Actor, acts: &[(JobId, Act)], job: &JobId) -> Author {
    let act = acts.iter().find(|(known, _)| known == job).or(acts.first());
    let op = act
        .map(|(_, act)| act.op())
        .or(actor.runs)
        .unwrap_or(Op::Sql);
    let held: Vec<_> = actor
        .leases
        .iter()
        .map(|lease| lease.held.clone())
        .collect();
    let own = actor.lease_of(job).filter(|_| op.is_write());

    queue::author(&actor.name, op, own.map(|own| &own.held), &held, job)
}

fn row_of<'a>(changes: &'a [EventKind], job: &JobId) -> Option<&'a JobChange> {
    changes.iter().find_map(|change| match change {
        EventKind::JobChanged(change) if change.job_id == *job => Some(&**change),
        _ => None,
    })
}

pub fn has_expired(state: &RealState, job: &Job) -> bool {
    let leases = state
        .actors
        .iter()
        .filter_map(|actor| actor.lease_of(&job.id));
    let holder = leases
        .map(|lease| &lease.held)
        .find(|held| held.lease.epoch == job.epoch);
    let end = job.expires().or(holder.map(|held| held.assumed_until));

    job.state() == JobState::Running && end.unwrap_or(Millis::ZERO) <= state.now()
}

/// Ends the lease if a worker frees a job that it claimed itself but is not working on, because it never
/// got the claim's reply or has been restarted since. Nobody relies on that lease, so nothing was taken
/// away.
fn release_if_own(state: &mut RealState, index: usize, job: &JobId) {
    let actor = &state.actors[index];
    let is_at_work = actor
        .open_leases()
        .any(|lease| lease.held.lease.job_id == *job);

    if let Some((holder, epoch)) = state.journal.checker().holder_of(job)
        && *holder == actor.name
        && !is_at_work
    {
        let job_id = job.clone();
        state
            .journal
            .emit(EventKind::LeaseReleased { job_id, epoch });
    }
}

/// Updates the actor's lease on `job` after `op`, and emits the matching event. `state` is the job's new
/// state, if the commit changed its row.
fn conclude(state: &mut RealState, index: usize, job: &JobId, op: Op, job_state: Option<JobState>) {
    let RealState {
        actors,
        queue,
        journal,
        ..
    } = state;
    let Some(lease) = actors[index]
        .leases
        .iter_mut()
        .find(|lease| lease.held.lease.job_id == *job)
    else {
        return;
    };
    let held = &lease.held;
    let worker = held.lease.worker.clone();
    let Some(current) = queue.jobs.get(&held.id) else {
        return;
    };

    // A second completion of a job adds an effect, but may leave its row as it was.
    let is_second_completion =
        op == Op::Complete && lease.stage != Stage::Over && current.state().has_ended();
    let job_state = job_state.or(is_second_completion.then(|| current.state()));

    match (op, job_state) {
        (Op::Claim, _) => journal.emit(EventKind::ExecutionStarted {
            worker,
            job_id: job.clone(),
            token: held.lease.token.clone(),
        }),
        (Op::Renew, _) => {
            lease.held.lease.expires_ms = current.expires();
            journal.emit(EventKind::LeaseRenewed(lease.held.lease.clone().into()));
        }
        (Op::Complete | Op::Fail, Some(job_state))
            if job_state != JobState::Running || op == Op::Fail =>
        {
            queue.conclude_write(journal, worker, held, Ending::Committed(op));
            lease.stage = Stage::Over;
        }
        _ => {}
    }
}

/// Handles a transaction that had the statements of a completion but changed nothing. For a stale epoch,
/// that is a blocked write. `is_last` says that the completion's last statement has succeeded.
pub fn report_noop_completion(state: &mut RealState, index: usize, is_last: bool) {
    let RealState {
        actors,
        queue,
        journal,
        ..
    } = state;
    let now = journal.now;

    for lease in actors[index]
        .leases
        .iter_mut()
        .filter(|lease| lease.stage != Stage::Over)
    {
        let held = &lease.held;
        let is_running = queue
            .jobs
            .get(&held.id)
            .is_some_and(|job| job.state() == JobState::Running);

        if queue.is_stale(held, now) {
            queue.conclude_write(
                journal,
                held.lease.worker.clone(),
                held,
                Ending::Refused(Op::Complete),
            );
        } else if is_last && !is_running {
            // Someone else has moved the job on, and its holder has now finished with it too.
            journal.emit(EventKind::LeaseReleased {
                job_id: held.lease.job_id.clone(),
                epoch: held.lease.epoch,
            });
        } else {
            continue;
        }
        lease.stage = Stage::Over;
        return;
    }
}
