//! The limits of a search: how many actors, claims, faults and clock moves a schedule may have.

use serde::Serialize;

use crate::format::design::Design;
use crate::model::Op;

/// The number of jobs in the one schedule that looks for starvation.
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

    /// Total of expiries, renewals, faults and stops in a schedule that has a stop, or that moves
    /// the clock exactly onto a deadline or far ahead. Such a clock move counts as two towards this
    /// limit
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub depth: u8,
}

impl Bound {
    /// The limit on interruptions, clock moves, renewals, faults and stops together, in a schedule
    /// with producers. It leaves room for every allowed interruption and one other event.
    pub fn depth_with_producers(&self) -> u32 {
        u32::from(self.interruptions) + 1
    }

    pub fn has_backlog(&self) -> bool {
        self.producers > 0 && self.workers > 0 && self.expiries > 0
    }

    /// Sets to zero each limit for which `design` has no SQL, and raises the limits on reaper
    /// passes and task runs so that every copy gets a turn.
    pub fn fitted_to(mut self, design: &Design) -> Self {
        let zero_unless = |has: bool, limit: u8| if has { limit } else { 0 };
        let max_copies = design.tasks().map(|task| design.copies(task)).max();

        self.expiries = zero_unless(design.may_read_clock(), self.expiries);
        self.workers = zero_unless(design.has_queue(), self.workers);
        self.jobs = zero_unless(design.has(Op::Enqueue), self.jobs);
        self.producers = zero_unless(design.has(Op::Enqueue), self.producers);
        self.renewals = zero_unless(design.has(Op::Renew) || design.has(Op::Beat), self.renewals);
        self.reaper_passes = zero_unless(design.has(Op::Reap), self.reaper_passes)
            .saturating_mul(design.copies(Op::Reap));
        self.task_runs = zero_unless(
            self.task_runs > 0,
            max_copies.map_or(0, |copies| copies.max(self.task_runs)),
        );
        self
    }
}
