//! Tells which of a real program's statements can affect the verdict, going by the names in the
//! catalog.
//!
//! The verdict reads the tables behind `jobs`, `effects` and the rules. A statement can touch one of
//! them only by naming it, or by naming a view, routine or table whose definition leads to it.
//! `QueueNames` is the set of all such names, and `are_used_by` looks for them in a statement.
//!
//! Names are compared without their schemas, and also inside strings. That can make a statement count
//! which does not matter, but cannot hide one that does.

use std::collections::HashSet;

use super::catalog::internal_error;
use super::conn::Conn;
use crate::format::design::lex::words;
use crate::format::design::{CLOCK_WORDS, Design, Section};
use crate::util::error::Result;

#[derive(Default)]
pub struct QueueNames {
    names: HashSet<String>,
    /// Whether the design's queries can give another answer merely because time has passed.
    pub depends_on_time: bool,
}

struct Definition {
    name: String,
    is_table: bool,
    /// The words of a view's or a routine's text, and the names of a table's parents and children.
    reads: HashSet<String>,
    /// The words of whatever a write to it sets off: triggers, rules and cascading foreign keys.
    sets_off: HashSet<String>,
}

impl QueueNames {
    pub(super) async fn read(conn: &Conn, design: &Design) -> Result<Self> {
        let sql = include_str!("sql/definitions.sql");
        let rows = conn.client().query_typed(sql, &[]).await;
        let rows = rows.map_err(|error| internal_error(conn.failure(&error)))?;
        let definitions: Vec<_> = rows
            .iter()
            .map(|row| Definition {
                // `words` splits a name such as "job-queue" into parts, here and in a statement alike.
                // The longest part stands for the whole name.
                name: words(row.get("name"))
                    .max_by_key(String::len)
                    .unwrap_or_default(),
                is_table: row.get("is_table"),
                reads: words(row.get("reads")).collect(),
                sets_off: words(row.get("sets_off")).collect(),
            })
            .collect();

        let queries = [Section::Jobs, Section::Effects].into_iter();
        let queries = queries.chain(design.rules().map(Section::Rule));
        let steps = queries.flat_map(|section| design.steps(section));
        Ok(Self::reached_from(
            steps.flat_map(|step| words(&step.text)).collect(),
            &definitions,
        ))
    }

    /// Follows the definitions down from the words in `read` to the tables behind them, and then back
    /// up to everything that leads to one of those tables.
    fn reached_from(mut read: HashSet<String>, definitions: &[Definition]) -> Self {
        let mut unread: Vec<_> = definitions.iter().collect();
        while let Some(index) = unread.iter().position(|next| read.contains(&next.name)) {
            read.extend(unread.swap_remove(index).reads.iter().cloned());
        }

        let tables = definitions
            .iter()
            .filter(|next| next.is_table && read.contains(&next.name));
        let mut names: HashSet<_> = tables.map(|table| table.name.clone()).collect();
        let mut others: Vec<_> = definitions.iter().collect();
        // SQL that is built at run time, or was prepared earlier, could name anything.
        names.insert("execute".into());
        while let Some(index) = others
            .iter()
            .position(|next| !next.reads.is_disjoint(&names) || !next.sets_off.is_disjoint(&names))
        {
            names.insert(others.swap_remove(index).name.clone());
        }

        Self {
            names,
            depends_on_time: CLOCK_WORDS.iter().any(|word| read.contains(*word)),
        }
    }

    pub fn are_used_by(&self, sql: &str) -> bool {
        words(sql).any(|word| self.names.contains(&word))
    }
}
