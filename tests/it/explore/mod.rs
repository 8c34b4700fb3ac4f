//! The search: what it finds, what it may skip, and what its verdicts claim.

mod example_slips;
mod findings;
mod model_cases;
mod mutants;
mod programs;
mod reductions;
mod reports;
mod search;
mod search_cases;
mod search_verdicts;
