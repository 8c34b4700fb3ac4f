//! Runs whose workers are real programs. Commands go in and events come out, as in `sim`.
//!
//! One batch at a time goes to the server, and the observer looks before its reply is released, so
//! each change has one possible author. Epochs come from the `jobs` query alone.

mod authors;
mod backoff;
mod clock;
mod command;
mod healthy;
mod points;
mod run;
mod running;
mod submit;
mod turns;
mod worker;
mod world;

pub use command::refusal;
pub use healthy::{fitted, watch_healthy_run};
pub use points::HealthyRun;
pub use run::{RealRun, play};
