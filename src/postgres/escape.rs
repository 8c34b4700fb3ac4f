//! Keeps a design inside its scratch schema on the user's server.
//!
//! `Confinement` refuses SQL whose text names anything outside, but a function can hide what it
//! touches. So each statement runs in a transaction, and before the commit PostgreSQL is asked what
//! that transaction has locked and written (`sql/reach.sql`, `sql/dropped.sql`). If any of it is
//! outside, the run ends with an error and the transaction is never committed.
//!
//! No rollback undoes `nextval` or `setval`, so `sql/sequences.sql` guards those separately. All of
//! this protects against accidents, and not against hostile SQL.

use super::catalog::internal_error;
use super::conn::Conn;
use super::host::{Host, Role};
use super::reply::Failure;
use crate::format::design::{Step, StepKind};
use crate::model::value::Value;
use crate::util::error::{Error, Result};

pub struct EscapeCheck {
    /// A second connection, which sees the catalog as it was before the transaction.
    observer: Conn,
    reach: String,
    dropped: String,
}

impl EscapeCheck {
    /// Returns `None` on the private server, which needs no check.
    pub async fn open(host: &Host) -> Result<Option<Self>> {
        if host.is_private() {
            return Ok(None);
        }
        let observer = Conn::open(host, Role::Observer).await?;
        Ok(Some(Self::beside(host, observer)))
    }

    /// Like `open`, but with an observer connection that exists already.
    pub(super) fn beside(host: &Host, observer: Conn) -> Self {
        Self {
            observer,
            reach: include_str!("sql/reach.sql").replace("@schema", host.schema()),
            dropped: include_str!("sql/dropped.sql").replace("@schema", host.schema()),
        }
    }

    /// The name of something outside the scratch schema that `conn`'s open transaction would change.
    pub async fn reached(&self, conn: &Conn) -> Result<Option<String>> {
        let backend = Value::integer(conn.backend().0);

        let own = conn
            .first_value(&self.reach, &[])
            .await
            .map_err(internal_error)?;
        let dropped = self
            .observer
            .first_value(&self.dropped, &[backend])
            .await
            .map_err(internal_error)?;
        Ok(own.or(dropped).map(|name| name.to_string()))
    }

    /// Runs `work`, which sends `step`, and commits only if nothing outside the schema changed.
    pub(super) async fn around<T>(
        &self,
        conn: &Conn,
        step: &Step,
        in_transaction: bool,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // These statements are not wrapped: some cannot run in a transaction, and their text shows what
        // they touch, so `Confinement` has checked them already.
        if step.kind != StepKind::Query && !step.is_call() || step.is_concurrent_ddl() {
            return work.await;
        }

        let unless_inside = async |sql| match in_transaction {
            true => Ok(()),
            false => conn.batch(sql).await,
        };
        unless_inside("BEGIN").await.map_err(internal_error)?;
        let done = work.await?;
        if let Some(name) = self.reached(conn).await? {
            return Err(refusal(step, &name));
        }

        let committed = unless_inside("COMMIT").await;
        committed
            .map_err(|failure: Failure| step.place.error(format!("PostgreSQL says: {failure}")))?;
        Ok(done)
    }
}

pub fn refusal(step: &Step, reached: &str) -> Error {
    step.place.error(format!(
        "this would change {reached}, which is outside the scratch schema, so it was not committed; \
         it runs on the private server only, so leave out --database-url"
    ))
}
