//! Estimates PostgreSQL's clock from this process's, so that no statement is spent on reading it.
//!
//! Only runs on the real clock (`Mode::Real`) use this. The database's time is read once, at the start
//! of the run, and the duration of that query bounds the error. Sleeps are longer by that much, so a
//! lease that the lab has waited out has expired for PostgreSQL too.

use std::time::{Duration, Instant};

use crate::model::Millis;

pub struct RealClock {
    asked: Instant,
    /// The database's time zero lies between `asked` and this much later.
    uncertainty: Duration,
}

impl RealClock {
    pub fn read_since(asked: Instant) -> Self {
        Self {
            asked,
            uncertainty: asked.elapsed(),
        }
    }

    /// Returns once the database's time is certain to have reached `time`.
    pub async fn sleep_until(&self, time: Millis) {
        let deadline = self.asked + self.uncertainty + time.to_duration();
        tokio::time::sleep_until(deadline.into()).await;
    }

    pub fn now(&self) -> Millis {
        self.asked.elapsed().into()
    }
}
