//! One job as a single wide row, and the versions that this row goes through in a run.
//!
//! The wide row holds the columns of the jobs table. It also holds those of each *side table*: a table
//! that has a row for the job only in some states, such as a table of leases.

use std::rc::Rc;

use serde_json::Value as Json;

use super::evidence::unclear;
use super::history::{WatchedRun, as_text};
use super::key::{Filter, Key};
use crate::engine::proxied::{Entry, Operation};
use crate::model::value::Timestamp;
use crate::model::{ActorName, Millis};
use crate::postgres::{Column, ColumnKind, Contents, Row, TableId, Tables};
use crate::util::error::Result;

pub struct JobView {
    pub tables: Rc<Tables>,
    pub table: TableId,
    /// Where a job's row holds the id by which the design names the job. If the job has a subject, this is
    /// the subject's id, which outlives the job's row.
    pub id: Key,
    /// The table of the row that is submitted with the job and that the job refers to, such as an order.
    pub subject: Option<TableId>,
    /// A condition that picks the submitted jobs, if workers also add jobs of their own to the table.
    pub filter: Option<Filter>,
    /// A retry is a new row, so one job may have several.
    pub has_row_for_each_attempt: bool,
    pub fields: Vec<Field>,
    /// Each side table, with its column that holds the id of the job's row.
    sides: Vec<(TableId, Column)>,
    /// The rows that workers added to the jobs table and that are not the user's jobs.
    others: Vec<Row>,
}

/// A column of the wide row.
#[derive(Clone, PartialEq)]
pub struct Field {
    index: usize,
    table: TableId,
    pub column: Column,
    /// For people: the column's name, with its table's if that is a side table.
    pub name: String,
    /// An expression for a query in which the jobs table is called `j`.
    pub sql: String,
}

/// The wide row as one commit left it.
pub struct Version {
    /// The index of that commit among the run's entries.
    pub entry: usize,
    pub time: Millis,
    pub origin: Timestamp,
    pub actor: Option<ActorName>,
    /// Empty once the row has been deleted.
    values: Vec<Json>,
    pub contents: Rc<Contents>,
}

/// The job that a run follows.
pub struct FollowedJob {
    /// What [`JobView::id`] gives for it.
    pub id: Option<String>,
    /// The key of its row, which side tables refer to.
    row_id: Option<String>,
}

impl Field {
    pub fn of<'a>(&self, version: &'a Version) -> &'a Json {
        version.values.get(self.index).unwrap_or(&Json::Null)
    }

    pub fn kind(&self) -> ColumnKind {
        self.column.kind
    }
}

impl Version {
    pub fn is_deleted(&self) -> bool {
        self.values.is_empty()
    }
}

impl JobView {
    pub fn new(
        tables: Rc<Tables>,
        table: TableId,
        idle: &WatchedRun,
        healthy: &[WatchedRun],
    ) -> Result<Self> {
        let own = &tables[table];
        let key_column = own
            .columns
            .iter()
            .filter(|column| own.key.contains(&column.name));
        let own_id = key_column.map(Key::whole).find(|key| {
            let ids: Vec<_> = healthy
                .iter()
                .map(|run| key.of(run.submitted(table)[0]))
                .collect();
            own.key.len() == 1 || ids.len() > 1 && ids[0] != ids[1]
        });
        let is_in_effects = |key: &Key| {
            let id = key.of(healthy[0].submitted(table)[0]).unwrap_or_default();
            tables.ids().filter(|other| *other != table).any(|other| {
                healthy[0]
                    .added_by_workers(other)
                    .any(|row| Key::find(&tables[other], &[(row, id.clone())]).is_some())
            })
        };

        let others = tables.ids().filter(|other| *other != table);
        let subjects: Vec<_> = others
            .filter_map(|other| {
                Some((Some(other), Key::reference(&tables, healthy, table, other)?))
            })
            .collect();
        let is_worked_on = |(subject, key): &&(Option<TableId>, Key)| {
            is_in_effects(key) || subject.is_some_and(|subject| healthy[0].workers_write(subject))
        };
        let chosen = subjects
            .iter()
            .find(is_worked_on)
            .cloned()
            .or(own_id.map(|key| (None, key)));
        let Some((subject, id)) = chosen else {
            return Err(unclear(format!(
                "{} has no key that tells one job from another.",
                own.sql
            )));
        };

        let by_workers = healthy
            .iter()
            .chain([idle])
            .flat_map(|run| run.added_by_workers(table));
        let mut view = Self {
            others: by_workers.cloned().collect(),
            tables,
            table,
            id,
            subject,
            filter: None,
            has_row_for_each_attempt: false,
            fields: Vec::new(),
            sides: Vec::new(),
        };
        view.include(healthy, [])?;
        Ok(view)
    }

