//! Verdicts. Nothing here shares logic with the scheduler or the workers that it judges.
//!
//! `rules` says what breaks each guarantee. The [`Checker`] applies the rules to events in the
//! order of their commits, and the [`audit`] to statements whose order is only partly known.

pub mod audit;
mod blame;
mod checker;
mod facts;
mod finding;
mod rules;
#[cfg(test)]
mod tests;
mod trials;
mod violation;

pub use blame::blame;
pub use checker::Checker;
pub use finding::{Finding, broken_by, excused, findings};
pub use violation::Violation;
