//! The rows of the queue's tables, and how they stood before their last change.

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

    /// Whether the latest commit to any table wrote this row.
    pub fn is_newest(&self, table: &TableRows, row: usize) -> bool {
        table.writers.get(row) == self.now.first().and_then(|first| first.writers.first())
    }

    /// The row as it was before, going by its first column.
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
