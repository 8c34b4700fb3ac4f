//! A schedule of real programs before it is played (`Schedule`), and after (`Run`).
//!
//! A schedule is a list of steps. A step is either a script line, or a `Settle`, in which the programs run
//! freely for a while. The drain follows the last step, and is addressed as one more step. Children branch
//! off only where the programs ran freely, and a child replaces the part before its branching point with
//! script lines that lead there (`locate.rs`).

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
    /// How many leading steps its children must keep. They deviate later: in a `Settle`, or in the drain.
    pub fixed: usize,
    /// A number of steps, and the digest of the jobs that the parent had at that point. If the jobs differ,
    /// the programs have not repeated the parent's run.
    pub expected: Option<(usize, Digest)>,
    pub used: Used,
    /// A digest of its set-up and its deviations. Of two schedules with the same id, only one is played.
    pub id: Digest,
    /// The id for the reversal that ends this schedule's stall before anyone else has moved. The actors
    /// that the stall brought in then start only when the stalled actor next sleeps. So that reversal is
    /// the same run for all the places between two sleeps, and sharing an id has it played once.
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
    /// A set-up whose last step leaves things just as another set-up begins. No deviations are added in its
    /// drain, because the other set-up covers them.
    SetupThatJoinsAnother,
    #[default]
    Other,
    /// A stall, with what to try instead if a server timeout ends it. See `late_stall.rs`.
    Stall(LateStall),
    /// The second try at such a stall. It is only a guess that the programs can follow it, so their failing
    /// to does not prevent a pass.
    LateStall,
    /// It ends a stall sooner than the run that it comes from. See `reversals.rs`.
    Reversal(Reversal),
    /// It gives every attempt of a job the same fault, and holds the index of each attempt's first step.
    /// See `last_attempt.rs`.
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
    /// The reversal ends the stall before this entry of that run's log.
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
    /// The interruptions that outlast a lease.
    pub expiries: u8,
    /// The interruptions that are inside a statement.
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
