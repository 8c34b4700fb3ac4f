//! Follows the claims in another program's log, and fills in what its lines leave out.
//!
//! Such a log has no epochs (the lab's count of a job's claims), and a line may lack its worker or its
//! job. `foreign.rs` passes the lines to `Claims::follow` in time order, which matches each to an
//! earlier claim and returns complete events. For example, `commit_ok` with only `"token": 7` is
//! credited to the worker that claimed with token 7. A commit that has no matching claim and no numeric
//! token gets an `Unobserved` event, so that the checker reports "unknown" instead of "held".

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::event::{Author, Effect, EventKind, ExitReason, Lease};
use crate::model::{ActorName, Epoch, JobId, Millis, Op, Token};

/// A line is matched against only this many of the latest claims, which keeps a long log quick to read.
/// A line that refers to an older claim is treated as if that claim were not in the log.
const MAX_RECENT_CLAIMS: usize = 1000;

/// A line of the log, before its missing fields are filled in.
pub enum Entry {
    Event(EventKind),
    /// A `commit_ok` line, which says that the job's effect was committed.
    Commit {
        worker: ActorName,
        job: JobId,
        token: Option<Token>,
    },
    Exit {
        worker: ActorName,
        /// Empty if the worker leaves every job that it holds.
        job: JobId,
        token: Option<Token>,
        reason: ExitReason,
        /// The exit's reason says that the worker's leases have ended with it.
        gives_back: bool,
    },
}

#[derive(Default)]
pub struct Claims {
    /// The claims of each job, in order.
    of_job: HashMap<JobId, Vec<Arc<Lease>>>,
    /// The jobs that each worker has claimed since it last left.
    of_worker: HashMap<ActorName, BTreeSet<JobId>>,
    /// The last claim of each worker that has not left, oldest first.
    holders: Vec<Holder>,
    with_token: HashMap<Token, Vec<Arc<Lease>>>,
    /// The claims that were inferred from a commit, with their time. In joined logs the claim's own
    /// line may still follow within the same instant, and is then skipped.
    inferred: HashSet<(Millis, JobId, Option<Token>)>,
    /// The number of claims that named no worker. Their workers are called `?1`, `?2` and so on.
    unnamed: u32,
}

struct Holder {
    lease: Arc<Lease>,
    /// A write of this claim was blocked, so an unnamed worker that exits as `stale` is probably this
    /// one.
    was_blocked: bool,
}

impl Claims {
    /// Returns the events for one entry. Entries must be passed in the order of their times.
    pub fn follow(&mut self, entry: Entry, t: Millis) -> Vec<EventKind> {
        match entry {
            Entry::Commit { worker, job, token } => self.commit(worker, job, token, t),
            Entry::Exit {
                worker,
                job,
                token,
                reason,
                gives_back,
            } => {
                let worker = self.exiting_worker(worker, &job, &token, reason);
                let left = self.leave(&worker, &job, &token);

                let released = left.iter().filter(|_| gives_back).map(release);
                released
                    .chain([EventKind::WorkerExit { worker, reason }])
                    .collect()
            }
            Entry::Event(EventKind::LeaseAcquired(mut lease)) => {
                if self
                    .inferred
                    .remove(&(t, lease.job_id.clone(), lease.token.clone()))
                {
                    return Vec::new();
                }
                self.claim(&mut lease);
                vec![EventKind::LeaseAcquired(lease)]
            }
            Entry::Event(EventKind::LeaseRenewed(renewal)) => self.renew(renewal),
            Entry::Event(mut kind) => {
                self.complete(&mut kind);
                vec![kind]
            }
        }
    }

    /// Fills in the worker and the job of an event that may lack them.
    fn complete(&mut self, kind: &mut EventKind) {
        match kind {
            EventKind::ExecutionStarted {
                worker,
                job_id,
                token,
            } => _ = self.identify(worker, job_id, token),
            EventKind::StaleWriteBlocked(blocked) => {
                let holder = self.identify(
                    &mut blocked.worker,
                    &mut blocked.job_id,
                    &blocked.stale_token,
                );
                if let Some(holder) = holder {
                    holder.was_blocked = true;
                }
            }
            _ => {}
        }
    }

