//! Timeouts that do not count the time for which this process was suspended.
//!
//! After Ctrl-Z and `fg`, an ordinary timeout would fire at once and blame a server that did nothing
//! wrong. A `Stopwatch` notices the long gap between two readings, and counts it as a single tick. Use
//! `within` to limit a future, and a `Stopwatch` directly in a polling loop.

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

/// Gives up the processor while polling for another process, which has so far been busy for `waited`.
///
/// The lab shares one core with that process. At first it only yields, which is the quickest way to
/// notice the end of a short burst of work. Later it sleeps for a small fraction of `waited`.
pub fn give_way(waited: Duration) {
    const SHORT_BURST: Duration = Duration::from_millis(2);
    const LONGEST_NAP: Duration = Duration::from_millis(2);

    match waited < SHORT_BURST {
        true => std::thread::yield_now(),
        false => std::thread::sleep((waited / 16).min(LONGEST_NAP)),
    }
}

/// Returns `None` if `work` has not ended within `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    // The future is boxed, because its state would otherwise add to the size of every future that awaits
    // it.
    let mut work = Box::pin(work);
    let mut stopwatch = Stopwatch::start();

    while stopwatch.read() < limit {
        if let Ok(done) = tokio::time::timeout(TICK.min(limit), &mut work).await {
            return Some(done);
        }
    }
    None
}
