//! A schedule that is yet to be played.

use std::sync::{Arc, OnceLock};

use crate::explore::backend::Rank;
use crate::format::scenario::Command;
use crate::model::{ActorName, Millis};
use crate::util::digest::Digest;

#[derive(Clone, Default)]
pub struct Schedule {
    pub steps: Vec<Step>,
    /// How many of the steps are settled. Its children deviate later: in a `Settle`, or in the drain.
    pub fixed: usize,
    /// After this many steps the jobs must be as they were in its parent, or it has not repeated.
    pub expected: Option<(usize, Digest)>,
    pub focus: Focus,
    pub used: Used,
    pub turn: Turn,
    /// Its world and its deviations. Two schedules with the same history are the same.
    pub history: Digest,
    /// Its last deviation alone, whatever came before.
    pub last_deviation: Digest,
    /// It is beyond the bound's depth or its world's focus, and so is tried only if no other schedule
    /// has had its last deviation.
    pub must_be_new: bool,
    /// What to try instead, if a server timeout ends its stall. See `late_stall.rs`.
    pub late_stall: Option<LateStall>,
    /// Nothing says that the programs can follow it, so it is no gap in the search if they do not.
    pub is_guess: bool,
    pub origin: Option<Arc<Origin>>,
}

/// The run that a schedule was derived from. See `chance.rs`.
pub struct Origin {
    pub parent: Schedule,
    /// How often the parent had been played, with this run.
    pub plays: u8,
    /// What follows from its next run, once that has been needed.
    pub next_children: OnceLock<Vec<Schedule>>,
}

#[derive(Clone)]
pub struct LateStall {
    pub actor: ActorName,
    /// The lines that bring it to the same statement just before its lease ends.
    pub approach: Vec<Command>,
}

#[derive(Clone)]
pub enum Step {
    Line(Command),
    /// A `wait` of at most this long, which ends once the actors that can move have no more to do.
    Settle(Millis, Held),
}

/// Who is held during a [`Step::Settle`], and let go by the step after it.
#[derive(Clone, PartialEq)]
pub enum Held {
    Nobody,
    Actor,
    /// An actor, while a producer or a task arrives.
    ActorForNewcomer,
    /// Only one statement of this actor's.
    StatementOf(ActorName),
}

/// The order among schedules with as many deviations.
#[derive(Clone, Copy, Default)]
pub enum Turn {
    /// A stall in the work. The first schedule to show a finding is its story, and none is plainer.
    First,
    #[default]
    Usual,
    /// It only ends a stall of its parent's sooner. There are many of these.
    Last,
}

/// The statements at which a world is there to deviate. The first world covers the others.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Focus {
    #[default]
    All,
    /// Those of claims, and of a worker that holds several jobs.
    Claims,
    /// Those of producers and tasks.
    Helpers,
    None,
}

/// How much of the bound a schedule has used. Each of its deviations is a fault or an interruption.
#[derive(Clone, Copy, Default)]
pub struct Used {
    pub faults: u8,
    pub interruptions: u8,
    /// The interruptions that outlast a lease, and those inside a statement.
    pub expiries: u8,
    pub stops: u8,
}

impl Used {
    pub fn deviations(self) -> u8 {
        self.faults + self.interruptions
    }
}

impl Schedule {
    pub fn rank(&self) -> Rank {
        Rank {
            deviations: self.used.deviations().into(),
            level: self.used.deviations().into(),
            tiebreak: self.turn as u32,
        }
    }
}

pub fn lines(commands: impl IntoIterator<Item = Command>) -> Vec<Step> {
    commands.into_iter().map(Step::Line).collect()
}
