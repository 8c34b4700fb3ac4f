//! The settings of a scenario, and their defaults. `docs/scenarios.md` describes each key.
//!
//! The *reaper* is the actor that returns expired jobs to the queue. The *drain* is the end of each
//! run, when the faults stop and the queue must finish its jobs.

use serde::{Deserialize, Serialize};

use crate::model::Millis;

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub lease: Millis,
    /// How long a worker works on a job, between its claim and its completion.
    pub work: Millis,
    /// The number of jobs that are enqueued at the start.
    pub jobs: u32,
    /// The interval between renewals. Zero turns them off.
    pub heartbeat: Millis,
    /// The interval between reaper passes, by default one lease. Zero turns them off until the
    /// drain.
    pub reaper: Option<Millis>,
    pub max_attempts: u32,
    pub backoff: Millis,
    /// The value of `:max_runtime`, by default a hundred leases.
    pub max_runtime: Option<Millis>,
    /// The outside service that each job calls after its work, if there is one.
    pub outside: Option<Outside>,
    /// The seed for `chaos`, and for `random()` in SQL.
    pub seed: u64,
    /// A mistake in a `sql` line is shown as its result, and does not end the run.
    pub keep_going: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lease: Millis::secs(1),
            work: Millis(200),
            jobs: 1,
            heartbeat: Millis::ZERO,
            reaper: None,
            max_attempts: 5,
            backoff: Millis(200),
            max_runtime: None,
            outside: None,
            seed: 0,
            keep_going: false,
        }
    }
}

/// What the outside service checks before it acts.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Outside {
    /// Nothing: it accepts every call
    Plain,
    /// It refuses a token below the highest that it has seen for the job
    Token,
    /// It acts once for each job's idempotency key
    Key,
}
