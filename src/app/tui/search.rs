//! The state of the search on screen: what has been tried, what was found, and what is selected.
//!
//! The search plays many *schedules*, each an order of steps and faults. The screen sums them up in a
//! table with a row for each statement, and a column for each *deviation*: something that can go wrong at
//! that statement, such as a stall or a kill. A *finding* is a schedule that broke a guarantee.
//!
//! The search itself runs in `search_thread`, whose updates arrive at [`Search::apply`]. `search_keys`
//! handles the keys, and `view/search.rs` draws this state.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::explore::{
    Conclusion, Counterexample, Deviation, Flags, StatementId, Tried, TriedRow, TriedTable,
};
use crate::format::design::Design;
use crate::format::scenario::Scenario;
use crate::format::source::Place;
use crate::model::Guarantee;
use crate::util::error::{Error, Result};

#[derive(Clone)]
pub struct SearchRequest {
    pub design: Arc<Design>,
    pub flags: Flags,
    /// The folder for regression tests, if `--out` named one.
    pub folder: Option<PathBuf>,
    /// If the design was inferred from the user's programs, sentences that say how it reads their tables.
    pub about: Vec<String>,
    /// Whether the search was started from another screen, to which Esc goes back.
    pub is_beside_run: bool,
}

/// A schedule that broke a guarantee, to be played again after an edit.
#[derive(Clone)]
pub struct Recheck {
    pub scenario: Scenario,
    pub guarantee: Guarantee,
}

pub enum SearchUpdate {
    /// Whether the saved schedule passes now, and a sentence that says so.
    Rechecked(bool, String),
    Progress(Box<SearchProgress>),
    Found(Box<Counterexample>),
    Done(Result<Conclusion>),
}

#[derive(Default)]
pub struct SearchProgress {
    pub table: TriedTable,
    pub schedules: u64,
    pub elapsed: Duration,
    /// How much of the work that is known so far is done, from 0 to 1.
    pub share_done: f64,
    /// Every schedule with up to this many deviations has been tried.
    pub covered_depth: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    /// The finding with this index. Before anything is found, index 0 stands for the first one to come.
    Finding(usize),
    Cell(StatementId, Deviation),
}

pub struct Search {
    pub request: SearchRequest,
    /// Only updates that carry this number are applied, so that those of an earlier search are ignored.
    pub number: u32,
    pub progress: SearchProgress,
    /// The findings that the design does not declare as allowed, one for each distinct cause.
    pub findings: Vec<Counterexample>,
    /// After an edit, whether the earlier finding's schedule passes, and a sentence that says so.
    pub rechecked: Option<(bool, String)>,
    /// `None` while it runs.
    pub conclusion: Option<Conclusion>,
    pub focus: Focus,
    /// False while one of its schedules, or a lesson, is on screen in its place.
    pub is_shown: bool,
    /// The source to show beside the schedule that is being played.
    pub played_source: Option<Place>,
    /// The schedule that is being played is to be saved as a web page once it has finished.
    pub wants_page: bool,
}

impl Search {
    pub fn new(request: SearchRequest, number: u32) -> Self {
        Self {
            request,
            number,
            progress: SearchProgress::default(),
            findings: Vec::new(),
            rechecked: None,
            conclusion: None,
            focus: Focus::Finding(0),
            is_shown: true,
            played_source: None,
            wants_page: false,
        }
    }

    pub fn apply(&mut self, update: SearchUpdate) {
        match update {
            SearchUpdate::Rechecked(passes, sentence) => self.rechecked = Some((passes, sentence)),
            SearchUpdate::Progress(progress) => self.progress = *progress,
            SearchUpdate::Found(found) => {
                if self
                    .findings
                    .iter()
                    .all(|known| !known.story.has_same_cause(&found.story))
                {
                    self.findings.push(*found);
                }
            }
            SearchUpdate::Done(done) => {
                self.conclusion =
                    Some(done.unwrap_or_else(|error| Conclusion::CannotTell(error.to_string())));
            }
        }
    }

    /// Shows the search as ended by `error`. No search has the number 0, so later updates are ignored.
    pub fn stop_with(&mut self, error: &Error) {
        self.number = 0;
        self.rechecked = None;
        self.conclusion = Some(Conclusion::CannotTell(format!(
            "{} Press e to edit again, or r to search again.",
            error.headline()
        )));
    }

    pub fn rows(&self) -> &[TriedRow] {
        &self.progress.table.rows
    }

    /// The indexes of the cursor's row and column. If a finding has the focus, this is the first cell
    /// that led to it.
    pub fn cursor(&self) -> Option<(usize, usize)> {
        let mut rows = self.rows().iter().enumerate();
        match self.focus {
            Focus::Cell(id, deviation) => {
                Some((rows.find(|(_, row)| row.id == id)?.0, deviation as usize))
            }
            Focus::Finding(index) => {
                let sought = &self.findings.get(index)?.finding;
                let shows = |cell: &Option<Tried>| {
                    cell.as_ref()
                        .and_then(|cell| cell.finding.as_ref())
                        .is_some_and(|own| own.step == sought.step)
                };
                rows.find_map(|(index, row)| Some((index, row.cells.iter().position(shows)?)))
            }
        }
    }

    /// The cell that has the focus, if one has, with what was tried there.
    pub fn cell(&self) -> Option<(&TriedRow, Deviation, Option<&Tried>)> {
        let Focus::Cell(_, deviation) = self.focus else {
            return None;
        };
        let row = &self.rows()[self.cursor()?.0];
        Some((row, deviation, row.cells[deviation as usize].as_ref()))
    }

    /// The finding that has the focus, or that the cell with the focus shows.
    pub fn finding(&self) -> Option<&Counterexample> {
        match self.focus {
            Focus::Finding(index) => self.findings.get(index),
            Focus::Cell(..) => {
                let sought = self.cell()?.2?.finding.as_ref()?;
                self.findings
                    .iter()
                    .find(|found| found.finding.step == sought.step)
            }
        }
    }

    /// The source line to show: the one that the focused finding blames, or else that of the focused
    /// cell's statement.
    pub fn source(&self) -> Option<&Place> {
        let at_fault = self
            .finding()
            .and_then(|found| found.story.culprit.as_ref()?.source.as_ref());
        at_fault.or_else(|| self.cell()?.0.statement.source.as_ref())
    }

    /// The schedule that the focus stands for.
    pub fn scenario(&self) -> Option<Scenario> {
        let mut scenario = match self.cell() {
            Some((row, deviation, tried)) => {
                let mut scenario = self.progress.table.scenario(tried?)?;
                scenario.title = format!("{} at {}", deviation.heading(), row.statement.text);
                scenario
            }
            None => self.finding()?.scenario.clone(),
        };
        scenario.is_counterexample = true;
        Some(scenario)
    }

    pub fn move_cursor(&mut self, rows: isize, columns: isize) {
        let Some(last_row) = self.rows().len().checked_sub(1) else {
            return;
        };
        let (row, column) = match self.cursor() {
            Some((row, column)) => (
                row.saturating_add_signed(rows),
                column.saturating_add_signed(columns),
            ),
            None => (0, 0),
        };
        self.focus = Focus::Cell(
            self.rows()[row.min(last_row)].id,
            Deviation::ALL[column.min(Deviation::ALL.len() - 1)],
        );
    }

    pub fn focus_next_finding(&mut self) {
        self.focus = Focus::Finding(match self.focus {
            Focus::Finding(index) => (index + 1) % self.findings.len().max(1),
            Focus::Cell(..) => 0,
        });
    }
}
