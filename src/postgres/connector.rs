//! Opens connections for a design's actors, and decides which failures end the run.
//!
//! A worker's connection first runs the design's `connect` section, as an application's pool would. A
//! `Connector` comes from `Lab::connector`. It holds only the host and the design, so it can be cloned
//! and used while the `Lab` is borrowed elsewhere.

use std::rc::Rc;
use std::sync::Arc;

use super::catalog;
use super::conn::Conn;
use super::escape::EscapeCheck;
use super::host::{Host, Role};
use super::reply::Failure;
use crate::format::design::{Design, Section, Step};
use crate::model::{BuiltinParams, Scope};
use crate::util::error::{Error, Result};
use crate::util::waiting;

/// Whether a connection runs the design's `connect` section.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SessionKind {
    Worker,
    Plain,
}

#[derive(Clone)]
pub struct Connector {
    pub(super) host: Rc<Host>,
    pub(super) design: Arc<Design>,
}

impl Connector {
    pub async fn open(&self, kind: SessionKind, params: &BuiltinParams) -> Result<Conn> {
        let conn = Conn::open(&self.host, Role::Lab).await?;
        self.run_connect(&conn, kind, params).await?;
        Ok(conn)
    }

    pub async fn open_through(&self, proxy_url: &str) -> Result<Conn> {
        Conn::open_through(&self.host, proxy_url).await
    }

    pub(super) async fn run_connect(
        &self,
        conn: &Conn,
        kind: SessionKind,
        params: &BuiltinParams,
    ) -> Result<()> {
        if kind == SessionKind::Plain {
            return Ok(());
        }
        let mut escape = None;
        if self.design.connect_may_write() {
            escape = EscapeCheck::open(&self.host).await?;
        }

        let mut in_transaction = false;
        for step in self.design.steps(Section::Connect) {
            let values = catalog::values(step, &Scope::default(), params)?;
            let work = self.within_limit(step, conn.run(None, step, &values));

            match &escape {
                Some(escape) => escape.around(conn, step, in_transaction, work).await?,
                None => work.await?,
            };
            in_transaction = step.leaves_transaction_open(in_transaction);
        }
        Ok(())
    }

    /// Runs a statement that must succeed within the step timeout.
    pub(super) async fn within_limit<T>(
        &self,
        step: &Step,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T> {
        let done = waiting::within(self.host.step_timeout, work)
            .await
            .ok_or_else(|| self.host.too_slow(step, "this statement"))?;
        done.map_err(|failure| self.mistake(step, &failure))
    }

    pub fn mistake(&self, step: &Step, failure: &Failure) -> Error {
        catalog::mistake(step, failure, self.host.mode)
    }

    /// The error that ends the run, if the failure is a mistake in the SQL or the server ran out of a
    /// resource. Any other failure, such as a deadlock, is part of the queue's behaviour and gives
    /// `None`.
    pub fn fatal(&self, step: &Step, failure: &Failure) -> Option<Error> {
        (failure.is_mistake() || failure.is_exhaustion()).then(|| self.mistake(step, failure))
    }
}
