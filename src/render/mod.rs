//! Turns a run's events into views. It never talks to the database, so a live run and a stored trace are
//! drawn by the same code.
//!
//! Push events into a [`history::History`], which can then say what the state was at any moment. The
//! screen, the command line and the exports draw from that.
//!
//! - `history` indexes the events by actor, by job and by time.
//! - `steps` lays a history out as a table, with a column for each actor and a row for each statement.
//! - `sql` wraps and highlights a statement.
//! - `export` writes a history as HTML, SVG and other formats.
//! - `frames` holds recorded screens, for the exports that play as a movie.
//!
//! Whatever more than one medium shows is worked out here. The screen's own panels are in `app/tui/view`.

pub mod export;
pub mod frames;
pub mod history;
pub mod sql;
pub mod steps;
#[cfg(test)]
mod tests;
