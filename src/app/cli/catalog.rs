//! `leaselab list` and `leaselab show`, which print the files that are built into the program.
//!
//! `list` names the scenarios, designs and challenges. `show` prints the text of one unchanged, so that a
//! user can redirect it to a file and edit it. Neither needs a database.

use std::sync::Arc;

use serde_json::json;

use super::destination::Destination;
use super::exit::Exit;
use super::output::{self, Output};
use crate::app::challenge::Challenge;
use crate::app::progress::Progress;
use crate::format::builtin;
use crate::format::design::Design;
use crate::format::scenario::Scenario;
use crate::format::trace::narrate::Tone;
use crate::util::error::{Error, Result};
use crate::util::text;

pub fn list(out: &Output) -> Result<Exit> {
    let lessons = Scenario::lessons()?;
    let designs = builtin::DESIGNS
        .names()
        .into_iter()
        .map(Design::open)
        .collect::<Result<Vec<_>>>()?;

    out.toned(
        Tone::Caption,
        "Scenarios, in teaching order (* marks the core; play one with `leaselab NAME`)",
    )?;
    for lesson in &lessons {
        out.line(format_args!(
            "  {:<20} {} {}",
            lesson.name,
            if lesson.core { '*' } else { ' ' },
            lesson.title
        ))?;
    }

    out.toned(Tone::Caption, "\nDesigns (use one with `--design NAME`)")?;
    for design in &designs {
        out.line(format_args!("  {:<20}   {}", design.name, design.title))?;
    }

    let (challenges, progress) = (Challenge::built_in()?, Progress::load());
    let progress = progress
        .inspect_err(|error| output::note(format_args!("warning: {error}")))
        .unwrap_or_default();
    out.toned(
        Tone::Caption,
        "\nChallenges (✓ marks those won; play one with `leaselab challenge NAME`)",
    )?;
    for challenge in &challenges {
        let sign = progress.best(challenge).map_or(' ', |_| '✓');
        out.line(format_args!(
            "  {:<20} {sign} {}",
            challenge.name, challenge.title
        ))?;
    }

    let challenge_json = |challenge: &Arc<Challenge>| {
        json!({
            "name": challenge.name,
            "title": challenge.title,
            "kind": challenge.kind.as_str(),
            "goal": challenge.goal,
            "par": challenge.kind.par(),
            "won": progress.best(challenge).is_some(),
        })
    };
    let scenario_json = |lesson: &Scenario| {
        json!({
            "name": lesson.name,
            "title": lesson.title,
            "design": lesson.design.name,
            "core": lesson.core,
            "expect_broken": lesson.expect_broken,
        })
    };
    let design_json = |design: &Arc<Design>| json!({"name": design.name, "title": design.title});
    out.object(&json!({
        "scenarios": lessons.iter().map(scenario_json).collect::<Vec<_>>(),
        "designs": designs.iter().map(design_json).collect::<Vec<_>>(),
        "challenges": challenges.iter().map(challenge_json).collect::<Vec<_>>(),
    }))?;

    Ok(Exit::AsExpected)
}

pub fn show(name: &str, out: &Output) -> Result<Exit> {
    let folders = [
        &builtin::SCENARIOS,
        &builtin::DESIGNS,
        &builtin::CHALLENGES,
        &builtin::PLAYLISTS,
    ];
    let Some(source) = folders.iter().find_map(|folder| folder.get(name)) else {
        return Err(Error::input(text::unknown(
            "built-in",
            name,
            folders.iter().flat_map(|folder| folder.names()),
        )));
    };

    if out.json {
        out.object(&json!({"name": source.name, "text": source.text}))?;
    } else {
        Destination::Stdout.write(&source.text)?;
    }
    Ok(Exit::AsExpected)
}
