//! A `Challenge`, and the TOML file that it is read from.
//!
//! `Challenge::open` parses the file into `File`, checks it, and builds the scenario in which the player
//! starts. Values are read as `Spanned`, so that an error can point at its line. The comments of the
//! design's SQL are removed, because they could give the flaw away. `docs/challenges.md` describes each
//! key.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use super::duties::Duty;
use super::score::Score;
use crate::explore::BoundFlags;
use crate::format::builtin;
use crate::format::design::Design;
use crate::format::scenario::{ActorFault, Command, Line, Scenario, Settings};
use crate::format::source::Source;
use crate::model::{Guarantee, Millis};
use crate::util::error::{Context, Result};
use crate::util::{dirs, limits, text};

const VERSION: u32 = 1;

pub struct Challenge {
    pub name: String,
    pub title: String,
    pub goal: String,
    pub hints: Vec<String>,
    /// The explanation that the player is shown after winning.
    pub lesson: String,
    /// The guarantee that the player must break, or make hold. A guided challenge has none.
    pub guarantee: Option<Guarantee>,
    pub kind: Kind,
    /// The moves of a guided challenge, in order.
    pub guide: Vec<GuidedMove>,
    /// The initial text of the SQL file that the player edits in a mend challenge.
    pub exercise: String,
    /// What a mended design must still do.
    pub duties: Vec<Duty>,
    /// The limits of a second search, such as `--workers 3`. A mended design must pass it as well as the
    /// default search.
    pub bound: Option<BoundFlags>,
    /// The scenario in which the player starts. Comments are stripped from its design.
    pub scenario: Scenario,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// The player makes the moves that they are told to, and no other is accepted.
    Guided {
        moves: u32,
    },
    /// The player schedules the workers so that the guarantee breaks. `par` is the fewest moves known to
    /// win, and `faults` is how many faults the player may use.
    Break {
        par: u32,
        faults: u32,
    },
    Mend,
}

pub struct GuidedMove {
    /// The instruction that asks the player for this move.
    pub say: String,
    pub command: Command,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    title: String,
    kind: Spanned<KindName>,
    goal: String,
    design: Option<Spanned<String>>,
    sql: Option<Spanned<String>>,
    guarantee: Option<Spanned<String>>,
    #[serde(default)]
    lesson: String,
    #[serde(default)]
    hints: Vec<String>,
    par: Option<u32>,
    #[serde(default)]
    faults: u32,
    jobs: Option<Spanned<u32>>,
    #[serde(default)]
    script: Vec<Spanned<String>>,
    bound: Option<Spanned<String>>,
    #[serde(default)]
    edit: Vec<Spanned<String>>,
    #[serde(default)]
    must: Vec<FileDuty>,
    #[serde(default)]
    guide: Vec<FileMove>,
}

/// A `[[must]]` table of the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileDuty {
    that: String,
    #[serde(default)]
    jobs: u8,
    script: Vec<Spanned<String>>,
}

/// A `[[guide]]` table of the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileMove {
    say: String,
    #[serde(rename = "move")]
    line: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum KindName {
    Guided,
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
            Self::Guided { .. } => "guided",
            Self::Break { .. } => "break",
            Self::Mend => "mend",
        }
    }

    pub fn par(self) -> Option<u32> {
        match self {
            Self::Guided { moves: par } | Self::Break { par, .. } => Some(par),
            Self::Mend => None,
        }
    }
}

fn parse(source: &Arc<Source>) -> Result<Challenge> {
    source.check_version(VERSION)?;
    let file: File = source.toml()?;
    let name = dirs::slug(&source.name);

    let written = design_source(&file, source)?;
    let bare = Design::parse(&written)?.as_exercise(&file.title);
    let design = Design::parse(&Source::embedded(&name, &bare))?;

    let guarantee = file.guarantee.as_ref().map(|name| {
        Guarantee::parse(name.get_ref(), design.guarantees().into_iter())
            .map_err(|why| source.at(name.span().start).error(why))
    });
    let guarantee = guarantee.transpose()?;
    let exercise = match file.edit.is_empty() {
        true => bare,
        false => short_exercise(&file, &design, &written, source)?,
    };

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
        guide: file
            .guide
            .iter()
            .map(|one| guided_move(one, source))
            .collect::<Result<_>>()?,
        duties: file
            .must
            .iter()
            .map(|one| duty(one, source))
            .collect::<Result<_>>()?,
        exercise,
        lesson: file.lesson,
        name,
        title: file.title,
        goal: file.goal,
        hints: file.hints,
        guarantee,
        scenario,
    })
}

/// The design that the file names in `design`, or holds in `sql`.
fn design_source(file: &File, source: &Arc<Source>) -> Result<Arc<Source>> {
    match (&file.design, &file.sql) {
        (Some(name), None) => builtin::DESIGNS
            .open(name.get_ref(), source.folder())
            .map_err(|error| source.at(name.span().start).error(error)),
        (None, Some(sql)) if !file.edit.is_empty() => Err(source.at(sql.span().start).error(
            "`edit` needs a `design` that the player's file can extend; move this SQL to a file",
        )),
        (None, Some(sql)) => {
            let name = format!("the `sql` of {}", source.name);
            Ok(Source::embedded(&name, sql.get_ref()))
        }
        _ => Err(source
            .at(0)
            .error("give it either a `design` (a name or a path) or `sql` (the design's text)")),
    }
}

