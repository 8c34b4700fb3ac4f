//! The first line of a trace, which holds everything needed to judge the run and to play it again.
//!
//! It contains the whole text of the scenario and of the design, so a trace does not depend on any
//! other file. A field that is missing takes its default, which is how older traces keep opening.

use serde::{Deserialize, Serialize};

use crate::model::{Guarantee, Guarantees, Millis, Op, Waiver};

/// The format version that this release writes. It reads every version up to this one.
pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub version: u32,
    pub title: String,
    pub scenario_name: String,
    /// The whole text of the scenario.
    pub scenario: String,
    pub design_name: String,
    /// The whole text of the design, with everything that it inherits and includes.
    pub design: String,
    /// Whether the scenario's captions were written for this design.
    pub own_design: bool,
    pub lease_ms: Millis,
    pub expect_broken: Guarantees,
    pub allows: Guarantees,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waivers: Vec<Waiver>,
    /// The guarantees and rules that the run is judged by. `None` means `Guarantee::STANDARD`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judged: Option<Vec<Guarantee>>,
    pub clock: Clock,
    /// Set by `load`, whose events are not in the order in which PostgreSQL committed them.
    pub free_running: bool,
    /// The workers were programs, named by `--worker`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub real_workers: bool,
    /// The statements at which the terminal UI can stop a real worker.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<LearntPoint>,
    /// The scenario came from `explore`, so the terminal UI opens at the step that is to blame.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counterexample: bool,
    pub server_version: String,
    pub started_at: String,
}

/// A statement that a real worker was seen to send in a run without faults.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LearntPoint {
    pub op: Op,
    /// The statement's position in its operation, from 1.
    pub number: u32,
    /// How its text begins.
    pub sql: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// The lab sets the database's time, so a run takes no longer than its statements
    #[default]
    Sim,
    /// PostgreSQL's own clock
    Real,
}

impl Header {
    /// The guarantees that the run is judged by, in the order in which they are shown.
    pub fn guarantees(&self) -> &[Guarantee] {
        self.judged.as_deref().unwrap_or(&Guarantee::STANDARD)
    }
}
