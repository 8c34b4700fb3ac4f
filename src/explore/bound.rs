//! How far a search goes, and how much of that one schedule has used.

use serde::Serialize;

use crate::design::Design;
use crate::model::Op;

pub const MAX_WORKERS: usize = 8;

#[derive(Debug, Clone, Copy, Serialize, clap::Args)]
#[command(next_help_heading = "Bound")]
pub struct Bound {
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=MAX_WORKERS as i64))]
    pub workers: u8,

    /// Claim attempts by each worker
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    pub claims: u8,

    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=32))]
    pub jobs: u8,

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
    /// exactly on a deadline or far ahead
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub depth: u8,
}

/// One thing that the bound limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Budget {
    Expiry,
    /// Spent with an expiry that lands exactly on a deadline, or far ahead.
    RareTime,
    Stop,
    ReaperPass,
    Renewal,
    Fault,
    Claim(usize),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Used([u8; 6 + MAX_WORKERS]);

impl Budget {
    fn slot(self) -> usize {
        match self {
            Self::Expiry => 0,
            Self::RareTime => 1,
            Self::Stop => 2,
            Self::ReaperPass => 3,
            Self::Renewal => 4,
            Self::Fault => 5,
            Self::Claim(worker) => 6 + worker,
        }
    }
}

impl Bound {
    /// Without what `design` has no SQL for.
    pub fn fitted_to(mut self, design: &Design) -> Self {
        if !design.has(Op::Reap) {
            self.reaper_passes = 0;
        }
        if !design.has(Op::Renew) {
            self.renewals = 0;
        }
        self
    }

    fn most(&self, budget: Budget) -> u8 {
        match budget {
            Budget::Expiry => self.expiries,
            Budget::RareTime => 1,
            Budget::Stop => self.stops,
            Budget::ReaperPass => self.reaper_passes,
            Budget::Renewal => self.renewals,
            Budget::Fault => self.faults,
            Budget::Claim(_) => self.claims,
        }
    }
}

impl Used {
    pub fn of(&self, budget: Budget) -> u8 {
        self.0[budget.slot()]
    }

    pub fn total(&self) -> u32 {
        self.0.iter().copied().map(u32::from).sum()
    }

    /// With these added, if the bound allows them.
    pub fn plus(mut self, budgets: &[Budget], bound: &Bound) -> Option<Self> {
        for &budget in budgets {
            if self.of(budget) >= bound.most(budget) {
                return None;
            }
            self.0[budget.slot()] += 1;
        }

        let is_rare = self.of(Budget::Stop) > 0 || self.of(Budget::RareTime) > 0;
        (!is_rare || self.depth() <= bound.depth.into()).then_some(self)
    }

    fn depth(&self) -> u32 {
        let counted = [Budget::Expiry, Budget::Renewal, Budget::Fault, Budget::Stop];
        counted
            .into_iter()
            .map(|budget| u32::from(self.of(budget)))
            .sum()
    }

    /// From one state, whatever can follow with `other` used can follow with this used.
    pub fn leaves_as_much_as(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(other.0)
            .all(|(ours, theirs)| *ours <= theirs)
    }
}
