//! The files that users write and keep: designs, scenarios and traces.
//!
//! - `design`: a `.sql` file that holds the SQL of one job queue, in named sections.
//! - `scenario`: a `.toml` file that names a design, and has a script of workers and faults to play on
//!   it.
//! - `trace`: a `.jsonl` file that records every event of one run.
//! - `source`: reads a file as text for all of them, and points errors at a line.
//! - `builtin`: the files that are compiled into the program.
//!
//! Each format has a reader that reports a mistake at its line, and a writer. Nothing here talks to a
//! database. A file of any released version must keep opening; `tests/samples/` holds one of each. The
//! `mod.rs` of each format says how to extend it.

pub mod builtin;
pub mod design;
pub mod scenario;
pub mod source;
pub mod trace;
