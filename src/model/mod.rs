//! The words that every other module speaks: ids, tokens, times and guarantees.

mod guarantee;
mod ids;
mod time;

pub use guarantee::{Guarantee, Guarantees};
pub use ids::{ActorName, Epoch, JobId, JobState, Op, Token};
pub use time::Millis;
