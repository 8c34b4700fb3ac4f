//! `leaselab init`, and the `leaselab.toml` that it writes.
//!
//! That file remembers the commands that start a user's programs, and the design that describes their
//! tables, so that a bare `leaselab explore` works in their folder. `apply` runs before every subcommand
//! and fills in the arguments from it. It prints what it filled in, because those commands are about to
//! be run.

use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::args::{Cli, Subcommand};
use super::exit::Exit;
use super::explore;
use super::output::{self, Output};
use crate::format::design::Design;
use crate::format::scenario::Scenario;
use crate::postgres::Target;
use crate::postgres::program::{PROJECT_FILE, Project};
use crate::util::error::{Context, Error, Result};
use crate::util::text;

const DESIGN_FILE: &str = "leaselab.sql";

pub fn init(target: &Target, out: &Output) -> Result<Exit> {
    if target.programs.worker.is_none() {
        return Err(Error::input(
            "`init` needs --worker CMD and --submit CMD, and usually --setup CMD",
        ));
    }
    if let Some(taken) = [DESIGN_FILE, PROJECT_FILE]
        .into_iter()
        .find(|name| Path::new(name).symlink_metadata().is_ok())
    {
        return Err(Error::input(format!(
            "{taken} exists already, and `init` overwrites nothing; move it away to start again"
        )));
    }

    let inferred = explore::infer(&target.clone().resolved()?, out)?;
    let (project, variables) = Project::text(DESIGN_FILE, &target.programs);
    for (name, text) in [(DESIGN_FILE, &inferred.text), (PROJECT_FILE, &project)] {
        let written =
            std::fs::File::create_new(name).and_then(|mut file| file.write_all(text.as_bytes()));
        written.context(format_args!("cannot write {name}"))?;
    }

    out.line(format_args!(
        "\nWrote that design to {DESIGN_FILE}, and the commands to {PROJECT_FILE}."
    ))?;
    if !variables.is_empty() {
        out.line(format_args!(
            "No secret was written. Set these variables before you search: {}.",
            text::list(&variables)
        ))?;
    }
    out.line("Next, run `leaselab explore` in this folder.")?;
    out.object(&json!({
        "design": DESIGN_FILE,
        "project": PROJECT_FILE,
        "inferred": inferred.summary,
        "inference_seconds": inferred.took.as_secs_f64(),
        "variables": variables,
    }))?;
    Ok(Exit::AsExpected)
}

/// Completes the arguments from `leaselab.toml`, if the command needs the user's programs and the current
/// folder has that file.
pub fn apply(cli: &mut Cli, out: &Output) -> Result<Option<Project>> {
    let Some(mut project) = needs_programs(cli)
        .then(Project::read)
        .transpose()?
        .flatten()
    else {
        return Ok(None);
    };

    let mut lines = project.fill_in(&mut cli.server.programs);
    if let Some(Subcommand::Explore(args)) = &mut cli.subcommand
        && args.subject.is_none()
    {
        args.subject = project.design.clone();
        lines.extend(
            project
                .design
                .iter()
                .map(|design| format!("design: {design}")),
        );
    }

    if !lines.is_empty() {
        let lines = format!("From {PROJECT_FILE}:\n  {}\n", lines.join("\n  "));
        match out.json {
            true => output::note(lines),
            false => out.line(lines)?,
        }
    }
    Ok(Some(project))
}

/// Whether the command will run the user's programs. A design or a scenario that cannot be opened counts
/// as not needing them, and the command itself reports the error later.
fn needs_programs(cli: &Cli) -> bool {
    let is_for_programs = |design: &Design| design.check_has_workers().is_err();
    let scenario_does = |name: &str| {
        let scenario = Scenario::open(name).and_then(|scenario| cli.with_design(scenario));
        scenario.is_ok_and(|scenario| {
            is_for_programs(&scenario.design) || scenario.about.contains(Scenario::NEEDS_WORKER)
        })
    };
    let has_worker = cli.server.programs.worker.is_some();

    match &cli.subcommand {
        Some(Subcommand::Explore(args)) => {
            has_worker
                || args.subject.as_ref().is_none_or(|name| {
                    Design::open(name).is_ok_and(|design| design.is_for_programs())
                })
        }
        Some(Subcommand::Run(args)) => has_worker || scenario_does(&args.scenario),
        None => has_worker || cli.scenario.as_deref().is_some_and(scenario_does),
        Some(_) => false,
    }
}
