//! Turns events into a verdict. It shares no logic with the scheduler or the workers that it judges.
//!
//! `rules` says what breaks each guarantee. Feed events to a [`Checker`] in the order of their
//! commits, and it returns the violations; a running lab does so through a [`journal::Journal`].
//! [`audit`] applies the same rules to `load`, where the order is only partly known, and [`blame`]
//! names the step that caused a violation.

mod attribution;
pub mod audit;
mod blame;
mod checker;
mod coverage;
mod deliveries;
mod facts;
mod finding;
pub mod journal;
mod rules;
mod steps;
#[cfg(test)]
mod tests;
mod violation;

pub use attribution::share_out;
pub use blame::{blame, rival};
pub use checker::Checker;
pub use finding::{Finding, broken_by, excused, findings};
pub use steps::commits;
pub use violation::Violation;
