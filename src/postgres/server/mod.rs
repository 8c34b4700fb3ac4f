//! The private server: a throwaway PostgreSQL that the lab starts in a temporary folder.
//!
//! Find the programs with [`Install::find`], and pass them to [`Server::start`]. The server listens
//! only on a socket in that folder, which other users cannot enter. Dropping the [`Server`] stops it
//! and deletes the folder; it is also stopped if this process is killed.
//!
//! Except under `load`, the server runs in *lockstep*: it must do nothing unless the lab tells it to,
//! or runs would not repeat. So autovacuum is off, and the WAL writer is kept stopped. An asynchronous
//! commit then stays unsaved until a later commit flushes the WAL, and `Server::crash` loses it
//! reliably.
//!
//! # Files
//!
//! - `install.rs` finds PostgreSQL, `download.rs` fetches it, and `advice.rs` says how to install it.
//! - `folder.rs` makes the temporary folder, and `cluster.rs` the data directory in it.
//! - `postmaster.rs` and `watchdog.sh` start and stop the server's processes.
//! - `suspended.rs` pauses one backend, and `affinity.rs` keeps a run on one core.
//!
//! A new server setting goes in one of the lists below. `Process::start` picks the lists for each
//! `Mode`.

mod advice;
mod affinity;
mod cluster;
#[cfg(feature = "download")]
mod download;
mod folder;
mod install;
mod postmaster;
mod suspended;

use std::cell::Cell;
use std::convert::Infallible;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio_postgres::{Client, Config, NoTls};

use self::affinity::OneCore;
use self::cluster::Template;
use self::folder::Folder;
pub use self::folder::{clean as clean_folders, disk_full_hint};
pub use self::install::{Install, MIN_MAJOR};
use self::postmaster::Postmaster;
pub use self::suspended::Suspended;
use super::supervisor::{SupervisedServer, Timer};
use crate::format::design::Mode;
use crate::util::error::{Context, Error, Result};
use crate::util::{limits, waiting};

const START_LIMIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(2);

const SETTINGS: &[&str] = &[
    "listen_addresses=",
    "unix_socket_permissions=0700",
    // Unlike UTC, GMT needs no time zone files.
    "timezone=GMT",
    "log_timezone=GMT",
    // The default path begins with "$user". The role and the lab's schema are both called `leaselab`,
    // so a program's tables would end up in that schema.
    "search_path=public",
    "jit=off",
    "dynamic_shared_memory_type=mmap",
    "max_parallel_workers_per_gather=0",
    "max_logical_replication_workers=0",
    "max_locks_per_transaction=16",
    // A crash here kills processes, not the machine, so what was written is safe without a sync.
    "fsync=off",
    "full_page_writes=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    "log_min_messages=fatal",
];

/// In lockstep nothing may happen on a timer, so there is no autovacuum and no background flush.
const LOCKSTEP: &[&str] = &[
    "shared_buffers=32MB",
    "autovacuum=off",
    "bgwriter_lru_maxpages=0",
    "checkpoint_timeout=1d",
];
/// The scheduler finds deadlocks itself, because the server's choice of a victim depends on real time.
const SIMULATED_WORKERS: &[&str] = &["deadlock_timeout=1d"];
/// With real programs the server runs on the lab's clock. A checkpoint must not spread its writes over
/// time, since it would wait for a clock that stands still.
const REAL_WORKERS: &[&str] = &[
    "checkpoint_completion_target=0",
    "shared_preload_libraries=plpgsql",
];
/// Under `load` a queue's rows are all replaced within seconds, so autovacuum runs every second. Small
/// samples keep its `ANALYZE` cheap.
const FREE_RUNNING: &[&str] = &[
    "shared_buffers=256MB",
    "autovacuum_naptime=1s",
    "default_statistics_target=10",
    "max_wal_size=256MB",
    "deadlock_timeout=100ms",
];

pub struct Server {
    pub install: Install,
    lockstep: bool,
    // Declared before `folder`, so that the server stops before its folder is deleted.
    process: Process,
    folder: Folder,
    _one_core: Option<Rc<OneCore>>,
}

