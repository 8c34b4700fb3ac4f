//! Challenges: break a design by scheduling its workers, or mend it by editing its SQL.
//!
//! `Challenge::open` reads one from its TOML file. `breaking` scores a player's moves from a run's
//! history, `mending` judges an edited design by searching it, and [`Progress`] stores the wins.

mod breaking;
mod file;
mod mending;
mod progress;

pub use breaking::Score;
pub use file::{Challenge, Kind};
pub use mending::Verdict;
pub use progress::Progress;
