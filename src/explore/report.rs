//! What a search has done and found.

use std::collections::BTreeSet;

use super::estimate::WorkLeft;
use super::plan::{Reclaim, Restoring};
use super::shrink::Counterexample;
use super::survey::UnhappyPath;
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
    /// It was asked for the first finding only.
    FirstFinding,
    #[default]
    OutOfTime,
    /// More states were waiting than it keeps.
    OutOfRoom,
    Interrupted,
}

pub struct Report {
    pub ending: Ending,
    pub restoring: Restoring,
    /// How many jobs the queue took at the start.
    pub jobs: usize,
    pub reclaim: Reclaim,
    pub horizons: Vec<Millis>,
    pub unhappy_path: Option<UnhappyPath>,
    pub tally: Tally,
    pub random_schedules: u64,
    pub states: u64,
    /// States whose continuations have not been tried yet.
    pub frontier: usize,
    pub work_left: Option<WorkLeft>,
    /// How many calls PostgreSQL itself answered.
    pub calls: u64,
    /// Those that a fresh run has confirmed.
    pub findings: BTreeSet<Finding>,
    /// The guarantees of `findings`.
    pub broken: Guarantees,
    /// These broke in the search, but in no fresh run.
    pub unconfirmed: Guarantees,
    /// The schedules of a sweep whose fault never came to its point.
    pub unfired: u64,
    /// Those whose jobs were left to timers that the lab could not move.
    pub abandoned: u64,
}

/// Hears of the search as it goes.
pub trait Listener {
    fn progress(&mut self, report: &Report);
    fn found(&mut self, counterexample: Counterexample) -> Result<()>;

    /// Whether nobody waits for the result any more.
    fn has_left(&self) -> bool {
        false
    }
}

impl Report {
    pub fn new(restoring: Restoring) -> Self {
        Self {
            ending: Ending::default(),
            restoring,
            jobs: 0,
            reclaim: Reclaim::default(),
            horizons: Vec::new(),
            unhappy_path: None,
            tally: Tally::default(),
            random_schedules: 0,
            states: 0,
            frontier: 0,
            work_left: None,
            calls: 0,
            findings: BTreeSet::new(),
            broken: Guarantees::new(),
            unconfirmed: Guarantees::new(),
            unfired: 0,
            abandoned: 0,
        }
    }
    /// The guarantees whose breaks do not count.
    pub fn excused(&self, design: &Design) -> Guarantees {
        check::excused(&self.findings, &design.allows, &design.waivers)
    }

    /// Why the search is no pass, apart from what it found.
    pub fn doubt(&self, design: &Design) -> Option<String> {
        if self.unhappy_path.is_some() {
            Some("The happy path fails, so nothing was searched.".into())
        } else if !self.broken.is_subset(&self.excused(design)) {
            None
        } else if !self.unconfirmed.is_empty() {
            let unconfirmed = text::list(&self.unconfirmed);
            Some(format!(
                "The search saw {unconfirmed} break, but no fresh run did."
            ))
        } else if !self.is_complete() {
            let but = self.but_for_allowed();
            Some(format!(
                "No guarantee broke in the schedules that were tried{but}."
            ))
        } else if (design.has_queue() || design.is_for_programs()) && self.tally.reached.claims == 0
        {
            Some("No schedule reached a claim, so nothing was put to the test.".into())
        } else {
            None
        }
    }

    pub fn but_for_allowed(&self) -> String {
        match self.broken.is_empty() {
            true => String::new(),
            false => format!(
                ", but for what the design allows ({})",
                text::list(&self.broken)
            ),
        }
    }

    /// A schedule that cannot be repeated has not been judged.
    pub fn is_complete(&self) -> bool {
        self.ending == Ending::Covered
            && self.unconfirmed.is_empty()
            && self.unfired + self.abandoned == 0
    }
}
