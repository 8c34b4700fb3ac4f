//! Challenges: puzzles in which a player breaks a design by scheduling its workers, or mends a flawed
//! design by editing its SQL.
//!
//! The screen and `leaselab challenge --check` both judge an answer with this module, so they agree on
//! what wins.
//!
//! - `file` reads a `Challenge` from its TOML file. Start with `Challenge::open`.
//! - `score` says which script commands are moves, and what each costs.
//! - `breaking` checks a player's moves, and finds out from the run's history whether they have won.
//! - `position` finds out whether a player can still win after the moves so far.
//! - `mending` judges an edited design, mainly by searching it for races.
//! - `duties` checks that an edited design still does the work of the original.
//!
//! To add a challenge, put a numbered file in `assets/challenges/`, and its solution in
//! `docs/solutions.md`, from where the tests play it. `docs/challenges.md` describes the file's keys.

mod breaking;
mod duties;
mod file;
mod mending;
mod position;
mod score;

pub use file::{Challenge, Kind};
pub use mending::Verdict;
pub use score::Score;
