//! The search: tries the orders of steps and faults within a bound, on real PostgreSQL.
//!
//! Call [`explore`] with a design, [`Options`] and a [`Listener`]. It returns a [`Report`], in which
//! each broken guarantee has a shrunk and confirmed [`Counterexample`].
//!
//! The *plain* schedule runs each actor until it would wait. A *deviation* is anything else: an
//! interruption, a fault, a stop inside a statement, a move of the clock past a lease. Schedules with
//! fewer deviations go first, since most races need one or two.
//!
//! `search` is the one loop. Behind its `Backend` are `sql`, which can go back to any state, and
//! `programs`, which plays each schedule from its start.

mod backend;
mod baseline;
mod bound;
mod cell;
mod counterexample;
mod estimate;
mod infer;
mod options;
mod path;
mod pool;
mod programs;
mod report;
mod search;
mod sql;
mod story;
mod tally;
mod tried;

use crate::engine::proxied;
use crate::engine::script::Summary;
use crate::engine::sim::{self, RunMode};
use crate::format::design::Mode;
use crate::format::scenario::Scenario;
use crate::postgres::{Host, Lab};
use crate::util::signals;
use std::sync::Arc;

pub use baseline::{BaselineFailure, FailedBaseline};
pub use bound::{BACKLOG, Bound, BoundFlags, poison_kills};
pub use cell::{Deviation, StatementId};
pub use counterexample::Counterexample;
pub use estimate::WorkLeft;
pub use infer::{Inferred, infer};
pub use options::{Flags, Options};
pub use programs::{MAX_FAILURES, MAX_KILLS};
pub use report::{Conclusion, Ending, Listener, Reclaim, Report, Restoring};
pub use story::{RaceOperation, Story};
pub use tried::{Tried, TriedRow, TriedTable};

use crate::format::design::Design;
use crate::postgres::Target;
use crate::util::error::Result;

/// The design to make a bound for and to search. What `--setup` makes is read from the catalog.
pub fn prepare(design: &Arc<Design>, target: &Target) -> Result<Arc<Design>> {
    match target.programs.worker {
        Some(_) => design.with_real_workers(),
        None => Ok(design.for_search(sql::installed(design, target)?)),
    }
}

/// Searches the schedules of `design` until the bound is covered or the time limit is reached.
pub fn explore(
    design: &Arc<Design>,
    options: Options,
    target: &Target,
    listener: &mut impl Listener,
) -> Result<Report> {
    match design.has_real_workers() {
        true => programs::explore(design, options, target, listener),
        false => sql::explore(design, options, target, listener),
    }
}

/// Plays one schedule from its start, as `leaselab run` would.
pub fn replay(scenario: Scenario, target: &Target) -> Result<Summary> {
    signals::block_on(signals::or_interrupted(async {
        let scenario = Arc::new(scenario);
        let lab = Lab::install(
            Host::start(target, Mode::Simulated).await?.into(),
            &scenario,
        )
        .await?;
        let (_, summary) = match scenario.design.has_real_workers() {
            true => {
                let (lab, healthy) = proxied::watch_healthy_run(lab, &scenario).await?;
                proxied::play(lab, &scenario, &healthy, |_| Ok(())).await?
            }
            false => sim::play(lab, &scenario, RunMode::Script, |_| Ok(())).await?,
        };
        Ok(summary)
    }))
}
