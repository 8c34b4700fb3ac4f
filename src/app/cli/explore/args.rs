//! The arguments of `leaselab explore`. Their doc comments are the help text.
//!
//! Those here say what to search and where the results go. The flags that shape the search itself are in
//! `explore::Flags`, which the screen uses too.

use std::path::PathBuf;

use crate::app::cli::destination::{self, Destination};
use crate::explore::Flags;
use crate::util::dirs;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The design to search: a built-in name or a path
    ///
    /// By default this is the design that leaselab.toml names. If there is none and you give --worker,
    /// leaselab infers a design by watching your programs.
    #[arg(value_name = "DESIGN")]
    pub subject: Option<String>,

    /// Save the counterexamples in this folder instead of the state folder
    ///
    /// A counterexample is a scenario that reproduces a race that the search found.
    #[arg(long, value_name = "DIR", value_parser = destination::folder())]
    pub out: Option<PathBuf>,

    /// Show the search on screen, where you can replay a race, edit the code and search again
    #[arg(long, conflicts_with_all = ["json", "junit"])]
    pub watch: bool,

    /// Write a JUnit report here, with a test case for each guarantee and rule (`-` for standard output)
    #[arg(long, value_name = "FILE")]
    pub junit: Option<Destination>,

    #[command(flatten)]
    pub flags: Flags,
}

impl Args {
    /// Where findings and an inferred design are saved.
    pub fn folder(&self) -> Result<PathBuf> {
        self.out.clone().map_or_else(dirs::scenarios, Ok)
    }
}
