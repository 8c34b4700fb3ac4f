//! Finds the call at which a program is held, so that a template can be taken of it.

use super::super::clock::{Clock, Nanos, SECOND};
use super::outcome::{Call, Outcome};
use crate::postgres::supervisor::terms::{Copying, DateReading};

/// The server, and a program that is past its point, have the default.
#[derive(Default)]
pub struct CopyPoint {
    plan: Copying,
    /// How often the date has been read. Only first threads count, because the others race.
    readings: DateReading,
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
            readings: DateReading::default(),
        }
    }

    pub fn is_ahead(&self) -> bool {
        matches!(self.plan, Copying::AtConnection | Copying::Before(_))
    }

    pub fn pass(&mut self, clock: &Clock) {
        *self = Self::new(Copying::Never, clock);
    }

    pub fn at_date_reading(&mut self, call: &Call) -> Reading {
        let (reading, is_counted) = (self.readings, call.thread == call.process);
        self.readings.0 += u32::from(is_counted);

        match self.plan {
            Copying::Probe => Reading::Marked(reading.marked_date() * SECOND),
            Copying::Before(point) if point == reading && is_counted => Reading::Held,
            _ => Reading::True,
        }
    }

    pub fn at_connection_to_lab(&mut self, clock: &Clock) -> Outcome {
        if self.plan == Copying::AtConnection {
            return Outcome::Hold;
        }
        self.pass(clock);
        Outcome::Proceed
    }
}
