//! Finds the call at which a program is held, so that a template can be taken of it.

use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

use super::super::clock::{Clock, Nanos, SECOND};
use super::outcome::{Call, Outcome};
use crate::postgres::supervisor::terms::{Copying, DateReading};

/// The server, and a program that is past its point, have the default.
#[derive(Default)]
pub struct CopyPoint {
    plan: Copying,
    /// How often the date has been read. Only first threads count, because the others race.
    readings: DateReading,
    /// For a probe: the processor time that its process had used at each of them.
    times: Vec<Duration>,
    /// For a probe that has connected: the processor time from each of them until then.
    pub times_to_connection: Vec<Duration>,
}

/// What becomes of a reading of the date.
pub enum Reading {
    True,
    Marked(Nanos),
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

    pub fn is_ahead(&self) -> bool {
        matches!(self.plan, Copying::AtConnection | Copying::Before(_))
    }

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
        // Also if its reading has not come, since the runtime's own readings vary in number.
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