struct Process {
    postmaster: Postmaster,
    /// The WAL writer, if it is stopped. It would otherwise save asynchronous commits at unpredictable
    /// times.
    stopped_wal_writer: Cell<Option<Pid>>,
}

impl Server {
    pub async fn start(install: Install, mode: Mode) -> Result<Self> {
        let lockstep = mode != Mode::Free;
        let one_core = lockstep.then(OneCore::keep).and_then(|kept| {
            kept.inspect_err(|error| tracing::warn!("cannot keep to one core: {error}"))
                .ok()
        });
        folder::clean();
        let folder = Folder::create()?;
        let (bin, data) = (folder.reachable(&install.bin)?, folder.path().join("data"));
        let start = || Process::start(&folder, &bin, &data, &install, mode);

        let template = Template::of(&install);
        let mut process = None;
        if template.copy(&folder, &data) {
            let started = start().await;
            process = started
                .inspect_err(|error| {
                    tracing::warn!("the cached data directory is unusable: {error}")
                })
                .ok();
        }
        let process = match process {
            Some(process) => process,
            None => {
                template.initialise(&folder, &bin, &data)?;
                start().await?
            }
        };
        tracing::info!(
            "PostgreSQL {} is running in {}",
            install.version,
            folder.path().display()
        );
        Ok(Self {
            install,
            lockstep,
            process,
            folder,
            _one_core: one_core,
        })
    }

    /// The server's supervisor, which it has only with real programs, where it runs on the lab's clock.
    pub fn supervised(&self) -> Option<&Rc<SupervisedServer>> {
        self.process.postmaster.supervised()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join(".s.PGSQL.5432")
    }

    pub fn config(&self, role: &str) -> Config {
        config(&self.folder, role)
    }

    /// A superuser's connection. It never runs a design's or a scenario's SQL.
    pub async fn admin(&self) -> Result<Client> {
        self.process.admin(&self.folder).await
    }

    /// Crashes the server, and returns once it has recovered. Killing the WAL writer is enough:
    /// PostgreSQL then ends every session, discards its shared memory and replays the WAL.
    pub async fn crash(&self) -> Result<()> {
        let witness = self.admin().await?;
        let victim = match self.process.stopped_wal_writer.take() {
            Some(pid) => pid,
            None => sleeping_wal_writer(&witness).await?,
        };
        kill(victim, Signal::SIGKILL).context("cannot crash the private server")?;
        let gone = async {
            while !witness.is_closed() {
                tokio::time::sleep(POLL).await;
            }
        };
        waiting::within(START_LIMIT, gone).await.ok_or_else(|| {
            Error::Environment("the private server did not notice its crash".into())
        })?;
        let admin = tokio::select! {
            admin = self.admin() => admin?,
            Err(error) = self.end_pauses_of_recovery() => return Err(error),
        };
        if self.lockstep {
            self.process.stop_wal_writer(&admin).await?;
        }
        Ok(())
    }

    /// Fires the recovery process's timers until this future is dropped. Recovery may pause for a few
    /// milliseconds to wait for the checkpointer, and on the lab's clock that pause would never end.
    /// This moves the clock, so the caller of [`Self::crash`] must set it again afterwards.
    async fn end_pauses_of_recovery(&self) -> Result<Infallible> {
        let is_recovery = |timer: &Timer| {
            let title = std::fs::read(format!("/proc/{}/cmdline", timer.process));
            title.is_ok_and(|title| title.starts_with(b"postgres: startup"))
        };

        loop {
            tokio::time::sleep(POLL).await;
            let Some(server) = self.supervised() else {
                continue;
            };
            for timer in server.timers().into_iter().filter(is_recovery) {
                server.set_time(timer.deadline);
                server.fire(&timer)?;
            }
        }
    }
}

