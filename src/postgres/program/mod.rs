//! The user's own programs: their processes, and their links to the private server.
//!
//! Nothing here knows of jobs. Programs are named on the command line only, never in a file.

mod activity;
mod batch;
mod faketime;
mod handshake;
mod link;
mod once;
mod process;
mod proxy;
mod upstream;
mod wire;

pub use batch::Statement;
pub use faketime::{FakeTime, find_library};
pub use link::Reply;
pub use once::{NEVER_CONNECTED, run_to_end};
pub use process::{CommandLine, Process};
pub use proxy::Proxy;
pub use upstream::Upstream;

/// What the command line names.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Real programs")]
pub struct Programs {
    /// Each worker is this program, and not the design's SQL
    #[arg(long, global = true, value_name = "CMD")]
    pub worker: Option<CommandLine>,

    /// Run this once after `schema` and `setup`: the library's own migrations, say
    #[arg(long, global = true, value_name = "CMD")]
    pub setup: Option<CommandLine>,

    /// Enqueue one job with this, where the design has no `enqueue`
    #[arg(long, global = true, value_name = "CMD", requires = "worker")]
    pub submit: Option<CommandLine>,
}

impl Programs {
    /// The flags that name the same programs again, each after a space.
    pub fn flags(&self) -> String {
        let named = [
            ("worker", &self.worker),
            ("setup", &self.setup),
            ("submit", &self.submit),
        ];
        let flag = |(name, line): (&str, &Option<CommandLine>)| {
            Some(format!(" --{name} {}", line.as_ref()?.quoted()))
        };

        named.into_iter().filter_map(flag).collect()
    }
}
