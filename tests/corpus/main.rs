//! The long searches: every design, case and flawed program that the project keeps.
//!
//! `cargo test` leaves them out. `.ci/corpus [FILTER]` runs them on the release build.

mod cases;
mod challenges;
mod designs;
mod example_slips;
mod mutants;
mod mutate;
mod programs;
mod pruning;
#[allow(dead_code, reason = "shared with `tests/it`, which uses the rest")]
#[path = "../it/support/mod.rs"]
mod support;
mod tutorial;
