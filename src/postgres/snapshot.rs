//! Reads every row and sequence of a queue and puts them back, so that one schema serves many runs.
//!
//! A `Snapshot` has one *part*, a text, for each table and sequence, and a *place* is the index of a
//! part. The `Lab` restores a snapshot between runs. A search also restores them to go back to an
//! earlier state, and compares them to recognise a state that it has seen. Restoring fires none of the
//! design's triggers.
//!
//! In a search, tables that no SQL of the design can reach are left out, since they can neither change
//! nor be seen. A snapshot never holds transaction ids, and holds the order of rows on disk only on
//! request. `lockstep/tracker.rs` says what happens if the SQL depends on those.

use std::fmt::Write;
use std::hash::Hash;
use std::sync::Arc;

use futures_util::future::try_join3;
use lean_string::LeanString;
use tokio_postgres::types::Type;

use super::catalog::internal_error;
use super::conn::{Conn, Prepared};
use super::host::Host;
use crate::format::design::{Design, Reach};
use crate::model::value::Value;
use crate::util::digest::Digest;
use crate::util::error::Result;

/// The text of each table and sequence. Snapshots are equal when the database's contents are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Snapshot(Arc<[LeanString]>);

/// PostgreSQL logs a sequence this many values ahead, and goes on from there after a crash.
const VALUES_LOGGED_AHEAD: i64 = 32;

/// What a crash of the server does to one part. An unlogged table or sequence loses its contents.
#[derive(Clone, Copy)]
enum CrashEffect {
    None,
    EmptiesTable,
    RestartsSequence,
    SkipsValues { increment: i64 },
}

/// The name of a table or a sequence, and of the table that owns it. For a table the two are the same.
struct Names {
    own: String,
    table: String,
}

impl Names {
    fn is_reached(&self, reach: &Reach) -> bool {
        !reach.unreached.contains(&self.table) || reach.words.contains(&self.own)
    }
}

impl Snapshot {
    /// A digest of the parts at these places.
    pub fn digest_of(&self, places: &[usize]) -> Digest {
        Digest::build(|state| places.iter().for_each(|place| self.0[*place].hash(state)))
    }

    /// This snapshot, with the parts at these places taken from `other`.
    pub fn with_parts(&self, places: &[usize], other: &Self) -> Self {
        let mut parts = self.0.to_vec();
        places
            .iter()
            .for_each(|place| parts[*place].clone_from(&other.0[*place]));
        Self(parts.into())
    }
}

pub struct Snapshotter {
    conn: Conn,
    is_private: bool,
    tables: Vec<String>,
    /// One for each part of a snapshot.
    parts: Vec<(Names, CrashEffect)>,
    sorted: Prepared,
    in_row_order: Prepared,
    delete: Prepared,
    insert: Prepared,
    /// The SQL that disables the design's triggers and rules, and the SQL that enables them again. Both
    /// are usually empty on the private server, where the observer's `session_replication_role` keeps ordinary
    /// triggers from firing.
    triggers: (String, String),
}

