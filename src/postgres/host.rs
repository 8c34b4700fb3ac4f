//! The server to run on: the lab's private one, or a scratch schema on the user's.
//!
//! `Host` hides the difference from the rest of the lab. It is started once, and one `Lab` after
//! another can be installed on it. Dropping it stops the private server, or drops the scratch schema.
//!
//! Only the private server may be crashed, have its processes signalled, run SQL as a superuser or
//! serve real programs. Each method that does one of these checks the kind of server itself.

use std::rc::Rc;
use std::time::Duration;

use tokio_postgres::{Client, NoTls};

use super::backend::BackendId;
use super::connect::External;
use super::server::{Install, Server, Suspended};
use super::supervisor::SupervisedServer;
use super::target::Target;
use crate::format::design::{Confinement, Mode, Step};
use crate::model::Millis;
use crate::postgres::program::{Programs, Secrets, SessionPool, Upstream};
use crate::util::error::{Context, Error, Result};

pub const CRASH_REFUSAL: &str =
    "`crash-db` is refused with --database-url: only the private server may be crashed";

pub struct Host {
    pub mode: Mode,
    pub step_timeout: Duration,
    pub programs: Rc<Programs>,
    /// Server sessions that real programs have finished with, kept for reuse.
    pub spares: Rc<SessionPool>,
    secrets: Rc<Secrets>,
    kind: Kind,
}

enum Kind {
    Private(Box<Server>),
    External(Box<External>),
}

/// Whom a connection is for. On the private server each has a database role of its own, and the
/// observer's bypasses row security and triggers (`sql/bootstrap.sql`). On the user's server both log
/// in as the user.
#[derive(Clone, Copy)]
pub enum Role {
    Lab,
    Observer,
}

impl Host {
    /// With `--worker`, the mode is always [`Mode::Programs`].
    pub async fn start(target: &Target, mode: Mode) -> Result<Self> {
        let mode = match target.programs.worker {
            Some(_) => Mode::Programs,
            None => mode,
        };
        let kind = match &target.database_url {
            Some(url) => Kind::External(External::open(url).await?.into()),
            None => Kind::Private(
                Server::start(
                    Install::find(target.pg_bin.as_deref(), target.offline).await?,
                    mode,
                )
                .await?
                .into(),
            ),
        };
        let host = Self {
            mode,
            step_timeout: target.step_timeout,
            programs: target.programs.clone().into(),
            spares: Rc::default(),
            secrets: target.programs.secrets().into(),
            kind,
        };

        if host.is_private() && mode.has_lab_timeouts() {
            let mut sql = include_str!("sql/stop_anywhere.sql").to_owned();
            if mode == Mode::Simulated {
                sql += include_str!("sql/displace_clock.sql");
            }
            host.as_superuser(&sql).await?;
        }
        if host.is_private() && mode == Mode::Programs {
            host.as_superuser(include_str!("sql/program_points.sql"))
                .await?;
        }
        Ok(host)
    }

    /// Runs the lab's own SQL, and never a design's, on the private server.
    pub(super) async fn as_superuser(&self, sql: &str) -> Result<()> {
        const FAILED: &str = "cannot prepare the private server";
        let Kind::Private(server) = &self.kind else {
            return Err(Error::Environment(FAILED.into()));
        };
        server
            .admin()
            .await?
            .batch_execute(sql)
            .await
            .context(FAILED)
    }

    /// How long the lab's own statements may go unanswered. The limit is longer under `load`, where
    /// they read millions of rows.
    pub(super) fn reply_timeout(&self) -> Duration {
        let more = if self.mode == Mode::Free { 300 } else { 10 };
        self.step_timeout + Duration::from_secs(more)
    }

    /// The values that are never recorded, because their names say that they are secret.
    pub fn credentials(&self) -> Secrets {
        self.secrets.credentials()
    }

    pub fn is_private(&self) -> bool {
        matches!(self.kind, Kind::Private(_))
    }