    fn renew(&mut self, mut shared: Arc<Lease>) -> Vec<EventKind> {
        let renewal = Arc::make_mut(&mut shared);
        self.identify(&mut renewal.worker, &mut renewal.job_id, &renewal.token);
        if let Some(claim) = self.claim_of(&renewal.worker, &renewal.job_id, &renewal.token) {
            renewal.epoch = claim.epoch;
        }

        // The log does not say whether a superseded worker's renewal changed anything.
        let is_superseded = self
            .latest(&renewal.job_id)
            .is_some_and(|latest| latest.epoch > renewal.epoch);
        let doubt = is_superseded.then(|| EventKind::Unobserved {
            worker: renewal.worker.clone(),
            op: Op::Renew,
        });
        [EventKind::LeaseRenewed(shared)]
            .into_iter()
            .chain(doubt)
            .collect()
    }

    /// Records a new claim, and gives it the job's next epoch.
    fn claim(&mut self, shared: &mut Arc<Lease>) {
        let lease = Arc::make_mut(shared);
        if lease.worker.is_empty() {
            self.unnamed += 1;
            lease.worker = format!("?{}", self.unnamed).as_str().into();
        }
        let latest = self.latest(&lease.job_id).map(|latest| latest.epoch);
        lease.epoch = latest.unwrap_or_default().next().max(lease.epoch);

        self.of_worker
            .entry(lease.worker.clone())
            .or_default()
            .insert(lease.job_id.clone());
        self.holders
            .retain(|holder| holder.lease.worker != lease.worker);
        self.holders
            .drain(..self.holders.len().saturating_sub(MAX_RECENT_CLAIMS));

        self.of_job
            .entry(shared.job_id.clone())
            .or_default()
            .push(shared.clone());
        if let Some(token) = &shared.token {
            self.with_token
                .entry(token.clone())
                .or_default()
                .push(shared.clone());
        }
        self.holders.push(Holder {
            lease: shared.clone(),
            was_blocked: false,
        });
    }

    fn latest(&self, job: &JobId) -> Option<&Arc<Lease>> {
        self.of_job.get(job)?.last()
    }

    /// The claim that a line refers to: found by its token, or without one, by its worker.
    fn claim_of(
        &self,
        worker: &ActorName,
        job: &JobId,
        token: &Option<Token>,
    ) -> Option<Arc<Lease>> {
        let mut claims = self.of_job.get(job)?.iter().rev().take(MAX_RECENT_CLAIMS);
        let is_its = |claim: &&Arc<Lease>| match token {
            Some(_) if claim.token.is_some() => claim.token == *token,
            _ => claim.worker == *worker,
        };

        let same_worker = claims
            .clone()
            .filter(|claim| claim.worker == *worker)
            .find(is_its);
        same_worker.or_else(|| claims.find(is_its)).cloned()
    }

    /// Infers the job of a line that names none: from the worker's current claim, or else from the
    /// token if all its claims are of one job.
    fn job_of(&self, worker: &ActorName, token: &Option<Token>) -> Option<JobId> {
        let mut held = self.holders.iter().map(|holder| &holder.lease);
        let is_present = |lease: &&Arc<Lease>| {
            lease.worker == *worker && (token.is_none() || lease.token == *token)
        };
        if let Some(lease) = held.rfind(is_present) {
            return Some(lease.job_id.clone());
        }

        let claims = self
            .with_token
            .get(token.as_ref()?)
            .filter(|claims| claims.len() <= MAX_RECENT_CLAIMS)?;
        let mut own = claims
            .iter()
            .filter(|claim| worker.is_empty() || claim.worker == *worker);
        let job = &own.next()?.job_id;
        own.all(|claim| claim.job_id == *job).then(|| job.clone())
    }

