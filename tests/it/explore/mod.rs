//! The search: what it finds, what it may skip, and what its verdicts claim.
//! These searches are small. The long ones are in `tests/corpus/`.

mod advice;
mod findings;
mod inference;
mod oracle;
mod outside_calls;
mod program_flaws;
mod programs;
mod reductions;
mod reports;
mod saved_races;
mod search;
mod search_cases;
mod search_verdicts;
