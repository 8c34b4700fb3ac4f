//! The types that every other module shares: ids, tokens, times, guarantees and database values.
//!
//! These are plain values with parsing and printing, and no I/O. Use them in place of strings and
//! integers, so that a token cannot be passed where an epoch is meant.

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
