//! Owns trace files: everything that happened in one run, as JSON Lines.
//!
//! A [`Recorder`] writes [`Event`]s, and [`read`] streams them back, from a trace or from another
//! program's log. [`narrate`] gives the wording of each event.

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