impl Snapshotter {
    pub async fn prepare(conn: &Conn, host: &Host, design: &Design) -> Result<Self> {
        let reach = design.reach();
        let (schema, is_private) = (host.schema(), host.is_private());
        let listed = conn
            .client()
            .query_typed(
                include_str!("sql/relations.sql"),
                &[(&schema, Type::TEXT), (&is_private, Type::BOOL)],
            )
            .await;
        let (mut tables, mut reads, mut deletes, mut inserts, mut setvals) =
            (vec![], vec![], vec![], vec![], vec![]);
        let mut triggers = (String::new(), String::new());
        let mut parts = Vec::new();
        for relation in listed.map_err(|error| internal_error(conn.failure(&error)))? {
            let (name, n): (String, _) = (relation.get("name"), reads.len() + 1);
            let names = Names {
                own: relation.get("own_name"),
                table: relation.get("table_name"),
            };
            if !names.is_reached(reach) {
                continue;
            }
            let is_unlogged = relation.get("is_unlogged");
            if relation.get("is_sequence") {
                parts.push((
                    names,
                    match relation.get("increment") {
                        _ if is_unlogged => CrashEffect::RestartsSequence,
                        Some(increment) => CrashEffect::SkipsValues { increment },
                        None => CrashEffect::None,
                    },
                ));
                reads.push(format!(
                    "(SELECT last_value || ' ' || is_called FROM {name})"
                ));
                let literal = name.replace('\'', "''");
                setvals.push(format!(
                    "setval('{literal}', split_part(${n}, ' ', 1)::bigint, split_part(${n}, ' ', 2)::bool)"
                ));
            } else if let Some::<String>(columns) = relation.get("columns") {
                parts.push((
                    names,
                    if is_unlogged {
                        CrashEffect::EmptiesTable
                    } else {
                        CrashEffect::None
                    },
                ));
                reads.push(format!(
                    "ARRAY(SELECT ROW(t.*)::text FROM ONLY {name} t /* order */)::text"
                ));
                deletes.push(format!("d{n} AS (DELETE FROM ONLY {name})"));
                inserts.push(format!("i{n} AS (INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM unnest(${n}::{name}[]))"));
                for trigger in relation.get::<_, Vec<String>>("triggers") {
                    let plain = trigger
                        .trim_start_matches("ALWAYS ")
                        .trim_start_matches("REPLICA ");
                    _ = write!(triggers.0, "ALTER TABLE ONLY {name} DISABLE {plain};");
                    _ = write!(triggers.1, "ALTER TABLE ONLY {name} ENABLE {trigger};");
                }
                tables.push(name);
            }
        }
        // All tables are deleted in one statement and filled in another, because foreign keys are
        // checked only at a statement's end.
        let with = |parts: Vec<String>| {
            if parts.is_empty() {
                String::new()
            } else {
                format!("WITH {}", parts.join(", "))
            }
        };
        let prepare = async |sql: String, params| {
            conn.prepare(&sql, &vec![Type::TEXT; params])
                .await
                .map_err(internal_error)
        };
        let read = format!("SELECT {}", reads.join(", "));
        // PostgreSQL applies rewrite rules when a statement is prepared, so they are off for that.
        conn.batch(&triggers.0).await.map_err(internal_error)?;
        let snapshotter = Self {
            sorted: prepare(read.replace("/* order */", "ORDER BY 1"), 0).await?,
            in_row_order: prepare(read, 0).await?,
            delete: prepare(format!("{} SELECT", with(deletes)), 0).await?,
            insert: prepare(
                format!("{} SELECT {}", with(inserts), setvals.join(", ")),
                reads.len(),
            )
            .await?,
            conn: conn.clone(),
            is_private,
            tables,
            parts,
            triggers,
        };
        conn.batch(&snapshotter.triggers.1)
            .await
            .map_err(internal_error)?;
        Ok(snapshotter)
    }

    /// The indexes, in a snapshot, of the tables and sequences that SQL with this reach can touch.
    pub fn places(&self, reach: &Reach) -> Vec<usize> {
        (0..self.parts.len())
            .filter(|place| self.parts[*place].0.is_reached(reach))
            .collect()
    }

    /// The names of the tables, quoted and with their schema.
    pub fn tables(&self) -> &[String] {
        &self.tables
    }

    /// Reads every row and sequence, or returns `None` if a table is locked. With `exact` the order
    /// of the rows on disk is kept, because an unordered `LIMIT 1` can see it.
    pub async fn take(&self, exact: bool) -> Result<Option<Snapshot>> {
        let mut snapshot = Snapshot::default();
        let take =
            |row: Vec<Value>| snapshot = Snapshot(row.iter().filter_map(Value::as_text).collect());
        match self
            .conn
            .for_each_row(
                if exact {
                    &self.in_row_order
                } else {
                    &self.sorted
                },
                &[],
                take,
            )
            .await
        {
            Err(failure) if failure.is_lock_timeout() => Ok(None),
            read => read.map(|_| Some(snapshot)).map_err(internal_error),
        }
    }

