//! What `sim` and `proxied` have in common: the goal of a script line, and the interface of a run.
//!
//! Drive either through [`Playable`], or hand it to [`play_script`] for a whole scenario.
//!
//! | File | Holds |
//! | --- | --- |
//! | `playable` | The interface of a run |
//! | `goal` | When a line that takes time is done |
//! | `armed` | Faults that wait for an actor to reach a point |
//! | `summary` | The verdict and counts of a run |
//!
//! To add a line that takes time, map it in `Goal::of`. A new `Goal` must be pursued in both
//! `sim/running.rs` and `proxied/running/`.

mod armed;
mod goal;
mod playable;
mod summary;

pub use armed::ArmedFaults;
pub use goal::{Goal, Limit, Progress, SoloGoal};
pub use playable::{Playable, play_script, run_span};
pub use summary::Summary;
