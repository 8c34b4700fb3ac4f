//! The types that every other module shares: ids, tokens, times, guarantees and database values.
//!
//! These are plain values with parsing and printing, and no I/O. Use them in place of strings and
//! integers, so that a token cannot be passed where an epoch is meant. Many are written to traces and
//! scenarios, so their printed forms must not change.
//!
//! - `actor.rs`: who takes part in a run. `op.rs`: what they ask of the database.
//! - `ids.rs`: jobs, epochs and tokens. `name.rs`: the names of a design's tasks and rules.
//! - `value.rs`: a PostgreSQL value. `params.rs`: the values of a statement's `:name` parameters.
//! - `time.rs`: times and durations. `scale.rs`: converts them to another length of lease.
//! - `guarantee.rs`: what a run is judged by. `waiver.rs`: a permitted exception.
//! - `verb.rs`: the first word of a script line. `stop.rs`: the points inside a statement.
//! - `fault_kind.rs`: the kinds of fault that a search tries.
//! - `route.rs`: an HTTP route of the outside service that jobs call.
//!
//! To add a fault, follow the list in `fault_kind.rs`. To add a guarantee, start at `guarantee.rs`.

mod actor;
mod fault_kind;
mod guarantee;
mod ids;
mod name;
mod op;
mod params;
mod route;
mod scale;
mod stop;
mod time;
pub mod value;
mod verb;
mod waiver;

pub use actor::{ActorName, Role};
pub use fault_kind::{FaultKind, FaultKinds};
pub use guarantee::{Guarantee, Guarantees};
pub use ids::{Epoch, JobId, JobState, Token, TransactionNumber};
pub use name::Name;
pub use op::Op;
pub use params::{BuiltinParams, Scope};
pub use route::Route;
pub use scale::TimeScale;
pub use stop::Stop;
pub use time::Millis;
pub use verb::Verb;
pub use waiver::Waiver;
