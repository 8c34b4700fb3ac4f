//! Finds the system call at which a starting program is held, so that a template can be taken of it.
//!
//! That call is its first `connect` to the lab, or an earlier reading of the date, as `Copying` says.
//! `readings.rs` and the network guard report those calls to `CopyPoint`. For a probe nothing is held: it
//! is given marked dates, and the time of each reading is recorded. `postgres/program/stale_dates.rs`
//! explains how those decide the point.

use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

use super::super::clock::{Clock, Nanos, SECOND};
use super::outcome::{Call, Outcome};
use crate::postgres::supervisor::terms::{Copying, DateReading};

/// The default never holds a call. The server has it, as does a program that is not to be copied.
#[derive(Default)]
pub struct CopyPoint {
    plan: Copying,
    /// How often the date has been read. Only a process's main thread counts, because the order of other
    /// threads' readings varies from run to run.
    readings: DateReading,
    /// For a probe: the processor time that its process had used at each counted reading.
    times: Vec<Duration>,
    /// For a probe that has connected: the processor time from each counted reading to the connection.
    pub times_to_connection: Vec<Duration>,
}

/// What becomes of a reading of the date.
pub enum Reading {
    /// The program gets the lab's date.
    True,
    /// The program is a probe, and gets this false date.
    Marked(Nanos),
    /// The thread is held here, so that a template can be taken.
    Held,
}

impl CopyPoint {
    pub fn new(plan: Copying, clock: &Clock) -> Self {
        clock.trap_dates(matches!(plan, Copying::Probe | Copying::Before(_)));
        Self {
            plan,
            ..Self::default()
        }
    }

    /// Whether a template is wanted and the program has not yet passed its point.
    pub fn is_ahead(&self) -> bool {
        matches!(self.plan, Copying::AtConnection | Copying::Before(_))
    }

    /// Ends the search for a point. From here on no call is held, and dates are read without a system call.
    pub fn pass(&mut self, clock: &Clock) {
        self.plan = Copying::Never;
        clock.trap_dates(false);
    }

    pub fn at_date_reading(&mut self, call: &Call) -> Reading {
        let (reading, is_counted) = (self.readings, call.thread == call.process);
        self.readings.0 += u32::from(is_counted);

        match self.plan {
            Copying::Probe => {
                self.times
                    .extend(is_counted.then(|| processor_time(call.process)));
                Reading::Marked(reading.marked_date() * SECOND)
            }
            Copying::Before(point) if point == reading && is_counted => Reading::Held,
            _ => Reading::True,
        }
    }

    pub fn at_connection_to_lab(&mut self, call: &Call, clock: &Clock) -> Outcome {
        // The program is held here even if it was to be held at a reading that has not come, since the
        // number of a runtime's own readings varies from start to start.
        if self.is_ahead() {
            return Outcome::Hold;
        }
        if self.plan == Copying::Probe {
            let now = processor_time(call.process);
            // A time that is later than now is that of an earlier process, such as a shell.
            let since = |time: &Duration| now.checked_sub(*time).unwrap_or(Duration::MAX);
            self.times_to_connection = self.times.iter().map(since).collect();
        }
        self.pass(clock);
        Outcome::Proceed
    }
}

pub fn processor_time(process: Pid) -> Duration {
    let time = ClockId::pid_cpu_clock_id(process).and_then(ClockId::now);
    time.map_or(Duration::ZERO, Duration::from)
}
