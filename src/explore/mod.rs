//! The search: tries every order of steps and faults within a bound, on real PostgreSQL.
//!
//! Call [`explore`] with a scenario, [`Options`] and a [`Listener`]. It returns a [`Report`], in which
//! each broken guarantee has a shrunk and confirmed [`Counterexample`].
//!
//! The plainest schedules go first: those that use little of the bound and seldom interrupt an
//! operation, and among those the short ones. Most races need no more, and so are found early.
//! When time or memory runs short of the bound, seeded random walks take over.

mod baseline;
mod bound;
mod budget;
mod choice;
mod clock;
mod due;
mod estimate;
mod node;
mod plan;
mod pool;
mod reduction;
mod report;
mod runner;
mod search;
mod sentences;
mod setup;
mod shrink;
mod situation;
mod story;
mod sweep;
mod tally;
#[cfg(test)]
mod tests;
mod trim;
mod unconfirmed;

pub use bound::{BACKLOG, Bound};

pub use baseline::{BaselineFailure, FailedBaseline};
pub use estimate::WorkLeft;
pub use plan::{Options, Reclaim, Restoring};
pub use report::{Ending, Listener, Report};
pub use runner::MAX_STOP_POINTS;
pub use search::explore;
pub use shrink::Counterexample;
pub use story::Story;
pub use sweep::sweep;
