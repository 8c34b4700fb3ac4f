//! A challenge, and the TOML file that it is read from.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use crate::explore::BoundFlags;
use crate::format::builtin;
use crate::format::design::Design;
use crate::format::scenario::{ActorFault, Command, Line, Scenario, Settings};
use crate::format::source::Source;
use crate::model::{Guarantee, Millis};
use crate::util::error::Result;
use crate::util::{dirs, limits};

const VERSION: u32 = 1;

pub struct Challenge {
    pub name: String,
    pub title: String,
    pub goal: String,
    pub hints: Vec<String>,
    /// The guarantee that the player must break, or make hold.
    pub guarantee: Guarantee,
    pub kind: Kind,
    /// The bound of the search that judges a mended design.
    pub bound: BoundFlags,
    /// The scenario in which the player starts. Comments are stripped from its design.
    pub scenario: Scenario,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Break { par: u32, faults: u32 },
    Mend,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    title: String,
    kind: Spanned<KindName>,
    goal: String,
    design: Spanned<String>,
    guarantee: Spanned<String>,
    #[serde(default)]
    hints: Vec<String>,
    par: Option<u32>,
    #[serde(default)]
    faults: u32,
    jobs: Option<Spanned<u32>>,
    #[serde(default)]
    script: Vec<Spanned<String>>,
    bound: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum KindName {
    Break,
    Mend,
}

impl Challenge {
    /// Opens a built-in challenge by name, or a file by its path from `folder`.
    pub fn open(name: &str, folder: Option<&Path>) -> Result<Arc<Self>> {
        parse(&builtin::CHALLENGES.open(name, folder)?).map(Arc::new)
    }

    pub fn built_in() -> Result<Vec<Arc<Self>>> {
        let names = builtin::CHALLENGES.names().into_iter();
        names.map(|name| Self::open(name, None)).collect()
    }
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Break { .. } => "break",
            Self::Mend => "mend",
        }
    }

    pub fn par(self) -> Option<u32> {
        match self {
            Self::Break { par, .. } => Some(par),
            Self::Mend => None,
        }
    }
}

fn parse(source: &Arc<Source>) -> Result<Challenge> {
    source.check_version(VERSION)?;
    let file: File = source.toml()?;
    let name = dirs::slug(&source.name);

    let written = builtin::DESIGNS.open(file.design.get_ref(), source.folder());
    let written = written.map_err(|error| source.at(file.design.span().start).error(error))?;
    let exercise = Design::parse(&written)?.as_exercise(&file.title);
    let design = Design::parse(&Source::embedded(&name, &exercise))?;

    let guarantee = Guarantee::parse(file.guarantee.get_ref(), design.guarantees().into_iter());
    let guarantee = guarantee.map_err(|why| source.at(file.guarantee.span().start).error(why))?;

    let mut scenario = Scenario::new(
        &name,
        design,
        settings(&file, source)?,
        script(&file, source)?,
    );
    scenario.title.clone_from(&file.title);
    scenario.about.clone_from(&file.goal);

    Ok(Challenge {
        kind: kind(&file, source)?,
        bound: bound(&file, source)?,
        name,
        title: file.title,
        goal: file.goal,
        hints: file.hints,
        guarantee,
        scenario,
    })
}

fn kind(file: &File, source: &Arc<Source>) -> Result<Kind> {
    let place = source.at(file.kind.span().start);

    match (file.kind.get_ref(), file.par) {
        (KindName::Break, Some(par)) => Ok(Kind::Break {
            par,
            faults: file.faults,
        }),
        (KindName::Break, None) => Err(place.error("give it a `par`: the fewest moves that win")),
        (KindName::Mend, _) => Ok(Kind::Mend),
    }
}

fn bound(file: &File, source: &Arc<Source>) -> Result<BoundFlags> {
    let Some(flags) = &file.bound else {
        return Ok(BoundFlags::default());
    };
    flags.get_ref().parse().map_err(|error: clap::Error| {
        let error = error.to_string();
        let why = error
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        let place = source.at(flags.span().start);
        place.error(format!(
            "`bound` takes the bound's flags of `explore`: {why}"
        ))
    })
}

/// The run's settings. A failed job can be claimed again at once, as in a search.
fn settings(file: &File, source: &Arc<Source>) -> Result<Settings> {
    let jobs = match &file.jobs {
        Some(jobs) if *jobs.get_ref() > limits::JOBS => {
            let place = source.at(jobs.span().start);
            return Err(place.error(format!("the limit is {} jobs", limits::JOBS)));
        }
        Some(jobs) => *jobs.get_ref(),
        None => 1,
    };

    Ok(Settings {
        jobs,
        backoff: Millis::ZERO,
        ..Settings::default()
    })
}

/// The opening script. Every actor that it starts waits for the player's first move.
fn script(file: &File, source: &Arc<Source>) -> Result<Vec<Line>> {
    let mut script = Vec::new();

    for text in &file.script {
        let line: Line = text
            .get_ref()
            .parse()
            .map_err(|why| source.at(text.span().start).error(why))?;
        let pause = line
            .command
            .newcomer()
            .map(|name| Command::fault(name, ActorFault::Pause));
        script.push(line);
        script.extend(pause.map(Line::from));
    }
    Ok(script)
}
