//! Runs whose workers are the user's real programs. Script lines go in and events come out, as in `sim`.
//!
//! First [`watch_healthy_run`] plays one job with no fault, to learn the program's statements. Then each
//! [`RealRun`] plays one script. Every program connects through a proxy, which holds each *batch* (the
//! messages that a client sends before it waits for a reply) until the scheduler picks it.
//!
//! Two things must stay true:
//!
//! - Only one batch at a time runs on the server, and the observer (the lab's own connection) reads the
//!   tables before the reply is released. So each change has only one possible author.
//! - Apart from a millisecond for each commit, the clock moves only while every program sleeps. So a run
//!   repeats. `clock.rs` describes the one exception.
//!
//! | Files | Subject |
//! | --- | --- |
//! | `run`, `command`, `running` | Starting a run, checking a script line, and the loop that plays it |
//! | `state`, `actor` | The state of the run, and of each program in it |
//! | `spawn`, `restarts`, `submit`, `sql_client`, `faults` | Starting actors, adding jobs, applying faults |
//! | `scheduler`, `statement`, `commit` | Choosing a batch, sending it, and handling its reply |
//! | `observe`, `effects`, `authors` | What a commit changed, and whether it was a claim, a rescue, etc. |
//! | `clock`, `timers`, `pacing`, `queue_status` | How far the clock moves, and when to stop waiting |
//! | `healthy`, `points` | The run with no fault, and the statement names that it gives |
//! | `log`, `sent`, `measure`, `footprint` | The log of statements from which a search picks its next runs |
//! | `details`, `recording` | Extra records, for explaining a finding and for inferring a design |
//! | `outside` | The stand-in for an HTTP service that jobs call |
//!
//! To give a new fault an effect on real programs, apply it in `faults.rs`, or refuse it in `command.rs`.
//! If it lasts, keep it in `Faults` (`actor.rs`), and make `scheduler.rs` or `statement.rs` obey it.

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
mod outside;
mod pacing;
mod points;
mod queue_status;
mod recording;
mod restarts;
mod run;
mod running;
mod scheduler;
mod sent;
mod spawn;
mod sql_client;
mod state;
mod statement;
mod submit;
mod timers;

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
