//! The rules of the challenges in which the player decides who moves next: `Kind::Break` and
//! `Kind::Guided`.
//!
//! A run starts with the challenge's own opening script, and every command after that is the player's.
//! Call `validate` before playing a command, to refuse an illegal move, and `score` afterwards, to count
//! the moves and see whether they have won. `score` works from the history alone, so it stays right when
//! the player rewinds.

use super::file::{Challenge, Kind};
use super::score::Score;
use crate::format::design::RuleKind;
use crate::format::scenario::Line;
use crate::format::trace::EventKind;
use crate::model::Guarantee;
use crate::render::history::{History, Moment};
use crate::util::text;

const MOVES: &str = "A move is a step (s, S), a move of the clock (X, `:jump`), or a fault: kill, disconnect, drop-ack or fail.";

impl Challenge {
    /// Whether the guarantee can be judged only after the drain, in which the queue finishes its jobs
    /// with no further faults.
    pub fn needs_drain(&self) -> bool {
        let mut rules = self.scenario.design.rules();

        matches!(
            self.guarantee,
            Some(Guarantee::NoLostJob | Guarantee::Progress)
        ) || rules
            .any(|rule| Some(rule.guarantee()) == self.guarantee && rule.kind == RuleKind::Finally)
    }

    /// Returns the score after playing `lines`, or a message for the player if one of them is not a move,
    /// is not the move that the guide asks for, or uses more faults than the challenge allows.
    pub fn validate(&self, mut score: Score, lines: &[Line]) -> Result<Score, String> {
        let faults = match self.kind {
            Kind::Guided { .. } => u32::MAX,
            Kind::Break { faults, .. } => faults,
            Kind::Mend => return Ok(score),
        };

        for line in lines {
            let after = score.after(&line.command);
            if let Some(asked) = self.guide.get(score.moves as usize)
                && after != Some(score)
                && line.command != asked.command
            {
                return Err(format!("Not that move yet. {}", asked.say));
            }
            score = after.ok_or_else(|| format!("`{}` is no move here. {MOVES}", line.text))?;
        }
        match faults {
            _ if score.faults <= faults => Ok(score),
            0 => Err("This challenge is won with no fault.".into()),
            _ => Err(format!(
                "This challenge allows only {}.",
                text::count(faults, "fault")
            )),
        }
    }

    /// The moment just before each of the player's moves.
    pub fn turns(&self, history: &History) -> Vec<Moment> {
        let lines = history
            .events_until(history.end())
            .filter_map(|(at, event)| match &event.kind {
                EventKind::Command { text } => Some((at, text)),
                _ => None,
            });
        let is_move = |text: &str| {
            let score = text
                .parse::<Line>()
                .ok()
                .and_then(|line| Score::default().after(&line.command));
            score.is_some_and(|score| score.moves > 0)
        };

        let own = lines.skip(self.scenario.script.len());
        own.filter(|(_, text)| is_move(text))
            .map(|(at, _)| at.previous())
            .collect()
    }

    /// Counts the player's moves up to the win, or up to `moment` if they have not won by then.
    ///
    /// The player's own moves must cause the break. One that happens during the drain, when the lab runs
    /// the workers, counts only if the guarantee cannot be judged any earlier (see `needs_drain`).
    pub fn score(&self, history: &History, moment: Moment) -> Score {
        let mut violations = history.violations.all().iter();
        let broke_at = violations
            .find(|entry| Some(entry.value.guarantee) == self.guarantee)
            .map(|entry| entry.at);

        let mut score = Score::default();
        let mut opening_lines = self.scenario.script.len();
        for (at, event) in history.events_until(moment) {
            match &event.kind {
                EventKind::Command { .. } if opening_lines > 0 => opening_lines -= 1,
                EventKind::Command { text } => {
                    let line = text.parse::<Line>().ok();
                    score = line
                        .and_then(|line| score.after(&line.command))
                        .unwrap_or(score);
                }
                EventKind::DrainStarted if !self.needs_drain() => break,
                _ => {}
            }

            let has_followed_guide =
                matches!(self.kind, Kind::Guided { moves } if score.moves >= moves);
            if broke_at == Some(at) || has_followed_guide {
                score.is_won = true;
                break;
            }
        }
        score
    }
}
