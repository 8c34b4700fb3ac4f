//! The questions that the observer's connection is asked only in runs with real programs.
//!
//! The lab knows a design's SQL beforehand, but a real program may send anything. So `engine/proxied`
//! asks the server what a statement did: whether a transaction ended, whether a table is locked, and
//! whether a backend sleeps. The `Watcher` also keeps what was read from the catalog at the install.

use super::backend::BackendId;
use super::catalog::internal_error;
use super::conn::Conn;
use super::queue_names::QueueNames;
use super::relations::Relations;
use crate::format::design::Design;
use crate::model::value::Value;
use crate::util::error::Result;

pub struct Watcher {
    conn: Conn,
    pub queue_names: QueueNames,
    pub relations: Relations,
    /// The result of `pg_current_snapshot()` at the last `has_new_commit`.
    ended: Option<Value>,
    /// The ids of the tables and sequences that existed right after the install.
    installed: Option<Value>,
}

impl Watcher {
    /// An empty watcher, for a lab with simulated workers, which never uses it.
    pub(super) fn idle(conn: &Conn) -> Self {
        Self {
            conn: conn.clone(),
            queue_names: QueueNames::default(),
            relations: Relations::default(),
            ended: None,
            installed: None,
        }
    }

    pub(super) async fn new(conn: &Conn, design: &Design) -> Result<Self> {
        let mut watcher = Self::idle(conn);
        watcher.queue_names = QueueNames::read(conn, design).await?;
        watcher.relations = Relations::read(conn).await?;
        watcher.installed = watcher.tables().await?;
        Ok(watcher)
    }

    /// After a crash, the observer has a new connection.
    pub(super) fn reconnect(&mut self, conn: &Conn) {
        self.conn = conn.clone();
    }

    async fn ask(&self, sql: &str, values: &[Value]) -> Result<Option<Value>> {
        self.conn
            .first_value(sql, values)
            .await
            .map_err(internal_error)
    }

    /// Whether a transaction that wrote or locked a row has ended since the last call.
    pub async fn has_new_commit(&mut self) -> Result<bool> {
        let ended = self.ask("SELECT pg_current_snapshot()::text", &[]).await?;
        Ok(std::mem::replace(&mut self.ended, ended) != self.ended)
    }

    /// Whether reading some table would have to wait. The observer cannot find that out by a
    /// `lock_timeout`, since the server's clock stands still meanwhile.
    pub async fn is_a_table_locked(&self) -> Result<bool> {
        // Only locks on relations count. A session that waits for a row may hold an
        // `AccessExclusiveLock` on the tuple, which blocks no reader.
        let sql = "SELECT 1 FROM pg_locks JOIN pg_class c ON c.oid = relation \
                   WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND relpersistence <> 't'";
        Ok(self.ask(sql, &[]).await?.is_some())
    }

    pub async fn is_in_pg_sleep(&self, backend: BackendId) -> Result<bool> {
        let sql = "SELECT 1 FROM pg_stat_get_activity($1) WHERE wait_event = 'PgSleep'";
        Ok(self.ask(sql, &[Value::integer(backend.0)]).await?.is_some())
    }

    /// Whether a program has created or dropped a table, which no snapshot of the rows undoes.
    pub(super) async fn has_schema_changed(&self) -> Result<bool> {
        Ok(self.tables().await? != self.installed)
    }

    async fn tables(&self) -> Result<Option<Value>> {
        let sql = "SELECT string_agg(oid::text, ' ' ORDER BY oid) FROM pg_class \
                   WHERE oid >= 16384 AND relkind IN ('r', 'p', 'S') AND relpersistence <> 't'";
        self.ask(sql, &[]).await
    }
}
