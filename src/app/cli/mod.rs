//! The command line: the arguments, the printed output and the exit codes.
//!
//! `main` parses the arguments, and `dispatch` completes them from `leaselab.toml` and checks them.
//! `run_command` then calls the subcommand, which returns an `Exit` or an `Error`. Only `main` turns
//! those into an exit code, after everything that the subcommand started has been cleaned up.
//!
//! - `args` declares the subcommands and flags.
//! - `run`, `check`, `compare`, `explore`, `export`, `load` and `challenge` each hold that subcommand.
//! - `catalog` holds `list` and `show`, `machine` holds `clean` and `doctor`, and `project` holds `init`.
//! - `screen` holds the commands that open the full-screen interface.
//! - `output` prints a report as text or JSON, `timeline` prints a run's events, and `ci` writes findings
//!   for CI systems.
//! - `destination` is a file name that may be `-`, and `exit` has the exit codes.
//!
//! To add a subcommand:
//!
//! 1. Add a variant to `Subcommand` in `args.rs`. If it starts no server, list it in `may_start_server`.
//! 2. Write a file here with a function that prints through `Output` and returns an `Exit`.
//! 3. Call it from `run_command`. If it takes `--worker`, allow that in `check_programs`.
//! 4. Give it a row in `docs/commands.md`.

mod args;
mod catalog;
mod challenge;
mod check;
mod ci;
mod compare;
mod destination;
mod exit;
mod explore;
mod export;
mod load;
mod machine;
mod output;
mod project;
mod run;
mod screen;
mod timeline;

use std::path::Path;
use std::process::ExitCode;

use args::{Cli, Subcommand};
use clap::{CommandFactory, Parser};
use destination::Destination;
use exit::Exit;
use output::{Output, Stream};

use crate::app::challenge::Challenge;
use crate::format::trace::narrate::Tone;
use crate::postgres;
use crate::postgres::Target;
use crate::postgres::supervisor;
use crate::util::error::{Error, Result};
use crate::util::{log, signals, text};

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            output::note(text::without_passwords(
                error.render().to_string().trim_end(),
            ));
            return ExitCode::from(2);
        }
        Err(help) => {
            _ = help.print();
            return ExitCode::SUCCESS;
        }
    };

    // Commands that only read files leave no log, and so work without a home folder.
    let may_start_server = cli
        .subcommand
        .as_ref()
        .is_none_or(Subcommand::may_start_server);
    let _log = may_start_server.then(log::start);

    match dispatch(cli) {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            let mut message = text::without_passwords(&error.to_string());
            if let (Error::Environment(_), Some(cause)) = (&error, postgres::disk_full_hint()) {
                message = format!("{cause}\nWhat came of it: {message}");
            }
            tracing::error!("{}", text::printable(&message));
            if !matches!(error, Error::Interrupted(_)) {
                output::note(format_args!("error: {message}"));
            }
            ExitCode::from(error.exit_code())
        }
    }
}

fn dispatch(mut cli: Cli) -> Result<Exit> {
    let out = Output::new(
        cli.json,
        cli.ascii,
        Stream::for_report(cli.is_stdout_taken()?),
    );
    if let Some(Subcommand::Explore(args)) = &mut cli.subcommand {
        let named: Vec<_> = args.subject.iter().chain(&cli.design).collect();
        if named.iter().any(|design| *design != named[0]) {
            return Err(Error::input(format!(
                "`explore` searches one design, but several are named: {}",
                text::list(named)
            )));
        }
        args.subject = named.first().copied().cloned();
    }
    let project = project::apply(&mut cli, &out)?;
    let target = cli.server.target();
    check_programs(&cli, &target)?;
    let _mock = project
        .map(|project| project.start_mock(&target.programs))
        .transpose()?;

    // Whatever the outcome, tell the user which addresses their programs were not allowed to reach.
    let refused = target.programs.refused.clone();
    let exit = run_command(&cli, target, &out);
    for sentence in refused.sentences() {
        match exit.is_ok() && !out.json {
            true => out.toned(Tone::Warning, sentence)?,
            false => output::note(sentence),
        }
    }
    exit
}

fn run_command(cli: &Cli, target: Target, out: &Output) -> Result<Exit> {
    let Some(subcommand) = &cli.subcommand else {
        prepare()?;
        return screen::live(cli, target);
    };
    if subcommand.may_start_server() {
        prepare()?;
    }

    match subcommand {
        Subcommand::Challenge { .. } | Subcommand::Present { .. } if !cli.design.is_empty() => {
            Err(Error::input(
                "--design does not apply: a challenge or a playlist names its own designs",
            ))
        }
        Subcommand::Run(args) => run::run(cli, args, &target, out),
        Subcommand::Challenge {
            name: Some(name),
            check: Some(answer),
        } => {
            let challenge = Challenge::open(name, Some(Path::new("")))?;
            challenge::check(&challenge, answer, target, out)
        }
        Subcommand::Challenge { name, .. } => screen::challenge(cli, name.as_deref(), target),
        Subcommand::Present { playlist } => screen::present(cli, playlist, target),
        Subcommand::List => catalog::list(out),
        Subcommand::Show { name } => catalog::show(name, out),
        Subcommand::Compare { scenarios } => compare::run(scenarios, &cli.design, &target, out),
        Subcommand::Replay { file } => screen::replay(cli, file.as_deref(), target),
        Subcommand::Check { file } => check::run(file, out),
        Subcommand::Export(args) => export::run(args, cli.ascii),
        Subcommand::Explore(args) if args.watch => screen::search(cli, args, &target, out),
        Subcommand::Explore(args) => explore::run(args, &target, out),
        Subcommand::Init => project::init(&target, out),
        Subcommand::Load(args) => load::run(cli, args, &target, out),
        Subcommand::Clean => machine::clean(&target, out),
        Subcommand::Doctor => machine::doctor(&target, out),
        Subcommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "leaselab", &mut script);
            Destination::Stdout.write(&String::from_utf8_lossy(&script))?;
            Ok(Exit::AsExpected)
        }
    }
}

/// Refuses combinations of flags under which the user's own programs cannot run. If any program is named,
/// this also checks that the machine can supervise it.
fn check_programs(cli: &Cli, target: &Target) -> Result<()> {
    let programs = &target.programs;

    if let Some(flag) = programs.flag_that_needs_worker() {
        return Err(Error::input(format!("{flag} needs --worker CMD as well")));
    }
    if programs.is_empty() && !programs.allow.is_empty() {
        return Err(Error::input(
            "--allow is for programs, and none is named: add --worker or --setup",
        ));
    }
    if !programs.is_empty() && target.database_url.is_some() {
        return Err(Error::input(
            "--worker and --setup are refused with --database-url: a real program cannot be kept inside a scratch schema, so it runs on the private server only",
        ));
    }
    let takes_workers = matches!(
        cli.subcommand,
        None | Some(Subcommand::Run(_) | Subcommand::Explore(_) | Subcommand::Init)
    );
    if programs.worker.is_some() && !takes_workers {
        return Err(Error::input(
            "--worker goes with the screen, `run`, `explore` and `init` only",
        ));
    }

    match programs.is_empty() {
        true => Ok(()),
        false => supervisor::check(),
    }
}

/// Raises the limit on open files and starts catching signals. Call it before starting anything that must
/// be cleaned up.
fn prepare() -> Result<()> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};

    // Each worker needs a socket, and some systems allow only 256 open files by default.
    if let Ok((soft @ ..4096, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(4096).max(soft), hard);
    }

    signals::catch()
}
