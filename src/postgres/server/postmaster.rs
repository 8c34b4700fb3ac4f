//! The private server's first process, which must be stopped however the lab ends.
//!
//! Normally, and in a panic, dropping the `Postmaster` stops it. No destructor runs after `SIGKILL`, so
//! a plain server also gets a watchdog (`watchdog.sh`). That shell reads a pipe from the lab, and stops
//! the server when the pipe closes. A server for real programs is started by the `supervisor` module
//! instead.

use std::cell::RefCell;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::folder::Folder;
use crate::postgres::supervisor::SupervisedServer;
use crate::util::error::{Context, Result};

const STOP_LIMIT: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_micros(500);

pub enum Postmaster {
    /// For SQL designs, which must work on systems without the supervisor.
    Plain {
        process: RefCell<Child>,
        watchdog: Option<Child>,
    },
    /// For real programs, whose server must run on the lab's clock.
    Supervised(Rc<SupervisedServer>),
}

impl Postmaster {
    pub fn start_plain(mut command: Command, folder: &Folder) -> Result<Self> {
        if let Some((uid, gid)) = folder.user() {
            command.uid(uid.as_raw()).gid(gid.as_raw());
        }
        let process = command.spawn().context("cannot start PostgreSQL")?;

        let (watchdog, failure) = match Command::new("/bin/sh")
            .args([
                "-c",
                include_str!("watchdog.sh"),
                "watchdog",
                &process.id().to_string(),
            ])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
        {
            Ok(watchdog) => (Some(watchdog), Ok(())),
            Err(error) => (None, Err(error)),
        };
        // This is built even if the watchdog failed to start, so that dropping it stops the server.
        let postmaster = Self::Plain {
            process: process.into(),
            watchdog,
        };
        failure.context("cannot start /bin/sh").map(|()| postmaster)
    }

    pub fn start_supervised(command: Command, folder: &Folder) -> Result<Self> {
        let server = SupervisedServer::start(command, folder.path(), folder.user())?;
        Ok(Self::Supervised(server.into()))
    }

    pub fn supervised(&self) -> Option<&Rc<SupervisedServer>> {
        match self {
            Self::Plain { .. } => None,
            Self::Supervised(server) => Some(server),
        }
    }

    pub fn has_ended(&self) -> bool {
        match self {
            Self::Plain { process, .. } => !matches!(process.borrow_mut().try_wait(), Ok(None)),
            Self::Supervised(server) => server.has_ended(),
        }
    }

    /// Tells the watchdog that the lab keeps this process stopped. The watchdog must resume it, or it
    /// could not exit.
    pub fn note_stopped(&self, process: Pid) {
        if let Self::Plain {
            watchdog: Some(Child {
                stdin: Some(pipe), ..
            }),
            ..
        } = self
        {
            _ = writeln!(&*pipe, "{process}");
        }
    }

    fn signal(&self, signal: Signal) {
        let id = match self {
            Self::Plain { process, .. } => Pid::from_raw(process.borrow().id() as i32),
            Self::Supervised(server) => server.id(),
        };
        if !self.has_ended() {
            _ = kill(id, signal);
        }
    }
}

/// Shuts down in immediate mode, with no checkpoint, because the data is about to be deleted.
impl Drop for Postmaster {
    fn drop(&mut self) {
        // `SIGCONT` lets a suspended server handle the `SIGQUIT`. It then kills any children that do
        // not exit.
        self.signal(Signal::SIGQUIT);
        self.signal(Signal::SIGCONT);

        let began = Instant::now();
        while !self.has_ended() && began.elapsed() < STOP_LIMIT {
            std::thread::sleep(POLL);
        }
        self.signal(Signal::SIGKILL);

        if let Self::Plain {
            watchdog: Some(watchdog),
            ..
        } = self
        {
            _ = watchdog.kill();
            _ = watchdog.wait();
        }
    }
}
