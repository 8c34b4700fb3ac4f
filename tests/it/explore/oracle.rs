//! The search of real programs reaches the same outcomes as one that leaves nothing out.
//! `tests/corpus/programs.rs` does the same with more actors.
#![cfg(target_os = "linux")]

use crate::support::random_programs::assert_pruning_loses_nothing;

#[test]
fn random_programs_have_the_same_outcomes_with_and_without_pruning() {
    // In these, the two programs meet in reads and writes, in row locks, and in transactions.
    for seed in [2, 3, 6] {
        assert_pruning_loses_nothing(seed, 1);
    }
}
