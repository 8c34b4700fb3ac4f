//! Challenges: break a design by scheduling its workers, or mend it by editing its SQL.
//!
//! `Challenge::open` reads one from its TOML file. `breaking` scores a player's moves from a run's
//! history, and `position` finds out whether they can still win. `mending` judges an edited design
//! by its `duties` and by searching it.

mod breaking;
mod duties;
mod file;
mod mending;
mod position;
mod score;

pub use file::{Challenge, Kind};
pub use mending::Verdict;
pub use score::Score;
