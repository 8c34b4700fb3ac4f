//! What `sim` and `proxied` have in common: the goal of a script line, and the interface of a run.
//!
//! Drive either through [`Playable`], or hand it to [`play_script`] for a whole scenario.

mod armed;
mod goal;
mod playable;
mod summary;

pub use armed::ArmedFaults;
pub use goal::{Goal, Limit, Progress, SoloGoal};
pub use playable::{Playable, play_script, run_span};
pub use summary::Summary;
