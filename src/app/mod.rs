//! What a person types and sees: the command line, the screen, lessons, challenges and playlists.
//!
//! `cli::main` is the program's entry point. It reads the arguments and calls one file for each
//! subcommand; those that open the screen hand over to `tui`. Both turn what the person asks for
//! into commands for `engine` or a search for `explore`, and show the resulting events through `render`.

pub mod challenge;
pub mod cli;
pub mod course;
pub mod playlist;
pub mod progress;
pub mod tui;
