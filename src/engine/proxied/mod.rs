//! Runs whose workers are real programs. Commands go in and events come out, as in `sim`.
//!
//! First [`watch_healthy_run`] learns the program's statements, and then each [`RealRun`] plays a
//! script. One batch at a time goes to the server, and the observer looks before its reply is
//! released, so each change has one possible author. The clock moves only while every program sleeps.

mod actor;
mod authors;
mod clock;
mod command;
mod commit;
mod details;
mod effects;
mod faults;
mod footprint;
mod healthy;
mod log;
mod measure;
mod observe;
mod outlook;
mod outside;
mod pacing;
mod points;
mod recording;
mod run;
mod running;
mod scheduler;
mod sent;
mod spawn;
mod sql_client;
mod statement;
mod submit;
mod timers;
mod world;

pub use command::refusal;
pub use details::{Details, StatementDetails};
pub use footprint::Access;
#[cfg(test)]
pub use footprint::{Footprint, Resource};
pub use healthy::watch_healthy_run;
pub use points::{HealthyRun, begin};
pub use recording::{Entry, EntryKind, Operation, RecordedStatement};
pub use run::{RealRun, play};
pub use running::SettleUntil;
pub use sent::Sent;
