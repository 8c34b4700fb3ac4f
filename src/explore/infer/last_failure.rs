//! Finds what a queue does with a job whose last attempt has failed, from the end of the failing run.
//!
//! The lab takes a job whose row is gone to have succeeded, and then expects its effect. So if a queue
//! deletes failed jobs, the design must say where they are recorded, or else leave out the job that always
//! fails. Otherwise a deliberate policy would be reported as a lost job.

use super::history::{WatchedRun, added};
use super::job_view::JobView;
use super::key::{Filter, Key};
use super::lives::Lives;
use crate::model::JobState;
use crate::postgres::TableId;

/// A search can use up this many attempts with ordinary faults alone.
const FEW_ATTEMPTS: usize = 3;

pub enum LastFailure {
    /// The row stays, or the queue never gives up.
    KeepsRow,
    /// The row is deleted, and another table records that the job has failed.
    RecordsIn {
        table: TableId,
        job: Key,
        filter: Option<Filter>,
    },
    /// The row is deleted after many attempts, as the queue's policy says, and nothing records it.
    Discards { attempts: usize },
    /// The row is deleted after only a few attempts, and nothing records it. The search will report a lost
    /// job.
    LosesJob,
}

impl LastFailure {
    pub fn find(
        view: &JobView,
        lives: &Lives,
        healthy: &[WatchedRun],
        failing: &WatchedRun,
    ) -> Self {
        let is_marked = lives.certain(JobState::Failed).next().is_some();
        let deletion = lives
            .failing
            .last()
            .filter(|last| last.version.is_deleted());
        let Some((attempts, deletion)) = lives.attempts.zip(deletion).filter(|_| !is_marked) else {
            return Self::KeepsRow;
        };

        let id = view.job_of(failing).id.unwrap_or_default();
        let record = view.tables.ids().find_map(|table| {
            let row = added(failing.entries[deletion.version.entry].changes(), table).next()?;
            let job = Key::find(&view.tables[table], &[(row, id.clone())])?;
            let runs = healthy.iter().chain([failing]);
            let others: Vec<_> = runs
                .flat_map(|run| run.end()[table].iter())
                .filter(|other| *other != row)
                .collect();
            let filter = match others.is_empty() {
                true => None,
                false => Some(Filter::separating(&view.tables[table], &[row], &others)?),
            };
            Some(Self::RecordsIn { table, job, filter })
        });

        record.unwrap_or(match attempts {
            ..=FEW_ATTEMPTS => Self::LosesJob,
            _ => Self::Discards { attempts },
        })
    }
}
