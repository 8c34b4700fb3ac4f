//! The search of a design's own SQL.
//!
//! The lab plays all the actors itself, so it can save a state, go back to it, and try every choice from
//! there. The search is a walk over a graph: a *node* is a state, and an edge is a *choice*, which is a few
//! script lines such as `step A`, `kill B` or `expire`. To expand a node, `runner.rs` restores its state,
//! lists the choices that the bound has room for, drops the redundant ones, and plays each of the rest.
//!
//! Three things keep this affordable, and `--no-prune` turns all three off:
//!
//! - A state that was reached before is not expanded again (`node.rs`).
//! - A choice is skipped if another order of the same steps has the same result (`reduction.rs`).
//! - PostgreSQL's answer to a statement in a given state is remembered, so most steps never reach the
//!   server (the `Memo` in `postgres/lockstep`). `backend.rs` says what happens if an answer does not
//!   repeat.
//!
//! The search cannot see anything beyond its bound, a stop between two rows of one statement, or times
//! other than those in `clock.rs`. Two states that differ only outside rows, sequences and sessions, as in
//! their transaction ids, count as one.
//!
//! | File | Holds |
//! | --- | --- |
//! | `backend` | The entry point, and the `Backend` for the main loop |
//! | `plan` | The facts about the design that are worked out once |
//! | `baseline` | The trial runs before the search |
//! | `node`, `budget` | A state, and how much of the bound it took to get there |
//! | `situation`, `choice` | What is true in a state, and the choices that follow from it |
//! | `setup`, `clock`, `due` | The first choice of a schedule, and the moves of the clock |
//! | `reduction` | The choices that are skipped, each with its reason |
//! | `runner` | Expands a node on one server |
//! | `unconfirmed`, `shrink` | Blames a break on a step, shortens its schedule, and confirms it |
//!
//! To add a kind of choice, offer it in `choice::all`. Put the facts that it needs in `Situation`, and give
//! it a `Budget` if it could otherwise repeat for ever. Then check that the argument of each reduction
//! still holds, and add a test to `tests.rs`.

mod backend;
mod baseline;
mod budget;
mod choice;
mod clock;
mod due;
mod node;
mod plan;
mod reduction;
mod runner;
mod setup;
mod shrink;
mod situation;
#[cfg(test)]
mod tests;
mod unconfirmed;

pub use backend::{explore, installed};
