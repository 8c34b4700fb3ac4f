//! Which of a real program's statements can bear on the verdict, going by the catalog.
//!
//! The verdict reads the tables behind `jobs`, `effects` and the rules. A statement can touch one of
//! them only by naming it, or a view, routine or table whose definition leads to it. Names are
//! compared without their schemas and also inside strings, which can only add to the set.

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
    reads: HashSet<String>,
    /// What a write to it sets off: triggers, rules and cascades.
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
                // A name with other signs in it is split in SQL too, so its longest part stands for it.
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
