//! The command line's choice of server and programs, before anything has been started.
//!
//! A `Target` is plain data, so each thread of a search can take a copy and start a `Host` of its own
//! from it. Call `resolved` once before that.

use std::path::PathBuf;
use std::time::Duration;

use super::server::Install;
use crate::postgres::program::Programs;
use crate::util::error::Result;
use crate::util::signals;

/// Which server to use, as the command line gave it. Not `Debug`: the URL may hold a password.
#[derive(Clone, Default)]
pub struct Target {
    pub database_url: Option<String>,
    pub pg_bin: Option<PathBuf>,
    pub offline: bool,
    pub programs: Programs,
    /// How long one statement may run, in real time, before it is cancelled.
    pub step_timeout: Duration,
}

impl Target {
    /// Finds PostgreSQL's programs at once, so that a download does not start under the full-screen
    /// interface, or in several threads together.
    pub fn resolved(mut self) -> Result<Self> {
        if self.database_url.is_none() {
            self.pg_bin = Some(
                signals::block_on(signals::or_interrupted(Install::find(
                    self.pg_bin.as_deref(),
                    self.offline,
                )))?
                .bin,
            );
        }
        Ok(self)
    }

    /// This target without the user's programs. A screen that was started with `--worker` needs it to
    /// run a design with simulated workers, such as a lesson's.
    pub fn without_workers(&self) -> Self {
        match self.programs.worker {
            Some(_) => Self {
                programs: Programs::default(),
                ..self.clone()
            },
            None => self.clone(),
        }
    }

    /// How many runs to have under way at once. Each gets a private server of its own; on the
    /// user's server they would share advisory locks, so there is one at a time.
    pub fn parallel_runs(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        if self.database_url.is_some() {
            1
        } else {
            cores.min(16)
        }
    }
}
