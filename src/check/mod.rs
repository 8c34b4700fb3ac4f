//! The verdict, as a fold over events. It shares no logic with the director that it judges.

pub mod audit;
mod facts;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use facts::JobFacts;

use crate::model::{ActorName, Guarantee, Guarantees, JobId};
use crate::trace::{Event, EventKind};

#[derive(Debug, Clone, PartialEq)]
pub struct Violation {
    pub guarantee: Guarantee,
    pub job: JobId,
    /// Whose step broke it.
    pub worker: Option<ActorName>,
    /// One plain sentence.
    pub detail: String,
}

impl Violation {
    /// A few words, for where a sentence does not fit.
    pub fn summary(&self) -> String {
        let job = &self.job;
        match self.guarantee {
            Guarantee::SingleEffect => self
                .detail
                .replacen("Job", "job", 1)
                .replacen(" was", "", 1)
                .trim_end_matches('.')
                .into(),
            Guarantee::NoStaleWrite => format!("stale write on job {job}"),
            Guarantee::ExclusiveLease => format!("live lease on job {job} taken"),
            Guarantee::RisingToken => format!("token of job {job} did not rise"),
            Guarantee::NoLostJob => format!("job {job} lost"),
            Guarantee::Progress => format!("job {job} never ended"),
            Guarantee::SingleDelivery => format!("job {job} delivered again"),
        }
    }
}

impl From<Violation> for EventKind {
    fn from(
        Violation {
            guarantee,
            job,
            detail,
            ..
        }: Violation,
    ) -> Self {
        Self::GuaranteeBroken {
            guarantee,
            job_id: job,
            detail,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Checker {
    jobs: BTreeMap<JobId, JobFacts>,
    /// The guarantees that this trace cannot vouch for, whatever else it holds.
    doubted: Guarantees,
    free_running: bool,
    evidenced: Guarantees,
    broken: Guarantees,
}

impl Checker {
    /// What this event breaks. Verdicts written in the trace are not evidence and are passed over.
    pub fn observe(&mut self, event: &Event) -> Vec<Violation> {
        let mut found = Vec::new();
        match &event.kind {
            EventKind::RunStarted(header) => self.free_running = header.free_running,
            EventKind::Unobserved { .. } => {
                self.doubted.insert(Guarantee::NoStaleWrite);
                self.evidenced.remove(&Guarantee::NoStaleWrite);
            }
            EventKind::DrainFinished => {
                for (id, job) in &self.jobs {
                    found.extend(
                        rules::no_lost_job(id, job)
                            .into_iter()
                            .chain(rules::progress(id, job)),
                    );
                }
            }
            EventKind::GuaranteeBroken { .. }
            | EventKind::Step(_)
            | EventKind::ExecutionStarted { .. } => {}
            kind => {
                // Claims that name no job cannot be told apart, so they prove nothing.
                let Some(id) = kind.job().filter(|id| !id.is_empty()) else {
                    return found;
                };
                if let Some(author) = kind.author()
                    && let Some(own) = self
                        .jobs
                        .get_mut(author.epoch_job_id.as_ref().unwrap_or(id))
                {
                    found.extend(rules::no_stale_write(
                        author.epoch_job_id.as_ref().unwrap_or(id),
                        own,
                        author,
                    ));
                }
                let job = self.jobs.entry(id.clone()).or_default();
                if let EventKind::LeaseAcquired(lease) = kind {
                    found.extend(rules::exclusive_lease(job, lease, event.t));
                    found.extend(rules::rising_token(job, lease));
                }
                job.apply(kind);
                match kind {
                    EventKind::EffectCommitted(effect) => {
                        found.extend(rules::single_effect(job, effect))
                    }
                    EventKind::Delivered {
                        worker,
                        accepted: true,
                        ..
                    } => found.extend(rules::single_delivery(id, job, worker)),
                    _ => {}
                }
            }
        }
        let judged =
            |guarantee: &Guarantee| !self.free_running || !rules::NEED_ORDER.contains(guarantee);
        found.retain(|violation| judged(&violation.guarantee));
        self.evidenced.extend(
            rules::evidence(&event.kind)
                .iter()
                .copied()
                .filter(|guarantee| judged(guarantee) && !self.doubted.contains(guarantee)),
        );
        self.broken
            .extend(found.iter().map(|violation| violation.guarantee));
        found
    }

    pub fn broken(&self) -> &Guarantees {
        &self.broken
    }

    pub fn evidenced(&self) -> &Guarantees {
        &self.evidenced
    }

    /// The guarantees that the events so far say nothing about.
    pub fn unknown(&self) -> Guarantees {
        let known = |guarantee: &Guarantee| {
            self.evidenced.contains(guarantee) || self.broken.contains(guarantee)
        };
        Guarantee::ALL
            .into_iter()
            .filter(|guarantee| !known(guarantee))
            .collect()
    }

    /// Everything that a later verdict can depend on.
    pub fn memory(&self) -> impl std::hash::Hash {
        &self.jobs
    }
}
