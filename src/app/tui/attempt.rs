//! How far the player has got with a challenge.

use std::path::PathBuf;
use std::sync::Arc;

use crate::app::challenge::{Challenge, Kind, Score};
use crate::format::trace::narrate::Tone;
use crate::util::text;

pub struct Attempt {
    pub challenge: Arc<Challenge>,
    /// The design that the player mends.
    pub file: Option<PathBuf>,
    pub check: CheckState,
    /// The fewest moves among the wins saved since the challenge was opened.
    pub saved: Option<u32>,
    hints_given: usize,
}

/// What the search says of the player's design.
pub enum CheckState {
    /// The search is running, and has seen this many states.
    Searching(u64),
    /// Nothing broke in this many schedules.
    Mended(u64),
    /// The counterexample's verdict, or whatever else is wrong.
    NotYet(String),
}

impl Attempt {
    pub fn new(challenge: Arc<Challenge>, file: Option<PathBuf>) -> Self {
        Self {
            challenge,
            file,
            check: CheckState::Searching(0),
            saved: None,
            hints_given: 0,
        }
    }

    pub fn is_breaking(&self) -> bool {
        matches!(self.challenge.kind, Kind::Break { .. })
    }

    /// Returns the next hint. After the last hint, it returns the first again.
    pub fn next_hint(&mut self) -> String {
        let hints = &self.challenge.hints;
        if hints.is_empty() {
            return "This challenge has no hints.".into();
        }

        let index = self.hints_given % hints.len();
        self.hints_given += 1;
        format!("Hint {} of {}: {}", index + 1, hints.len(), hints[index])
    }

    pub fn is_won(&self, score: Score) -> bool {
        (self.is_breaking() && score.is_won) || matches!(self.check, CheckState::Mended(_))
    }

    pub fn caption(&self, score: Score, is_finished: bool) -> (Tone, String) {
        let goal = &self.challenge.goal;

        match (self.challenge.kind, &self.check) {
            (Kind::Break { par, .. }, _) if score.is_won => {
                let moves = text::count(score.moves, "move");
                let remark = if score.moves > par {
                    " ← takes moves back."
                } else {
                    ""
                };
                (
                    Tone::Blocked,
                    format!(
                        "✓ You broke it, in {moves}. Par is {par}.{remark} N: the next challenge."
                    ),
                )
            }
            (Kind::Break { .. }, _) if is_finished => (
                Tone::Warning,
                format!(
                    "The queue has finished, and {} held. Go back with ←, and make another move.",
                    self.challenge.guarantee.words()
                ),
            ),
            (Kind::Break { .. }, _) | (_, CheckState::Searching(_)) => {
                (Tone::Caption, goal.clone())
            }
            (_, CheckState::Mended(schedules)) => (
                Tone::Blocked,
                format!(
                    "✓ You mended it: nothing broke in {schedules} schedules, which is all within this challenge's bound. N: the next challenge."
                ),
            ),
            (_, CheckState::NotYet(why)) => (Tone::Caption, format!("{goal} {why}")),
        }
    }

    /// What goes on the border above the caption.
    pub fn status(&self, score: Score) -> String {
        match (self.challenge.kind, &self.check) {
            (Kind::Break { par, faults: 0 }, _) => format!("moves {} · par {par}", score.moves),
            (Kind::Break { par, faults }, _) => {
                format!(
                    "moves {} · par {par} · faults {} of {faults}",
                    score.moves, score.faults
                )
            }
            (_, CheckState::Searching(states)) => {
                format!("searching your design: {states} states…")
            }
            (_, CheckState::Mended(_)) => "mended".into(),
            (_, CheckState::NotYet(_)) => "E: edit the design".into(),
        }
    }
}
