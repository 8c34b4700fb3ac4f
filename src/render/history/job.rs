//! What PostgreSQL held for one job over time: its state, its leases and its effects.
//!
//! This is the counterpart of a `Lane`, which holds what a worker believed. `History` stores only the
//! moments of each job's events. A job has few events, so `job_life` rebuilds its life from them on every
//! call.

use std::collections::HashSet;

use super::index::History;
use super::lane::{Mark, add_mark};
use super::track::{Moment, Track};
use crate::format::trace::{Effect, Event, EventKind, JobChange, Lease};
use crate::model::{ActorName, Guarantee, JobId, JobState, Millis};

/// The state of a job between two of its changes.
#[derive(Debug, Clone, Copy)]
pub struct JobPhase<'a> {
    pub state: JobState,
    /// The latest claim.
    pub lease: Option<&'a Lease>,
    pub expires: Option<Millis>,
}

#[derive(Debug, Default)]
pub struct JobLife<'a> {
    pub phases: Track<JobPhase<'a>>,
    pub marks: [Track<Mark>; Mark::PRIORITIES],
    /// The row as it was last seen.
    pub row: Option<&'a JobChange>,
    pub effects: Vec<&'a Effect>,
    /// How often the outside service has acted for it.
    pub deliveries: usize,
    /// Whether real programs ran the job. `outcome` calls a simulated job's effect a payment, but a real
    /// program's effect could be anything.
    is_of_program: bool,
    /// The moment and time of each claim.
    pub claims: Vec<(Moment, Millis)>,
}

impl History {
    /// Every job, in the order of first appearance.
    pub fn job_ids(&self) -> Vec<&JobId> {
        let mut ids: Vec<_> = self.jobs.keys().collect();
        ids.sort_by_cached_key(|id| self.first_seen(id));
        ids
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub fn first_seen(&self, job: &JobId) -> Option<Moment> {
        self.jobs.get(job)?.moments.first().copied()
    }

    /// The events up to `moment` that concern `job`. Those are its own events, and the events that name
    /// no job and belong either to one of its workers or to no worker.
    pub fn story_of<'a>(
        &'a self,
        job: &'a JobId,
        moment: Moment,
    ) -> impl Iterator<Item = (Moment, &'a Event)> + Clone {
        let workers: HashSet<_> = self
            .workers_of(job, moment)
            .into_iter()
            .map(ActorName::worker)
            .collect();
        let is_involved = move |name: &ActorName| workers.contains(&name.worker());

        self.events_until(moment)
            .filter(move |(_, event)| match event.kind.job() {
                Some(own) => own == job,
                None => event.kind.worker().is_none_or(&is_involved),
            })
    }

    /// A new history of only the events that concern `job`. It is judged afresh from those events.
    pub fn only(&self, job: &JobId) -> Self {
        let mut only = Self::default();
        for (_, event) in self.story_of(job, self.end()) {
            only.push(event.clone());
        }

        only.header = self.header.clone();
        only.header.title = format!("{} (job {job})", self.header.title);
        only
    }

