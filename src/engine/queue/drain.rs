//! The bounds of the drain, the phase after the script in which healthy workers finish the queue.
//! The drain gives up after many tries in which no job has ended.
//!
//! `sim/drain.rs` reports each move and claim here, and asks what to do at each *stall*: a moment when
//! every actor is idle until some later time. The counts start afresh when the number of open jobs falls.

use crate::model::Millis;
use crate::util::digest::Digest;

/// The limit on skips made with no known expiry or due time. Each is twice as long as the last, so
/// that a delay that the `jobs` query does not show is still outlasted.
const MAX_BLIND_SKIPS: u32 = 24;
/// After this many skips with no claim, waiting for the next deadline is taken to be useless.
const SKIPS_IN_VAIN: u32 = 4;
const MAX_SKIP: Millis = Millis::secs(30 * 86_400);

/// If polls write, this many stalls pass with every poll run before the clock may skip polls.
const UNSKIPPED_POLLS: u32 = 12;

/// What the idle polls since the last stall did to the tables.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Polls {
    /// The polls change nothing, so they can be skipped.
    Harmless,
    /// The polls write, or may, so time must pass with no poll left out.
    MustRun,
    /// The polls write, but `UNSKIPPED_POLLS` rounds of them have ended no job.
    Write,
    /// As for `Write`, and each poll also pushes the next deadline further away.
    KeepLeaseAlive,
}

/// What has been tried since the number of open jobs last fell.
#[derive(Debug, Clone, Default)]
pub struct Drain {
    fewest_open: usize,
    skips: u32,
    blind_skips: u32,
    skips_since_epoch: u32,
    epochs: u32,
    /// Moves made while nobody held a job.
    idle_moves: u32,
    /// The tables and the next deadline at the last stall, unless a job was claimed since.
    last_stall: Option<(Digest, Option<Millis>)>,
    unskipped_polls: u32,
    was_given_up: bool,
}

impl Drain {
    pub fn new(open_jobs: usize) -> Self {
        Self {
            fewest_open: open_jobs,
            ..Self::default()
        }
    }

    pub fn note_epoch(&mut self) {
        self.epochs += 1;
        self.skips_since_epoch = 0;
        self.last_stall = None;
    }

    /// Call at each stall of a design whose polls may write, with what its `tables` hold.
    pub fn judge_polls(&mut self, now: Millis, tables: Digest, deadline: Option<Millis>) -> Polls {
        let Some((old_tables, old_deadline)) = self.last_stall.replace((tables, deadline)) else {
            return Polls::MustRun;
        };
        if tables == old_tables {
            return Polls::Harmless;
        }

        self.unskipped_polls += 1;
        if self.unskipped_polls <= UNSKIPPED_POLLS {
            Polls::MustRun
        } else if old_deadline > Some(now) && deadline > old_deadline {
            Polls::KeepLeaseAlive
        } else {
            Polls::Write
        }
    }

    pub fn has_waited_in_vain(&self) -> bool {
        self.skips_since_epoch >= SKIPS_IN_VAIN
    }

    pub fn give_up(&mut self) {
        self.was_given_up = true;
    }

    pub fn note_move(&mut self, is_idle: bool, open_jobs: usize) {
        self.idle_moves += u32::from(is_idle);

        if open_jobs < self.fewest_open {
            *self = Self::new(open_jobs);
        }
    }

    /// The time to skip to: the next `deadline`, or if there is none, twice as far as last time.
    pub fn skip(&mut self, now: Millis, deadline: Option<Millis>, lease: Millis) -> Millis {
        self.skips += 1;
        self.skips_since_epoch += 1;
        if let Some(deadline) = deadline {
            return deadline;
        }

        let span = lease * (1 << self.blind_skips);
        self.blind_skips += 1;
        now + span.min(MAX_SKIP)
    }

    /// Whether any bound is exceeded. The bounds grow with `attempts`, because a job may need all
    /// of its attempts, and each of those a skip and a new worker.
    pub fn has_given_up(&self, attempts: u32, actors: usize, workers: usize) -> bool {
        let tries = 40 + 3 * attempts;
        let max_epochs = tries.saturating_mul(self.fewest_open.max(1) as u32);
        let max_epochs = max_epochs.saturating_add(actors.min(1000) as u32 / 4);

        self.was_given_up
            || self.blind_skips > MAX_BLIND_SKIPS
            || self.skips > tries
            || self.epochs > max_epochs
            || self.idle_moves > tries * 10 * (workers as u32 + 2)
    }
}
