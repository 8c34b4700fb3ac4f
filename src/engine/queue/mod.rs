//! Works out what commits mean for the queue: which jobs changed, which epochs began, and who caused it.
//!
//! After each commit, a runner passes what the observer read to [`Queue::absorb`], and the resulting
//! changes to [`Queue::report`], which emits them with their author. Nothing here talks to PostgreSQL.
//!
//! | File | Holds |
//! | --- | --- |
//! | `state` | `Queue`, the entry point |
//! | `jobs`, `rules` | The jobs and rule results as last read, and how a new reading differs |
//! | `epoch` | One claim of one job, as its worker holds it |
//! | `coverage` | Whether a table lock has hidden a commit from the observer |
//! | `order` | Jobs that are being enqueued |
//! | `drain` | When the drain skips time, and when it gives up |
//!
//! To follow a new column of the `jobs` query, add it to `JobRow` (in `postgres`), then to `Row` and
//! `Job::change` in `jobs.rs`, and to the `JobChange` event.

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
