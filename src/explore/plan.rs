//! What is to be searched.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use strum::VariantArray;

use super::bound::Bound;
use crate::design::Design;
use crate::model::{ActorName, Millis, Op};
use crate::scenario::{Outside, Scenario, Settings};

pub struct Plan {
    pub scenario: Arc<Scenario>,
    pub bound: Bound,
    pub prunes: bool,
    pub seed: u64,
    pub time_limit: Duration,
    pub reads_transaction_time: Vec<Op>,
    /// Measured before the search begins.
    pub reclaim: OnceLock<Reclaim>,
}

impl Plan {
    pub fn new(
        design: Arc<Design>,
        bound: Bound,
        outside: Option<Outside>,
        prunes: bool,
        seed: u64,
        time_limit: Duration,
    ) -> Self {
        let reads_transaction_time = Op::VARIANTS
            .iter()
            .copied()
            .filter(|op| design.may_read_transaction_time(*op))
            .collect();
        // With no backoff, a retry needs none of the budgeted expiries to become due.
        let settings = Settings {
            jobs: bound.jobs.into(),
            backoff: Millis::ZERO,
            outside,
            ..Settings::default()
        };
        let scenario = Arc::new(Scenario::new(
            &design.name.clone(),
            design,
            settings,
            Vec::new(),
        ));
        Self {
            scenario,
            bound,
            prunes,
            seed,
            time_limit,
            reads_transaction_time,
            reclaim: OnceLock::new(),
        }
    }

    pub fn workers(&self) -> Vec<ActorName> {
        (0..self.bound.workers.into()).map(ActorName::nth).collect()
    }
}

/// When a silent worker's job goes to another. A reaper's threshold need not be the lease's end,
/// and a search whose clock stopped only there would never see such a design's races.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Reclaim {
    #[default]
    OnTime,
    Early,
    /// By this long after the lease's end.
    Late(Millis),
    Never,
}

impl Reclaim {
    /// One more place for the clock to stop, counted from the end of the leases held.
    pub fn stop(self) -> Option<Millis> {
        match self {
            Self::Early => Some(Millis(-1)),
            Self::Late(grace) => Some(grace),
            Self::OnTime | Self::Never => None,
        }
    }
}
