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

/// The format version that this release writes. It reads every version up to this one.
pub const VERSION: u32 = 1;
