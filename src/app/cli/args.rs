//! The subcommands and flags of `leaselab`, as `clap` parses them.
//!
//! The doc comments on these types are the help text, so write them for users. `-h` shows the first
//! paragraph of each, and `--help` shows all of it. The tests run the examples in the help, so those must
//! work as written.
//!
//! `explore` and `export` declare their own flags in their modules, and the flags that name the user's
//! programs are in `Programs`.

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
  leaselab                                 the playground, where you stall and kill workers
  leaselab lease-race                      the same race as a lesson
  leaselab challenge                       break a queue, or mend one
  leaselab run lease-race --design naive   no screen: the timeline and the verdict
  leaselab show template > my-queue.sql    a design of your own to start from
  leaselab explore my-queue.sql            search for a schedule that breaks it
  leaselab replay                          the last run again, with no database

Exit codes: 0 as expected, 1 a guarantee broke (or an expected break did not happen),
2 bad usage or input, 3 the environment failed, 4 the lab cannot tell.";

/// Find the races in a PostgreSQL job queue, and watch leases and fencing tokens at work
///
/// A design is a file with a queue's SQL. A scenario is a script of workers and faults to run against a
/// design. A trace is the record of one run. Everything runs on a real PostgreSQL.
#[derive(Parser)]
#[command(name = "leaselab", version, after_help = EXAMPLES, max_term_width = 110)]
#[command(override_usage = "leaselab [OPTIONS] [SCENARIO]\n       leaselab [OPTIONS] <COMMAND>")]
pub struct Cli {
    /// The scenario to play on screen: a built-in name or a path [default: the playground]
    pub scenario: Option<String>,

    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,

    /// The design (a queue's SQL) to use: a built-in name or a path
    ///
    /// Only `compare` takes this flag more than once.
    #[arg(long, global = true, value_name = "DESIGN", help_heading = "General")]
    pub design: Vec<String>,

    /// Write the trace (the record of the run) to this file, or `-` for standard output
    ///
    /// By default the trace gets a new name in the state folder, usually ~/.local/state/leaselab. `load`
    /// writes a trace only if you give this flag.
    #[arg(long, global = true, value_name = "FILE", help_heading = "General")]
    pub trace: Option<Destination>,

    /// Print the result as one JSON object; progress goes to standard error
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
    /// Run a scenario, and print what happened and which guarantees held
    ///
    /// This needs no interactive screen, so it suits scripts and CI.
    #[command(
        after_help = "Examples:\n  leaselab run lease-race --design naive\n  leaselab run my-race.toml --repeat 500 --json\n  leaselab run lease-race --trace - > race.jsonl"
    )]
    Run(RunArgs),
    /// Play a puzzle: break a queue by scheduling its workers, or mend one by editing its SQL
    #[command(
        after_help = "Examples:\n  leaselab challenge\n  leaselab challenge one-line --check answer.sql"
    )]
    Challenge {
        /// A built-in name or a path [default: choose from a list]
        #[arg(value_name = "NAME")]
        name: Option<String>,

        /// Judge the answer in this file, or each file in this folder, without opening the screen
        ///
        /// An answer is an edited design, a text file with one move on each line, or a run that you saved
        /// from the screen.
        #[arg(long, value_name = "FILE|FOLDER", requires = "name")]
        check: Option<PathBuf>,
    },
    /// Give a talk from a playlist of slides, lessons and challenges
    ///
    /// A presenter's clicker is enough to go through it from start to end.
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
    /// Run scenarios under several designs, and print a table of what broke
    #[command(
        after_help = "Example:\n  leaselab compare lease-race same-name --design fenced --design my-queue.sql"
    )]
    Compare {
        /// Built-in names or paths [default: all the built-in ones]
        #[arg(value_name = "SCENARIO")]
        scenarios: Vec<String>,
    },
    /// Play back a recorded run (a trace) on screen; needs no database
    Replay {
        /// The trace to open [default: the newest]
        #[arg(value_name = "TRACE")]
        file: Option<PathBuf>,
    },
    /// Check the guarantees against the events of a trace; needs no database
    Check {
        /// A trace, or another program's log in JSON Lines
        #[arg(value_name = "TRACE")]
        file: PathBuf,
    },
    /// Turn a trace into a web page, a picture, a diagram or a recording
    #[command(after_help = "Example:\n  leaselab export race.jsonl --format html --out race.html")]
    Export(export::Args),
    /// Search a design, or your own programs, for races
    ///
    /// The search tries every order of steps and faults within a bound (limits on the number of workers,
    /// jobs, faults and so on), and reports each guarantee that breaks.
    #[command(
        after_help = "Examples:\n  leaselab explore --setup './shop migrate' --submit './shop order' --worker './shop work'\n  leaselab explore my-queue.sql --out races\n  leaselab explore fenced --workers 3 --time-limit 5m"
    )]
    Explore(explore::Args),

    /// Set up this folder, so that `leaselab explore` searches your programs
    ///
    /// This runs your programs a few times to learn how they use their tables. It writes what it learnt
    /// to leaselab.sql, as a design, and the commands that start them to leaselab.toml.
    #[command(
        after_help = "Example:\n  leaselab init --setup './shop migrate' --submit './shop order' --worker './shop work'\n  leaselab explore"
    )]
    Init,
    /// Measure throughput: run unscripted workers at full speed on the real clock
    #[command(
        after_help = "Examples:\n  leaselab load --jobs 50000 --workers 16\n  leaselab load --chaos --design naive"
    )]
    Load(LoadArgs),
    /// Remove the server folders, scratch schemas and temporary files that killed runs left behind
    Clean,
    /// Check the installation: start PostgreSQL once, and show which one it is and where files go
    Doctor,
    /// Print a completion script for your shell
    #[command(
        after_help = "Example:\n  leaselab completions bash > ~/.local/share/bash-completion/completions/leaselab"
    )]
    Completions { shell: clap_complete::Shell },
}

