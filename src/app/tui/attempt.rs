//! The player's progress in the challenge that is open, and the words that report it.
//!
//! `challenges` creates an `Attempt` and updates it after each move or check, and the caption panel shows
//! its `caption` and `status`. The score is not stored here. It is computed from the events up to the
//! moment on screen, so rewinding takes moves back.

use std::path::PathBuf;
use std::sync::Arc;

use super::draft::Draft;
use crate::app::challenge::{Challenge, Kind, Score};
use crate::format::scenario::{Line, Scenario};
use crate::format::trace::narrate::Tone;
use crate::util::error::Error;
use crate::util::text;

pub struct Attempt {
    pub challenge: Arc<Challenge>,
    /// In a mending challenge, the design file that the player edits.
    pub file: Option<PathBuf>,
    pub check: CheckState,
    /// The player's file, while there is no run of it to show.
    pub draft: Option<Draft>,
    /// The schedule that broke the player's last answer. It is played again once they have mended it.
    pub counterexample: Option<Scenario>,
    /// The fewest moves among the wins saved since the challenge was opened.
    pub saved: Option<u32>,
    /// The script of the last position that was searched for a way to win.
    pub examined: Vec<Line>,
    /// The number of moves after which no win is left, if that is known.
    pub lost_after: Option<u32>,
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
            draft: None,
            counterexample: None,
            saved: None,
            examined: Vec::new(),
            lost_after: None,
            hints_given: 0,
        }
    }

    /// Whether the player chooses the workers' steps, as in every kind of challenge except mending.
    pub fn player_schedules(&self) -> bool {
        !matches!(self.challenge.kind, Kind::Mend)
    }

    /// Returns the next hint. After the last hint, it returns the first again.
    pub fn next_hint(&mut self) -> String {
        let hints = &self.challenge.hints;
        if !self.challenge.guide.is_empty() {
            return "This challenge tells you each move. Press Esc to read the next one.".into();
        }
        if hints.is_empty() {
            return "This challenge has no hints.".into();
        }

        let index = self.hints_given % hints.len();
        self.hints_given += 1;
        format!("Hint {} of {}: {}", index + 1, hints.len(), hints[index])
    }

    /// The state after the player's file has failed to load, or to run.
    pub fn failure(&mut self, error: &Error) -> CheckState {
        let why = match &mut self.draft {
            Some(draft) => draft.point_at(error),
            None => error.headline(),
        };
        let stop = if why.ends_with(['.', '?']) { "" } else { "." };
        CheckState::NotYet(format!("✗ {why}{stop}"))
    }

    pub fn is_won(&self, score: Score) -> bool {
        (self.player_schedules() && score.is_won) || matches!(self.check, CheckState::Mended(_))
    }

    pub fn caption(&self, score: Score, is_finished: bool) -> (Tone, String) {
        let Challenge {
            goal,
            lesson,
            guide,
            guarantee,
            ..
        } = &*self.challenge;
        let won = |words: String| (Tone::Blocked, format!("✓ {words} {lesson}"));
        let is_lost = self.lost_after.is_some_and(|moves| score.moves >= moves);

        match (self.challenge.kind, &self.check) {
            (Kind::Guided { .. }, _) => match guide.get(score.moves as usize) {
                Some(next) => (Tone::Caption, next.say.clone()),
                None => won("Done.".into()),
            },
            (Kind::Break { par, .. }, _) if score.is_won => won(format!(
                "You broke it, in {}. The shortest known way takes {par}.",
                text::count(score.moves, "move")
            )),
            (Kind::Break { .. }, _) if is_finished => {
                let name = guarantee
                    .map(|guarantee| guarantee.words())
                    .unwrap_or_default();
                (
                    Tone::Warning,
                    format!(
                        "The queue has finished, and the guarantee \"{name}\" did not break. Press ← to take a move back."
                    ),
                )
            }
            (Kind::Break { .. }, _) if is_lost => (
                Tone::Warning,
                format!(
                    "No moves can win from here. Press ← to take a move back, or Home to start again. The goal: {goal}"
                ),
            ),
            (Kind::Break { .. }, _) | (_, CheckState::Searching(_)) => {
                (Tone::Caption, goal.clone())
            }
            (_, CheckState::Mended(schedules)) => won(format!(
                "You mended it: nothing broke in {schedules} orders of steps and faults."
            )),
            (_, CheckState::NotYet(why)) => (Tone::Caption, format!("{why} Your task: {goal}")),
        }
    }

    /// What goes on the border above the caption.
    pub fn status(&self, score: Score) -> String {
        let status = match (self.challenge.kind, &self.check) {
            (Kind::Guided { moves }, _) => format!("moves {} of {moves}", score.moves.min(moves)),
            (Kind::Break { par, faults: 0 }, _) => {
                format!("moves {} · can be won in {par}", score.moves)
            }
            (Kind::Break { par, faults }, _) => {
                format!(
                    "moves {} · can be won in {par} · faults {} of {faults}",
                    score.moves, score.faults
                )
            }
            (_, CheckState::Searching(states)) => {
                format!("searching for a race in this SQL: {states} states so far…")
            }
            (_, CheckState::Mended(_)) => "mended".into(),
            (_, CheckState::NotYet(_)) => "E: edit the design".into(),
        };
        match self.is_won(score) {
            true => format!("{status} · N: next challenge"),
            false => status,
        }
    }
}
