//! The table of what a search has tried: a row for each statement, and a column for each kind of deviation.
//!
//! The main loop fills it only if the listener shows it. Each cell keeps one example schedule, which the
//! user can play. A cell is marked as broken only if its schedule has no more deviations than the first
//! that showed the same finding. Otherwise one flaw would mark every harmless deviation that was added to
//! it.

use std::collections::BTreeMap;

use super::cell::{Deviation, StatementId};
use super::path::Path;
use super::story::lines;
use crate::check::Finding;
use crate::format::scenario::Scenario;
use crate::format::source::Place;

#[derive(Clone, Default)]
pub struct TriedTable {
    pub rows: Vec<TriedRow>,
    /// For each finding, the deviations of the first schedule that showed it. Simple schedules go first, so
    /// that is usually the fewest.
    fewest: BTreeMap<Finding, u32>,
    /// The design and the settings that every schedule runs under.
    base: Option<Scenario>,
}

#[derive(Clone)]
pub struct TriedRow {
    pub id: StatementId,
    pub statement: Statement,
    /// In the order of [`Deviation::ALL`].
    pub cells: [Option<Tried>; Deviation::ALL.len()],
}

/// What a back end can say of one of its statements.
#[derive(Clone)]
pub struct Statement {
    /// The statement's text, on one line.
    pub text: String,
    pub source: Option<Place>,
    /// Rows are sorted by this, so that they read in the order in which the statements are sent.
    pub order: (usize, usize),
}

#[derive(Clone)]
pub struct Tried {
    pub schedules: u64,
    /// A finding that the design does not allow.
    pub finding: Option<Finding>,
    example: Path,
}

impl TriedTable {
    /// With no `finding`, counts a played schedule. With one, marks the cell of the schedule that showed
    /// it.
    pub(super) fn add(
        &mut self,
        base: &Scenario,
        path: &Path,
        finding: Option<&Finding>,
        describe: impl Fn(StatementId) -> Statement,
    ) {
        let Some(cell) = path.cell else { return };
        self.base.get_or_insert_with(|| base.clone());

        let row = self
            .rows
            .iter()
            .position(|row| row.id == cell.statement)
            .unwrap_or_else(|| {
                let statement = describe(cell.statement);
                let place = self
                    .rows
                    .partition_point(|row| row.statement.order <= statement.order);
                self.rows.insert(
                    place,
                    TriedRow {
                        id: cell.statement,
                        statement,
                        cells: Default::default(),
                    },
                );
                place
            });
        let tried = self.rows[row].cells[cell.deviation as usize].get_or_insert_with(|| Tried {
            schedules: 0,
            finding: None,
            example: path.clone(),
        });

        match finding {
            Some(finding) => {
                let fewest = self
                    .fewest
                    .entry(finding.clone())
                    .or_insert(path.deviations);
                *fewest = path.deviations.min(*fewest);
                if path.deviations == *fewest && tried.finding.is_none() {
                    (tried.finding, tried.example) = (Some(finding.clone()), path.clone());
                }
            }
            None => {
                tried.schedules += 1;
                // Among equally simple schedules, a later one has run further, and so is the better
                // example.
                if tried.finding.is_none() && path.deviations <= tried.example.deviations {
                    tried.example = path.clone();
                }
            }
        }
    }

    /// A schedule of this cell, ready to play: one that breaks, if any does.
    pub fn scenario(&self, tried: &Tried) -> Option<Scenario> {
        Some(
            self.base
                .as_ref()?
                .with_script(lines(&tried.example.commands())),
        )
    }
}
