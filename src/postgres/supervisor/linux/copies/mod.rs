//! Copies of a program that has loaded, so that a search pays for its start-up only once.
//!
//! When a program is about to connect to the lab, all its threads are stopped, and it becomes a [`Template`]
//! that never runs again. A copy is a `fork` of it, with one new thread for each of the template's.
//! The two must share nothing that the copy could change, so `files` gives it new pipes and sockets.
//! Only one copy of a template lives at a time.
//!
//! A copy is only a way to go faster. A program that cannot be copied is started afresh for each run.

mod files;
mod template;

pub use template::Template;
