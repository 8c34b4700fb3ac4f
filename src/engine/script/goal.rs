//! The goal of a script line that takes time: the condition under which it is done.
//!
//! For example, `wait 5s` is done at a time, and `until A complete` when A stands at that point. Each
//! runner has its own way to get there.

use std::time::Instant;

use crate::check::journal::Journal;
use crate::format::scenario::{Command, Point};
use crate::model::{ActorName, Millis};

pub enum Goal {
    Wait {
        end: Millis,
        last_moves: Option<u32>,
    },
    /// The clock moves to `end`, and no actor moves meanwhile.
    Jump {
        end: Millis,
    },
    Until {
        target: ActorName,
        point: Point,
        /// It must also be the actor's turn to move.
        at_turn: bool,
    },
    /// Only one actor moves.
    Solo {
        target: ActorName,
        goal: SoloGoal,
    },
    Drain,
    /// Time passes with no command behind it, as while a person watches.
    Free,
}

#[derive(Clone)]
pub enum SoloGoal {
    Steps(u32),
    /// One move, as far as the next point inside a statement.
    Into,
    Point(Point),
    EndOfOperation,
}

/// Where to stop for now, even if the command is not done.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub time: Millis,
    /// Stop once the journal has this many events for which `EventKind::is_story` holds.
    pub story: Option<u64>,
    pub real_time: Option<Instant>,
}

impl Limit {
    pub const NONE: Self = Self {
        time: Millis(i64::MAX),
        story: None,
        real_time: None,
    };

    pub fn is_spent(&self, journal: &Journal) -> bool {
        let has_story = self
            .story
            .is_some_and(|story| journal.story_length() >= story);
        has_story || self.real_time.is_some_and(|end| Instant::now() >= end)
    }
}

/// The result of one round of a runner's loop. `Missed` gives the reason why the goal cannot be reached.
pub enum Progress {
    Moved,
    AtLimit,
    Done,
    Missed(String),
}

impl Goal {
    /// `None` for a command that takes no time. `end_of_leases` is asked only for `expire`.
    pub fn of(
        command: &Command,
        now: Millis,
        end_of_leases: impl FnOnce() -> Option<Millis>,
    ) -> Option<Self> {
        let solo = |target: &ActorName, goal| Self::Solo {
            target: target.clone(),
            goal,
        };

        Some(match command {
            Command::Step(target, steps) => solo(target, SoloGoal::Steps(*steps)),
            Command::StepInto(target) => solo(target, SoloGoal::Into),
            Command::Advance(target, Some(point)) => solo(target, SoloGoal::Point(point.clone())),
            Command::Advance(target, None) => solo(target, SoloGoal::EndOfOperation),
            Command::Until(target, point) | Command::UntilTurn(target, point) => Self::Until {
                target: target.clone(),
                point: point.clone(),
                at_turn: matches!(command, Command::UntilTurn(..)),
            },
            &Command::Wait(span, last_moves) => Self::Wait {
                end: now + span,
                last_moves,
            },
            &Command::Jump(span) => Self::Jump { end: now + span },
            Command::Expire => Self::Jump {
                end: end_of_leases().map_or(now, |end| now.max(end + Millis::ONE)),
            },
            _ => return None,
        })
    }

    /// The actor and the point that it waits for.
    pub fn barrier(&self) -> Option<(&ActorName, &Point)> {
        match self {
            Self::Until { target, point, .. }
            | Self::Solo {
                target,
                goal: SoloGoal::Point(point),
            } => Some((target, point)),
            _ => None,
        }
    }

    pub fn solo(&self) -> Option<&SoloGoal> {
        match self {
            Self::Solo { goal, .. } => Some(goal),
            _ => None,
        }
    }

    /// For a goal that is a time, the command that would get there from `now`.
    pub fn rest(&self, now: Millis) -> Option<Command> {
        let left = |end: Millis| (end - now).max(Millis::ZERO);
        match *self {
            Self::Wait { end, .. } => Some(Command::Wait(left(end), None)),
            Self::Jump { end } => Some(Command::Jump(left(end))),
            _ => None,
        }
    }
}
