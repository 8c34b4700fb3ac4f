//! The rows of the queue's tables, as they are and as they were before their last change.
//!
//! While the tables panel is open, the engine sends the rows after each batch of events. The previous
//! rows are kept so that `view/tables.rs` can highlight the cells that changed. Rows are not part of a
//! trace, so only the present of a live run has them.

use crate::postgres::TableRows;

#[derive(Default)]
pub struct Tables {
    pub now: Vec<TableRows>,
    before: Vec<TableRows>,
}

impl Tables {
    pub fn update(&mut self, tables: Vec<TableRows>) {
        if tables != self.now {
            self.before = std::mem::replace(&mut self.now, tables);
        }
    }

    /// Whether the latest commit to any table wrote this row. Tables and rows arrive with the most
    /// recently written first, so that commit wrote the first row of the first table.
    pub fn is_newest(&self, table: &TableRows, row: usize) -> bool {
        table.writers.get(row) == self.now.first().and_then(|first| first.writers.first())
    }

    /// The row as it was before the last change. Primary keys are not known here, so this is an identical
    /// row, or else one with the same first column.
    pub fn earlier(&self, table: &TableRows, row: &[String]) -> Option<&[String]> {
        let before = self
            .before
            .iter()
            .find(|before| before.name == table.name)?;
        let rows = &before.rows.as_ref()?.rows;

        let same = rows.iter().find(|old| **old == row);
        same.or_else(|| rows.iter().find(|old| old.first() == row.first()))
            .map(Vec::as_slice)
    }
}
