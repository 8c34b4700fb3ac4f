//! A run's events, indexed so that the state at any moment is a binary search away.
//! The live screen, replay and every export draw from this alone.

mod compare;
mod incident;
mod index;
mod job;
mod lane;
mod script;
mod spread;
mod standing;
mod style;
mod track;

pub use incident::Incident;
pub use index::History;
pub use job::{JobLife, JobPhase};
pub use lane::{Lane, Mark, Phase};
pub use script::{Script, ScriptEvent};
pub use spread::{Slot, Spread};
pub use standing::Standing;
pub use style::{LaneStyle, hue};
pub use track::{Entry, Moment, Track};
