//! A run's events, indexed so that the state at any moment is a binary search away.
//! The live screen, replay and every export draw from this alone.

mod compare;
mod index;
mod job;
mod lane;
mod script;
mod standing;
mod style;
mod track;

pub use index::History;
pub use job::JobPhase;
pub use lane::{Lane, Mark, Phase};
pub use script::{Script, ScriptEvent};
pub use standing::Standing;
pub use style::{LaneStyle, hue};
pub use track::{Entry, Moment, Track};
