//! What a healthy job does to one table, as queries for the design's `effects` section. `effects.rs` calls
//! this for each table that jobs change.
//!
//! A job may add rows, set a status, or move a number such as a balance. Each query returns one row for
//! each time that this has happened, so a balance that moved by twice a job's amount gives two rows. The
//! query has a `job` column if the table's rows hold the job's id. If not, it has no column, and the lab
//! attributes each row to the worker that committed it.

use serde_json::Value as Json;

use super::evidence::{agreed, is_named_like, unclear};
use super::history::{WatchedRun, added, epoch_unit};
use super::job_view::JobView;
use super::key::{Filter, Key, value_sql};
use crate::postgres::{Column, ColumnKind, Row, Table, TableId};
use crate::util::error::Result;
use crate::util::text;

/// A number with such a name counts writes or attempts, so a correct worker may move it twice.
const COUNTER_WORDS: &[&str] = &["version", "revision", "attempt", "tries", "retr"];

pub struct Part {
    pub table: TableId,
    /// For people: "adds a row to ledger".
    pub words: String,
    pub queries: Vec<String>,
    /// Its queries have the column `job`.
    pub names_job: bool,
    pub change: Change,
}

#[derive(PartialEq)]
pub enum Change {
    AddsRows,
    MovesNumber(Column),
    SetsStatus,
}

/// What the healthy jobs did to one table.
pub struct Changed<'a> {
    pub view: &'a JobView,
    pub healthy: &'a [WatchedRun],
    pub id: TableId,
    pub table: &'a Table,
}

