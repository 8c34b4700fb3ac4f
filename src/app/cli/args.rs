//! The arguments, and the help that comes from them.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Parser};

use super::destination::Destination;
use super::{explore, export};
use crate::app::tui::ThemeName;
use crate::format::design::Design;
use crate::format::scenario::Scenario;
use crate::format::trace::Clock;
use crate::model::Millis;
use crate::postgres::Target;
use crate::postgres::program::Programs;
use crate::util::error::{Error, Result};
use crate::util::limits;

const EXAMPLES: &str = "\
Examples:
  leaselab                                 the playground: pause a worker, see its late write blocked
  leaselab lease-race                      the same race as a lesson
  leaselab challenge                       break a queue, or mend one
  leaselab run lease-race --design naive   no screen: the timeline and the verdict
  leaselab show template > my-queue.sql    a design of your own to start from
  leaselab explore my-queue.sql            search for a schedule that breaks it
  leaselab replay                          the last run again, with no database

Exit codes: 0 as expected, 1 a guarantee broke (or an expected break did not happen),
2 bad usage or input, 3 the environment failed, 4 a search was cut short.";

/// Watch lease races and fencing tokens on a real PostgreSQL, and find the races in your own queue's SQL
#[derive(Parser)]
#[command(name = "leaselab", version, after_help = EXAMPLES, max_term_width = 110)]
#[command(override_usage = "leaselab [OPTIONS] [SCENARIO]\n       leaselab [OPTIONS] <COMMAND>")]
pub struct Cli {
    /// The scenario to play on screen: a built-in name or a path [default: the playground]
    pub scenario: Option<String>,

    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,

    /// Use this design: a built-in name or a path (`compare` takes several)
    #[arg(long, global = true, value_name = "DESIGN", help_heading = "General")]
    pub design: Vec<String>,

    /// Write the trace here, and not under a new name in the state folder (`-` for standard output)
    #[arg(long, global = true, value_name = "FILE", help_heading = "General")]
    pub trace: Option<Destination>,

    /// Print one JSON object; progress goes to standard error
    #[arg(long, global = true, help_heading = "General")]
    pub json: bool,

    /// Draw with ASCII characters only
    #[arg(long, global = true, help_heading = "General")]
    pub ascii: bool,

    #[command(flatten)]
    pub screen: ScreenArgs,

    #[command(flatten)]
    pub server: ServerArgs,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Run a scenario without a screen; print the timeline and the verdict
    #[command(
        after_help = "Examples:\n  leaselab run lease-race --design naive\n  leaselab run my-race.toml --repeat 500 --json\n  leaselab run lease-race --trace - > race.jsonl"
    )]
    Run(RunArgs),
    /// Break a queue by scheduling its workers, or mend one by editing its SQL
    #[command(
        after_help = "Examples:\n  leaselab challenge\n  leaselab challenge one-line --check answer.sql"
    )]
    Challenge {
        /// A built-in name or a path [default: choose from a list]
        #[arg(value_name = "NAME")]
        name: Option<String>,

        /// Judge this answer with no screen: a design, a move on each line, or a saved run; or each file in a folder
        #[arg(long, value_name = "FILE|FOLDER", requires = "name")]
        check: Option<PathBuf>,
    },
    /// Play a playlist, which a presenter's clicker can follow from end to end
    Present {
        /// A built-in name or a path
        #[arg(default_value = "class")]
        playlist: String,
    },
    /// List the built-in scenarios, designs and challenges
    List,
    /// Print a built-in scenario, design, challenge or playlist, ready to save and edit
    #[command(after_help = "Example:\n  leaselab show template > my-queue.sql")]
    Show {
        /// A name that `leaselab list` prints, or `template`
        name: String,
    },
    /// Run scenarios under several designs; print what broke in each
    #[command(
        after_help = "Example:\n  leaselab compare lease-race same-name --design fenced --design my-queue.sql"
    )]
    Compare {
        /// Built-in names or paths [default: all the built-in ones]
        #[arg(value_name = "SCENARIO")]
        scenarios: Vec<String>,
    },
    /// Open a trace on screen; needs no database
    Replay {
        /// The trace to open [default: the newest]
        #[arg(value_name = "TRACE")]
        file: Option<PathBuf>,
    },
    /// Judge a trace again from its events; needs no database
    Check {
        /// A trace, or another program's log in JSON Lines
        #[arg(value_name = "TRACE")]
        file: PathBuf,
    },
    /// Turn a trace into a page, a picture, a diagram or a recording
    #[command(after_help = "Example:\n  leaselab export race.jsonl --format html --out race.html")]
    Export(export::Args),
    /// Search for races: try every order of steps and faults within a bound, and report what breaks
    #[command(
        after_help = "Examples:\n  leaselab explore --setup './shop migrate' --submit './shop order' --worker './shop work'\n  leaselab explore my-queue.sql --out races\n  leaselab explore fenced --workers 3 --time-limit 5m"
    )]
    Explore(explore::Args),

    /// Watch your programs, and write their design to leaselab.sql and their commands to leaselab.toml
    #[command(
        after_help = "Example:\n  leaselab init --setup './shop migrate' --submit './shop order' --worker './shop work'\n  leaselab explore"
    )]
    Init,
    /// Measure throughput: run unscripted workers at full speed on the real clock
    #[command(
        after_help = "Examples:\n  leaselab load --jobs 50000 --workers 16\n  leaselab load --chaos --design naive"
    )]
    Load(LoadArgs),
    /// Remove what killed runs left behind
    Clean,
    /// Start PostgreSQL once, and say which one it is and where files go
    Doctor,
    /// Print a completion script for your shell
    #[command(
        after_help = "Example:\n  leaselab completions bash > ~/.local/share/bash-completion/completions/leaselab"
    )]
    Completions { shell: clap_complete::Shell },
}