impl Subcommand {
    /// False for the subcommands that only read and write files. Those keep no log and catch no signals.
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

    /// Run the scenario this many times, and count how many different traces result
    ///
    /// Only the first run's trace is saved.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub repeat: u32,

    /// Use a simulated clock, which skips over waits, or the real one
    #[arg(long, default_value = "sim")]
    pub clock: Clock,

    /// Print a table in place of the timeline: a column for each worker, and a row for each statement
    #[arg(long)]
    pub steps: bool,

    /// Exit with code 4 if nothing broke, but the script did not play as written
    ///
    /// That is the case if the script waited for something that never happened, or if one of its faults
    /// never fired.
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

    /// Inject random faults
    ///
    /// These pause and kill workers, cut their connections, drop replies, and crash the server if
    /// leaselab started it.
    #[arg(long)]
    pub chaos: bool,

    /// The random seed for the faults of --chaos
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// How long each job takes
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    pub work: Millis,

    /// How long a lease lasts [default: twice --work, plus 10s (or plus 200ms with --chaos)]
    #[arg(long, value_name = "DURATION", value_parser = Millis::parse_positive)]
    pub lease: Option<Millis>,
}

#[derive(Args)]
#[command(next_help_heading = "Screen")]
pub struct ScreenArgs {
    /// The colours that suit your terminal's background
    #[arg(long, global = true, env = "LEASELAB_THEME", default_value = "auto")]
    pub theme: ThemeName,

    /// Move on from each caption without waiting for a key
    #[arg(long, global = true)]
    pub autoplay: bool,

    /// Do not capture the mouse, so that you can select text in the terminal
    #[arg(long, global = true)]
    pub no_mouse: bool,
}

#[derive(Args)]
#[command(next_help_heading = "PostgreSQL")]
pub struct ServerArgs {
    /// Use this server instead of starting a private one
    ///
    /// leaselab works inside a scratch schema that it creates there.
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

    /// Opens the design that `--design` names, if any. More than one is an error.
    pub fn one_design(&self) -> Result<Option<Arc<Design>>> {
        match &self.design[..] {
            [] => Ok(None),
            [name] => Design::open(name).map(Some),
            _ => Err(Error::input("only `compare` takes more than one --design")),
        }
    }

    /// Applies `--design` and `--worker` to `scenario`.
    pub fn with_design(&self, scenario: Scenario) -> Result<Scenario> {
        let mut scenario = match self.one_design()? {
            Some(design) => scenario.under(design),
            None => scenario,
        };

        if self.server.programs.worker.is_some() {
            scenario.design = scenario.design.with_real_workers()?;
            // The captions of a saved counterexample describe what the program did when it was found. The
            // program may have been fixed since, so they cannot be trusted.
            scenario.own_design &= !scenario.is_finding();
        }
        Ok(scenario)
    }
}
