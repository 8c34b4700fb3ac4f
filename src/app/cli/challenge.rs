//! `leaselab challenge NAME --check FILE`: judges an answer with no screen.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::exit::Exit;
use super::output::Output;
use crate::app::challenge::{Challenge, Kind, Score, Verdict};
use crate::engine::sim::{self, RunMode};
use crate::format::design::{Design, Mode};
use crate::format::scenario::Line;
use crate::format::source::Source;
use crate::format::trace::EventKind;
use crate::format::trace::narrate::{self, Tone};
use crate::postgres::{Host, Lab, Target};
use crate::render::history::History;
use crate::util::error::Result;
use crate::util::{signals, text};

pub fn check(challenge: &Challenge, answer: &Path, target: Target, out: &Output) -> Result<Exit> {
    let answer = Source::read(answer)?;

    let (is_won, moves, words) = match challenge.kind {
        Kind::Break { par, .. } => {
            let history = play(challenge, moves(challenge, &answer)?, &target)?;
            for (_, event) in history.events_until(history.end()) {
                if let EventKind::CommandIgnored { .. } | EventKind::BarrierMissed { .. } =
                    event.kind
                {
                    out.toned(Tone::Warning, text::printable(&narrate::sentence(event)))?;
                }
            }

            let Score { moves, is_won, .. } = challenge.score(&history, history.end());
            let words = match is_won {
                true => format!("Won in {}; par is {par}.", text::count(moves, "move")),
                false => format!("Not won: {} did not break.", challenge.guarantee),
            };
            (is_won, Some(moves), words)
        }
        Kind::Mend => {
            let design = Design::parse(&answer)?;
            let verdict = challenge.judge(&design, &target.resolved()?, &mut |_| true)?;
            let words = match &verdict {
                Verdict::Mended(schedules) => {
                    format!("Won: nothing broke in {schedules} schedules.")
                }
                Verdict::Broken(found) => format!("Not won.\n{}", found.story.text()),
                Verdict::Undecided(why) => format!("Not won. {why}"),
            };
            (matches!(verdict, Verdict::Mended(_)), None, words)
        }
    };

    out.object(&json!({"won": is_won, "moves": moves, "par": challenge.kind.par()}))?;
    out.toned(if is_won { Tone::Caption } else { Tone::Warning }, words)?;
    Ok(Exit::unless(is_won))
}

/// One script line on each line of the file.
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