    /// What the proxy needs in order to pass a real program's connections on to the server.
    pub fn upstream(&self) -> Result<Upstream> {
        match &self.kind {
            Kind::Private(server) => Ok(Upstream {
                socket: server.socket(),
                folder: server.folder().into(),
                server: server.supervised().cloned(),
                has_clock_functions: self.mode == Mode::Simulated,
                timeout: self.reply_timeout(),
                programs: self.programs.clone(),
                spares: self.spares.clone(),
                secrets: self.secrets.clone(),
                is_setup: false,
            }),
            Kind::External(_) => Err(Error::input("real programs run on the private server only")),
        }
    }

    /// Present if the server runs on the lab's clock, as it does with real workers.
    pub fn supervised(&self) -> Option<&SupervisedServer> {
        match &self.kind {
            Kind::Private(server) => server.supervised().map(Rc::as_ref),
            Kind::External(_) => None,
        }
    }

    pub fn schema(&self) -> &str {
        match &self.kind {
            Kind::Private(_) => "leaselab",
            Kind::External(external) => &external.schema,
        }
    }

    pub fn version(&self) -> &str {
        match &self.kind {
            Kind::Private(server) => &server.install.version,
            Kind::External(external) => &external.version,
        }
    }

    /// The limits on what a design's SQL may say on this host.
    pub fn confinement(&self) -> Confinement {
        let foreign_schemas = match &self.kind {
            Kind::Private(_) => None,
            Kind::External(external) => Some(external.other_schemas.clone()),
        };
        Confinement {
            simulated_clock: self.mode == Mode::Simulated,
            foreign_schemas,
        }
    }

    /// On the private server, tables go to `public`, as install scripts expect. On the user's
    /// server `public` is left out, so that a name can never resolve to their tables, and the
    /// scratch schema comes before `pg_catalog`, so that it can shadow the clock functions.
    pub(super) fn search_path(&self) -> String {
        if self.is_private() {
            format!("public, {}", self.schema())
        } else {
            format!("{}, pg_catalog", self.schema())
        }
    }

    pub(super) async fn connect(&self, role: Role) -> Result<Client> {
        match &self.kind {
            Kind::External(external) => external.connect().await,
            Kind::Private(server) => {
                let config = server.config(if matches!(role, Role::Lab) {
                    "leaselab"
                } else {
                    "leaselab_observer"
                });
                let (client, connection) = config
                    .connect(NoTls)
                    .await
                    .context("cannot connect to the private server")?;
                tokio::spawn(connection);
                Ok(client)
            }
        }
    }

    /// Ends the last run's connections and leaves an empty scratch schema.
    pub(super) async fn wipe(&self) -> Result<()> {
        match &self.kind {
            Kind::External(external) => external.wipe().await,
            Kind::Private(server) => {
                let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE 'leaselab%';";
                let mut sql = format!("{end}\n{}", include_str!("sql/wipe.sql"));
                // An application's migrations expect to own their database.
                if self.programs.setup.is_some() || self.programs.worker.is_some() {
                    sql += "ALTER DATABASE postgres OWNER TO leaselab;";
                }
                server
                    .admin()
                    .await?
                    .batch_execute(&sql)
                    .await
                    .context("cannot empty the private server")
            }
        }
    }

    /// The error for a statement that took longer than `--step-timeout`.
    pub fn too_slow(&self, step: &Step, name: &str) -> Error {
        let limit = Millis::from(self.step_timeout);
        let clock = if self.mode == Mode::Simulated {
            ", but the simulated clock never moves during a statement"
        } else {
            ""
        };
        step.place
            .error(format!("{name} did not return within {limit} and was cancelled; --step-timeout allows more{clock}"))
    }

    pub fn bin(&self) -> Option<&std::path::Path> {
        match &self.kind {
            Kind::Private(server) => Some(&server.install.bin),
            Kind::External(_) => None,
        }
    }

    /// Suspends a backend that waits for a lock. Only the private server's processes may be
    /// signalled.
    pub fn suspend(&self, backend: BackendId) -> Option<Suspended> {
        self.is_private().then(|| Suspended::new(backend.0))
    }

    pub async fn crash(&self) -> Result<()> {
        match &self.kind {
            Kind::Private(server) => server.crash().await,
            Kind::External(_) => Err(Error::input(CRASH_REFUSAL)),
        }
    }
}
