//! Reads the committed rows of the queue's tables, for the screen to show.
//!
//! Only the most recently written rows are read, and no verdict depends on them. So a table that cannot
//! be read is shown as such, and is never an error.

use super::lab::Lab;
use crate::format::trace::ResultRows;
use crate::model::value::{Timestamp, Value};

const MAX_ROWS: usize = 50;
const MAX_TABLES: usize = 40;

#[derive(Debug, Clone, PartialEq)]
pub struct TableRows {
    pub name: String,
    /// The rows, most recently written first. `None` if the table is locked.
    pub rows: Option<ResultRows>,
    /// For each row, the transaction that wrote it.
    pub writers: Vec<i64>,
}

/// Reads the tables, with the most recently written one first. Times are shown relative to `origin`.
pub async fn read_tables(lab: &Lab, origin: Timestamp) -> Vec<TableRows> {
    let mut tables = Vec::new();
    for name in lab.snapshotter.tables().iter().take(MAX_TABLES) {
        let (rows, writers) = read(lab, name, origin).await.unzip();

        tables.push(TableRows {
            name: name
                .split_once('.')
                .map_or(name.as_str(), |(_, name)| name)
                .into(),
            rows,
            writers: writers.unwrap_or_default(),
        });
    }

    tables.sort_by_key(|table| std::cmp::Reverse(table.writers.first().copied()));
    tables
}

async fn read(lab: &Lab, table: &str, origin: Timestamp) -> Option<(ResultRows, Vec<i64>)> {
    let conn = &lab.observer.conn;
    let sql = format!(
        "SELECT xmin::text::bigint, (SELECT count(*) FROM ONLY {table}), * FROM ONLY {table}
         ORDER BY 1 DESC, ctid LIMIT {MAX_ROWS}"
    );
    let query = conn.prepare(&sql, &[]).await.ok()?;

    let mut writers = Vec::new();
    let mut result = ResultRows {
        columns: query.columns[2..]
            .iter()
            .map(|(name, _)| name.to_string())
            .collect(),
        ..ResultRows::default()
    };
    let take = |row: Vec<Value>| {
        writers.extend(row[0].as_integer());
        result.count = row[1].as_integer().unwrap_or_default() as u64;
        result
            .rows
            .push(row[2..].iter().map(|value| value.in_run(origin)).collect());
    };

    conn.for_each_row(&query, &[], take).await.ok()?;
    Some((result, writers))
}
