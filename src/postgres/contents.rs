//! Reads every table that an application has made, and all its rows. `explore/infer` watches how they
//! change while the application runs, in order to work out a design for it.
//!
//! Read the [`Tables`] once. [`Tables::contents`] then gives the committed rows as JSON, and
//! [`Tables::changes`] the differences between two such readings.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Map, Value as Json};
use tokio_postgres::types::Oid;

use super::catalog::internal_error;
use super::lab::Lab;
use crate::util::error::{Context, Result};

pub type Row = Map<String, Json>;

/// The rows of each table, in the order of [`Tables`].
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Contents(Vec<Rc<Vec<Row>>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId(usize);

#[derive(Debug, Deserialize)]
pub struct Tables(Vec<Table>);

#[derive(Debug, Deserialize)]
pub struct Table {
    pub oid: Oid,
    pub name: String,
    /// As SQL must write it: quoted, and with its schema, where either is needed.
    pub sql: String,
    pub columns: Vec<Column>,
    /// The columns that tell one row from another. It is empty if nothing does.
    pub key: Vec<String>,
}

#[derive(Debug, Clone, Deserialize, PartialEq)]
pub struct Column {
    pub name: String,
    pub sql: String,
    pub kind: ColumnKind,
}

#[derive(Debug, Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum ColumnKind {
    Boolean,
    Number,
    /// Text, or the label of an enum.
    Text,
    Timestamp,
    Interval,
    Json,
    Other,
}

/// A row that was added, changed or deleted.
#[derive(Debug, Clone)]
pub struct RowChange {
    pub table: TableId,
    pub old: Option<Row>,
    pub new: Option<Row>,
}

impl Tables {
    pub async fn read(lab: &Lab) -> Result<Self> {
        read_json(lab, include_str!("sql/tables.sql")).await
    }

    pub fn ids(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..self.0.len()).map(TableId)
    }

    pub async fn contents(&self, lab: &Lab) -> Result<Contents> {
        let rows =
            |table: &Table| format!("to_jsonb(ARRAY(SELECT to_jsonb(t.*) FROM {} t))", table.sql);
        let all: Vec<_> = self.0.iter().map(rows).collect();
        read_json(
            lab,
            &format!("SELECT to_jsonb(ARRAY[{}]::jsonb[])::text", all.join(", ")),
        )
        .await
    }

    pub fn changes(&self, before: &Contents, after: &Contents) -> Vec<RowChange> {
        let mut changes = Vec::new();

        for table in self.ids().filter(|table| before[*table] != after[*table]) {
            // A table with no key may hold the same row twice.
            let mut old_rows: BTreeMap<String, Vec<&Row>> = BTreeMap::new();
            for row in &before[table] {
                old_rows
                    .entry(self[table].identity(row))
                    .or_default()
                    .push(row);
            }
            for new in &after[table] {
                let old = old_rows
                    .get_mut(&self[table].identity(new))
                    .and_then(Vec::pop);
                changes.extend((old != Some(new)).then(|| RowChange {
                    table,
                    old: old.cloned(),
                    new: Some(new.clone()),
                }));
            }
            let deleted = old_rows.into_values().flatten();
            changes.extend(deleted.map(|old| RowChange {
                table,
                old: Some(old.clone()),
                new: None,
            }));
        }
        changes
    }
}

impl Table {
    /// Its key, if that is a single column.
    pub fn id_column(&self) -> Option<&Column> {
        let [name] = &self.key[..] else { return None };
        self.columns.iter().find(|column| column.name == *name)
    }

    /// A text that identifies a row across updates: the values of its key. In a table with no key it is
    /// the whole row, so an update looks like a delete and an insert.
    pub fn identity(&self, row: &Row) -> String {
        let in_key = row
            .iter()
            .filter(|(name, _)| self.key.is_empty() || self.key.contains(name));
        in_key.map(|(_, value)| format!("{value},")).collect()
    }
}

impl Contents {
    pub fn row_count(&self) -> usize {
        self.0.iter().map(|rows| rows.len()).sum()
    }

    /// Shares the rows of each table that has not changed since `earlier`. This saves memory, since a
    /// recording holds many readings.
    pub fn share_with(&mut self, earlier: &Self) {
        for (rows, old) in self.0.iter_mut().zip(&earlier.0) {
            if rows == old {
                *rows = old.clone();
            }
        }
    }
}

impl Column {
    pub fn of<'a>(&self, row: &'a Row) -> &'a Json {
        row.get(&self.name).unwrap_or(&Json::Null)
    }
}

impl std::ops::Index<TableId> for Tables {
    type Output = Table;

    fn index(&self, id: TableId) -> &Table {
        &self.0[id.0]
    }
}

impl std::ops::Index<TableId> for Contents {
    type Output = Vec<Row>;

    fn index(&self, id: TableId) -> &Vec<Row> {
        &self.0[id.0]
    }
}

async fn read_json<T: serde::de::DeserializeOwned>(lab: &Lab, sql: &str) -> Result<T> {
    let value = lab
        .observer
        .conn
        .first_value(sql, &[])
        .await
        .map_err(internal_error)?;
    let text = value.and_then(|value| value.as_text()).unwrap_or_default();
    serde_json::from_str(&text).context("cannot read the application's tables")
}
