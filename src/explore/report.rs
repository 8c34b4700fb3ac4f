//! What a search has done and found.

use std::collections::BTreeSet;

use super::estimate::WorkLeft;
use super::plan::{Reclaim, Restoring};
use super::shrink::Counterexample;
use super::survey::UnhappyPath;
use super::tally::Tally;
use crate::check::{self, Finding};
use crate::design::Design;
use crate::error::Result;
use crate::model::{Guarantees, Millis};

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

    /// A schedule that cannot be repeated has not been judged.
    pub fn is_complete(&self) -> bool {
        self.ending == Ending::Covered
            && self.unconfirmed.is_empty()
            && self.unfired + self.abandoned == 0
    }
}
