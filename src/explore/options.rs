//! What a caller asks of a search.

use std::time::Duration;

use super::bound::Bound;
use crate::format::scenario::Outside;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub bound: Bound,
    pub outside: Option<Outside>,
    /// Apply the reductions, and skip states that were already visited.
    pub prunes: bool,
    /// Stop at the first finding that the design does not allow.
    pub first_only: bool,
    pub seed: u64,
    pub time_limit: Duration,
    /// The limit once there is a finding that the design does not allow.
    pub time_limit_after_finding: Duration,
    /// How many more schedules are played at most, once there is such a finding.
    pub schedules_after_finding: Option<u64>,
}
