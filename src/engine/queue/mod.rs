//! What commits mean for the queue: which jobs changed, which epochs began, and who is to blame.

mod coverage;
mod drain;
mod epoch;
mod jobs;
mod order;
mod rules;
mod state;

pub use drain::{Drain, Polls};
pub use epoch::{Claim, HeldEpoch, author};
pub use jobs::{Job, Jobs};
pub use order::Order;
pub use rules::rule_event;
pub use state::Queue;
