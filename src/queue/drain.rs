//! How long the drain goes on: it gives up when it has tried much, and no job has ended.

use crate::model::Millis;

/// Skips with no expiry or due time in sight. Each is twice the last, so a delay that the `jobs`
/// query does not show is still outlasted.
const MAX_BLIND_SKIPS: u32 = 24;
const LONGEST_SKIP: Millis = Millis::secs(30 * 86_400);

/// What has been tried since the number of open jobs last fell.
#[derive(Debug, Clone, Default)]
pub struct Drain {
    fewest_open: usize,
    skips: u32,
    blind_skips: u32,
    epochs: u32,
    /// Moves made while nobody held a job.
    idle_moves: u32,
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

        self.blind_skips > MAX_BLIND_SKIPS
            || self.skips > tries
            || self.epochs > most_epochs
            || self.idle_moves > tries * 10 * (workers as u32 + 2)
    }
}
