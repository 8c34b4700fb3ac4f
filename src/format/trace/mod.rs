//! Trace files: everything that happened in one run, as JSON Lines with one event on each line.
//!
//! A [`Recorder`] writes [`Event`]s, and [`read`] streams them back, from a trace or from another
//! program's log. The checker and the views work from events alone, so a stored trace can be judged and
//! replayed without a database. Events and fields may be added, but are never renamed or removed.
//! `docs/traces.md` is the user's reference.
//!
//! - `event.rs`: the events. The larger ones have their contents in `header.rs`, `step.rs` and
//!   `call.rs`.
//! - `fields.rs`: converts a statement's parameters and rows to JSON.
//! - `write.rs` and `read.rs`: write and read the file.
//! - `foreign.rs` and `claims.rs`: turn another program's log into events.
//! - `narrate.rs`: puts an event into words. `repeats.rs` finds the events that only repeat others.
//!
//! To add an event:
//!
//! 1. Add an `EventKind` in `event.rs`, and list it in `worker`, `job`, `is_story` and `Event::rescale`
//!    where they apply. All of these have a default, so the compiler will not ask.
//! 2. Give it a `tone` and a `phrase` in `narrate.rs`. Without a tone it gets no line in the event log.
//! 3. Emit it from `engine`, and add a row to `docs/traces.md`.

mod call;
mod claims;
mod event;
pub mod fields;
mod foreign;
mod header;
pub mod narrate;
mod read;
mod repeats;
mod step;
#[cfg(test)]
mod tests;
mod write;

pub use call::{Delivery, Request};
pub use event::*;
pub use header::{Clock, Header, LearntPoint, VERSION};
#[cfg(test)]
pub use read::parse;
pub use read::{Reading, Warning, newest, read, stored};
pub use repeats::Repeats;
pub use step::{Gate, GateCondition, ResultRows, StepRecord};
pub use write::{Recorder, encode};
