//! What a load run is asked to do, and what it reports.

use std::time::Duration;

use crate::check::audit::Verdict;
use crate::format::scenario::Scenario;
use crate::model::Millis;
use crate::postgres::RuleRows;

/// The run does not wait for a longer lease than this to expire, so a killed worker's job may stay open.
pub const MAX_AWAITED_LEASE: Millis = Millis::secs(10);

pub struct Plan {
    pub scenario: Scenario,
    pub workers: usize,
    pub chaos: bool,
}

pub struct Report {
    pub verdict: Verdict,
    /// What each broken rule returned when it was first seen to be false.
    pub false_rules: Vec<RuleRows>,
    /// From the first claim to the last commit.
    pub elapsed: Duration,
    pub latency_p50: Duration,
    pub latency_p99: Duration,
    pub reclaims: u64,
    pub blocked: u64,
    pub faults: u64,
    pub crashes: u32,
}