fn kind(file: &File, source: &Arc<Source>) -> Result<Kind> {
    let place = source.at(file.kind.span().start);

    match (file.kind.get_ref(), file.par) {
        (KindName::Guided, _) if file.guide.is_empty() => {
            Err(place.error("give it a `[[guide]]` for each move"))
        }
        (KindName::Guided, _) => Ok(Kind::Guided {
            moves: file.guide.len() as u32,
        }),
        _ if file.guarantee.is_none() => {
            Err(place.error("give it a `guarantee`: the one to break, or to make hold"))
        }
        (KindName::Break, Some(par)) => Ok(Kind::Break {
            par,
            faults: file.faults,
        }),
        (KindName::Break, None) => Err(place.error("give it a `par`: the fewest moves that win")),
        (KindName::Mend, _) => Ok(Kind::Mend),
    }
}

/// The text of a player's file that holds only the sections named in `edit`, and inherits the rest with
/// `-- extends:`.
fn short_exercise(
    file: &File,
    design: &Design,
    written: &Source,
    source: &Arc<Source>,
) -> Result<String> {
    let parent = match written.folder() {
        Some(_) => std::path::absolute(&written.name)
            .context("cannot find the design")?
            .display()
            .to_string(),
        None => written.name.clone(),
    };
    let mut text = format!("-- extends: {parent}\n--\n");
    for line in text::wrap(&format!("Your task: {}", text::printable(&file.goal)), 64) {
        text += &format!("-- > {line}\n");
    }

    for name in &file.edit {
        let known = design
            .sections()
            .find(|section| section.to_string() == *name.get_ref());
        let section = known.ok_or_else(|| {
            let names = design.sections().map(|section| section.to_string());
            source
                .at(name.span().start)
                .error(text::unknown("section", name.get_ref(), names))
        })?;
        text += &format!("\n-- name: {section}\n{}", design.section_text(section));
    }
    Ok(text)
}

fn line(text: &str, at: usize, source: &Arc<Source>) -> Result<Line> {
    text.parse().map_err(|why| source.at(at).error(why))
}

fn guided_move(one: &FileMove, source: &Arc<Source>) -> Result<GuidedMove> {
    let at = one.line.span().start;
    let command = line(one.line.get_ref(), at, source)?.command;
    if Score::default()
        .after(&command)
        .is_none_or(|score| score.moves != 1)
    {
        return Err(source
            .at(at)
            .error("a guide takes one move at a time, such as `step A` or `expire`"));
    }

    Ok(GuidedMove {
        say: one.say.clone(),
        command,
    })
}

fn duty(one: &FileDuty, source: &Arc<Source>) -> Result<Duty> {
    let read = |text: &Spanned<String>| match text.get_ref().strip_prefix("expect ") {
        Some(condition) => Ok(Duty::expect(condition)),
        None => line(text.get_ref(), text.span().start, source),
    };

    Ok(Duty {
        that: one.that.clone(),
        jobs: one.jobs.into(),
        script: one.script.iter().map(read).collect::<Result<_>>()?,
    })
}

fn bound(file: &File, source: &Arc<Source>) -> Result<Option<BoundFlags>> {
    let Some(flags) = &file.bound else {
        return Ok(None);
    };
    flags
        .get_ref()
        .parse()
        .map(Some)
        .map_err(|error: clap::Error| {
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

/// The script that runs before the player's first move. A `pause` is added after each line that brings in
/// an actor, so that the actor moves only when the player steps it.
fn script(file: &File, source: &Arc<Source>) -> Result<Vec<Line>> {
    let mut script = Vec::new();

    for text in &file.script {
        let line = line(text.get_ref(), text.span().start, source)?;
        let pause = line
            .command
            .newcomer()
            .map(|name| Command::fault(name, ActorFault::Pause));
        script.push(line);
        script.extend(pause.map(Line::from));
    }
    Ok(script)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Op;

    #[test]
    fn a_beginners_claim_fits_under_the_code_view_of_a_small_screen() {
        let all = Challenge::built_in().unwrap();
        let before_first_mend: Vec<_> = all
            .iter()
            .take_while(|challenge| !matches!(challenge.kind, Kind::Mend))
            .collect();
        assert!(before_first_mend.len() >= 3);

        for challenge in before_first_mend {
            let claim = challenge.scenario.design.steps(Op::Claim)[0].text.trim();
            assert!(claim.lines().count() <= 6, "{claim}");
            assert!(claim.lines().all(|line| line.len() <= 70), "{claim}");
        }
    }

    #[test]
    fn a_challenge_names_its_design_or_holds_it() {
        let read = |keys: &str| {
            let start = "title = 'T'\nkind = 'mend'\ngoal = 'G'\nguarantee = 'progress'\n";
            let challenge = parse(&Source::embedded("mine", &format!("{start}{keys}")));
            challenge.map(drop).map_err(|error| error.message())
        };
        let sql = "sql = '-- extends: naive'\n";

        assert_eq!(read(sql), Ok(()));
        assert!(read("").unwrap_err().contains("either"));
        let both = read(&format!("{sql}design = 'naive'"));
        assert!(both.unwrap_err().contains("either"));
        let partial = read(&format!("{sql}edit = ['claim']"));
        assert!(partial.unwrap_err().contains("`edit` needs a `design`"));
    }
}
