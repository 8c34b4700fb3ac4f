//! Maps the relation ids in `pg_locks` to the names of tables and sequences.
//!
//! A search of real programs learns what a statement touched from the locks that it holds afterwards.
//! Ids differ between the servers of one search and names do not, so the search compares names. The map
//! is read once, when the design is installed.

use std::collections::HashMap;

use lean_string::LeanString;
use tokio_postgres::types::Oid;

use super::catalog::internal_error;
use super::conn::Conn;
use crate::util::error::Result;

/// The ids below this one belong to PostgreSQL's own catalog.
const FIRST_USER_ID: Oid = 16384;

#[derive(Debug, Clone, PartialEq)]
pub enum Relation {
    Table(LeanString),
    Sequence(LeanString),
    /// An index or a view. The tables behind it have locks of their own.
    Derived,
    Catalog,
    /// `pg_locks` or `pg_stat_activity`, which show whatever the other sessions are doing.
    Sessions,
    /// A program made it during the run.
    New,
}

#[derive(Default)]
pub struct Relations(HashMap<Oid, Relation>);

impl Relations {
    pub(super) async fn read(conn: &Conn) -> Result<Self> {
        let sql = format!(
            "SELECT oid, relname::text, relkind::text FROM pg_class \
             WHERE oid >= {FIRST_USER_ID} OR relname IN ('pg_locks', 'pg_stat_activity')"
        );
        let rows = conn.client().query_typed(&sql, &[]).await;
        let rows = rows.map_err(|error| internal_error(conn.failure(&error)))?;

        let entry = |row: &tokio_postgres::Row| {
            let (id, name) = (row.get(0), LeanString::from(row.get::<_, &str>(1)));
            let relation = match row.get(2) {
                _ if id < FIRST_USER_ID => Relation::Sessions,
                "S" => Relation::Sequence(name),
                "i" | "I" | "v" | "t" => Relation::Derived,
                _ => Relation::Table(name),
            };
            (id, relation)
        };
        Ok(Self(rows.iter().map(entry).collect()))
    }

    pub fn get(&self, id: Oid) -> &Relation {
        self.0.get(&id).unwrap_or(match id < FIRST_USER_ID {
            true => &Relation::Catalog,
            false => &Relation::New,
        })
    }
}