impl Subcommand {
    pub fn may_start_server(&self) -> bool {
        !matches!(
            self,
            Self::List
                | Self::Show { .. }
                | Self::Check { .. }
                | Self::Export(_)
                | Self::Completions { .. }
        )
    }
}

#[derive(Args)]
pub struct RunArgs {
    /// A built-in name or a path
    pub scenario: String,

    /// Run it this many times and count the distinct traces; the first is the one that is kept
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub repeat: u32,

    /// Whether time is simulated, and so skips ahead, or real
    #[arg(long, default_value = "sim")]
    pub clock: Clock,

    /// Print a column for each actor and a row for each statement, in place of the timeline
    #[arg(long)]
    pub steps: bool,

    /// Exit with 4 if nothing broke but the script did not play as written: it waited for something that never came, or a fault never fired
    #[arg(long)]
    pub strict: bool,

    /// Write a JUnit report here, with a test case for each guarantee and rule (`-` for standard output)
    #[arg(long, value_name = "FILE")]
    pub junit: Option<Destination>,
}

#[derive(Args)]
pub struct LoadArgs {
    /// How many jobs to enqueue
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::LOAD_JOBS)))]
    pub jobs: u32,

    /// How many workers run at once, each on its own connection
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=limits::WORKERS as i64))]
    pub workers: u16,

    /// Pause and kill workers, cut links, drop replies and crash the private server
    #[arg(long)]
    pub chaos: bool,

    /// The seed from which --chaos draws its faults
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// How long each job takes
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    pub work: Millis,

    /// How long a lease lasts [default: 10s, or 200ms with --chaos; either way, plus twice the work]
    #[arg(long, value_name = "DURATION", value_parser = Millis::parse_positive)]
    pub lease: Option<Millis>,
}

#[derive(Args)]
#[command(next_help_heading = "Screen")]
pub struct ScreenArgs {
    /// The colours that suit your terminal's background
    #[arg(long, global = true, env = "LEASELAB_THEME", default_value = "auto")]
    pub theme: ThemeName,

    /// Go on from each caption without waiting for a key
    #[arg(long, global = true)]
    pub autoplay: bool,

    /// Leave the mouse to the terminal, so that it selects text
    #[arg(long, global = true)]
    pub no_mouse: bool,
}

#[derive(Args)]
#[command(next_help_heading = "PostgreSQL")]
pub struct ServerArgs {
    /// Use this server, inside a scratch schema, and not a private one
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "LEASELAB_DATABASE_URL",
        hide_env_values = true
    )]
    database_url: Option<String>,

    /// The folder that holds `postgres` and `initdb`
    #[arg(long, global = true, value_name = "DIR", env = "LEASELAB_PG_BIN")]
    pg_bin: Option<std::ffi::OsString>,

    /// Never download PostgreSQL
    #[arg(long, global = true)]
    offline: bool,

    /// Cancel a statement that runs for longer than this, in real time
    #[arg(long, global = true, value_name = "DURATION", default_value = "10s", value_parser = Millis::parse_positive)]
    step_timeout: Millis,

    #[command(flatten)]
    pub programs: Programs,
}

impl ServerArgs {
    pub fn target(&self) -> Target {
        Target {
            database_url: self
                .database_url
                .clone()
                .filter(|url| !url.trim().is_empty()),
            pg_bin: self
                .pg_bin
                .clone()
                .filter(|bin| !bin.is_empty())
                .map(Into::into),
            offline: self.offline,
            programs: self.programs.clone(),
            step_timeout: self
                .step_timeout
                .to_duration()
                .min(std::time::Duration::from_secs(86_400)),
        }
    }
}

impl Cli {
    /// Whether `--trace -` or `--junit -` takes standard output, so that the report must go to
    /// standard error.
    pub fn is_stdout_taken(&self) -> Result<bool> {
        let (can_stream_trace, junit) = match &self.subcommand {
            Some(Subcommand::Run(args)) => (true, &args.junit),
            Some(Subcommand::Load(_)) => (true, &None),
            Some(Subcommand::Explore(args)) => (false, &args.junit),
            _ => (false, &None),
        };

        match [&self.trace, junit].map(|flag| *flag == Some(Destination::Stdout)) {
            [true, _] if !can_stream_trace => Err(Error::input(
                "`--trace -` writes the trace to standard output, which only `run` and `load` can do",
            )),
            [true, true] => Err(Error::input(
                "--trace and --junit cannot both go to standard output; give one of them a file",
            )),
            [trace, junit] => Ok(trace || junit),
        }
    }

    pub fn one_design(&self) -> Result<Option<Arc<Design>>> {
        match &self.design[..] {
            [] => Ok(None),
            [name] => Design::open(name).map(Some),
            _ => Err(Error::input("only `compare` takes more than one --design")),
        }
    }

    /// `scenario`, under `--design` if that was given.
    pub fn with_design(&self, scenario: Scenario) -> Result<Scenario> {
        let mut scenario = match self.one_design()? {
            Some(design) => scenario.under(design),
            None => scenario,
        };

        if self.server.programs.worker.is_some() {
            scenario.design = scenario.design.with_real_workers()?;
            // A finding's captions tell what a program once did, and it may since have been mended.
            scenario.own_design &= !scenario.is_finding();
        }
        Ok(scenario)
    }
}
