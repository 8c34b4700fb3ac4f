//! The search behind `leaselab explore`: it tries many orders of statements and faults on a real
//! PostgreSQL, and reports those that break a guarantee.
//!
//! Call `prepare` on a design, build [`Options`] for the result, and pass both to [`explore`] with a
//! [`Listener`]. The listener receives a [`Counterexample`] for each finding, and the call returns a
//! [`Report`]. Nothing is reported as broken until a fresh run, outside the search, has shown it again.
//!
//! # Terms
//!
//! - A *schedule* is one run, written as the lines of a scenario script. It ends with the *drain*, in which
//!   the faults stop and healthy workers must finish the queue.
//! - A *deviation* is a departure from the undisturbed run: a fault, a move of the clock past a deadline, a
//!   stop inside a statement, or an *interruption* (an actor could go on with its operation, and something
//!   else happens first). Schedules with few deviations go first, because most races need only one or two.
//! - The *bound* limits the actors and deviations in one schedule. A pass says nothing beyond it.
//! - A *break* is one violation of a guarantee in one run. A *finding* is the guarantee together with the
//!   step that is blamed for it, so many breaks can be the same finding.
//!
//! # Files
//!
//! | File | Holds |
//! | --- | --- |
//! | `search`, `pool` | The main loop, and the threads that work for it |
//! | `backend` | The trait through which that loop runs schedules |
//! | `sql` | The back end for a design's own SQL, which can go back to any state |
//! | `programs` | The back end for real programs, which plays each schedule from its start |
//! | `options`, `bound` | The flags and their defaults |
//! | `baseline` | The check, before the search, that one healthy worker can do a job |
//! | `path` | The script lines that lead to a point in the search |
//! | `report`, `tally`, `estimate` | The verdict, what was exercised, and the time still needed |
//! | `tried`, `cell` | The table of statements and deviations that the screen shows |
//! | `counterexample`, `story` | A confirmed finding, and its explanation |
//! | `infer` | Writes a design for real programs by watching them |
//!
//! # Adding things
//!
//! `model/fault_kind.rs` lists the places that a new fault needs, here and elsewhere.
//!
//! A new kind of finding, with its advice, goes in `story/kind.rs`. A new reduction, which is a rule for
//! skipping schedules that cannot show anything new, goes in `sql/reduction.rs` or `programs/places.rs`.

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

/// Returns the design as the search needs it. Call this before building the bound, which depends on what
/// the SQL can reach: for a design's own SQL, that includes whatever `--setup` installs, as read from the
/// catalog.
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
