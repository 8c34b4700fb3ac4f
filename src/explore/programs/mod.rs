//! The search of real programs.
//!
//! A running process cannot be put back to an earlier state, so each schedule is played from its start. The
//! run leaves a *log* of *operations*: the statements and outside calls that the programs sent. Each has a
//! *footprint*, which is what it read, locked and wrote. Two operations *conflict* if their footprints show
//! that their order can matter.
//!
//! The search begins with a few undisturbed schedules, and derives more from the log of each run:
//!
//! - A *deviation* repeats the run up to some operation, and adds a fault or a *stall* there. In a stall,
//!   one actor is paused while others run.
//! - A *reversal* ends a stall sooner, so that two conflicting operations happen in the other order. It
//!   does not count as a further deviation.
//!
//! Every schedule with up to `Bound::depth` deviations is played. By default, a fixed number of the most
//! promising deeper ones are played too.
//!
//! # What is left out
//!
//! A schedule within the bound is left out only if it is equivalent to one that is played: the two differ
//! in the order of operations that do not conflict, or in work that a kill undoes. This is the idea of
//! Flanagan and Godefroid's dynamic partial-order reduction. Coons, Musuvathi and McKinley showed that it
//! needs care under a bound, because the schedule that stands for another may have no deviations left to
//! spend where the other has. So pruning starts only at the last deviation that the depth allows; see
//! `Plan::prunes`.
//!
//! Two limits are part of the bound, and can hide a flaw. Only the first rounds of a loop are searched
//! (`repeats`). And a stall ends only at another actor's operation or before the end of a lease
//! (`reversals`).
//!
//! Guesses about where flaws are likely may change the order of the search, but must never remove a
//! schedule within the depth. `--no-prune` turns off the pruning and the limit on loops, and
//! `tests/it/explore/oracle.rs` checks that this finds no other outcome.
//!
//! # Files
//!
//! | File | Holds |
//! | --- | --- |
//! | `backend`, `plan` | The `Backend` for the main loop, and what its threads share |
//! | `schedule`, `runner` | A schedule, and how it is played |
//! | `setups` | The undisturbed schedules: who is there, and how many jobs |
//! | `places` | Where in a run an actor can be stalled, or meet a fault |
//! | `deviations` | The schedules that add a stall or a fault at one place |
//! | `locate` | The script lines that bring a new run to such a place |
//! | `races`, `reversals` | The operations that conflict, and the schedules that swap them |
//! | `repeats` | Which operations only repeat an idle loop |
//! | `last_attempt` | A job that always fails, which leads to its last attempt |
//! | `late_stall`, `own_timeout` | Second tries at a stall that a timeout has made harmless |
//! | `order`, `priority` | Which schedule goes first, and which ones beyond the depth are played |
//! | `shrink`, `explain` | Confirms a finding, and collects what its story needs |
//!
//! To add a fault, add a row to `faults` in `deviations.rs`. For another sort of deviation, build its
//! schedule with `Branch::child`, return it from `Branch::deviations`, and give it a `Kind` in `order.rs`.
//! A schedule that depends on how a whole run went, as those of `own_timeout` do, is added in `expand` in
//! `backend.rs`.

mod backend;
mod deviations;
mod explain;
mod last_attempt;
mod late_stall;
mod locate;
mod order;
mod own_timeout;
mod places;
mod plan;
mod priority;
mod races;
mod repeats;
mod reversals;
mod runner;
mod schedule;
mod setups;
mod shrink;

pub use backend::explore;
pub use last_attempt::{MAX_FAILURES, MAX_KILLS};
pub use plan::enqueue;