    pub(super) fn job_events(
        &self,
        job: &JobId,
        moment: Moment,
    ) -> impl Iterator<Item = (Moment, &Event)> + use<'_> {
        let moments = self.jobs.get(job).map_or(&[][..], |job| &job.moments);
        moments
            .iter()
            .take_while(move |at| **at <= moment)
            .filter_map(|at| Some((*at, self.event(*at)?)))
    }

    /// The actor of each of the job's events up to `moment`. A name may appear more than once.
    pub fn workers_of(&self, job: &JobId, moment: Moment) -> Vec<&ActorName> {
        self.job_events(job, moment)
            .filter_map(|(_, event)| event.kind.worker())
            .collect()
    }

    pub fn job_life(&self, job: &JobId, moment: Moment) -> JobLife<'_> {
        let mut life = JobLife {
            is_of_program: self.header.real_workers,
            ..JobLife::default()
        };
        let mut phase = JobPhase {
            state: JobState::Queued,
            lease: None,
            expires: None,
        };

        for (at, event) in self.job_events(job, moment) {
            let is_harm = self
                .violations
                .latest(at)
                .is_some_and(|entry| entry.at == at);
            let mark = match &event.kind {
                _ if is_harm => Some(Mark::Harm),
                EventKind::EffectCommitted(_) => Some(Mark::Commit),
                EventKind::JobChanged(change) if change.state == JobState::Failed => {
                    Some(Mark::Failure)
                }
                kind @ (EventKind::StaleWriteBlocked(_) | EventKind::AttemptFailed { .. }) => {
                    Mark::of(kind)
                }
                _ => None,
            };
            if let Some(mark) = mark {
                add_mark(&mut life.marks, at, event.t, mark);
            }

            match &event.kind {
                EventKind::JobEnqueued { .. } => {}
                // A real program may make several different calls for one job, such as a charge and an
                // email, so its calls cannot simply be added up. They count as one delivery, and as two
                // once the checker reports a repeat.
                EventKind::Delivered {
                    accepted,
                    call: Some(_),
                    ..
                } => {
                    life.deliveries = life.deliveries.max(usize::from(*accepted));
                    continue;
                }
                EventKind::GuaranteeBroken {
                    guarantee: Guarantee::SingleDelivery,
                    ..
                } => {
                    life.deliveries = life.deliveries.max(2);
                    continue;
                }
                EventKind::Delivered { accepted, .. } => {
                    life.deliveries += usize::from(*accepted);
                    continue;
                }
                EventKind::LeaseAcquired(lease) => {
                    life.claims.push((at, event.t));
                    phase = JobPhase {
                        state: JobState::Running,
                        lease: Some(lease),
                        expires: lease.expires_ms,
                    }
                }
                EventKind::JobChanged(change) => {
                    phase.state = change.state;
                    phase.expires = change.expires_ms;
                    life.row = Some(change);
                }
                // Under `load` the jobs' rows are read only at the end, so until then a job's state comes
                // from what the workers report. Another program's log has only such reports.
                EventKind::LeaseReleased { .. } if phase.state == JobState::Running => {
                    phase.state = JobState::Queued
                }
                EventKind::JobCompleted { .. }
                    if self.header.free_running || self.header.version == 0 =>
                {
                    phase.state = JobState::Succeeded
                }
                EventKind::EffectCommitted(effect) => {
                    life.effects.push(effect);
                    continue;
                }
                EventKind::EffectRemoved(_) => {
                    life.effects.pop();
                    continue;
                }
                _ => continue,
            }
            life.phases.push(at, event.t, phase);
        }
        life
    }
}

impl JobLife<'_> {
    /// A summary of the job's effects, such as "paid once: B" or "paid twice: A, B". Returns `None` while
    /// the job has no effect and has not failed.
    pub fn outcome(&self) -> Option<String> {
        let payers = crate::util::text::list(
            self.effects
                .iter()
                .filter_map(|effect| effect.by.worker.as_ref())
                .take(6),
        );
        let by = if payers.is_empty() {
            payers
        } else {
            format!(": {payers}")
        };

        match self.effects.len() {
            times @ 1.. if self.is_of_program => Some(format!(
                "took effect {}{by}",
                crate::util::text::times(times)
            )),
            0 if self.is_of_program && self.deliveries > 0 => Some(format!(
                "delivered {}",
                crate::util::text::times(self.deliveries)
            )),
            // The job's effect is a call to the outside service, so the ledger's rows are not payments.
            rows if self.deliveries > 0 => Some(format!(
                "charged {}, {}",
                crate::util::text::times(self.deliveries),
                crate::util::text::count(rows, "ledger row")
            )),
            0 => self
                .row
                .filter(|row| row.state == JobState::Failed)
                .map(|_| "failed".into()),
            times => Some(format!("paid {}{by}", crate::util::text::times(times))),
        }
    }
}
