//! A run's events, indexed so that the state at any moment can be found by binary search.
//!
//! Push events into a [`History`], then ask it about a [`Moment`], which is a position in the run. A
//! [`Lane`] holds what one actor (a worker, its heartbeat, a reaper and so on) believed, and a
//! [`JobLife`] what PostgreSQL held for one job. The live screen, replay and every export draw from this
//! alone, so rewinding is only a matter of asking about an earlier moment.
//!
//! - `index` has `History` itself, and `track` the sorted list that it is built from.
//! - `lane` follows one actor, and `job` one job.
//! - `style` says how they look, and `placement` where their marks go on a crowded axis.
//! - `standing` says whether a guarantee holds, and `incident` explains a refused or stale write.
//! - `code` lists an actor's statements, as a debugger would.
//! - `script` recovers the script of a run, and `compare` aligns two runs.
//!
//! To show a new kind of event on the timeline, add a `Mark` in `lane.rs`, with its event in `Mark::of`,
//! its sign and its priority. Then give it a colour and words in `app/tui/view/strip.rs`, and a colour in
//! `render/export/svg.rs`. To follow a new quantity over time, add a `Track` to `History`, fill it in
//! `History::index`, and shorten it in `History::trim`.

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
