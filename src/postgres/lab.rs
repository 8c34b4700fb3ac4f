//! A design installed on a host, ready for one run after another.
//!
//! `Lab::install` empties the host and installs, in order: the clock functions, the design's schema,
//! the tables that a real program's setup makes, and the triggers that can stop a statement halfway. It
//! then takes a snapshot of the fresh tables, and has PostgreSQL parse every step.
//!
//! Call `ready_for` before each run. A run must not be able to tell that others came before it.
//! Restoring the snapshot is usually enough for that, and is much faster than installing again.
//! Connections are kept too, and are reset or closed if the design's SQL could leave state on them (see
//! `Reuse`).

use std::rc::Rc;
use std::sync::Arc;

use super::catalog::{self, Catalog, internal_error};
use super::clock;
use super::conn::Conn;
use super::connector::{Connector, SessionKind};
use super::host::Host;
use super::observer::Observer;
use super::schema::InstallPlan;
use super::snapshot::{Snapshot, Snapshotter};
use super::watcher::Watcher;
use crate::format::design::{self, Design, Mode, Section, Step};
use crate::format::scenario::Scenario;
use crate::format::source::Source;
use crate::model::{BuiltinParams, Millis};
use crate::postgres::program::{self, Answer, Call, Launch, Launcher, Until, Upstream};
use crate::postgres::supervisor::Seed;
use crate::util::error::{Error, Result};
use crate::util::text;

use crate::model::value::{Timestamp, Value};

pub struct Lab {
    // Declared first, and so dropped first: the programs must end before their server does.
    pub launcher: Launcher,
    pub host: Rc<Host>,
    pub design: Arc<Design>,
    pub catalog: Catalog,
    pub observer: Observer,
    pub snapshotter: Snapshotter,
    pub watcher: Watcher,
    params: BuiltinParams,
    /// The tables as the design's schema left them.
    fresh: Snapshot,

    /// The time that the server's simulated clock was last set to, if that is known.
    clock: Option<Millis>,
    /// Idle connections that can be given to the next actor.
    spare: Vec<(SessionKind, Conn)>,
    reuse: Reuse,
    /// A run has had these tables, so they must be restored before the next.
    is_used: bool,
    /// Something other than rows may have changed, so the next run must install the schema again.
    is_dirty: bool,
}

/// What must be done to a used connection before another actor gets it.
#[derive(Clone, Copy, PartialEq)]
enum Reuse {
    AsIs,
    /// The connection's locks are freed and its settings reset, and it runs `connect` again.
    AfterReset,
    /// The connection is closed, because no reset is enough: a custom setting that was once set is
    /// never null again.
    Never,
}

