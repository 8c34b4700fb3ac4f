//! Turns the events of a run into a verdict on each guarantee. It shares no logic with the scheduler or
//! the workers that it judges, and reads only events, so it can also judge a saved trace.
//!
//! Feed events to a [`Checker`] in the order of their commits, and it returns the violations. A running
//! lab does so through a [`journal::Journal`]. At the end each guarantee is in one of four states:
//!
//! - Broken: some event violated it.
//! - Held: something happened that could have broken it, and did not.
//! - Untested: it held, but nothing happened that could have broken it.
//! - Unknown: the events do not show enough to tell.
//!
//! An *epoch* is one claim of one job, and a write is *stale* if the job has been claimed again since
//! the writer's epoch. An *effect* is the row that a job exists to commit, such as a payment. A *rule*
//! is a query of the design's that must return no row. The *drain* ends a run: the faults stop, and the
//! queue must finish its jobs.
//!
//! # Files
//!
//! - `rules.rs`: the condition that breaks each guarantee, shared by `checker.rs` and `audit.rs`.
//! - `checker.rs`: applies the conditions to events. `facts.rs` is what it remembers of each job.
//! - `coverage.rs`: which events put a guarantee to the test.
//! - `deliveries.rs`, `attribution.rs`: count real programs' calls to the outside service.
//! - `violation.rs`: the sentence that reports each violation.
//! - `journal.rs`: the event log of a running lab.
//! - `audit.rs`: the verdict for `load`, where the order of commits is only partly known.
//! - `blame.rs`, `steps.rs`: find the statement at fault for a violation.
//! - `finding.rs`: groups violations by that statement, and applies the design's waivers.
//!
//! # Adding a guarantee
//!
//! A rule for a single design needs no Rust: give the design an `invariant` or `finally` section. For a
//! built-in guarantee, search for `StaysEnded` and `stays_ended`, and do the same:
//!
//! 1. In `model/guarantee.rs`, add a `Guarantee` with its names, and list it in `STANDARD` (always
//!    judged) or `ON_REQUEST` (judged if the design promises it).
//! 2. In `rules.rs`, write the `breaks_…` condition. If it compares two commits, add it to
//!    `NEED_ORDER`.
//! 3. In `violation.rs`, give it a sentence.
//! 4. In `checker.rs`, apply the condition in `check_job_event` or `check_final_states`. Whatever it
//!    must remember of a job goes in `facts.rs`.
//! 5. Add it to `evidence` in `checker.rs`, or it is reported as unknown unless it breaks.
//! 6. Add it to `Coverage::observe` in `coverage.rs`, or it is reported as untested unless it breaks.
//! 7. In `blame.rs`, say which step is at fault.
//! 8. For `load`, apply a standard guarantee in `audit.rs` too. `load` reports those on request as
//!    unknown.
//! 9. Give it a mark on the worker's lane (`app/tui/view/workers.rs`), a case in `tests.rs`, and a row
//!    in `docs/traces.md`.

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

pub use attribution::assign_to_jobs;
pub use blame::{blame, rival};
pub use checker::Checker;
pub use finding::{Finding, broken_by, excused, findings};
pub use steps::commits;
pub use violation::Violation;
