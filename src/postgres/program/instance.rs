//! One running program of the user's: its supervised processes and its output.
//!
//! The `Launcher` or `run_alone` starts an `Instance`. Whenever the caller has given the program something
//! to react to, such as a reply or a fired timer, it calls `Instance::settle`, which runs the program until
//! it waits again. Letting one program run at a time, up to such a point, is what makes a run repeatable.

use std::fmt::Display;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::command_line::{CommandLine, Variables};
use super::network::Policy;
use super::output::Output;
use super::proxy::Proxy;
use super::stale_dates;
use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::supervisor::{Copying, DateReading, Seed, Settings, Supervised};
use crate::util::error::{Context, Error, Result};
use crate::util::signals;
use crate::util::waiting::Stopwatch;

/// Once a program has connected, `settle` stops waiting for it after this much processor time without a
/// pause, or ten times as much real time.
const MAX_BURST: Duration = Duration::from_secs(1);
const MAX_START_TIME: Duration = Duration::from_secs(120);

pub const NEVER_CONNECTED: &str = "never connected to the lab's database. It must use the DATABASE_URL or the PG… variables that it is given, and not a .env file of its own. Any other connection is refused, unless --allow names it";

/// Everything that can differ between two starts of a program. If two launches are equal, the second can be
/// a copy of the first one's template.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub line: CommandLine,
    pub name: String,
    pub job: Option<String>,
    pub seed: Seed,
    pub is_worker: bool,
}

pub struct Instance {
    pub(super) launch: Launch,
    pub processes: Supervised,
    output: Output,
    /// When its processes first began. A copy cannot start earlier, or its clock would go backwards.
    pub(super) first_started: Timestamp,
    /// Whether `settle` has stopped waiting for the program to sleep. See `MAX_BURST`.
    is_computing: bool,
    /// Whether the program is given false, marked dates as it starts. See `stale_dates.rs`.
    pub(super) is_probe: bool,
    /// For a probe: the earliest reading of the date whose marked value it has sent in SQL or in a
    /// parameter.
    pub(super) leaked: Option<DateReading>,
}

impl Instance {
    pub(super) fn start(
        launch: &Launch,
        proxy: &Proxy,
        now: Timestamp,
        copying: Copying,
    ) -> Result<Self> {
        const FAILED: &str = "cannot open a socket for a program's output";
        let upstream = &proxy.upstream;
        let (output, its_end) = UnixStream::pair().context(FAILED)?;
        output.set_nonblocking(true).context(FAILED)?;

        let mut variables: Variables = proxy.variables();
        variables.extend(launch.job.iter().map(|job| ("LEASELAB_JOB", job.into())));
        let mut command = launch.line.command(variables);
        command
            .stdout(OwnedFd::from(its_end.try_clone().context(FAILED)?))
            .stderr(OwnedFd::from(its_end));

        let settings = Settings {
            folder: &upstream.folder,
            now,
            seed: launch.seed,
            network: Box::new(Policy {
                lab_ports: [proxy.port(), proxy.outside.address().port()],
                allowed: upstream.programs.allow.clone(),
                refused: upstream.programs.refused.clone(),
            }),
            copying,
        };
        Ok(Self {
            launch: launch.clone(),
            processes: Supervised::start(command, settings)?,
            output: Output::new(output, upstream.secrets.clone()),
            first_started: now,
            is_computing: false,
            is_probe: copying == Copying::Probe,
            leaked: None,
        })
    }

    /// Starts it again as a copy, after its processes have been ended.
    pub(super) fn restart(&mut self, now: Timestamp) {
        self.output.restart();
        self.processes.restart(now);
        self.is_computing = false;
    }

    pub fn take_output(&mut self) -> Vec<String> {
        self.output.take_lines()
    }

    pub fn is_computing(&self) -> bool {
        self.is_computing
    }

    /// Runs the program until all its threads sleep and no bytes are left to move to or from it.
    ///
    /// Bytes are moved only while it sleeps. So it sees the same things in the same order in every run,
    /// however busy the machine is. The exception is a program that computes without a pause: this then
    /// returns early, and `is_computing` is true.
    pub fn settle(&mut self, proxy: &mut Proxy) -> Result<()> {
        let mut stopwatch = Stopwatch::start();
        let mut burst_began = None;

        loop {
            signals::check()?;
            let is_asleep = self.processes.run_for_a_moment()?;
            if is_asleep || self.is_computing {
                self.is_computing = !is_asleep;
                if proxy.exchange()? | self.output.read() {
                    self.processes.expect_work();
                    self.note_marked_dates(proxy);
                } else if is_asleep
                    && (proxy.holds_something() || !self.processes.fire_short_timer()?)
                {
                    return Ok(());
                }
                if self.is_computing {
                    return Ok(());
                }
            }

            let waited = stopwatch.read();
            if waited < MAX_BURST / 100 {
                continue;
            }
            if proxy.was_reached() {
                let used = self.processes.processor_time();
                let burst = used.saturating_sub(*burst_began.get_or_insert(used));
                self.is_computing = burst > MAX_BURST || waited > MAX_BURST * 10;
            } else if waited > MAX_START_TIME {
                let limit = Millis::from(MAX_START_TIME);
                return Err(self.complaint(format_args!("was still starting after {limit}")));
            } else if waited > MAX_BURST && proxy.exchange()? {
                // A program with a thread that never sleeps could not connect unless its bytes were moved
                // here.
                self.processes.expect_work();
            }
        }
    }

    fn note_marked_dates(&mut self, proxy: &Proxy) {
        let links = proxy.links.values().filter(|_| self.is_probe);
        for batch in links.filter_map(|link| link.next_batch()) {
            let in_sql = batch
                .statement
                .iter()
                .filter_map(|statement| stale_dates::earliest_reading_in(&statement.sql));
            let in_values = batch
                .parameters
                .iter()
                .filter_map(|value| stale_dates::earliest_reading_in_value(value));
            self.leaked = in_sql.chain(in_values).chain(self.leaked).min();
        }
    }

    /// An error that says `what` the program did, and shows its last output.
    pub fn complaint(&mut self, what: impl Display) -> Error {
        let output = self.output.tail();
        Error::input(format!("{} {what}. {output}", self.launch.line))
    }
}
