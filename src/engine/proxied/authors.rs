//! What a real program's commit meant, read off the changes in `jobs` and `effects`.
//!
//! The program says nothing of its intentions. The lab has three things to go by: the rows before and
//! after, the leases that the actor has held, and whether it knows the transaction's statements.

use super::actor::{Actor, HeldLease, Stage};
use super::world::{Place, World};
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
    /// It may have been a stale write or a takeover, and nothing shows whether it was.
    is_doubtful: bool,
    /// It does more than move the end of a lease, as a renewal or anyone's heartbeat does.
    changes_job: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Did(Op),
    /// It claimed and completed the job in one transaction, with the row lock for a lease.
    TookAndCompleted,
    /// A superseded worker freed the job. That may be the library's rescue, or its own late failure.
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

/// What is known of one job's part in a commit.
struct Facts<'a> {
    old: Option<&'a Row>,
    new: Option<&'a JobChange>,
    has_effect: bool,
    /// An earlier commit or call has already given it its effect.
    had_effect: bool,
    own: Option<&'a HeldLease>,
    is_superseded: bool,
    /// The job was running, and its lease had ended. With no expiry to go by, the design's `lease` says.
    had_expired: bool,
    /// The operation of the healthy run that the transaction belongs to.
    known_op: Option<Op>,
    /// Workers send the same statements before they have any job, so they speak for no epoch.
    is_routine: bool,
}

impl Facts<'_> {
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
            // A row that leaves the table long after has only been pruned.
            _ if self.own.is_none() || is_gone && !is_open => Act::Did(Op::Reap),
            Some(JobState::Running) => self.act_on_running_job(),
            _ if self.known_op == Some(Op::Complete) && !self.is_routine => Act::Did(Op::Fail),
            _ if self.is_routine && (self.is_superseded || self.had_expired || !is_open) => {
                Act::Did(Op::Reap)
            }
            // No rescue has any business with a live lease, or with a job that has succeeded.
            _ if self.is_superseded => match was {
                Some(JobState::Succeeded) => Act::Did(Op::Fail),
                Some(JobState::Running) if !self.had_expired => Act::Did(Op::Fail),
                _ => Act::Unclear,
            },
            // After a refused completion, the job is still its holder's to give back.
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
        // Some queues raise a version with each renewal.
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
    /// `before` holds the jobs as they were. `is_hidden` says that a table lock kept the observer out.
    pub fn read(
        world: &World,
        place: Place,
        before: &[Job],
        changes: Vec<EventKind>,
        is_hidden: bool,
    ) -> Self {
        let actor = &world.actors[place.actor];
        let session = &actor.sessions[&place.link];
        let routine = [&world.healthy.points.routine, &world.learnt.routine];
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
            let facts = Facts {
                old: before.and_then(|job| job.row.as_ref()),
                new: row_of(&commit.changes, job),
                has_effect: commit.changes.iter().any(
                    |change| matches!(change, EventKind::EffectCommitted(effect) if effect.job_id == *job),
                ),
                had_effect: before.is_some_and(|job| job.effects() > 0),
                own,
                is_superseded: own.zip(before).is_some_and(|(own, job)| own.held.lease.epoch < job.epoch),
                had_expired: before.is_some_and(|job| has_expired(world, job)),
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
            && world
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

    /// Emits the epochs that it began, its changes, and how the actor's epochs ended.
    pub fn report(self, world: &mut World, index: usize) {
        if self.changes_job {
            world.note_change();
        } else if !self.acts.is_empty() {
            world.pacing.has_seen_renewal = true;
        }
        let length = world.scenario.lease();
        let World {
            actors,
            queue,
            journal,
            ..
        } = world;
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

        let states: Vec<_> = self
            .acts
            .iter()
            .map(|(job, _)| row_of(&self.changes, job).map(|row| row.state))
            .collect();
        queue.report(journal, self.changes, |job| author(actor, &self.acts, job));

        for ((job, act), state) in self.acts.iter().zip(states) {
            if *act == Act::Did(Op::Reap) && state == Some(JobState::Queued) {
                release_if_own(world, index, job);
            }
            conclude(world, index, job, act.op(), state);
        }
    }
}

/// A rule belongs to no job, and is put down to the first thing that the commit did.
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

pub fn has_expired(world: &World, job: &Job) -> bool {
    let leases = world
        .actors
        .iter()
        .filter_map(|actor| actor.lease_of(&job.id));
    let holder = leases
        .map(|lease| &lease.held)
        .find(|held| held.lease.epoch == job.epoch);
    let end = job.expires().or(holder.map(|held| held.assumed_until));

    job.state() == JobState::Running && end.unwrap_or(Millis::ZERO) <= world.now()
}

/// A worker may free a job that stands under its own name, and that it is not working on: it never
/// heard of its claim, or it has been restarted since. Nobody then believes in that lease any more.
fn release_if_own(world: &mut World, index: usize, job: &JobId) {
    let actor = &world.actors[index];
    let is_at_work = actor
        .open_leases()
        .any(|lease| lease.held.lease.job_id == *job);

    if let Some((holder, epoch)) = world.journal.checker().holder_of(job)
        && *holder == actor.name
        && !is_at_work
    {
        let job_id = job.clone();
        world
            .journal
            .emit(EventKind::LeaseReleased { job_id, epoch });
    }
}

/// `state` is what the commit left the job in, if it changed the job's row.
fn conclude(world: &mut World, index: usize, job: &JobId, op: Op, state: Option<JobState>) {
    let World {
        actors,
        queue,
        journal,
        ..
    } = world;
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
    let state = state.or(is_second_completion.then(|| current.state()));

    match (op, state) {
        (Op::Claim, _) => journal.emit(EventKind::ExecutionStarted {
            worker,
            job_id: job.clone(),
            token: held.lease.token.clone(),
        }),
        (Op::Renew, _) => {
            lease.held.lease.expires_ms = current.expires();
            journal.emit(EventKind::LeaseRenewed(lease.held.lease.clone().into()));
        }
        (Op::Complete | Op::Fail, Some(state)) if state != JobState::Running || op == Op::Fail => {
            queue.conclude_write(journal, worker, held, Ending::Committed(op));
            lease.stage = Stage::Over;
        }
        _ => {}
    }
}

/// The healthy run's completion has changed nothing. `is_last` says that all of it has been sent.
pub fn report_idle_completion(world: &mut World, index: usize, is_last: bool) {
    let World {
        actors,
        queue,
        journal,
        ..
    } = world;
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
