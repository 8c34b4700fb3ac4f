//! The step view: a table with a column for each actor and a row for each statement, in the order in
//! which PostgreSQL saw them. A last column shows what each commit changed.
//!
//! Build a [`StepTable`] from a history, then call [`heading`] and [`lines`] to lay its rows out for a
//! width. The screen, `run --steps` and the exports all draw these lines.
//!
//! - `table` turns events into the `Row`s of `row`.
//! - `repeats` folds rows that repeat.
//! - `layout` turns rows into lines of text.
//!
//! A new kind of event gets a plain row as soon as `narrate` gives it a tone. To show it differently, add
//! an arm to `Builder::take` in `table.rs`.

mod layout;
mod repeats;
mod row;
mod table;

pub use layout::{SpaceBelow, StepLine, heading, lines, space_below};
pub use row::Row;
pub use table::StepTable;
