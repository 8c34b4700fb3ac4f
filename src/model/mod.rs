//! The words that every other module speaks: ids, tokens, times and guarantees.

mod actor;
mod guarantee;
mod ids;
mod scale;
mod stop;
mod time;
mod verb;

pub use actor::{ActorName, Role};
pub use guarantee::{Guarantee, Guarantees};
pub use ids::{Epoch, JobId, JobState, Op, Token};
pub use scale::TimeScale;
pub use stop::Stop;
pub use time::Millis;
pub use verb::Verb;
