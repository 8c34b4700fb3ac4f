//! Values that tie rows together (`Key`), and conditions that tell rows apart (`Filter`).
//!
//! For example, a job may name its order as `{"order_id": 7}` in a JSON column. `Key::find` discovers that
//! path from rows whose ids are known. Each type has two forms that must agree: one reads a watched row
//! during inference, and the other is the SQL that goes into the design.

use postgres_protocol::escape::escape_literal;
use serde_json::Value as Json;

use super::history::{WatchedRun, as_text};
use crate::postgres::{Column, ColumnKind, Row, Table, TableId, Tables};

/// Where a row holds an id: in a column, at a path inside JSON, or after some words inside a text.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub column: Column,
    path: Vec<String>,
    prefix: Option<String>,
}

/// `column = value`, for a column that holds a word or a boolean.
#[derive(Clone)]
pub struct Filter {
    column: Column,
    value: Json,
}

impl Key {
    pub fn whole(column: &Column) -> Self {
        Self {
            column: column.clone(),
            path: Vec::new(),
            prefix: None,
        }
    }

    /// Finds a place in the table's rows at which every row in `pairs` holds the id that it is paired with.
    /// A whole column is preferred to a path, and a path to a part of a text.
    pub fn find(table: &Table, pairs: &[(&Row, String)]) -> Option<Self> {
        let (row, id) = pairs.first()?;
        let mut keys = Vec::new();
        for column in &table.columns {
            Self::whole(column).collect(column.of(row), id, &mut keys);
        }
        keys.sort_by_key(|key| (key.prefix.is_some(), key.path.len()));
        keys.into_iter().find(|key| {
            pairs
                .iter()
                .all(|(row, id)| key.of(row).as_ref() == Some(id))
        })
    }

    /// Where each submission's row in `from` holds the id of its row in `to`.
    pub fn reference(
        tables: &Tables,
        runs: &[WatchedRun],
        from: TableId,
        to: TableId,
    ) -> Option<Self> {
        let id = tables[to].id_column()?;
        let pairs =
            runs.iter().map(
                |run| match (&run.submitted(from)[..], &run.submitted(to)[..]) {
                    ([referrer], [target]) => Some((*referrer, as_text(id.of(target))?)),
                    _ => None,
                },
            );
        Self::find(&tables[from], &pairs.collect::<Option<Vec<_>>>()?)
    }

    /// Adds a key for each place in `value` that holds `id`.
    fn collect(&self, value: &Json, id: &str, keys: &mut Vec<Self>) {
        let mut descend = |step: String, inner: &Json| {
            let mut key = self.clone();
            key.path.push(step);
            key.collect(inner, id, keys);
        };
        match value {
            Json::Object(fields) if self.column.kind == ColumnKind::Json => fields
                .iter()
                .for_each(|(name, inner)| descend(name.clone(), inner)),
            Json::Array(items) if self.column.kind == ColumnKind::Json => (0..)
                .zip(items)
                .for_each(|(index, inner)| descend(format!("{index}"), inner)),
            _ if as_text(value).as_deref() == Some(id) => keys.push(self.clone()),
            Json::String(text) if self.column.kind != ColumnKind::Timestamp => {
                for (offset, _) in text.match_indices(id) {
                    // The prefix begins with the word before the id, as in `"order_id": `.
                    let before = &text[..offset];
                    let word = before
                        .trim_end_matches(|c: char| !c.is_alphabetic())
                        .trim_end_matches(|c: char| c.is_alphabetic() || c == '_');
                    keys.push(Self {
                        prefix: Some(before[word.len()..].into()),
                        ..self.clone()
                    });
                }
            }
            _ => {}
        }
    }

    pub fn of(&self, row: &Row) -> Option<String> {
        let mut value = self.column.of(row);
        for step in &self.path {
            value = value
                .get(step)
                .or_else(|| value.get(step.parse::<usize>().ok()?))?;
        }
        let text = as_text(value)?;
        let Some(prefix) = &self.prefix else {
            return Some(text);
        };
        let (_, rest) = text.split_once(prefix)?;
        Some(
            rest.chars()
                .take_while(|c| c.is_ascii_alphanumeric() || "_-".contains(*c))
                .collect(),
        )
    }

    pub fn is_whole_column(&self) -> bool {
        self.path.is_empty() && self.prefix.is_none()
    }

    /// An expression of type text. `qualifier` stands before the column's name, as `j.` does.
    pub fn sql(&self, qualifier: &str) -> String {
        let column = format!("{qualifier}{}", self.column.sql);
        let steps: Vec<_> = self.path.iter().map(|step| literal(step)).collect();
        let text = match steps.is_empty() {
            true => format!("{column}::text"),
            false => format!("({column} #>> ARRAY[{}])", steps.join(", ")),
        };
        let Some(prefix) = &self.prefix else {
            return text;
        };

        let in_pattern = |c: char| match c {
            '\n' => "\\n".into(),
            c if "\\.^$*+?()[]{}|".contains(c) => format!("\\{c}"),
            c => c.to_string(),
        };
        let pattern: String = prefix.chars().map(in_pattern).collect();
        format!(
            "substring({text} FROM {})",
            literal(&format!("{pattern}([A-Za-z0-9_-]*)"))
        )
    }
}

impl Filter {
    /// A filter that holds for all the `wanted` rows, and for none of the `others`.
    pub fn separating(table: &Table, wanted: &[&Row], others: &[&Row]) -> Option<Self> {
        let columns = table
            .columns
            .iter()
            .filter(|column| matches!(column.kind, ColumnKind::Text | ColumnKind::Boolean));
        let mut filters = columns
            .filter(|column| !table.key.contains(&column.name) || table.key.len() > 1)
            .filter_map(|column| {
                Some(Self {
                    value: column.of(wanted.first()?).clone(),
                    column: column.clone(),
                })
            });
        filters.find(|filter| {
            (filter.value.is_boolean() || is_word(&filter.value))
                && wanted.iter().all(|row| filter.holds(row))
                && !others.iter().any(|row| filter.holds(row))
        })
    }

    pub fn holds(&self, row: &Row) -> bool {
        *self.column.of(row) == self.value
    }

    pub fn sql(&self) -> String {
        format!("{} = {}", self.column.sql, value_sql(&self.value))
    }
}

/// Whether a value looks like a fixed name, such as a state or a task's, and not like an id or a message.
pub fn is_word(value: &Json) -> bool {
    value.as_str().is_some_and(|text| {
        (1..=80).contains(&text.len())
            && !text.contains(char::is_whitespace)
            && text.matches(char::is_numeric).count() <= 2
    })
}

pub fn literal(text: &str) -> String {
    escape_literal(text).trim_start().into()
}

pub fn value_sql(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), literal)
}
