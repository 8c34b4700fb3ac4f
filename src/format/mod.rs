//! The files that users write and keep: designs, scenarios and traces.
//!
//! Each format has a reader that reports a mistake at its line, and a writer. `source` turns a file
//! into text for all of them, and `builtin` holds the files that are compiled into the program. A
//! file of any released version must keep opening; `tests/samples/` holds one of each.

pub mod builtin;
pub mod design;
pub mod scenario;
pub mod source;
pub mod trace;
