//! What a search has done and found, and the verdict that follows from it.
//!
//! The main loop keeps a `Report` up to date, and shows it to the `Listener` as progress. At the end,
//! `Report::conclusion` says pass, broken or cannot tell. Finding nothing is not enough for a pass: the
//! bound must be covered, and the schedules must have put the guarantees to the test. `Report::doubt` holds
//! every reason for withholding one.

use super::tried::TriedTable;
use std::collections::BTreeSet;

use super::baseline::FailedBaseline;
use super::counterexample::Counterexample;
use super::estimate::WorkLeft;
use super::tally::Tally;
use crate::check::{self, Finding};
use crate::format::design::Design;
use crate::model::{Guarantees, Millis};
use crate::util::error::Result;
use crate::util::text;

/// How the search gets back to a state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Restoring {
    #[default]
    Snapshot,
    /// Restore snapshots that also keep the rows' order on disk. That order matters to a statement that
    /// writes several rows, because it locks them as it meets them.
    OrderedSnapshot,
    /// Replay the path from the start, for SQL that depends on more than the rows in the tables.
    Replay,
}

/// When another worker can take over the job of one that has gone silent, relative to the end of its lease.
/// This is measured, because a reaper may use a threshold of its own. If the clock stopped only at the
/// lease's end, the search would miss the races of such a design.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Reclaim {
    #[default]
    OnTime,
    Early,
    /// The job is reclaimed at most this long after the lease's end.
    Late(Millis),
    Never,
}

/// Why a search stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    Covered,
    /// The search was asked for the first finding only, and has one.
    FirstFinding,
    #[default]
    OutOfTime,
    /// The search has a finding, and has spent the time that it gets to look for more.
    EnoughFound,
    /// The frontier outgrew its limit.
    OutOfRoom,
    Interrupted,
}

#[derive(Default)]
pub struct Report {
    pub ending: Ending,
    pub restoring: Restoring,
    /// How many jobs the queue took at the start.
    pub jobs: usize,
    pub reclaim: Reclaim,
    /// For SQL: how far past the last lease the clock's long jumps go.
    pub horizons: Vec<Millis>,
    pub failed_baseline: Option<FailedBaseline>,
    pub tally: Tally,
    /// Empty unless the listener [shows it](Listener::shows_table).
    pub table: TriedTable,
    pub random_schedules: u64,
    pub states: u64,
    /// States whose continuations have not been tried yet.
    pub frontier: usize,
    pub work_left: Option<WorkLeft>,
    /// How many calls PostgreSQL itself answered.
    pub calls: u64,
    /// The findings that a fresh run has confirmed.
    pub findings: BTreeSet<Finding>,
    /// The guarantees of `findings`.
    pub broken: Guarantees,
    /// The guarantees that broke in the search, but in no fresh run.
    pub unconfirmed: Guarantees,
    /// The number of deviations up to which every schedule was tried and judged.
    pub covered_depth: Option<u32>,
    /// For SQL: the last weight that was covered, if the search ended there to keep its size down.
    /// `sql/budget.rs` defines weight.
    pub last_level: Option<u32>,
    /// How long a real worker was kept stalled, at most.
    pub longest_stall: Millis,
}

#[derive(Clone)]
pub enum Conclusion {
    Pass(String),
    Broken(String),
    CannotTell(String),
}

/// Receives progress and counterexamples while the search runs.
pub trait Listener {
    fn progress(&mut self, report: &Report);
    fn found(&mut self, counterexample: Counterexample) -> Result<()>;

    fn shows_table(&self) -> bool {
        false
    }

    /// Whether the caller has lost interest, in which case the search stops early.
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Report {
    /// The guarantees whose breaks do not count.
    pub fn excused(&self, design: &Design) -> Guarantees {
        check::excused(&self.findings, &design.allows, &design.waivers)
    }

    /// The guarantees on which the search has no verdict. That includes any that broke in the search but
    /// not in a fresh run.
    pub fn unknown(&self, design: &Design) -> Guarantees {
        &self.tally.unknown(design, &self.broken) | &(&self.unconfirmed - &self.broken)
    }

    /// Why the search does not count as a pass, if the reason is not a finding.
    pub fn doubt(&self, design: &Design) -> Option<String> {
        let judged = |guarantees: Guarantees| &guarantees - &design.allows;
        let unseen = judged(
            &self.tally.with_lost_evidence(&self.broken)
                & &Guarantees::from_iter(design.guarantees()),
        );
        let untested = judged(self.tally.untested_rules(design));

        if self.failed_baseline.is_some() {
            Some("The happy path fails, so nothing was searched.".into())
        } else if !self.broken.is_subset(&self.excused(design)) {
            None
        } else if !self.unconfirmed.is_empty() {
            let unconfirmed = text::list(&self.unconfirmed);
            Some(format!(
                "The search saw {unconfirmed} break, but no fresh run did."
            ))
        } else if self.tally.unrepeated > 0 && self.ending == Ending::Covered {
            let schedules = text::count(self.tally.unrepeated, "schedule");
            Some(format!(
                "No guarantee broke in the schedules that were played, but {schedules} could not be reproduced."
            ))
        } else if !self.is_complete() {
            let but = self.allowed_clause();
            Some(format!(
                "No guarantee broke in the schedules that were tried{but}."
            ))
        } else if design.has_workers() && self.tally.reached.claims == 0 {
            Some("No schedule reached a claim, so no guarantee was tested.".into())
        } else if self.tally.lacks_takeover(design) {
            Some("No schedule took a job over from a worker whose lease had ended, so the leases were not tested.".into())
        } else if !unseen.is_empty() {
            let unseen = text::list(unseen);
            Some(format!(
                "The lab cannot tell whether {unseen} held, because in some schedule it could not see all that happened."
            ))
        } else if !untested.is_empty() {
            let untested = text::list(untested);
            Some(format!(
                "No schedule put {untested} to the test. A rule that counts or compares rows needs a second job: allow a producer, or give --jobs 2."
            ))
        } else {
            None
        }
    }

    /// The verdict in one sentence.
    pub fn conclusion(&self, design: &Design) -> Conclusion {
        let counted = &self.broken - &self.excused(design);
        match self.doubt(design) {
            _ if !counted.is_empty() => {
                Conclusion::Broken(format!("Broken: {}.", text::list(counted)))
            }
            Some(doubt) => Conclusion::CannotTell(format!("{doubt} This is not a pass.")),
            None => Conclusion::Pass(format!(
                "No guarantee broke within this bound{}.",
                self.allowed_clause()
            )),
        }
    }

    fn allowed_clause(&self) -> String {
        match self.broken.is_empty() {
            true => String::new(),
            false => format!(
                ", except for what the design allows ({})",
                text::list(&self.broken)
            ),
        }
    }

    /// Whether every schedule within the bound was run and judged.
    pub fn is_complete(&self) -> bool {
        self.ending == Ending::Covered
            && self.unconfirmed.is_empty()
            && self.tally.unrepeated + self.tally.abandoned == 0
    }
}

impl Reclaim {
    /// An extra time to which the search must move the clock, as an offset from the end of the leases held.
    pub fn stop(self) -> Option<Millis> {
        match self {
            Self::Early => Some(Millis(-1)),
            Self::Late(grace) => Some(grace),
            Self::OnTime | Self::Never => None,
        }
    }
}
