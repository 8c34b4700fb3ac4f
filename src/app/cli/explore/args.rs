//! The arguments of `leaselab explore`.

use std::path::PathBuf;

use crate::app::cli::destination::{self, Destination};
use crate::explore::Flags;
use crate::util::dirs;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name or a path [default: the one in leaselab.toml; with --worker, one that the lab works out]
    #[arg(value_name = "DESIGN")]
    pub subject: Option<String>,

    /// Write the counterexamples here, and not in the state folder
    #[arg(long, value_name = "DIR", value_parser = destination::folder())]
    pub out: Option<PathBuf>,

    /// Show the search on screen, where you can play a finding, edit the code and search again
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
