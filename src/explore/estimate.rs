//! Estimates the time that a search still needs, from the rate at which it finds new states.
//!
//! The main loop adds a sample after each batch. The estimate is shown as progress. It also decides whether
//! a search that is short of time carries on, or switches to random schedules.

use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorkLeft {
    About(Duration),
    /// Each state still leads to about one new state or more, so only the frontier can be counted.
    AtLeast(Duration),
}

#[derive(Default)]
pub struct Estimator {
    samples: Vec<Sample>,
}

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    expanded: u64,
    found: u64,
}

impl Estimator {
    /// Records that `found` states are known at this time, of which `expanded` have been expanded.
    pub fn note(&mut self, at: Instant, expanded: u64, found: u64) {
        self.samples.push(Sample {
            at,
            expanded,
            found,
        });
    }

    /// Extrapolates from the last quarter of the samples.
    pub fn work_left(&self) -> Option<WorkLeft> {
        let last = self.samples.last()?;
        let first = self.samples[self.samples.len() * 3 / 4..].first()?;
        let expanded = (last.expanded - first.expanded) as f64;
        if expanded == 0.0 {
            return None;
        }

        let frontier_time =
            (last.at - first.at).mul_f64((last.found - last.expanded) as f64 / expanded);
        let branching = (last.found - first.found) as f64 / expanded;

        // Each state leads to `branching` more, and those to more again: a geometric series.
        Some(match branching < 0.95 {
            true => WorkLeft::About(frontier_time.div_f64(1.0 - branching)),
            false => WorkLeft::AtLeast(frontier_time),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A hundred states a second, with this many new ones, until a thousand are waiting.
    fn estimate(new_each_second: u64) -> Option<WorkLeft> {
        let start = Instant::now();
        let mut estimator = Estimator::default();

        for second in 0..=8 {
            let found = 1800 - (8 - second) * new_each_second;
            estimator.note(start + Duration::from_secs(second), second * 100, found);
        }
        estimator.work_left()
    }

    #[test]
    fn a_shrinking_frontier_has_an_end_and_a_growing_one_only_a_floor() {
        assert_eq!(estimate(50), Some(WorkLeft::About(Duration::from_secs(20))));
        assert_eq!(
            estimate(150),
            Some(WorkLeft::AtLeast(Duration::from_secs(10)))
        );
    }
}
