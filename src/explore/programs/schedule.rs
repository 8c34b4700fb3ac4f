//! A schedule that is yet to be played.

use crate::explore::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::priority::Priority;
use crate::engine::proxied::{Sent, SettleUntil};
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
    pub used: Used,
    /// Its set-up and its deviations. Two schedules with the same id are the same.
    pub id: Digest,
    /// Its id if its last stall ends before anyone else has moved. The newcomers then start when the
    /// stalled actor next sleeps, so this is the same for all the places between two of its sleeps.
    pub id_without_stall: Option<Digest>,
    pub priority: Priority,
    /// Its last deviation, for the table of what was tried.
    pub cell: Option<Cell>,
    pub purpose: Purpose,
}

/// Why a schedule is played, where that decides what follows from it.
#[derive(Clone, Default)]
pub enum Purpose {
    /// The first starting set-up: the jobs and one worker. Only here does a job always fail.
    FirstSetup,
    /// A starting set-up whose last step leaves things just as another set-up begins. Its drain is
    /// therefore that other set-up, and gets its deviations there.
    SetupThatJoinsAnother,
    #[default]
    Other,
    /// A stall, with what to try instead if a server timeout ends it. See `late_stall.rs`.
    Stall(LateStall),
    /// That other try. Nothing says that the programs can follow it, so it is no gap if they do not.
    LateStall,
    /// It ends a stall sooner than the run that it comes from. See `reversals.rs`.
    Reversal(Reversal),
    /// It gives every attempt of a job the same fault. Each attempt's steps begin at one of these.
    CountAttempts(Vec<usize>),
    /// Its steps lead to a job's last attempt, or through the fault in that attempt.
    LastAttempt,
}

#[derive(Clone)]
pub struct LateStall {
    pub actor: ActorName,
    /// The lines that bring it to the same statement just before its lease ends.
    pub approach: Vec<Command>,
}

#[derive(Clone)]
pub struct Reversal {
    /// The run in which the stall had its full length, and the step that the stall was.
    pub run: Arc<Run>,
    pub step: usize,
    /// The stall now ends before this entry of that run's log.
    pub end: usize,
}

#[derive(Clone)]
pub enum Step {
    Line(Command),
    /// A `wait` of at most this long, in which the actors that are not held run freely.
    Settle(Millis, SettleUntil, Held),
}

/// Who is held during a [`Step::Settle`], and let go by the step after it.
#[derive(Clone, PartialEq)]
pub enum Held {
    Nobody,
    Actor(ActorName),
    /// Only one statement of this actor's.
    StatementOf(ActorName),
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

/// A schedule that has been played, with what its actors sent.
pub struct Run {
    pub schedule: Schedule,
    /// A line for each step. Where that was a `Settle`, it is a `wait` of as long as that took.
    pub script: Vec<Command>,
    pub log: Vec<Sent>,
    /// The length of the log and the time at the start of each step, and of the drain.
    pub starts: Vec<(usize, Millis)>,
}

impl Run {
    /// The part of the log that belongs to a step. The drain comes after the last.
    pub fn sent_in(&self, step: usize) -> Range<usize> {
        let next = self.starts.get(step + 1);
        self.starts[step].0..next.map_or(self.log.len(), |(start, _)| *start)
    }

    pub fn began(&self, step: usize) -> Millis {
        self.starts[step].1
    }

    /// The steps after its last deviation in which its actors ran freely, each with who was held in it.
    pub fn free_steps(&self) -> impl Iterator<Item = (usize, &Held)> {
        let Schedule { steps, fixed, .. } = &self.schedule;
        (*fixed..=steps.len()).filter_map(|step| match steps.get(step) {
            Some(Step::Line(_)) => None,
            Some(Step::Settle(.., held)) => Some((step, held)),
            None => Some((step, &Held::Nobody)),
        })
    }

    /// The part of a step's log that a script can lead to. It ends where the drain has brought in
    /// a worker by itself, since no script names that worker.
    pub fn reachable_in(&self, step: usize) -> Range<usize> {
        let is_scripted = |sent: &&Sent| {
            let mut newcomers = self.script.iter().filter_map(Command::newcomer);
            sent.actor.is_reserved() || newcomers.any(|name| *name == sent.actor)
        };
        let all = self.sent_in(step);
        all.start..all.start + self.log[all].iter().take_while(is_scripted).count()
    }
}

pub fn lines(commands: impl IntoIterator<Item = Command>) -> Vec<Step> {
    commands.into_iter().map(Step::Line).collect()
}
