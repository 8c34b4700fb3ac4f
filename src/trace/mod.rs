//! Trace files: everything that happened in one run, as JSON Lines.

mod event;
mod foreign;
pub mod narrate;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use event::*;
pub use read::{Reading, Warning, newest, read};
pub use write::{Recorder, encode};
