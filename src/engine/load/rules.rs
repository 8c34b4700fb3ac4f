//! Checks the design's rules during a load run.
//!
//! A check after every commit would slow the workers, so invariants are only sampled, and one that is false
//! only between two samples is missed. The rules are checked once more at the end.

use std::collections::BTreeMap;
use std::time::Instant;

use super::shared::SharedState;
use crate::check::audit::Verdict;
use crate::engine::queue::rule_event;
use crate::format::design::Design;
use crate::model::Guarantee;
use crate::postgres::{Lab, RuleRows};
use crate::util::error::Result;

/// The pause after a sample is this many times the sample's duration, so that sampling hardly slows
/// the workers.
const REST_FACTOR: u32 = 50;

pub struct RuleWatch {
    /// For each rule, its first result with rows; failing that, its result at the end.
    results: BTreeMap<Guarantee, RuleRows>,
    next_sample: Instant,
}

impl RuleWatch {
    /// Refuses an invariant that is false before anything has happened.
    pub async fn start(lab: &Lab) -> Result<Self> {
        lab.observer.rules.validate().await?;

        Ok(Self {
            results: BTreeMap::new(),
            next_sample: Instant::now(),
        })
    }

    pub async fn sample(&mut self, shared: &SharedState, lab: &Lab) -> Result<()> {
        let began = Instant::now();
        if began < self.next_sample {
            return Ok(());
        }

        let results = lab.observer.rules.ask(false).await?;
        self.next_sample = Instant::now() + began.elapsed() * REST_FACTOR;

        for result in results.into_iter().filter(is_violated) {
            self.record(shared, result);
        }
        Ok(())
    }

    /// Checks the rules one last time. `finally` rules are skipped unless the run reached its end.
    pub async fn finish(&mut self, shared: &SharedState, lab: &Lab, is_end: bool) -> Result<()> {
        for result in lab.observer.rules.ask(is_end).await? {
            self.record(shared, result);
        }
        Ok(())
    }

    /// Adds the rules to `verdict`, and returns the results that broke one.
    pub fn judge(self, design: &Design, verdict: &mut Verdict) -> Vec<RuleRows> {
        for rule in design.rules().map(|rule| rule.guarantee()) {
            match self.results.get(&rule).and_then(|result| result.count) {
                Some(0) => {}
                Some(_) => _ = verdict.broken.insert(rule),
                None => _ = verdict.unknown.insert(rule),
            }
        }

        self.results.into_values().filter(is_violated).collect()
    }

    fn record(&mut self, shared: &SharedState, result: RuleRows) {
        self.results
            .entry(result.rule.guarantee())
            .or_insert_with(|| {
                shared.emit(|| rule_event(&result));
                result
            });
    }
}

fn is_violated(result: &RuleRows) -> bool {
    result.count.is_some_and(|count| count > 0)
}
