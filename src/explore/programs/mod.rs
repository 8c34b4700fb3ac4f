//! The search of real programs. A process cannot be put back, so each schedule is played from its
//! start, and the statements that it sent show where the next schedules can deviate from it.
//!
//! `worlds` has the plain schedules. `sites` says which statements matter, `deviations` what is tried
//! at each, and `locate` how a script gets back to one. Nothing here knows a library's tables or SQL.

mod backend;
mod chance;
mod deviations;
mod late_stall;
mod locate;
mod plan;
mod runner;
mod schedule;
mod shrink;
mod sites;
mod worlds;

pub use backend::explore;
