//! `leaselab challenge NAME --check FILE`: judges an answer, or a folder of answers, without the screen.
//!
//! For a mend challenge the answer is a design, which `Challenge::judge` searches. For the other kinds it
//! is a list of moves, which is played after the challenge's opening script and then scored. Either may
//! come as a scenario that was saved from the screen. No progress is saved, so a teacher can mark a
//! class's answers.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::exit::Exit;
use super::output::Output;
use crate::app::challenge::{Challenge, Kind, Score, Verdict};
use crate::engine::sim::{self, RunMode};
use crate::format::design::{Design, Mode};
use crate::format::scenario::{Command, Line, Scenario};
use crate::format::source::Source;
use crate::format::trace::EventKind;
use crate::format::trace::narrate::{self, Tone};
use crate::postgres::{Host, Lab, Target};
use crate::render::history::History;
use crate::util::error::{Error, Result};
use crate::util::{signals, text};

/// The result of judging one answer.
struct Mark {
    exit: Exit,
    moves: Option<u32>,
    /// One sentence: how it won, or why it did not.
    sentence: String,
    /// Details to print below the sentence: the steps of a counterexample, or the moves that did not play
    /// as written.
    story: Vec<String>,
}

impl Mark {
    fn new(exit: Exit, sentence: String) -> Self {
        Self {
            exit,
            moves: None,
            sentence,
            story: Vec::new(),
        }
    }

    fn is_won(&self) -> bool {
        self.exit == Exit::AsExpected
    }

    fn reason(&self) -> Option<&str> {
        (!self.is_won()).then_some(&self.sentence)
    }

    fn print(&self, prefix: &str, out: &Output) -> Result<()> {
        let (tone, verdict) = match self.exit {
            Exit::AsExpected => (Tone::Caption, ""),
            Exit::Unexpected => (Tone::Warning, "Not won. "),
            Exit::BadInput | Exit::CutShort => (Tone::Warning, "Not judged. "),
        };
        out.toned(
            tone,
            text::printable(&format!("{prefix}{verdict}{}", self.sentence)),
        )
    }
}

pub fn check(challenge: &Challenge, answer: &Path, target: Target, out: &Output) -> Result<Exit> {
    if answer.is_dir() {
        return check_folder(challenge, answer, &target.resolved()?, out);
    }

    let mark = mark(challenge, answer, &target)?;
    let mut report =
        json!({"won": mark.is_won(), "moves": mark.moves, "par": challenge.kind.par()});
    if let Some(reason) = mark.reason() {
        report["reason"] = reason.into();
    }
    out.object(&report)?;

    mark.print("", out)?;
    for sentence in &mark.story {
        out.line(format_args!("  {}", text::printable(sentence)))?;
    }
    if mark.is_won() && !challenge.lesson.is_empty() {
        out.line(format_args!("{}", text::printable(&challenge.lesson)))?;
    }
    Ok(mark.exit)
}

/// Judges every file in `folder`. A wrong answer is an ordinary result here, so only an answer that could
/// not be judged makes the exit code non-zero.
fn check_folder(
    challenge: &Challenge,
    folder: &Path,
    target: &Target,
    out: &Output,
) -> Result<Exit> {
    let mut exit = Exit::AsExpected;
    let mut results = Vec::new();

    for file in answers_in(folder)? {
        let mark = match mark(challenge, &file, target) {
            Err(error @ Error::Input(_)) => Mark::new(Exit::BadInput, error.headline()),
            mark => mark?,
        };
        if mark.exit != Exit::Unexpected {
            exit = exit.max(mark.exit);
        }

        let sign = if mark.is_won() { '✓' } else { '✗' };
        mark.print(&format!("{sign} {}: ", file.display()), out)?;
        results.push(
            json!({"file": file.to_string_lossy(), "won": mark.is_won(), "reason": mark.reason()}),
        );
    }

    let wins = results
        .iter()
        .filter(|result| result["won"] == true)
        .count();
    out.line(format_args!(
        "{wins} of {} won.",
        text::count(results.len(), "answer")
    ))?;
    out.object(&json!({"results": results}))?;
    Ok(exit)
}

fn answers_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let unreadable = |error| Error::input(format!("cannot read {}: {error}", folder.display()));
    let mut files = Vec::new();

    for entry in std::fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    if files.is_empty() {
        return Err(Error::input(format!(
            "{} holds no file to judge",
            folder.display()
        )));
    }
    files.sort();
    Ok(files)
}

fn mark(challenge: &Challenge, answer: &Path, target: &Target) -> Result<Mark> {
    let mark = signals::check().and_then(|()| match challenge.kind {
        Kind::Guided { moves: par } | Kind::Break { par, .. } => {
            mark_moves(challenge, par, answer, target)
        }
        Kind::Mend => mark_design(challenge, answer, target),
    });

    match mark {
        Err(Error::Interrupted(_)) => Ok(Mark::new(
            Exit::CutShort,
            "The check was interrupted.".into(),
        )),
        mark => mark,
    }
}

