//! The verdict and the counts of one run.

use crate::check::journal::{Counts, Journal};
use crate::engine::queue::Queue;
use crate::model::{Guarantees, JobState};

#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Summary {
    pub broken: Guarantees,
    pub unknown: Guarantees,
    pub untested: Guarantees,
    pub succeeded: usize,
    pub failed: usize,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Summary {
    pub fn of(journal: &Journal, queue: &Queue) -> Self {
        let count = |state| queue.jobs.all().filter(|job| job.state() == state).count();
        let checker = journal.checker();

        Self {
            broken: checker.broken().clone(),
            unknown: checker.unknown(),
            untested: checker.untested(),
            succeeded: count(JobState::Succeeded),
            failed: count(JobState::Failed),
            counts: journal.counts(),
        }
    }
}
