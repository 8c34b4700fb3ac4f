//! Turns a run's events into views. It never talks to the database.
//!
//! Push events into a [`history::History`], which can then answer what the state was at any moment.
//! `steps` lays a history out as a table of statements, and `export` writes it as HTML, SVG and
//! other formats. `frames` holds recorded screens, for the exports that play as a movie.
//! `sql` wraps and highlights a statement.

pub mod export;
pub mod frames;
pub mod history;
pub mod sql;
pub mod steps;
#[cfg(test)]
mod tests;
