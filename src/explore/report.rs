//! What a search has done and found.

use std::collections::BTreeSet;

use super::baseline::FailedBaseline;
use super::estimate::WorkLeft;
use super::plan::{Reclaim, Restoring};
use super::shrink::Counterexample;
use super::tally::Tally;
use crate::check::{self, Finding};
use crate::format::design::Design;
use crate::model::{Guarantees, Millis};
use crate::util::error::Result;
use crate::util::text;

/// Why a search stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Ending {
    Covered,
    /// The search was asked for the first finding only, and has one.
    FirstFinding,
    #[default]
    OutOfTime,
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
    pub horizons: Vec<Millis>,
    pub failed_baseline: Option<FailedBaseline>,
    pub tally: Tally,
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
    /// The number of a sweep's schedules whose fault never fired, because its point was not
    /// reached.
    pub unfired: u64,
    /// The number of a sweep's schedules whose jobs waited on timers that the lab could not
    /// advance.
    pub abandoned: u64,
}

/// Receives progress and counterexamples while the search runs.
pub trait Listener {
    fn progress(&mut self, report: &Report);
    fn found(&mut self, counterexample: Counterexample) -> Result<()>;

    /// Whether the caller has lost interest, in which case the search stops early.
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Report {
    pub fn new(restoring: Restoring) -> Self {
        Self {
            restoring,
            ..Self::default()
        }
    }
    /// The guarantees whose breaks do not count.
    pub fn excused(&self, design: &Design) -> Guarantees {
        check::excused(&self.findings, &design.allows, &design.waivers)
    }

    /// The guarantees that the search can say nothing of. One that broke once, and not again, is among them.
    pub fn unknown(&self, design: &Design) -> Guarantees {
        &self.tally.unknown(design, &self.broken) | &(&self.unconfirmed - &self.broken)
    }

    /// Why the search does not count as a pass, if the reason is not a finding.
    pub fn doubt(&self, design: &Design) -> Option<String> {
        if self.failed_baseline.is_some() {
            Some("The happy path fails, so nothing was searched.".into())
        } else if !self.broken.is_subset(&self.excused(design)) {
            None
        } else if !self.unconfirmed.is_empty() {
            let unconfirmed = text::list(&self.unconfirmed);
            Some(format!(
                "The search saw {unconfirmed} break, but no fresh run did."
            ))
        } else if !self.is_complete() {
            let but = self.allowed_clause();
            Some(format!(
                "No guarantee broke in the schedules that were tried{but}."
            ))
        } else if design.has_workers() && self.tally.reached.claims == 0 {
            Some("No schedule reached a claim, so no guarantee was tested.".into())
        } else {
            None
        }
    }

    pub fn allowed_clause(&self) -> String {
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
            && self.unfired + self.abandoned == 0
    }
}
