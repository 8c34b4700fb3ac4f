//! How long the drain goes on: it gives up when it has tried much, and no job has ended.

use crate::model::Millis;
use crate::util::digest::Digest;

/// Skips with no expiry or due time in sight. Each is twice the last, so a delay that the `jobs`
/// query does not show is still outlasted.
const MAX_BLIND_SKIPS: u32 = 24;
const LONGEST_SKIP: Millis = Millis::secs(30 * 86_400);

/// Where polls write, this many are let happen at their own times before the clock skips any.
const UNSKIPPED_POLLS: u32 = 12;

/// What the idle polls since the last stall have shown of themselves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Polls {
    /// They change nothing, so skipping them changes nothing.
    Harmless,
    /// They write, or may: time must pass with none left out.
    MustRun,
    /// They write, and have been given their time.
    Write,
    /// The same, and each one pushes the next deadline on.
    KeepLeaseAlive,
}

/// What has been tried since the number of open jobs last fell.
#[derive(Debug, Clone, Default)]
pub struct Drain {
    fewest_open: usize,
    skips: u32,
    blind_skips: u32,
    epochs: u32,
    /// Moves made while nobody held a job.
    idle_moves: u32,
    /// The tables and the next deadline at the last stall, unless a job was claimed since.
    last_stall: Option<(Digest, Option<Millis>)>,
    unskipped_polls: u32,
    is_hopeless: bool,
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

    pub fn give_up(&mut self) {
        self.is_hopeless = true;
    }

    pub fn note_move(&mut self, is_idle: bool, open_jobs: usize) {
        self.idle_moves += u32::from(is_idle);

        if open_jobs < self.fewest_open {
            *self = Self::new(open_jobs);
        }
    }

    /// Where to skip to: the next `deadline`, or with none in sight twice as far as last time.
    pub fn skip(&mut self, now: Millis, deadline: Option<Millis>, lease: Millis) -> Millis {
        self.skips += 1;
        if let Some(deadline) = deadline {
            return deadline;
        }

        let span = lease * (1 << self.blind_skips);
        self.blind_skips += 1;
        now + span.min(LONGEST_SKIP)
    }

    /// A job may need each of its `attempts`, and each of those a skip and a new worker.
    pub fn has_given_up(&self, attempts: u32, actors: usize, workers: usize) -> bool {
        let tries = 40 + 3 * attempts;
        let most_epochs = tries.saturating_mul(self.fewest_open.max(1) as u32);
        let most_epochs = most_epochs.saturating_add(actors.min(1000) as u32 / 4);

        self.is_hopeless
            || self.blind_skips > MAX_BLIND_SKIPS
            || self.skips > tries
            || self.epochs > most_epochs
            || self.idle_moves > tries * 10 * (workers as u32 + 2)
    }
}