impl Process {
    async fn start(
        folder: &Folder,
        bin: &Path,
        data: &Path,
        install: &Install,
        mode: Mode,
    ) -> Result<Self> {
        let log =
            File::create(folder.path().join("log")).context("cannot create the server's log")?;
        let mut command = folder.command_without_account(&bin.join("postgres"));
        command.arg("-D").arg(data).arg(format!(
            "--unix_socket_directories=\"{}\"",
            folder.path().to_string_lossy().replace('"', "\"\"")
        ));
        // Each worker may have a heartbeat, and a dead one may leave a statement waiting. A program has
        // a pool.
        let connections = match mode {
            Mode::Programs => 25 * limits::REAL_WORKERS,
            _ => 2 * limits::WORKERS + 50,
        };
        command.arg(format!("--max_connections={connections}"));
        let settings = match mode {
            Mode::Free => [SETTINGS, FREE_RUNNING].concat(),
            Mode::Programs => [SETTINGS, LOCKSTEP, REAL_WORKERS].concat(),
            Mode::Simulated | Mode::Real => [SETTINGS, LOCKSTEP, SIMULATED_WORKERS].concat(),
        };
        command.args(settings.iter().map(|setting| format!("--{setting}")));
        command.args((install.major >= 18).then_some("--io_method=sync"));
        command.stdout(Stdio::null()).stderr(log);
        let process = Self {
            postmaster: match mode {
                Mode::Programs => Postmaster::start_supervised(command, folder)?,
                _ => Postmaster::start_plain(command, folder)?,
            },
            stopped_wal_writer: Cell::new(None),
        };
        let admin = process.admin(folder).await?;
        if mode != Mode::Free {
            process.stop_wal_writer(&admin).await?;
        }
        Ok(process)
    }

    /// Connects as the superuser, and keeps trying while the server is starting or recovering.
    async fn admin(&self, folder: &Folder) -> Result<Client> {
        let began = Instant::now();
        loop {
            let config = config(folder, "postgres");
            if let Some(Ok((client, connection))) =
                waiting::within(START_LIMIT, config.connect(NoTls)).await
            {
                tokio::spawn(connection);
                return Ok(client);
            }
            if self.postmaster.has_ended() || began.elapsed() > START_LIMIT {
                let log = std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
                let last_error = log
                    .lines()
                    .rfind(|line| line.contains("FATAL") || line.contains("PANIC"))
                    .or(log.lines().last());
                return Err(Error::Environment(format!(
                    "the private server is not running: {}",
                    last_error.unwrap_or("it left no message")
                )));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn stop_wal_writer(&self, admin: &Client) -> Result<()> {
        loop {
            let pid = sleeping_wal_writer(admin).await?;
            self.postmaster.note_stopped(pid);
            self.stopped_wal_writer.set(Some(pid));
            kill(pid, Signal::SIGSTOP).context("cannot stop the WAL writer")?;
            // If it woke just before the signal, it may hold a lock that every commit needs. In that
            // case it is resumed and stopped again.
            if wal_writer_if_asleep(admin).await? == Some(pid) {
                return Ok(());
            }
            _ = kill(pid, Signal::SIGCONT);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self
            .stopped_wal_writer
            .get()
            .map(|pid| kill(pid, Signal::SIGCONT));
    }
}

fn config(folder: &Folder, role: &str) -> Config {
    let mut config = Config::new();
    config
        .host_path(folder.path())
        .user(role)
        .dbname("postgres");
    config
}

async fn wal_writer_if_asleep(admin: &Client) -> Result<Option<Pid>> {
    let query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter' AND wait_event_type = 'Activity'";
    let row = admin
        .query_typed_opt(query, &[])
        .await
        .context("cannot find the WAL writer")?;
    Ok(row.map(|row| Pid::from_raw(row.get(0))))
}

async fn sleeping_wal_writer(admin: &Client) -> Result<Pid> {
    let began = Instant::now();
    while began.elapsed() < START_LIMIT {
        if let Some(pid) = wal_writer_if_asleep(admin).await? {
            return Ok(pid);
        }
        tokio::time::sleep(POLL).await;
    }
    Err(Error::Environment(
        "the private server has no WAL writer".into(),
    ))
}
