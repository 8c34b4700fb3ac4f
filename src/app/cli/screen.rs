//! The commands that open the full-screen interface: `leaselab [SCENARIO]`, `challenge`, `present`,
//! `replay` and `explore --watch`.
//!
//! Each loads its files and checks for a terminal before it calls `tui::run`, so that a mistake is
//! reported as an ordinary error. When the screen closes, the files that it wrote are listed.

use super::explore;
use std::io::IsTerminal;
use std::path::Path;

use clap::CommandFactory;

use super::args::Cli;
use super::destination::Destination;
use super::exit::Exit;
use super::output::{self, Output, Stream};
use crate::app::challenge::Challenge;
use crate::app::playlist::Playlist;
use crate::app::tui::{self, Options, StartWith, Theme};
use crate::format::scenario::Scenario;
use crate::format::trace;
use crate::postgres::Target;
use crate::render::history::History;
use crate::util::error::{Error, Result};
use crate::util::text;

pub fn live(cli: &Cli, target: Target) -> Result<Exit> {
    let home = match &cli.scenario {
        Some(name) => {
            Scenario::open(name).map_err(|error| mistaken_command(name).unwrap_or(error))?
        }
        None => Scenario::playground()?,
    };
    let scenario = cli.with_design(home.clone())?;
    need_terminal(&format!(
        "`leaselab run {}` runs a scenario without one",
        cli.scenario.as_deref().unwrap_or("lease-race")
    ))?;
    let opening = StartWith::Live {
        home: home.into(),
        scenario: scenario.into(),
        drains: cli.scenario.is_some(),
        // Whoever names a scenario, a design or a worker already knows where they want to go.
        shows_start_menu: cli.scenario.is_none()
            && cli.design.is_empty()
            && target.programs.worker.is_none(),
        trace: cli
            .trace
            .as_ref()
            .and_then(Destination::file)
            .map(Into::into),
    };
    show(cli, opening, target.resolved()?)
}

pub fn challenge(cli: &Cli, name: Option<&str>, target: Target) -> Result<Exit> {
    let challenge = name
        .map(|name| Challenge::open(name, Some(Path::new(""))))
        .transpose()?;
    need_terminal(
        "`leaselab list` names the challenges, and `--check FILE` judges an answer without one",
    )?;

    show(cli, StartWith::Challenge(challenge), target.resolved()?)
}

pub fn search(cli: &Cli, args: &explore::Args, target: &Target, out: &Output) -> Result<Exit> {
    need_terminal("leave --watch out to search without one")?;
    let (request, target) = explore::for_screen(args, target, out)?;
    show(cli, StartWith::Search(request), target)
}

pub fn present(cli: &Cli, playlist: &str, target: Target) -> Result<Exit> {
    let playlist = Playlist::open(playlist)?;
    need_terminal("`leaselab run` plays a scenario without one")?;

    show(cli, StartWith::Playlist(playlist), target.resolved()?)
}

pub fn replay(cli: &Cli, file: Option<&Path>, target: Target) -> Result<Exit> {
    let path = file.map_or_else(trace::newest, |file| Ok(file.into()))?;
    let (history, reading) = History::open(&path)?;
    output::warn(&reading);
    need_terminal("`leaselab check` and `leaselab export` read a trace without one")?;
    // The screen has only two lines for this warning, so the file's name is left out.
    let warning = reading
        .warnings
        .last()
        .map(|warning| format!("Warning: line {}: {}", warning.line, warning.message));
    show(
        cli,
        StartWith::Replay {
            history: history.into(),
            warning,
        },
        target,
    )
}

/// A word that is not a subcommand is parsed as a scenario's name. If it looks like a misspelt
/// subcommand, as in `leaselab explor`, this returns an error that suggests the right one.
fn mistaken_command(word: &str) -> Option<Error> {
    let cli = Cli::command();
    let near = text::nearest(word, cli.get_subcommands().map(clap::Command::get_name))
        .filter(|_| !Path::new(word).exists())?;
    Some(Error::input(format!(
        "unknown command or scenario `{word}`; did you mean `leaselab {near}`?"
    )))
}

/// Fails unless there is a terminal to draw on. `instead` tells the user what they can do without one.
fn need_terminal(instead: &str) -> Result<()> {
    let is_capable = std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() && is_capable {
        return Ok(());
    }
    Err(Error::input(format!(
        "the screen needs a terminal; {instead}"
    )))
}

fn show(cli: &Cli, opening: StartWith, target: Target) -> Result<Exit> {
    let options = Options {
        target,
        theme: Theme::for_terminal(cli.screen.theme, cli.ascii),
        autoplay: cli.screen.autoplay,
        mouse: !cli.screen.no_mouse,
    };
    let (files, shown) = tui::run(opening, options);

    let out = Output::new(false, cli.ascii, Stream::Stdout);
    let listed = files
        .iter()
        .try_for_each(|file| out.line(format_args!("{file}")));
    shown.and(listed).map(|()| Exit::AsExpected)
}