impl Changed<'_> {
    /// Whether a job's row is deleted, and this table has most of its columns.
    pub fn is_archive(&self) -> bool {
        let jobs = &self.view.tables[self.view.table].columns;
        let shared = jobs
            .iter()
            .filter(|column| self.table.columns.contains(column))
            .count();
        let is_deleted = self
            .view
            .versions(&self.healthy[0])
            .last()
            .is_some_and(|last| last.is_deleted());
        is_deleted && shared >= 4 && shared * 2 > jobs.len()
    }

    pub fn parts(&self) -> Result<Vec<Part>> {
        if let Some(rows) = self.added_rows()? {
            return Ok(vec![rows]);
        }
        let mut parts = Vec::from_iter(self.status());
        for column in self
            .table
            .columns
            .iter()
            .filter(|column| self.may_be_amount(column))
        {
            parts.extend(self.moved_number(column)?);
        }
        Ok(parts)
    }

    fn part(&self, change: Change, words: String, names_job: bool, queries: Vec<String>) -> Part {
        Part {
            table: self.id,
            words,
            queries,
            names_job,
            change,
        }
    }

    /// Where each run's `rows` hold the id of that run's job. Returns `None` if the table had rows before
    /// the first job, since those belong to no job, unless it is the table of subjects.
    fn link(&self, rows: &[Vec<Row>]) -> Option<Key> {
        let with_ids = self.healthy.iter().zip(rows).flat_map(|(run, rows)| {
            let id = self.view.job_of(run).id.unwrap_or_default();
            rows.iter().map(move |row| (row, id.clone()))
        });
        Key::find(self.table, &Vec::from_iter(with_ids)).filter(|_| {
            self.healthy[0].start[self.id].is_empty() || self.view.subject == Some(self.id)
        })
    }

    fn added_rows(&self) -> Result<Option<Part>> {
        let name = &self.table.sql;
        let new_rows = |run: &WatchedRun| {
            Vec::from_iter(added(&run.net_changes(&self.view.tables), self.id).cloned())
        };
        let rows: Vec<_> = self.healthy.iter().map(new_rows).collect();
        let count = rows[0].len();
        if rows.iter().any(Vec::is_empty) {
            return Ok(None);
        }
        if let Some(other) = rows.iter().find(|rows| rows.len() != count) {
            return Err(unclear(format!(
                "one healthy job added {} to {name}, and the next added {}. So more rows may be a repeat, or just a larger job.",
                text::count(count, "row"),
                other.len()
            )));
        }

        let submitted: Vec<_> = self
            .healthy
            .iter()
            .flat_map(|run| run.submitted(self.id))
            .collect();
        let filter = Filter::separating(
            self.table,
            &Vec::from_iter(rows.iter().flatten()),
            &submitted,
        )
        .filter(|_| !submitted.is_empty());
        if !submitted.is_empty() && filter.is_none() {
            return Err(unclear(format!(
                "a submission and a worker both add rows to {name}, and no column tells whose a row is."
            )));
        }
        let from = format!(
            "FROM {name}{}",
            filter
                .as_ref()
                .map(|filter| format!(" WHERE {}", filter.sql()))
                .unwrap_or_default()
        );
        let seeded = self.healthy[0].start[self.id]
            .iter()
            .filter(|row| filter.as_ref().is_none_or(|filter| filter.holds(row)))
            .count();

        let link = self.link(&rows);
        let queries = match (&link, count) {
            (Some(job), 1) => vec![format!("SELECT {} AS job {from}", job.sql(""))],
            (Some(job), _) => vec![format!(
                "SELECT job FROM (SELECT {0} AS job, row_number() OVER (PARTITION BY {0}) AS nth {from}) AS numbered\nWHERE nth >= {count}",
                job.sql("")
            )],
            (None, 1) if seeded == 0 => vec![format!("SELECT {from}")],
            (None, _) => counted(
                &format!("(SELECT count(*) - {seeded} {from})"),
                count as f64,
            ),
        };
        let rows = if count == 1 {
            "a row".into()
        } else {
            text::count(count, "row")
        };
        Ok(Some(self.part(
            Change::AddsRows,
            format!("adds {rows} to {name}"),
            link.is_some(),
            queries,
        )))
    }

    /// The one row that each job changed, as it was and as it became.
    fn updates(&self) -> Option<Vec<(Row, Row)>> {
        let update = |run: &WatchedRun| {
            let changes = run
                .net_changes(&self.view.tables)
                .into_iter()
                .filter(|change| change.table == self.id);
            let mut updates = changes.filter_map(|change| change.old.zip(change.new));
            updates.next().filter(|_| updates.next().is_none())
        };
        self.healthy.iter().map(update).collect()
    }

    /// The effect in which each job updates one row, by setting a column to a fixed value or filling in a
    /// null.
    fn status(&self) -> Option<Part> {
        let updates = self.updates()?;
        let (old, new): (Vec<_>, Vec<_>) = updates.iter().map(|(old, new)| (old, new)).unzip();
        let is_filled = |column: &&Column| {
            updates
                .iter()
                .all(|(old, new)| column.of(old).is_null() && !column.of(new).is_null())
        };
        let filter = Filter::separating(self.table, &new, &old);
        let filled = self.table.columns.iter().find(is_filled);
        let condition = match &filter {
            Some(filter) => filter.sql(),
            None => format!("{} IS NOT NULL", filled?.sql),
        };
        let holds = |row: &Row| match &filter {
            Some(filter) => filter.holds(row),
            None => filled.is_some_and(|column| !column.of(row).is_null()),
        };

        let seeded = self.healthy[0].start[self.id]
            .iter()
            .filter(|row| holds(row))
            .count();
        let link = self.link(&Vec::from_iter(new.iter().map(|row| vec![(*row).clone()])));
        let from = format!("FROM {} WHERE {condition}", self.table.sql);
        let query = match &link {
            Some(job) if seeded == 0 => format!("SELECT {} AS job {from}", job.sql("")),
            _ => format!("SELECT {from} OFFSET {seeded}"),
        };
        let words = format!("leaves its row of {} with {condition}", self.table.sql);
        Some(self.part(
            Change::SetsStatus,
            words,
            link.is_some() && seeded == 0,
            vec![query],
        ))
    }

    fn may_be_amount(&self, column: &Column) -> bool {
        let run = &self.healthy[0];
        let is_time = run.end()[self.id]
            .iter()
            .any(|row| epoch_unit(column.of(row), run.origin).is_some());
        column.kind == ColumnKind::Number
            && !self.table.key.contains(&column.name)
            && !is_time
            && !is_named_like(&column.name, COUNTER_WORDS)
    }

    fn moved_number(&self, column: &Column) -> Result<Option<Part>> {
        let (table, name) = (&self.table.sql, &column.sql);
        let total = |rows: &[Row]| sum(column, rows);
        let step = |run: &WatchedRun| {
            tidy(total(&run.end()[self.id]) - total(&run.after_submission()[self.id]))
        };
        let updates = self.updates().unwrap_or_default();
        let is_filled_in = updates.iter().any(|(old, _)| column.of(old).is_null());
        if is_filled_in || self.healthy.iter().any(|run| step(run) == 0.0) {
            return Ok(None);
        }

        let link = self.link(&Vec::from_iter(
            updates.iter().map(|(_, new)| vec![new.clone()]),
        ));
        let start = updates
            .first()
            .map(|(old, _)| column.of(old))
            .filter(|start| updates.iter().all(|(old, _)| column.of(old) == *start));
        let fixed_step = agreed(self.healthy, |run| Some(step(run)));
        let is_step = |other: &&Column| {
            *other != column
                && self
                    .healthy
                    .iter()
                    .zip(&updates)
                    .all(|(run, (_, new))| other.of(new).as_f64() == Some(step(run).abs()))
        };
        let sign = if step(&self.healthy[0]) < 0.0 {
            "-"
        } else {
            ""
        };
        let own_step = self
            .table
            .columns
            .iter()
            .find(is_step)
            .map(|other| format!("{sign}{}", other.sql));
        let is_submitted = self
            .healthy
            .iter()
            .any(|run| total(&run.after_submission()[self.id]) != total(&run.start[self.id]));

        let (names_job, queries) = match (
            link.zip(start),
            own_step.or(fixed_step.map(|step| step.to_string())),
            fixed_step,
        ) {
            (Some((job, start)), Some(step), _) => (
                true,
                vec![format!(
                    "SELECT {} AS job FROM {table}, generate_series(1, round(({name} - ({}))::numeric / ({step})::numeric))",
                    job.sql(""),
                    value_sql(start)
                )],
            ),
            (_, _, Some(step)) if !is_submitted => {
                let start = total(&self.healthy[0].start[self.id]);
                (
                    false,
                    counted(
                        &format!("(SELECT coalesce(sum({name}), 0) - ({start}) FROM {table})"),
                        step,
                    ),
                )
            }
            _ => {
                return Err(unclear(format!(
                    "jobs move {table}.{name} by amounts that the lab cannot predict. So a larger move may be a repeat, or just a larger job."
                )));
            }
        };
        let words = format!("moves {table}.{name} by {}", step(&self.healthy[0]));
        Ok(Some(self.part(
            Change::MovesNumber(column.clone()),
            words,
            names_job,
            queries,
        )))
    }
}

/// Queries that return one row for each `step` in `amount`. If a part of a step is possible, there are two:
/// rounding down reveals an effect that is incomplete, and rounding up reveals a partial repeat.
fn counted(amount: &str, step: f64) -> Vec<String> {
    let roundings: &[&str] = if step.abs() == 1.0 {
        &["round"]
    } else {
        &["floor", "ceil"]
    };
    let query = |rounding| {
        format!(
            "SELECT FROM generate_series(1, {rounding}(round({amount}::numeric / ({step}), 6)))"
        )
    };
    roundings.iter().map(query).collect()
}

pub fn sum(column: &Column, rows: &[Row]) -> f64 {
    tidy(
        rows.iter()
            .map(|row| column.of(row))
            .filter_map(Json::as_f64)
            .sum(),
    )
}

/// Rounded, so that floating-point results from two runs can be compared.
fn tidy(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}
