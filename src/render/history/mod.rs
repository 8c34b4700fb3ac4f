//! A run's events, indexed so that the state at any moment can be found by binary search.
//!
//! Push events into a [`History`], then ask it about a [`Moment`]: a [`Lane`] has what one actor
//! believed, and a [`JobLife`] what PostgreSQL held for one job. The live screen, replay and every
//! export draw from this alone.

mod code;
mod compare;
mod incident;
mod index;
mod job;
mod lane;
mod placement;
mod script;
mod standing;
mod style;
mod track;

pub use code::{Code, CodeLine, LineKind};
pub use incident::Incident;
pub use index::History;
pub use job::{JobLife, JobPhase};
pub use lane::{Lane, Mark, Phase};
pub use placement::{Placement, Slot};
pub use script::{Script, ScriptEvent};
pub use standing::Standing;
pub use style::{LaneStyle, hue};
pub use track::{Entry, Moment, Track};
