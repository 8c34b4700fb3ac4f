//! A design installed on a host, ready for one run after another.

use std::rc::Rc;
use std::sync::Arc;

use tokio_postgres::types::Type;

use super::catalog::{self, Catalog, own_failure};
use super::clock;
use super::conn::{Conn, Prepared};
use super::connector::{Connector, SessionKind};
use super::host::Host;
use super::observer::Observer;
use super::schema::InstallPlan;
use super::snapshot::{Snapshot, Snapshotter};
use crate::format::design::{self, Design, Mode, Section};
use crate::format::scenario::Scenario;
use crate::model::{BuiltinParams, Millis};
use crate::postgres::program;
use crate::util::error::{Error, Result};

use crate::model::value::{Timestamp, Value};

pub struct Lab {
    pub host: Rc<Host>,
    pub design: Arc<Design>,
    pub catalog: Catalog,
    pub observer: Observer,
    pub snapshotter: Snapshotter,
    params: BuiltinParams,
    /// The tables as the design's schema left them.
    fresh: Snapshot,
    /// Absent on the real clock.
    set_clock: Option<Prepared>,
    clock: Option<Millis>,
    spare: Vec<(SessionKind, Conn)>,
    reuse: Reuse,
    is_used: bool,
    /// Someone may have changed more than rows, so the next run needs a new schema.
    spoiled: bool,
}

/// What it takes to make a used connection as good as a new one.
#[derive(Clone, Copy, PartialEq)]
enum Reuse {
    AsItIs,
    /// Its locks are freed and its settings reset, and it runs `connect` again.
    AfterReset,
    /// Some state outlives every reset: a setting that was once made is never null again.
    Never,
}

impl Reuse {
    fn of(design: &Design) -> Self {
        if design::keeps_session_state(design) {
            Self::Never
        } else if design.takes_session_locks() || design.connect_may_write() {
            Self::AfterReset
        } else {
            Self::AsItIs
        }
    }
}

impl Lab {
    /// Creates the tables of the scenario's design on `host`.
    pub async fn install(host: Rc<Host>, scenario: &Scenario) -> Result<Self> {
        Self::install_design(host, scenario.design.clone(), scenario.params()).await
    }

    async fn install_design(
        host: Rc<Host>,
        design: Arc<Design>,
        params: BuiltinParams,
    ) -> Result<Self> {
        if host.programs.worker.is_none() {
            design.check_has_workers()?;
        }
        let plan = InstallPlan::checked(&host, &design)?;
        host.wipe().await?;
        let connector = Connector {
            host: host.clone(),
            design: design.clone(),
        };
        let conn = connector.open(SessionKind::Plain, &params).await?;
        if host.mode == Mode::Simulated {
            clock::install(&host, &conn, design.starts.unwrap_or_default()).await?;
        }
        plan.run(&connector, &conn).await?;
        if let Some(line) = &host.programs.setup {
            program::run_to_end(line, "setup", host.upstream()?, Millis::ZERO, &[])?;
        }
        if host.mode != Mode::Free {
            let stops = include_str!("sql/stops.sql").replace("@schema", host.schema());
            let stops = stops.replace("@private", &host.is_private().to_string());
            conn.batch(&stops).await.map_err(own_failure)?;
        }

        // What `connect` writes here belongs to no run.
        let (observer, snapshotter, set_clock) = watch(&host, &design, &params).await?;
        let Some(fresh) = snapshotter.take(true).await? else {
            return Err(Error::Environment(
                "another session has locked the new tables".into(),
            ));
        };

        let checker = BuiltinParams {
            worker: "leaselab".into(),
            ..params.clone()
        };
        connector
            .run_connect(&conn, SessionKind::Worker, &checker)
            .await?;
        let catalog = catalog::check(&conn, &design, &params, host.mode).await?;
        if design.connect_may_write() {
            snapshotter.restore(&fresh, true).await?;
        }

        Ok(Self {
            reuse: Reuse::of(&design),
            host,
            design,
            catalog,
            observer,
            snapshotter,
            params,
            fresh,
            set_clock,
            clock: None,
            spare: Vec::new(),

            is_used: false,
            spoiled: false,
        })
    }

