//! The step view: a column for each actor, and a row for each statement.
//!
//! Build a [`StepTable`] from a history, then call [`heading`] and [`lines`] to lay its rows out for a
//! width. The screen, `run --steps` and the exports all draw these lines.

mod layout;
mod repeats;
mod row;
mod table;

pub use layout::{SpaceBelow, StepLine, heading, lines, space_below};
pub use row::Row;
pub use table::StepTable;
