//! The search of real programs. A process cannot be put back, so each schedule is played from its
//! start. The log of that run then shows where the next schedules can deviate from it.
//!
//! | File | Holds |
//! | --- | --- |
//! | `setups` | The starting set-ups: who is there, and how many jobs |
//! | `places` | Where in a run an actor can be stalled, or meet a fault |
//! | `deviations` | The schedules that add a stall or a fault at one place |
//! | `races` | The pairs of operations in a log that conflict |
//! | `reversals` | The schedules that end a stall sooner, and so turn a race round |
//! | `repeats` | Which operations only repeat an idle loop |
//! | `last_attempt` | A job that always fails, which leads to its last attempt |
//! | `late_stall`, `own_timeout` | Second tries at a stall that a timeout has cut short |
//! | `order`, `priority` | Which schedule goes first, and which ones beyond the bound's depth are played |
//!
//! A schedule within the bound is left out for one reason only: it differs from a played one by
//! swapping operations that do not conflict. This is the idea of Flanagan and Godefroid's dynamic
//! partial-order reduction. Coons, Musuvathi and McKinley showed that it needs care under a bound,
//! because the schedule that stands for another may have no deviations left to spend where the other
//! has. So only a schedule's last possible deviation is pruned; see `Plan::prunes`.
//!
//! Every other insight changes the order of the search, and never its content. `--no-prune` turns the
//! rule off, and `tests/it/explore/oracle.rs` checks that this finds no other outcome.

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
