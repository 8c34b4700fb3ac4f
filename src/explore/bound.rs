//! How far a search goes.

use serde::Serialize;

use crate::format::design::Design;
use crate::model::Op;

/// The jobs of the one schedule that looks for starvation.
pub const BACKLOG: u8 = 8;
pub const MAX_WORKERS: usize = 8;
pub const MAX_TASKS: usize = 16;

#[derive(Debug, Clone, Copy, Serialize, clap::Args)]
#[command(next_help_heading = "Bound")]
pub struct Bound {
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=MAX_WORKERS as i64))]
    pub workers: u8,

    /// Claim attempts by each worker
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    pub claims: u8,

    /// Jobs that are in the queue from the start
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub jobs: u8,

    /// Also search an empty queue, to which this many producers each submit a job
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=8))]
    pub producers: u8,

    /// With producers: how often an actor in the middle of an operation, or of a job, must wait for another
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub interruptions: u8,

    /// Runs of each task
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub task_runs: u8,

    /// Moves of the clock: just past a deadline, exactly on one, or far ahead
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub expiries: u8,

    #[arg(long, value_name = "N", default_value_t = 1)]
    pub reaper_passes: u8,

    #[arg(long, value_name = "N", default_value_t = 1)]
    pub renewals: u8,

    /// Kills, failed work, dropped replies, shared names and clock skew, in all
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub faults: u8,

    /// A fault may also be a lost connection, which takes the session's locks with it
    #[arg(long)]
    pub disconnects: bool,

    /// Stops inside a statement: before one of its writes, or before its commit
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub stops: u8,

    /// Expiries, renewals, faults and stops in all, in a schedule that has a stop, or that has the clock
    /// exactly on a deadline or far ahead, which counts twice
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub depth: u8,
}

impl Bound {
    /// Interruptions, moves, renewals, faults and stops in all: every interruption, and one more thing.
    pub fn depth_with_producers(&self) -> u32 {
        u32::from(self.interruptions) + 1
    }

    pub fn has_backlog(&self) -> bool {
        self.producers > 0 && self.workers > 0 && self.expiries > 0
    }

    /// Without what `design` has no SQL for, and with room for its copies.
    pub fn fitted_to(mut self, design: &Design) -> Self {
        let unless = |has: bool, most: u8| if has { most } else { 0 };
        let most_copies = design.tasks().map(|task| design.copies(task)).max();

        self.expiries = unless(design.may_read_clock(), self.expiries);
        self.workers = unless(design.has_queue(), self.workers);
        self.jobs = unless(design.has(Op::Enqueue), self.jobs);
        self.producers = unless(design.has(Op::Enqueue), self.producers);
        self.renewals = unless(design.has(Op::Renew) || design.has(Op::Beat), self.renewals);
        self.reaper_passes = unless(design.has(Op::Reap), self.reaper_passes)
            .saturating_mul(design.copies(Op::Reap));
        self.task_runs = unless(
            self.task_runs > 0,
            most_copies.map_or(0, |copies| copies.max(self.task_runs)),
        );
        self
    }
}