    /// The tables after a crash, given the `saved` ones that were on disk and the `first` ones of the
    /// run. A search computes this instead of crashing the server, because it could not go back past a
    /// real crash. The run that confirms a finding does crash the server.
    pub fn after_crash(&self, saved: &Snapshot, first: &Snapshot) -> Snapshot {
        let last_value = |text: &str| text.split(' ').next()?.parse::<i64>().ok();
        let parts = self
            .parts
            .iter()
            .map(|(_, effect)| effect)
            .zip(saved.0.iter().zip(&*first.0));

        let part = |(effect, (saved, first)): (&CrashEffect, (&LeanString, &LeanString))| match (
            *effect,
            last_value(saved),
        ) {
            (CrashEffect::EmptiesTable, _) => "{}".into(),
            (CrashEffect::RestartsSequence, _) => first.clone(),
            (CrashEffect::SkipsValues { increment }, Some(last)) if saved != first => format!(
                "{} true",
                last.saturating_add(VALUES_LOGGED_AHEAD * increment)
            )
            .into(),
            _ => saved.clone(),
        };
        Snapshot(parts.map(part).collect())
    }

    /// Replaces all rows and sequences with the snapshot's. With `exact` the tables are emptied by
    /// `TRUNCATE` instead of `DELETE`, which is slower, but keeps the rows' order on disk and leaves no
    /// dead rows.
    pub async fn restore(&self, snapshot: &Snapshot, exact: bool) -> Result<()> {
        let values: Vec<Value> = snapshot.0.iter().map(|text| Value::text(text)).collect();
        let conn = &self.conn;
        let batch = async |sql: &str| {
            if sql.is_empty() {
                Ok(())
            } else {
                conn.batch(sql).await
            }
        };
        // The observer has a short `lock_timeout`, but these statements must wait: on the user's server
        // a vacuum may hold a lock.
        let without_lock_timeout = |sql: &str| {
            if sql.is_empty() {
                String::new()
            } else {
                format!("SET LOCAL lock_timeout = 0; {sql}")
            }
        };
        let (off, on) = (
            &without_lock_timeout(&self.triggers.0),
            &without_lock_timeout(&self.triggers.1),
        );
        let empty = async {
            if exact && !self.tables.is_empty() {
                return batch(&without_lock_timeout(&format!(
                    "{off} TRUNCATE {} CASCADE",
                    self.tables.join(", ")
                )))
                .await;
            }
            futures_util::future::try_join(batch(off), conn.for_each_row(&self.delete, &[], drop))
                .await
                .map(drop)
        };
        try_join3(
            empty,
            conn.for_each_row(&self.insert, &values, drop),
            batch(on),
        )
        .await
        .map(drop)
        .map_err(internal_error)
    }

    /// Restores the rows in their order on disk. Where it can, it uses `DELETE` and `VACUUM`, because
    /// `TRUNCATE` invalidates every cached plan.
    pub async fn restore_in_order(&self, snapshot: &Snapshot) -> Result<()> {
        if !self.is_private || !self.triggers.0.is_empty() {
            return self.restore(snapshot, true).await;
        }

        self.conn
            .for_each_row(&self.delete, &[], drop)
            .await
            .map_err(internal_error)?;
        self.vacuum(false).await?;
        self.restore(snapshot, false).await
    }

    /// Clears dead rows. In lockstep the private server has no autovacuum, so a long run calls this at
    /// repeatable points instead.
    pub async fn vacuum(&self, analyze: bool) -> Result<()> {
        if self.tables.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP true, ANALYZE {analyze}) {}",
            self.tables.join(", ")
        );
        self.conn.batch(&sql).await.map_err(internal_error)
    }
}