    /// Adds what the `disturbed` runs show: more side tables, and more kinds of row that are not
    /// the user's jobs.
    pub fn include<const N: usize>(
        &mut self,
        healthy: &[WatchedRun],
        disturbed: [&WatchedRun; N],
    ) -> Result<()> {
        let tables = self.tables.clone();
        for run in disturbed {
            let job = self.job_of(run);
            for row in run.added_by_workers(self.table) {
                match self.id.of(row) == job.id {
                    true => self.has_row_for_each_attempt = true,
                    false => self.others.push(row.clone()),
                }
            }
        }

        if !self.others.is_empty() {
            let submitted: Vec<_> = healthy
                .iter()
                .flat_map(|run| run.submitted(self.table))
                .collect();
            self.filter = Filter::separating(
                &tables[self.table],
                &submitted,
                &Vec::from_iter(&self.others),
            );
            if self.filter.is_none() {
                return Err(unclear(format!(
                    "workers add rows to {} that no column tells from submitted ones. They may be new jobs, or new attempts at the same job.",
                    tables[self.table].sql
                )));
            }
        }

        let runs: Vec<_> = healthy.iter().chain(disturbed).collect();
        self.sides = tables
            .ids()
            .filter_map(|side| Some((side, self.side_column(side, healthy, &runs)?)))
            .collect();
        self.fields = self.all_fields();
        Ok(())
    }

    fn row_id(&self, run: &WatchedRun) -> Option<String> {
        as_text(
            self.tables[self.table]
                .id_column()?
                .of(run.submitted(self.table).first()?),
        )
    }

    /// If `side` is a side table, its column that refers to the job. A side table has at most one row for a
    /// job, and none once the job has succeeded.
    fn side_column(
        &self,
        side: TableId,
        healthy: &[WatchedRun],
        runs: &[&WatchedRun],
    ) -> Option<Column> {
        let is_link = |column: &&Column| {
            let rows = |run: &WatchedRun, contents: &Contents| {
                let id = self.row_id(run);
                contents[side]
                    .iter()
                    .filter(|row| id.is_some() && as_text(column.of(row)) == id)
                    .count()
            };
            let counts = runs.iter().flat_map(|run| {
                run.entries
                    .iter()
                    .filter_map(|entry| Some(rows(run, entry.contents()?)))
            });
            counts.max() == Some(1) && healthy.iter().all(|run| rows(run, run.end()) == 0)
        };
        self.tables[side]
            .columns
            .iter()
            .find(is_link)
            .filter(|_| side != self.table)
            .cloned()
    }

    fn all_fields(&self) -> Vec<Field> {
        let own = &self.tables[self.table];
        let mut fields = Vec::new();
        let mut add = |table, column: &Column, name, sql| {
            fields.push(Field {
                index: fields.len(),
                table,
                column: column.clone(),
                name,
                sql,
            })
        };

        for column in &own.columns {
            add(
                self.table,
                column,
                column.name.clone(),
                format!("j.{}", column.sql),
            );
        }
        for ((table, link), id) in self
            .sides
            .iter()
            .filter_map(|side| Some((side, own.id_column()?)))
        {
            let side = &self.tables[*table];
            for column in &side.columns {
                let sql = format!(
                    "(SELECT {} FROM {} WHERE {}::text = j.{}::text LIMIT 1)",
                    column.sql, side.sql, link.sql, id.sql
                );
                add(*table, column, format!("{}.{}", side.sql, column.name), sql);
            }
        }
        fields
    }

    /// The ids of all the rows in the table of subjects.
    pub fn subjects_in(&self, contents: &Contents) -> Vec<String> {
        let ids = |table| {
            contents[table]
                .iter()
                .filter_map(move |row| as_text(self.tables[table].id_column()?.of(row)))
        };
        self.subject.into_iter().flat_map(ids).collect()
    }

