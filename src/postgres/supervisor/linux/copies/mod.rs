//! Copies of a program that has loaded, so that a search pays for its start-up only once.
//!
//! When a program reaches its copy point (`calls/copy_point.rs`), usually just before it connects to the
//! lab, all its threads are stopped. It becomes a [`Template`] that never runs again. A copy is a `fork` of
//! it, with one new thread for each of the template's. Only one copy of a template lives at a time.
//!
//! The two must share nothing that a copy could change, or one run would affect the next. `template` saves
//! and restores threads and shared memory, and `files` gives each copy new pipes and sockets.
//!
//! A copy is only a way to go faster. A program that cannot be copied is started afresh for each run, and a
//! search confirms each finding without copies.

mod files;
mod template;

pub use template::Template;
