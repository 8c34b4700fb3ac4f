//! The words that every other module speaks: ids, tokens, times and guarantees.

mod actor;
mod guarantee;
mod ids;
mod name;
mod op;
mod scale;
mod stop;
mod time;
mod verb;
mod waiver;

pub use actor::{ActorName, Role};
pub use guarantee::{Guarantee, Guarantees};
pub use ids::{Epoch, JobId, JobState, Token};
pub use name::Name;
pub use op::Op;
pub use scale::TimeScale;
pub use stop::Stop;
pub use time::Millis;
pub use verb::Verb;
pub use waiver::Waiver;