    fn commit(
        &mut self,
        worker: ActorName,
        mut job: JobId,
        token: Option<Token>,
        t: Millis,
    ) -> Vec<EventKind> {
        let mut events = Vec::new();
        if job.is_empty() {
            job = self.job_of(&worker, &token).unwrap_or_default();
        }

        let number = |token: &Option<Token>| token.as_ref().and_then(Token::number);
        let highest = self.latest(&job).and_then(|latest| number(&latest.token));
        let mut claim = self.claim_of(&worker, &job, &token);

        // A token above the job's latest means that the log lacks a claim. One is made up, and the
        // previous lease is released first, because the log does not show that the two overlapped.
        if claim.is_none() && !job.is_empty() && number(&token) > highest {
            self.inferred.insert((t, job.clone(), token.clone()));
            events.extend(self.latest(&job).map(release));
            let mut lease = Arc::new(Lease {
                worker: worker.clone(),
                job_id: job.clone(),
                token: token.clone(),
                ..Lease::default()
            });
            self.claim(&mut lease);
            events.push(EventKind::LeaseAcquired(lease.clone()));
            claim = Some(lease);
        }

        let (worker, epoch) = match claim {
            Some(claim) => (claim.worker.clone(), Some(claim.epoch)),
            None => (worker, number(&token).map(|_| Epoch::default())),
        };
        let worker = if worker.is_empty() {
            "?".into()
        } else {
            worker
        };
        let by = Author {
            worker: Some(worker.clone()),
            op: Some(Op::Complete),
            epoch,
            epoch_job_id: None,
        };

        if epoch.is_none() {
            events.push(EventKind::Unobserved {
                worker: worker.clone(),
                op: Op::Complete,
            });
        }
        events.push(EventKind::EffectCommitted(Box::new(Effect {
            job_id: job.clone(),
            by,
        })));
        events.push(EventKind::JobCompleted {
            worker,
            job_id: job,
            epoch: epoch.unwrap_or_default(),
        });
        events
    }

    /// The worker that an exit refers to: the one named, or else the likeliest holder of its job
    /// and token.
    fn exiting_worker(
        &self,
        worker: ActorName,
        job: &JobId,
        token: &Option<Token>,
        reason: ExitReason,
    ) -> ActorName {
        if !worker.is_empty() {
            return worker;
        }

        let fits = |Holder { lease, .. }: &&Holder| {
            (job.is_empty() || lease.job_id == *job) && (token.is_none() || lease.token == *token)
        };
        let mut holders = self.holders.iter().filter(fits);
        let likely = holders
            .clone()
            .rfind(|holder| holder.was_blocked == (reason == ExitReason::Stale));

        let lease = likely.or(holders.next()).map(|holder| holder.lease.clone());
        let lease = lease.or_else(|| self.claim_of(&worker, job, token));
        lease.map_or_else(|| "?".into(), |lease| lease.worker.clone())
    }

    /// Forgets the claims that an exiting worker held: all of them, unless `job` or `token` picks some.
    /// Returns those that are still the latest claim of their job.
    fn leave(&mut self, worker: &ActorName, job: &JobId, token: &Option<Token>) -> Vec<Arc<Lease>> {
        let is_meant = |lease: &Lease| {
            lease.worker == *worker
                && (job.is_empty() || lease.job_id == *job)
                && (token.is_none() || lease.token.is_none() || lease.token == *token)
        };
        self.holders.retain(|holder| !is_meant(&holder.lease));

        let jobs = match job.is_empty() {
            true => self.of_worker.remove(worker).unwrap_or_default(),
            false => BTreeSet::from([job.clone()]),
        };
        let latest = jobs.iter().filter_map(|job| self.latest(job));
        latest.filter(|lease| is_meant(lease)).cloned().collect()
    }

    /// Fills in the worker and the job from the latest claim that agrees with what is given.
    fn identify(
        &mut self,
        worker: &mut ActorName,
        job: &mut JobId,
        token: &Option<Token>,
    ) -> Option<&mut Holder> {
        let holder = self.holders.iter_mut().rfind(|Holder { lease, .. }| {
            (worker.is_empty() || lease.worker == *worker)
                && (job.is_empty() || lease.job_id == *job)
                && (token.is_none() || lease.token == *token)
        });

        match &holder {
            Some(Holder { lease, .. }) => {
                (*worker, *job) = (lease.worker.clone(), lease.job_id.clone())
            }
            None if worker.is_empty() => *worker = "?".into(),
            None => {}
        }
        holder
    }
}

fn release(lease: &Arc<Lease>) -> EventKind {
    EventKind::LeaseReleased {
        job_id: lease.job_id.clone(),
        epoch: lease.epoch,
    }
}