    /// Ready for a run: with the tables emptied if that is enough, or else installed anew.
    pub async fn ready_for(mut self, design: &Arc<Design>, params: BuiltinParams) -> Result<Self> {
        let has_params = |section| {
            self.design
                .steps(section)
                .iter()
                .any(|step| !step.params.is_empty())
        };
        let same_queries =
            self.params == params || !(has_params(Section::Jobs) || has_params(Section::Effects));
        if self.spoiled || !Arc::ptr_eq(&self.design, design) || !same_queries {
            let host = self.host.clone();
            drop(self);
            return Ok(Self {
                is_used: true,
                ..Self::install_design(host, design.clone(), params).await?
            });
        }
        if std::mem::replace(&mut self.is_used, true) {
            self.snapshotter.restore(&self.fresh, true).await?;
        }
        Ok(self)
    }

    pub fn spoil(&mut self) {
        self.spoiled = true;
    }

    pub fn is_spoiled(&self) -> bool {
        self.spoiled
    }

    /// Seeds the lab's stand-ins for chance, and says which instant is the run's time zero.
    pub async fn begin_run(&mut self, seed: u64) -> Result<Timestamp> {
        if self.set_clock.is_none() {
            return self.observer.real_time().await;
        }
        // Durable, so that a crash cannot take the run back to before its start.
        let start = (seed % (1 << 30) + 1) << 32;
        let sql =
            format!("SET LOCAL synchronous_commit = on; SELECT setval('leaselab_random', {start})");
        self.observer.conn.batch(&sql).await.map_err(own_failure)?;
        Ok(self.design.starts.unwrap_or_default().timestamp())
    }

    pub async fn set_clock(&mut self, now: Millis) -> Result<()> {
        let moved = self.clock.replace(now) != Some(now);
        if let Some(set) = self.set_clock.as_ref().filter(|_| moved) {
            self.observer
                .conn
                .for_each_row(set, &[Value::bigint(now.0)], drop)
                .await
                .map_err(own_failure)?;
        }
        Ok(())
    }

    pub async fn connect(&mut self, kind: SessionKind, params: &BuiltinParams) -> Result<Conn> {
        self.spare.retain(|(_, conn)| !conn.is_closed());
        let Some(spare) = self.spare.iter().rposition(|(spare, _)| *spare == kind) else {
            return self.connector().open(kind, params).await;
        };
        let (_, conn) = self.spare.swap_remove(spare);
        if self.reuse == Reuse::AfterReset {
            self.connector().run_connect(&conn, kind, params).await?;
        }
        Ok(conn)
    }

    pub fn connector(&self) -> Connector {
        Connector {
            host: self.host.clone(),
            design: self.design.clone(),
        }
    }

    /// Keeps a connection for the next run: a new one costs more than a whole short scenario.
    pub async fn release(
        &mut self,
        kind: SessionKind,
        conn: Conn,
        in_transaction: bool,
    ) -> Result<()> {
        if self.reuse == Reuse::Never {
            let backend = conn.backend();
            drop(conn);
            return self.observer.wait_until_gone(backend).await;
        }

        let mut sql = if in_transaction { "ROLLBACK;" } else { "" }.to_owned();
        if self.reuse == Reuse::AfterReset {
            sql += "RESET ALL; DISCARD TEMP; SELECT pg_advisory_unlock_all();";
            sql += &Conn::settings(&self.host);
        }

        if sql.is_empty() || conn.batch(&sql).await.is_ok() {
            self.spare.push((kind, conn));
        }
        Ok(())
    }

    /// The next run opens all its connections anew.
    pub fn close_spare_connections(&mut self) {
        self.spare.clear();
    }

    pub async fn crash(&mut self) -> Result<()> {
        self.host.crash().await?;
        self.spare.clear();
        self.clock = None;
        (self.observer, self.snapshotter, self.set_clock) =
            watch(&self.host, &self.design, &self.params).await?;
        Ok(())
    }

    pub fn check_alive(&self) -> Result<()> {
        if self.observer.is_closed() {
            Err(Error::server_gone())
        } else {
            Ok(())
        }
    }
}

async fn watch(
    host: &Host,
    design: &Design,
    params: &BuiltinParams,
) -> Result<(Observer, Snapshotter, Option<Prepared>)> {
    let observer = Observer::open(host, design, params).await?;
    let snapshotter = Snapshotter::prepare(&observer.conn, host).await?;
    let mut set_clock = None;
    if host.mode == Mode::Simulated {
        set_clock = Some(
            observer
                .conn
                .prepare("SELECT setval('leaselab_clock', $1)", &[Type::INT8])
                .await
                .map_err(own_failure)?,
        );
    }
    Ok((observer, snapshotter, set_clock))
}
