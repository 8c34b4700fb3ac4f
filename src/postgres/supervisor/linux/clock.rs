//! One program's clock: a counter of nanoseconds, in a page that the lab and the program both map.
//!
//! The counter is the program's monotonic clock, and the date is the counter plus an offset. The lab
//! moves it in whole milliseconds. Each reading moves it a little too, so that a loop that spins on the
//! clock comes to an end.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::mem::offset_of;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use memmap2::MmapRaw;
use nix::libc;
use tempfile::NamedTempFile;

use crate::model::Millis;
use crate::model::value::Timestamp;

pub type Nanos = i64;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

/// The supervisor's code is at this address in every process. No common runtime wants it for itself.
pub const CODE_ADDRESS: u64 = 0x7000_0000;
/// As large as the largest page that a kernel uses.
pub const REGION_BYTES: u64 = 0x1_0000;
pub const PAGE_ADDRESS: u64 = CODE_ADDRESS + REGION_BYTES;
pub const PAGE_BYTES: usize = 4096;

/// A `timespec` that no real clock reaches, and an `itimerspec` that is all zero.
pub const FAR_AHEAD: u64 = PAGE_ADDRESS + offset_of!(Page, far_ahead) as u64;
pub const ZERO_TIME: u64 = PAGE_ADDRESS + offset_of!(Page, zero) as u64;
/// Room for the arguments and results of the calls that the supervisor makes in the process.
pub const SCRATCH: u64 = PAGE_ADDRESS + 1024;
pub const SCRATCH_BYTES: usize = PAGE_BYTES - 1024;

/// A bit for each id of a clock that follows the lab. Those of processor time stay real.
pub const LAB_CLOCKS: u32 = DATE_CLOCKS
    | 1 << libc::CLOCK_MONOTONIC
    | 1 << libc::CLOCK_MONOTONIC_RAW
    | 1 << libc::CLOCK_MONOTONIC_COARSE
    | 1 << libc::CLOCK_BOOTTIME
    | 1 << libc::CLOCK_BOOTTIME_ALARM;
pub const DATE_CLOCKS: u32 = 1 << libc::CLOCK_REALTIME
    | 1 << libc::CLOCK_REALTIME_COARSE
    | 1 << libc::CLOCK_REALTIME_ALARM
    | 1 << libc::CLOCK_TAI;

/// How far each reading moves a program's counter.
const READING_TIME: Nanos = 150;
/// Each reading has these low bits set, so now and then two readings in a row are over a microsecond apart.
/// .NET spins until it sees such a step.
const ROUNDING: Nanos = 1023;
/// The counter starts at this, since some runtimes fail when they subtract from a reading near zero.
pub const UPTIME_AT_START: Nanos = 1_000_000 * SECOND;

/// The shared page. The assembly in `arch` reads the first five fields by their offsets, so keep their
/// order.
#[repr(C)]
struct Page {
    counter: AtomicI64,
    date_offset: AtomicI64,
    reading_time: AtomicI64,
    /// Unless this is zero, the date is read by a system call, which the supervisor sees.
    traps_dates: AtomicI64,
    rounding: AtomicI64,
    far_ahead: [AtomicI64; 2],
    zero: [AtomicI64; 4],
}

/// What a time that a program gives or gets is counted from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Base {
    Uptime,
    Date,
}

impl Base {
    /// `None` for a clock that does not follow the lab.
    pub fn of(clock_id: u64) -> Option<Self> {
        let bit = 1_u32.checked_shl(clock_id as u32)? & LAB_CLOCKS;
        match bit & DATE_CLOCKS {
            _ if bit == 0 => None,
            0 => Some(Self::Uptime),
            _ => Some(Self::Date),
        }
    }
}

pub struct Clock {
    file: NamedTempFile,
    mapping: MmapRaw,
    /// The lab's date, in nanoseconds since 1970, at which the counter was zero.
    origin: Nanos,
}

