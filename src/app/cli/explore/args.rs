//! The flags of `leaselab explore`.

use std::path::PathBuf;

use crate::app::cli::span::positive_span;
use crate::explore::{Bound, Options};
use crate::format::scenario::Outside;
use crate::model::Millis;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name or a path
    #[arg(value_name = "DESIGN")]
    pub subject: String,

    /// Write the counterexamples here, and not in the state folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Stop at the first finding that the design does not allow
    #[arg(long)]
    pub first: bool,

    /// Write a JUnit report here, with a test case for each guarantee and rule
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,

    /// Have each job call an outside service that checks this
    #[arg(long, value_name = "MODE")]
    pub outside: Option<Outside>,

    /// Stop after this long; random schedules get the last quarter if the bound will not be covered
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = positive_span)]
    pub time_limit: Millis,

    /// For the random schedules
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// Also run the orders that cannot differ, and remember no answer; far slower, and meant for checking the pruning
    #[arg(long)]
    pub no_prune: bool,

    #[command(flatten)]
    pub bound: Bound,
}

impl Args {
    pub fn options(&self) -> Options {
        Options {
            bound: self.bound,
            outside: self.outside,
            prunes: !self.no_prune,
            first_only: self.first,
            seed: self.seed,
            time_limit: self.time_limit.to_duration(),
        }
    }
}
