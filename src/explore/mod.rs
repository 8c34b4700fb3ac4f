//! Tries every order of steps and faults within a bound, on real PostgreSQL.
//!
//! The plainest schedules go first: those that use little of the bound and seldom interrupt an
//! operation, and among those the short ones. Most races need no more, and so are found early.
//! When time or memory runs short of the bound, seeded random walks take over.

mod blame;
mod bound;
mod choice;
mod plan;
mod pool;
mod reduction;
mod runner;
mod search;
mod sentences;
mod sessions;
mod shrink;
mod story;
mod survey;
#[cfg(test)]
mod tests;

pub use bound::Bound;
pub use plan::{Plan, Reclaim};
pub use search::{Listener, Report, explore};
pub use shrink::Counterexample;
pub use story::Story;
