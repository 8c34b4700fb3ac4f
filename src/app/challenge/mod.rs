//! Challenges: break a design by scheduling its workers, or mend it by editing its SQL.

mod breaking;
mod file;
mod mending;
mod progress;

pub use breaking::Score;
pub use file::{Challenge, Kind};
pub use mending::Verdict;
pub use progress::Progress;