/// Opens `answer` as a scenario if it is a `.toml` file, such as the screen's `w` key saves.
fn saved_run(answer: &Path) -> Result<Option<Scenario>> {
    let is_scenario = answer
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
    is_scenario
        .then(|| Scenario::open(&answer.to_string_lossy()))
        .transpose()
}

fn mark_moves(challenge: &Challenge, par: u32, answer: &Path, target: &Target) -> Result<Mark> {
    let moves = match saved_run(answer)? {
        Some(saved) => saved_moves(challenge, &saved)?,
        None => moves(challenge, &Source::read(answer)?)?,
    };
    let history = play(challenge, moves, target)?;
    let Score { moves, is_won, .. } = challenge.score(&history, history.end());

    let sentence = match challenge.guarantee {
        _ if is_won => format!("Won in {}; par is {par}.", text::count(moves, "move")),
        Some(guarantee) if history.broken().contains(&guarantee) => {
            format!(
                "{guarantee} broke only after the last move, and your own moves must cause the break."
            )
        }
        Some(guarantee) => format!("{guarantee} did not break."),
        None => format!("It makes {moves} of the {par} moves."),
    };
    let events = history.events_until(history.end()).map(|(_, event)| event);
    let slips = events.filter(|event| {
        matches!(
            event.kind,
            EventKind::CommandIgnored { .. } | EventKind::BarrierMissed { .. }
        )
    });

    Ok(Mark {
        exit: Exit::unless(is_won),
        moves: Some(moves),
        sentence,
        story: slips.map(narrate::sentence).collect(),
    })
}

fn mark_design(challenge: &Challenge, answer: &Path, target: &Target) -> Result<Mark> {
    let design = match saved_run(answer)? {
        Some(saved) => saved.design,
        None => Design::read(answer)?,
    };

    Ok(
        match challenge.judge(&design, &target.clone().resolved()?, &mut |_| true)? {
            Verdict::Mended(schedules) => Mark::new(
                Exit::AsExpected,
                format!("Won: nothing broke in {schedules} schedules."),
            ),
            Verdict::Broken(found) => Mark {
                story: found.story.sentences,
                ..Mark::new(Exit::Unexpected, found.story.verdict)
            },
            Verdict::NoFix(why) => Mark::new(Exit::Unexpected, why),
            Verdict::Undecided(why) => Mark::new(Exit::CutShort, why),
        },
    )
}

/// The player's own moves in a saved run: its script without the challenge's opening, captions and waits
/// of zero length.
fn saved_moves(challenge: &Challenge, saved: &Scenario) -> Result<Vec<Line>> {
    let opening = &challenge.scenario.script;
    let shared = saved
        .script
        .iter()
        .zip(opening)
        .take_while(|(line, first)| line.command == first.command)
        .count();
    let is_idle = |line: &Line| {
        line.command.is_caption() || matches!(line.command, Command::Wait(span, _) if span.0 == 0)
    };

    let mut moves = saved.script[shared..].to_vec();
    moves.retain(|line| !is_idle(line));
    challenge
        .validate(Score::default(), &moves)
        .map_err(Error::input)?;
    Ok(moves)
}

/// Reads a text file with one move on each line. An illegal move is reported with its line number.
fn moves(challenge: &Challenge, answer: &Arc<Source>) -> Result<Vec<Line>> {
    let mut moves = Vec::new();
    let mut score = Score::default();
    let mut offset = 0;

    for text in answer.text.split_inclusive('\n') {
        let place = answer.at(offset);
        offset += text.len();
        if text.trim().is_empty() {
            continue;
        }

        let line: Line = text.trim().parse().map_err(|why| place.error(why))?;
        score = challenge
            .validate(score, std::slice::from_ref(&line))
            .map_err(|why| place.error(why))?;
        moves.push(line);
    }
    Ok(moves)
}

fn play(challenge: &Challenge, moves: Vec<Line>, target: &Target) -> Result<History> {
    let opening = &challenge.scenario;
    let scenario = Arc::new(opening.with_script([opening.script.clone(), moves].concat()));

    signals::block_on(signals::or_interrupted(async {
        let host = Rc::new(Host::start(target, Mode::Simulated).await?);
        let lab = Lab::install(host, &scenario).await?;

        let mut history = History::default();
        history.push(sim::header(&scenario, &lab));
        sim::play(lab, &scenario, RunMode::Script, |events| {
            events.iter().for_each(|event| history.push(event.clone()));
            Ok(())
        })
        .await?;

        Ok(history)
    }))
}
