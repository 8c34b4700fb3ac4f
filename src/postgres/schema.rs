//! Runs a design's `schema` and `setup` sections, which create its tables and their first rows.
//!
//! `InstallPlan::checked` scans all of the design's SQL before anything is sent, and `run` then sends
//! the two sections. They may hold the output of `pg_dump`, some of whose statements are skipped or
//! replaced (see `InstallAction`). On the user's server the statements also go through the
//! `EscapeCheck`.

use std::collections::HashSet;
use std::ptr;

use tokio_postgres::types::Type;

use super::catalog::internal_error;
use super::conn::Conn;
use super::connector::Connector;
use super::escape::EscapeCheck;
use super::host::Host;
use crate::format::design::{Design, InstallAction, Section, Step, install_actions};
use crate::util::error::Result;
use crate::util::waiting;

/// The statements of both sections, each with what is to be done with it.
pub struct InstallPlan<'a>(Vec<(&'a Step, InstallAction)>);

impl<'a> InstallPlan<'a> {
    /// Refuses a design that has any statement, in any section, which may not run on this host.
    pub fn checked(host: &Host, design: &'a Design) -> Result<Self> {
        let with_actions = |section| {
            let steps = design.steps(section);
            steps.iter().zip(install_actions(steps))
        };
        let sections = match host.programs.setup.is_some() && design.has_unused_default_schema() {
            true => &[Section::Setup][..],
            false => &[Section::Schema, Section::Setup],
        };
        let plan: Vec<_> = sections.iter().copied().flat_map(with_actions).collect();

        let only_rows: HashSet<_> = plan
            .iter()
            .filter(|(_, action)| matches!(action, InstallAction::RunVerbatim))
            .map(|(step, _)| ptr::from_ref(*step))
            .collect();
        let confinement = host.confinement();
        design
            .all_steps()
            .filter(|step| !only_rows.contains(&ptr::from_ref(*step)))
            .try_for_each(|step| confinement.check(step))?;

        Ok(Self(plan))
    }

    pub async fn run(&self, connector: &Connector, conn: &Conn) -> Result<()> {
        let mut installer = Installer {
            connector,
            conn,
            escape: EscapeCheck::open(&connector.host).await?,
            in_transaction: false,
            left_out: Vec::new(),
        };

        for (step, action) in &self.0 {
            installer.perform(step, action).await?;
            installer.in_transaction = step.leaves_transaction_open(installer.in_transaction);
        }
        // An install script may have changed its session, or left its `BEGIN` open.
        conn.batch("COMMIT").await.map_err(internal_error)?;
        installer.reset_session().await
    }
}

struct Installer<'a> {
    connector: &'a Connector,
    conn: &'a Conn,
    escape: Option<EscapeCheck>,
    in_transaction: bool,
    /// The extensions of a dump that could not be installed. Most only serve monitoring, so they are
    /// mentioned only if a later statement fails.
    left_out: Vec<&'a str>,
}

impl<'a> Installer<'a> {
    async fn perform(&mut self, step: &Step, action: &'a InstallAction) -> Result<()> {
        let mode = self.connector.host.mode;

        match action {
            InstallAction::Skip => Ok(()),
            InstallAction::EndDump => self.reset_session().await,
            InstallAction::Extension(name) if !self.can_install(name).await? => {
                tracing::info!("{}: the extension {name} is left out", step.place);
                self.left_out.push(name);
                Ok(())
            }
            InstallAction::Run | InstallAction::Extension(_) => {
                self.send(step, &step.sql(mode)).await
            }
            InstallAction::RunAs(other) => self.send(other, &other.sql(mode)).await,
            InstallAction::RunVerbatim => self.send(step, &step.text).await,
        }
    }

    async fn send(&self, step: &Step, sql: &str) -> Result<()> {
        let work = self.send_unchecked(step, sql);
        match &self.escape {
            Some(escape) => {
                escape
                    .around(self.conn, step, self.in_transaction, work)
                    .await
            }
            None => work.await,
        }
    }

    async fn send_unchecked(&self, step: &Step, sql: &str) -> Result<()> {
        let host = &self.connector.host;
        let sent = async {
            match &step.rows {
                Some(rows) => self.conn.copy_in(sql, &rows.text).await,
                None => self
                    .conn
                    .batch(sql)
                    .await
                    .map_err(|failure| (failure, None)),
            }
        };
        let sent = waiting::within(host.step_timeout, sent)
            .await
            .ok_or_else(|| host.too_slow(step, "this statement"))?;
        let Err((mut failure, line)) = sent else {
            return Ok(());
        };

        if !self.left_out.is_empty() {
            failure.add_to_message(&format!(
                " (left out, because this server lacks them or only a superuser may install them: {})",
                self.left_out.join(", ")
            ));
        }

        let mut blamed = step.clone();
        if let Some((rows, line)) = step.rows.as_ref().zip(line) {
            blamed.place = step.place.plus(rows.offset_of_line(line));
        }
        Err(self.connector.mistake(&blamed, &failure))
    }

    async fn can_install(&self, extension: &str) -> Result<bool> {
        let sql = "SELECT FROM pg_available_extension_versions \
                   WHERE name = $1 AND (trusted OR NOT superuser)";
        let client = self.conn.client();
        let versions = client.query_typed(sql, &[(&extension, Type::TEXT)]).await;

        versions
            .map(|versions| !versions.is_empty())
            .map_err(|error| internal_error(self.conn.failure(&error)))
    }

    async fn reset_session(&self) -> Result<()> {
        let sql = format!("RESET ALL; {}", Conn::settings(&self.connector.host));
        self.conn.batch(&sql).await.map_err(internal_error)
    }
}