impl Reuse {
    fn of(design: &Design) -> Self {
        if design::keeps_session_state(design) {
            Self::Never
        } else if design.takes_session_locks() || design.connect_may_write() {
            Self::AfterReset
        } else {
            Self::AsIs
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
        let plan = InstallPlan::checked(&host, design.as_written())?;
        host.wipe().await?;
        let connector = Connector {
            host: host.clone(),
            design: design.clone(),
        };
        let conn = connector.open(SessionKind::Plain, &params).await?;
        if host.mode == Mode::Simulated {
            clock::install(&host, &conn, design.starts.unwrap_or_default()).await?;
        }
        let starts = design.starts.unwrap_or_default().timestamp();
        if let Some(server) = host.supervised() {
            server.set_time(starts);
            clock::install_seeded_random(&host).await?;
            conn.batch(&program::seeding(Seed::default()))
                .await
                .map_err(internal_error)?;
        }
        plan.run(&connector, &conn).await?;
        // Many libraries make their tables when a worker first starts.
        let worker = host
            .programs
            .worker
            .as_ref()
            .filter(|_| design.leaves_tables_to_programs());
        let setup = host.programs.setup.as_ref().map(|line| (line, Until::End));
        if let Some((line, until)) = setup.or(worker.map(|line| (line, Until::Idle))) {
            let upstream = Upstream {
                is_setup: true,
                ..host.upstream()?
            };
            let launch = Launch {
                line: line.clone(),
                name: "setup".into(),
                job: None,
                is_worker: false,
                seed: Seed::default(),
            };
            let serve = async |call: Call, _| {
                let answer = match &host.programs.outside_mock {
                    Some(mock) => mock.ask(&call.request, host.step_timeout)?,
                    None => Answer::usual(&call.request, "id_setup"),
                };
                call.reply(&answer);
                Ok(())
            };
            program::run_alone(&launch, upstream, starts, until, serve).await?;
        }
        if host.mode == Mode::Programs {
            clock::install_seeded_random(&host).await?;
        }
        if host.mode != Mode::Free {
            let stops = match host.mode {
                Mode::Programs => include_str!("sql/program_stops.sql"),
                _ => include_str!("sql/stops.sql"),
            };
            let stops = stops.replace("@schema", host.schema());
            let stops = stops.replace("@private", &host.is_private().to_string());
            let unreached = design
                .reach()
                .unreached
                .iter()
                .map(|name| postgres_protocol::escape::escape_literal(name));
            let stops = stops.replace("@unreached", &text::list(unreached));
            conn.batch(&stops).await.map_err(internal_error)?;
        }

        // The snapshot is taken before `connect` runs below, so that any rows that it writes can be
        // undone.
        let (observer, snapshotter) = open_observer(&host, &design, &params).await?;
        let Some(fresh) = snapshotter.take(true).await? else {
            return Err(Error::Environment(
                "another session has locked the new tables".into(),
            ));
        };

        let checker = params.for_worker("leaselab");
        connector
            .run_connect(&conn, SessionKind::Worker, &checker)
            .await?;
        let catalog = catalog::check(&conn, &design, &params, host.mode).await?;
        if design.connect_may_write() {
            snapshotter.restore(&fresh, true).await?;
        }

        let lab = Self {
            launcher: Launcher::default(),
            reuse: Reuse::of(&design),
            watcher: match host.mode {
                Mode::Programs => Watcher::new(&observer.conn, &design).await?,
                _ => Watcher::idle(&observer.conn),
            },
            host,
            design,
            catalog,
            observer,
            snapshotter,
            params,
            fresh,
            clock: None,
            spare: Vec::new(),

            is_used: false,
            is_dirty: false,
        };
        if lab.host.mode == Mode::Programs {
            let installed = lab.installed().await?;
            let steps = installed.iter().chain(lab.design.all_steps());
            steps.for_each(|step| lab.host.spares.note_sql(&step.text));
        }
        Ok(lab)
    }

    /// Whether a shortcut (see `take_shortcuts`) may have affected the last run, which must then be
    /// played again. The same cause will not affect the replay.
    pub fn take_needs_replay(&mut self) -> bool {
        std::mem::take(&mut self.launcher.has_probed) | self.host.spares.take_needs_replay()
    }

    /// Turns two shortcuts for real programs on or off: starting a program as a copy of a loaded
    /// process, and reusing server sessions. Both only save time; check `take_needs_replay` after each
    /// run.
    pub fn take_shortcuts(&mut self, takes_them: bool) {
        self.launcher.copies = takes_them;
        self.host.spares.set_wanted(takes_them);
    }

    /// Prepares for a run, by restoring the fresh tables if that is enough, or else by installing
    /// again.
    pub async fn ready_for(mut self, design: &Arc<Design>, params: BuiltinParams) -> Result<Self> {
        if self.host.mode == Mode::Programs && self.watcher.has_schema_changed().await? {
            self.mark_dirty();
        }
        let has_params = |section| {
            self.design
                .steps(section)
                .iter()
                .any(|step| !step.params.is_empty())
        };
        let same_queries =
            self.params == params || !(has_params(Section::Jobs) || has_params(Section::Effects));
        if self.is_dirty || !Arc::ptr_eq(&self.design, design) || !same_queries {
            let host = self.host.clone();
            let launcher = std::mem::take(&mut self.launcher);
            drop(self);
            self = Self::install_design(host, design.clone(), params).await?;
            self.launcher = launcher;
        }
        if std::mem::replace(&mut self.is_used, true) {
            self.snapshotter.restore(&self.fresh, true).await?;
        }
        Ok(self)
    }

    /// Gives each sequence a range of its own in all later runs, so that two columns hold the same id
    /// only if one was copied from the other. Inferring a design relies on that.
    pub async fn spread_sequences(&mut self) -> Result<()> {
        let sql = include_str!("sql/spread_sequences.sql");
        self.observer
            .conn
            .batch(sql)
            .await
            .map_err(internal_error)?;
        self.fresh = self
            .snapshotter
            .take(true)
            .await?
            .unwrap_or(self.fresh.clone());
        Ok(())
    }

    /// Makes the next run install the design again. Call it when arbitrary SQL runs, which may change
    /// the schema.
    pub fn mark_dirty(&mut self) {
        self.is_dirty = true;
    }

    pub fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    /// Seeds the lab's replacement for `random()`, and returns the run's time zero.
    pub async fn begin_run(&mut self, seed: u64) -> Result<Timestamp> {
        if self.host.mode != Mode::Simulated {
            return self.observer.real_time().await;
        }
        // The commit is synchronous, so that a crash during the run cannot undo the seed.
        let start = (seed % (1 << 30) + 1) << 32;
        let sql =
            format!("SET LOCAL synchronous_commit = on; SELECT setval('leaselab_random', {start})");
        self.observer
            .conn
            .batch(&sql)
            .await
            .map_err(internal_error)?;
        Ok(self.design.starts.unwrap_or_default().timestamp())
    }

    pub async fn set_clock(&mut self, now: Millis) -> Result<()> {
        let moved = self.clock.replace(now) != Some(now);
        if moved && self.host.mode == Mode::Simulated {
            let (sql, now) = ("SELECT setval('leaselab_clock', $1)", Value::bigint(now.0));
            let set = self.observer.conn.first_value(sql, &[now]).await;
            set.map_err(internal_error)?;
        }
        Ok(())
    }

    /// A connection for an actor: a spare one of the same kind if there is one, or else a new one.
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

    /// Takes back an actor's connection and frees its locks. It is kept for reuse if that is safe,
    /// because opening a new one takes longer than a whole short scenario.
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

    /// Makes the next run open new connections.
    pub fn close_spare_connections(&mut self) {
        self.spare.clear();
    }

    pub async fn crash(&mut self) -> Result<()> {
        self.host.crash().await?;
        self.spare.clear();
        self.clock = None;
        (self.observer, self.snapshotter) =
            open_observer(&self.host, &self.design, &self.params).await?;
        self.watcher.reconnect(&self.observer.conn);
        Ok(())
    }

    /// Call before a run that will crash the server, or its recovery would replay every earlier run too.
    pub async fn checkpoint(&self) -> Result<()> {
        self.host.as_superuser("CHECKPOINT").await
    }

    /// Flushes the WAL, which makes every commit so far survive a crash. The observer's own commits are
    /// asynchronous, so without this a crash could undo the rows that it has restored.
    pub async fn flush_log(&self) -> Result<()> {
        let sql = "SET LOCAL synchronous_commit = on; SELECT pg_logical_emit_message(true, 'leaselab', '')";
        self.observer.conn.batch(sql).await.map_err(internal_error)
    }

    /// The definitions of the installed tables, routines and triggers, read from the catalog. They show
    /// what `--setup` has made, and are only to be scanned, never run.
    pub async fn installed(&self) -> Result<Vec<Step>> {
        let conn = &self.observer.conn;
        let rows = conn
            .client()
            .query_typed(include_str!("sql/installed.sql"), &[])
            .await;
        let rows = rows.map_err(|error| internal_error(conn.failure(&error)))?;

        let step = |sql: &str| Step::plain(sql, Source::embedded("--setup", sql).at(0));
        Ok(rows.iter().map(|row| step(row.get(0))).collect())
    }

    pub fn check_alive(&self) -> Result<()> {
        if self.observer.is_closed() {
            Err(Error::server_gone())
        } else {
            Ok(())
        }
    }
}

async fn open_observer(
    host: &Host,
    design: &Design,
    params: &BuiltinParams,
) -> Result<(Observer, Snapshotter)> {
    let observer = Observer::open(host, design, params).await?;
    let snapshotter = Snapshotter::prepare(&observer.conn, host, design).await?;
    Ok((observer, snapshotter))
}
