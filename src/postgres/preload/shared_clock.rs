//! The file that holds one program's time and its threads' deadlines.
//!
//! The program maps it; the lab reads and writes it as a file. The offsets are those of
//! `struct shared_clock` and `struct timer` in `preload.h`.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Buf;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::model::value::Timestamp;
use crate::util::error::{Context, Result};

const NOW: u64 = 0;
const LATEST: u64 = 8;
const MONOTONIC_ORIGIN: u64 = 16;
const IS_SERVER: u64 = 24;
const TIMERS_USED: u64 = 28;
const HAS_REAL_TIMER: u64 = 32;
const HAS_OTHER_PEER: u64 = 36;
const LAB_PORTS: u64 = 40;
const FORKS_FOR: u64 = 48;
const FORKS_AT: u64 = 52;
const COULD_FORK_AT: u64 = 56;
const TIMERS: u64 = 64;
const TIMER_BYTES: u64 = 32;
const DEADLINE_IN_TIMER: u64 = 8;
const MAX_TIMERS: u64 = 2048;

const NEVER: i64 = i64::MAX;
/// From 1970, where the library counts from, to 2000, where PostgreSQL does.
const EPOCH_MICROS: i64 = 946_684_800_000_000;
/// `CLOCK_MONOTONIC` starts at this, since some runtimes cannot go back from a reading near zero.
const UPTIME_NANOS: i64 = 1_000_000 * 1_000_000_000;
const FAILED: &str = "cannot write a program's clock to a temporary file";

#[cfg(target_os = "linux")]
const WAKE_SIGNAL: Signal = Signal::SIGSTKFLT;
#[cfg(not(target_os = "linux"))]
const WAKE_SIGNAL: Signal = Signal::SIGCONT;

pub struct SharedClock(NamedTempFile);

/// The call of a program's at which it can become a fork server. The default is "not known".
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ForkPoint(u32);

/// One entry of the table. Each process that has loaded the library has at least one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timer {
    index: u64,
    pub thread: Pid,
    pub process: Pid,
    deadline_nanos: i64,
    interval_nanos: i64,
    is_alarm: bool,
}

impl Timer {
    /// Rounded up to the lab's whole milliseconds. `None` while nobody waits for it.
    pub fn deadline(&self) -> Option<Timestamp> {
        let millis = (self.deadline_nanos - 1) / 1_000_000 + 1;
        (self.deadline_nanos != NEVER).then(|| Timestamp(millis * 1000 - EPOCH_MICROS))
    }
}

fn nanos(time: Timestamp) -> i64 {
    (time.0 + EPOCH_MICROS).saturating_mul(1000)
}

impl SharedClock {
    /// `ports` are the lab's own, to which the program may connect without it counting as a peer.
    pub fn for_program(folder: &Path, now: Timestamp, ports: [u16; 2]) -> Result<Self> {
        let clock = Self::create(folder, now)?;
        let ports = ports.map(|port| i32::from(port).to_ne_bytes());
        clock.write(LAB_PORTS, ports.as_flattened())?;
        Ok(clock)
    }

    pub(super) fn for_server(folder: &Path) -> Result<Self> {
        let clock = Self::create(folder, Timestamp::now())?;
        clock.write(IS_SERVER, &1_i32.to_ne_bytes())?;
        Ok(clock)
    }

    fn create(folder: &Path, now: Timestamp) -> Result<Self> {
        let file = tempfile::Builder::new().prefix("clock").tempfile_in(folder);
        let clock = Self(file.context(FAILED)?);

        // Written out, since a page of a sparse file that finds the disk full kills its process.
        clock.write(0, &[0; (TIMERS + MAX_TIMERS * TIMER_BYTES) as usize])?;
        clock.write(MONOTONIC_ORIGIN, &(nanos(now) - UPTIME_NANOS).to_ne_bytes())?;
        clock.set(now)?;
        Ok(clock)
    }

    /// Asks the program to become a fork server. Returns the socket's path, at which the lab must listen.
    pub fn ask_for_fork_server(&self, point: ForkPoint) -> Result<PathBuf> {
        self.write(FORKS_AT, &point.0.to_ne_bytes())?;
        self.write(FORKS_FOR, &std::process::id().to_ne_bytes())?;
        Ok(self.path().with_added_extension("fork"))
    }

    pub fn could_fork_at(&self) -> ForkPoint {
        ForkPoint(u32::from_ne_bytes(self.read(COULD_FORK_AT)))
    }

    /// Readies it for a new copy of the program, which starts at `now`.
    pub fn restart(&self, now: Timestamp) -> Result<()> {
        let used = u64::from(u32::from_ne_bytes(self.read(TIMERS_USED))).min(MAX_TIMERS);
        self.write(TIMERS, &vec![0; (used * TIMER_BYTES) as usize])?;
        // Part of the way to the next millisecond, and so after whatever the fork server has read.
        self.write(LATEST, &(nanos(now) + 500_000).to_ne_bytes())?;
        self.set(now)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn set(&self, now: Timestamp) -> Result<()> {
        self.write(NOW, &nanos(now).to_ne_bytes())
    }

    /// The latest time that the program has read, in whole milliseconds. It is ahead of the lab's
    /// if the program has been spinning on its clock.
    pub fn latest_reading(&self) -> Timestamp {
        Timestamp(i64::from_ne_bytes(self.read(LATEST)) / 1_000_000 * 1000 - EPOCH_MICROS)
    }

    pub fn has_real_timer(&self) -> bool {
        self.read(HAS_REAL_TIMER) != [0; 4]
    }

    pub fn has_other_peer(&self) -> bool {
        self.read(HAS_OTHER_PEER) != [0; 4]
    }

    pub fn timers(&self) -> Vec<Timer> {
        let used = u64::from(u32::from_ne_bytes(self.read(TIMERS_USED))).min(MAX_TIMERS);
        let mut bytes = vec![0; (used * TIMER_BYTES) as usize];
        _ = self.0.as_file().read_exact_at(&mut bytes, TIMERS);

        let entries = (0..).zip(bytes.chunks(TIMER_BYTES as usize));
        let timers = entries.map(|(index, mut entry)| Timer {
            index,
            thread: Pid::from_raw(entry.get_i32_ne()),
            process: Pid::from_raw(entry.get_i32_ne()),
            deadline_nanos: entry.get_i64_ne(),
            interval_nanos: entry.get_i64_ne(),
            is_alarm: entry.get_i32_ne() != 0,
        });
        // An id of zero or less would turn a signal into one for a whole group.
        timers
            .filter(|timer| timer.thread.as_raw() > 1 && timer.process.as_raw() > 1)
            .collect()
    }

    /// Signals the timer's owner. Linux gives a signal for a thread's id to that thread, if it can.
    pub fn fire(&self, timer: &Timer, now: Timestamp) -> Result<()> {
        if !timer.is_alarm {
            _ = kill(timer.thread, WAKE_SIGNAL);
            return Ok(());
        }

        let next = match timer.interval_nanos {
            0 => NEVER,
            interval => nanos(now).saturating_add(interval),
        };
        let place = TIMERS + timer.index * TIMER_BYTES + DEADLINE_IN_TIMER;
        self.write(place, &next.to_ne_bytes())?;
        _ = kill(timer.process, Signal::SIGALRM);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.as_file().write_all_at(bytes, offset).context(FAILED)
    }

    fn read<const N: usize>(&self, offset: u64) -> [u8; N] {
        let mut bytes = [0; N];
        _ = self.0.as_file().read_exact_at(&mut bytes, offset);
        bytes
    }
}
