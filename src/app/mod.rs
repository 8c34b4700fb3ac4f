//! What a person types and sees: the command line, the screen, lessons, challenges and playlists.
//!
//! `cli::main` is the program's entry point. It reads the arguments and runs the subcommand; those that
//! open the full-screen interface ("the screen") hand over to `tui`. Both turn what the person asks for
//! into commands for `engine` or a search for `explore`, and show the resulting events through `render`.
//!
//! The other modules hold the teaching material and its rules. They draw nothing, so that the command
//! line and the screen can share them.
//!
//! - `course` groups the built-in lessons into chapters.
//! - `challenge` reads and judges the puzzles, in which a player breaks a design or mends it.
//! - `playlist` reads the sequence of slides and lessons that `leaselab present` plays.
//! - `progress` saves which lessons have been done and which challenges won.
//!
//! A new lesson, challenge or playlist is a data file, and needs no Rust. For a new subcommand, see
//! `cli`.

pub mod challenge;
pub mod cli;
pub mod course;
pub mod playlist;
pub mod progress;
pub mod tui;
