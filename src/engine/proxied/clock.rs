//! The time of a run with real workers: real time, plus an offset that jumps.

use std::time::Instant;

use crate::model::Millis;
use crate::model::value::Timestamp;
use crate::postgres::program::FakeTime;
use crate::util::error::Result;

/// A `starts` further from the real date than this was chosen by the design.
const NEAR_ENOUGH: Millis = Millis::secs(86_400);

pub struct Clock {
    /// The database's clock at the run's time zero.
    zero: Millis,
    /// How far the workers' clock is ahead of the real one at that time.
    lead: Millis,
    began: Instant,
    /// Jumps, less the real time in which the run stood still.
    offset: Millis,
    stopped_since: Option<Instant>,
    pub fake_time: Option<FakeTime>,
}

impl Clock {
    /// `starts` is the date that the database shows while its clock reads zero.
    pub fn start(starts: Timestamp) -> Result<Self> {
        let behind = Timestamp::now().since(starts);
        let zero = if (Millis::ZERO..NEAR_ENOUGH).contains(&behind) {
            behind
        } else {
            Millis::ZERO
        };
        let lead = zero - behind;

        Ok(Self {
            zero,
            lead,
            began: Instant::now(),
            offset: Millis::ZERO,
            stopped_since: None,
            fake_time: FakeTime::new(lead)?,
        })
    }

    pub fn now(&self) -> Millis {
        let until = self.stopped_since.unwrap_or_else(Instant::now);
        Millis::from(until - self.began) + self.offset
    }

    /// What the database's clock reads at a time of the run.
    pub fn in_database(&self, time: Millis) -> Millis {
        self.zero + time
    }

    pub fn jump(&mut self, span: Millis) -> Result<()> {
        self.offset += span;
        self.fake_time
            .as_ref()
            .map_or(Ok(()), |time| time.set(self.lead + self.offset))
    }

    /// The workers must stand still too, or they would see their clock go back.
    pub fn stop(&mut self) {
        self.stopped_since.get_or_insert_with(Instant::now);
    }

    pub fn go_on(&mut self) -> Result<()> {
        match self.stopped_since.take() {
            Some(since) => self.jump(Millis::ZERO - Millis::from(since.elapsed())),
            None => Ok(()),
        }
    }
}
