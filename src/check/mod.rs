//! Verdicts. Nothing here shares logic with the scheduler or the workers that it judges.
//!
//! `rules` says what breaks each guarantee. The [`Checker`] applies the rules to events in the
//! order of their commits, and the [`audit`] to statements whose order is only partly known.

pub mod audit;
mod checker;
mod facts;
mod rules;
#[cfg(test)]
mod tests;
mod trials;
mod violation;

pub use checker::Checker;
pub use violation::Violation;
