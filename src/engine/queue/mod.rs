//! Owns what commits mean for the queue: which jobs changed, which epochs began, and who caused it.
//!
//! After each commit, a runner passes what the observer read to [`Queue::absorb`], and the
//! resulting changes to [`Queue::report`], which emits them with their author.

mod coverage;
mod drain;
mod epoch;
mod jobs;
mod order;
mod rules;
mod state;

pub use drain::{Drain, Polls};
pub use epoch::{Claim, HeldEpoch, author};
pub use jobs::{Job, Jobs, Row};
pub use order::EnqueueRequest;
pub use rules::rule_event;
pub use state::Queue;