impl Clock {
    pub fn for_program(folder: &Path, now: Timestamp) -> io::Result<Self> {
        let mut clock = Self::create(folder)?;
        clock.page().reading_time.store(READING_TIME, SeqCst);
        clock.page().rounding.store(ROUNDING, SeqCst);
        clock.restart(now);
        Ok(clock)
    }

    /// The server shows exactly the lab's time, so that the timestamps in its rows repeat.
    pub fn for_server(folder: &Path) -> io::Result<Self> {
        let clock = Self::create(folder)?;
        clock.set(Timestamp::now());
        Ok(clock)
    }

    fn create(folder: &Path) -> io::Result<Self> {
        let mut file = NamedTempFile::with_prefix_in("clock", folder)?;
        // The zeros are really written. With a sparse file, a process that touches the page while the disk
        // is full would be killed by `SIGBUS`.
        file.write_all(&[0; PAGE_BYTES])?;

        let clock = Self {
            mapping: MmapRaw::map_raw(file.as_file())?,
            file,
            origin: 0,
        };
        clock.page().far_ahead[0].store(1 << 33, SeqCst);
        Ok(clock)
    }

    fn page(&self) -> &Page {
        // SAFETY: the mapping is aligned to a page, is larger than `Page`, and lives as long as `self`.
        // Other processes write to it, which is why every field is atomic.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Resets the clock for a program that starts at `now`.
    pub fn restart(&mut self, now: Timestamp) {
        self.origin = nanos(now) - UPTIME_AT_START;
        self.page().counter.store(UPTIME_AT_START, SeqCst);
        self.set_skew(Millis::ZERO);
    }

    /// Makes the program's date run ahead of the lab's by `skew`. Its sleeps are as long as before.
    pub fn set_skew(&self, skew: Millis) {
        let offset = self.origin + skew.0 * MILLISECOND;
        self.page().date_offset.store(offset, SeqCst);
    }

    pub fn trap_dates(&self, traps: bool) {
        self.page().traps_dates.store(traps.into(), SeqCst);
    }

    /// May go backwards, as the server's clock does between two runs.
    pub fn set(&self, now: Timestamp) {
        self.page().counter.store(self.counter_at(now), SeqCst);
    }

    /// Moves the date forward to `now` and leaves the counter alone, as when a machine is suspended.
    pub fn skip_to(&mut self, now: Timestamp) {
        let skipped = (nanos(now) - nanos(self.time_at(self.counter()))).max(0);
        self.origin += skipped;
        self.page().date_offset.fetch_add(skipped, SeqCst);
    }

    pub fn advance_to(&self, counter: Nanos) {
        self.page().counter.fetch_max(counter, SeqCst);
    }

    pub fn counter(&self) -> Nanos {
        self.page().counter.load(SeqCst)
    }

    pub fn counter_at(&self, time: Timestamp) -> Nanos {
        nanos(time).saturating_sub(self.origin)
    }

    /// The lab's time, rounded down to a whole millisecond.
    pub fn time_at(&self, counter: Nanos) -> Timestamp {
        let millis = counter.saturating_add(self.origin).div_euclid(MILLISECOND);
        Timestamp(millis * 1000 - Timestamp::UNIX_OFFSET_US)
    }

    /// One reading, as the program's own code would take it.
    pub fn read(&self, base: Base) -> Nanos {
        let step = self.page().reading_time.load(SeqCst);
        let rounding = self.page().rounding.load(SeqCst);
        (self.page().counter.fetch_add(step, SeqCst) | rounding) + self.offset(base)
    }

    /// The counter's value at a time that the program has named.
    pub fn counter_for(&self, base: Base, time: Nanos) -> Nanos {
        time.saturating_sub(self.offset(base))
    }

    fn offset(&self, base: Base) -> Nanos {
        match base {
            Base::Uptime => 0,
            Base::Date => self.page().date_offset.load(SeqCst),
        }
    }
}

fn nanos(time: Timestamp) -> Nanos {
    (time.0 + Timestamp::UNIX_OFFSET_US).saturating_mul(1000)
}
