//! Trace files: everything that happened in one run, as JSON Lines.

mod event;
mod foreign;
pub mod narrate;
mod read;
mod repeats;
#[cfg(test)]
mod tests;
mod write;

pub use event::*;
pub use read::{Reading, Warning, newest, read};
pub use repeats::Repeats;
pub use write::{Recorder, encode};
