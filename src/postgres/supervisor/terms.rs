//! The types that callers pass to the supervisor and get back from it.
//!
//! `Settings` says how to start a program: its time, its `Seed`, the `Network` that it may reach, and
//! whether to copy it. `Timer` and `Stack` describe a program that is running. These types are outside
//! `linux` so that callers compile on every system.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::model::value::Timestamp;

/// All of a program's random numbers follow from this.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Seed(pub u64);

impl Seed {
    /// The seed for the `number`th start of `name` in a run. Each start has its own, because a restarted
    /// worker must not draw the same random id as before.
    pub fn for_start(run_seed: u64, name: &str, number: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(run_seed);
        random.set_stream(number << 32 | u64::from(crc32fast::hash(name.as_bytes())));
        Self(random.next_u64())
    }

    /// A number from 0 to 1, which is the form that PostgreSQL's `setseed` takes.
    pub fn as_fraction(self) -> f64 {
        self.0 as f64 / u64::MAX as f64
    }
}

pub struct Settings<'a> {
    /// Where the file that holds the program's clock may go.
    pub folder: &'a Path,
    pub now: Timestamp,
    pub seed: Seed,
    pub network: Box<dyn Network>,
    pub copying: Copying,
}

/// Whether to keep the program as a template and run copies of it, and from which point of its start.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Copying {
    #[default]
    Never,
    /// No copies. Until the program connects to the lab, each reading of the date gives a false one that
    /// identifies the reading (`DateReading::marked_date`). See `postgres/program/stale_dates.rs`.
    Probe,
    /// When it first connects to the lab.
    AtConnection,
    /// Just before this reading of the date, or at the first connection if that comes sooner.
    Before(DateReading),
}

/// One of the readings of the date that a program takes as it starts, numbered from zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DateReading(pub u32);

impl DateReading {
    /// Noon on 11 March 1981, a day that no program has a reason to name.
    const FIRST_MARK: i64 = 353_160_000;
    /// Later readings share the last mark, which is in 1994.
    const LAST: u32 = 5000;
    const DAY: i64 = 24 * 3600;

    /// What a probe is told, in seconds since 1970: one day later for each reading.
    pub fn marked_date(self) -> i64 {
        Self::FIRST_MARK + i64::from(self.0.min(Self::LAST)) * Self::DAY
    }

    /// The reading whose mark is within half a day of this time. A time up to two years before all
    /// marks comes from a subtraction, and counts as the first reading.
    pub fn marked_near(seconds: i64) -> Option<Self> {
        let days = seconds
            .saturating_sub(Self::FIRST_MARK - Self::DAY / 2)
            .div_euclid(Self::DAY);
        (-730..=i64::from(Self::LAST))
            .contains(&days)
            .then(|| Self(days.max(0) as u32))
    }
}

/// Decides what a program may connect to. It may always reach its own processes.
pub trait Network: Send {
    fn access_to(&self, destination: &Destination) -> Access;
    fn note_refusal(&self, destination: &Destination);
}

#[derive(Debug, Clone, PartialEq)]
pub enum Destination {
    /// Every way of naming this machine's loopback is given as 127.0.0.1.
    Internet(SocketAddr),
    /// A Unix socket, by its full path.
    Path(PathBuf),
    /// A Unix socket that has a name but no file.
    Abstract(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Lab,
    /// Some other service, which answers in real time.
    Allowed,
    Refused,
}

/// A wait or an alarm that ends only when the lab fires it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timer {
    pub thread: Pid,
    pub process: Pid,
    /// Rounded up to the lab's whole milliseconds.
    pub deadline: Timestamp,
    pub(super) id: TimerId,
}

/// In the order in which timers with the same deadline fire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimerId {
    /// Makes the next copy. It is due when as much of the lab's time has passed as the template took to
    /// start.
    StartOfCopy,
    Wait(Pid),
    Alarm(usize),
}

/// The calls that one thread is in, the innermost first.
pub type Stack = Vec<Frame>;

#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    pub file: std::path::PathBuf,
    pub line: usize,
    /// For Ruby, the name of the method that this frame is calling. Ruby's `line` is only the last line of
    /// the frame's method, so this name is needed to find the line of the call.
    pub callee: Option<String>,
}
