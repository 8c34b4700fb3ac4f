//! Limits on waiting that do not count the time for which this process was suspended.

use std::time::{Duration, Instant};

/// A longer gap between two readings is taken to mean that the process was suspended.
const MAX_GAP: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// Measures the time for which the process has run. It must be read several times a second.
pub struct Stopwatch {
    counted: Duration,
    last_read: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self {
            counted: Duration::ZERO,
            last_read: Instant::now(),
        }
    }

    pub fn read(&mut self) -> Duration {
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.last_read, now);

        self.counted += if gap > MAX_GAP { TICK } else { gap };
        self.counted
    }
}

/// Returns `None` if `work` has not ended within `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    // Boxed, since its state would otherwise be part of every future above it.
    let mut work = Box::pin(work);
    let mut stopwatch = Stopwatch::start();

    while stopwatch.read() < limit {
        if let Ok(done) = tokio::time::timeout(TICK.min(limit), &mut work).await {
            return Some(done);
        }
    }
    None
}