    /// Whether a table is the jobs table or a side table.
    pub fn has_table(&self, table: TableId) -> bool {
        table == self.table || self.sides.iter().any(|(side, _)| *side == table)
    }

    pub fn job_of(&self, run: &WatchedRun) -> FollowedJob {
        FollowedJob {
            id: run
                .submitted(self.table)
                .first()
                .and_then(|row| self.id.of(row)),
            row_id: self.row_id(run),
        }
    }

    fn is_submitted_kind(&self, row: &Row) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.holds(row))
    }

    /// Whether a commit changes any of the user's jobs.
    pub fn is_changed_by(&self, entry: &Entry) -> bool {
        entry.changes().iter().any(|change| {
            change.table == self.table && change.old.iter().any(|row| self.is_submitted_kind(row))
        })
    }

    pub fn changes_job(&self, entry: &Entry, job: &FollowedJob) -> bool {
        entry.changes().iter().any(|change| {
            let side = self.sides.iter().find(|(side, _)| *side == change.table);
            change.old.iter().chain(&change.new).any(|row| match side {
                Some((_, link)) => as_text(link.of(row)) == job.row_id,
                None => {
                    change.table == self.table
                        && self.id.of(row) == job.id
                        && self.is_submitted_kind(row)
                }
            })
        })
    }

    /// The versions of the job that `run` begins by submitting. If the job has several rows, the
    /// newest counts.
    pub fn versions(&self, run: &WatchedRun) -> Vec<Version> {
        let (job, own) = (self.job_of(run), &self.tables[self.table]);
        let mut rows_by_age: Vec<String> = Vec::new();
        let mut versions: Vec<Version> = Vec::new();

        for (index, entry) in run.entries.iter().enumerate() {
            let Some(contents) = entry.contents().filter(|_| self.changes_job(entry, &job)) else {
                continue;
            };
            let rows = contents[self.table]
                .iter()
                .filter(|row| self.id.of(row) == job.id && self.is_submitted_kind(row));
            let newest = rows.max_by_key(|row| {
                let identity = own.identity(row);
                rows_by_age
                    .iter()
                    .position(|known| *known == identity)
                    .unwrap_or_else(|| {
                        rows_by_age.push(identity);
                        rows_by_age.len()
                    })
            });

            let values = newest
                .map(|row| self.wide_row(row, contents))
                .unwrap_or_default();
            if versions.last().is_none_or(|last| last.values != values) {
                versions.push(Version {
                    entry: index,
                    time: entry.time,
                    origin: run.origin,
                    actor: entry.actor.clone(),
                    values,
                    contents: contents.clone(),
                });
            }
        }
        versions
    }

    fn wide_row(&self, row: &Row, contents: &Contents) -> Vec<Json> {
        let id = self.tables[self.table]
            .id_column()
            .and_then(|id| as_text(id.of(row)));
        let value = |field: &Field| {
            let row = match self.sides.iter().find(|(side, _)| *side == field.table) {
                Some((side, link)) => contents[*side]
                    .iter()
                    .find(|row| as_text(link.of(row)) == id)?,
                None => row,
            };
            Some(field.column.of(row).clone())
        };
        self.fields
            .iter()
            .map(|field| value(field).unwrap_or_default())
            .collect()
    }

    /// Whether a commit is a step in this job's life, and not one that an idle worker makes too.
    pub fn is_step_of(&self, entry: &Entry, job: &FollowedJob, idle: &WatchedRun) -> bool {
        let is_for_jobs_only = |table| !self.has_table(table) && !idle.workers_write(table);
        self.changes_job(entry, job)
            || entry
                .changes()
                .iter()
                .any(|change| is_for_jobs_only(change.table))
    }

    /// How many commits that pass `is_step_of` a healthy worker makes before its `work`. One that ends the
    /// job is not counted.
    pub fn steps_before_work(
        &self,
        healthy: &WatchedRun,
        idle: &WatchedRun,
        work: &Operation,
    ) -> usize {
        let last_version = self.versions(healthy).last().map(|version| version.entry);
        let end = healthy
            .places_of(work)
            .into_iter()
            .chain(last_version)
            .min()
            .unwrap_or(0);
        let job = self.job_of(healthy);
        healthy
            .by_workers()
            .filter(|(index, entry)| *index < end && self.is_step_of(entry, &job, idle))
            .count()
    }
}
