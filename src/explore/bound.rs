//! How far a search goes, and how much of that one schedule has used.

use serde::Serialize;

use crate::design::Design;
use crate::model::Op;
use crate::text;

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

    /// Times that the clock moves past the leases then held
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
}

pub const MAX_WORKERS: usize = 8;

/// One thing that the bound limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Budget {
    Expiry,
    ReaperPass,
    Renewal,
    Fault,
    Claim(usize),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Used([u8; 4 + MAX_WORKERS]);

impl Budget {
    fn slot(self) -> usize {
        match self {
            Self::Expiry => 0,
            Self::ReaperPass => 1,
            Self::Renewal => 2,
            Self::Fault => 3,
            Self::Claim(worker) => 4 + worker,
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
            let most = match budget {
                Budget::Expiry => bound.expiries,
                Budget::ReaperPass => bound.reaper_passes,
                Budget::Renewal => bound.renewals,
                Budget::Fault => bound.faults,
                Budget::Claim(_) => bound.claims,
            };
            self.0[budget.slot()] = self
                .of(budget)
                .checked_add(1)
                .filter(|used| *used <= most)?;
        }
        Some(self)
    }

    /// From one state, whatever can follow with `other` used can follow with this used.
    pub fn leaves_as_much_as(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(other.0)
            .all(|(ours, theirs)| *ours <= theirs)
    }
}

impl Bound {
    /// What a search of `design` covers, a clause at a time.
    pub fn describe(&self, design: &Design) -> Vec<String> {
        let optional = |op, amount: String| {
            if design.has(op) {
                amount
            } else {
                format!("no `{op}` section to run")
            }
        };
        let passes = format!(
            "{} reaper pass{}",
            self.reaper_passes,
            if self.reaper_passes == 1 { "" } else { "es" }
        );
        let faults = ["a kill at any step", "failed work", "a dropped reply"].into_iter();
        let faults = faults
            .chain(
                (design.uses_param("worker") && self.workers > 1)
                    .then_some("two workers with one name"),
            )
            .chain(self.disconnects.then_some("a lost connection"))
            .chain(design.uses_param("worker_now").then_some("clock skew"));
        let expiries = format!(
            "{} lease expir{}",
            self.expiries,
            if self.expiries == 1 { "y" } else { "ies" }
        );
        vec![
            format!(
                "{} with {} each, {}",
                text::count(self.workers, "worker"),
                text::count(self.claims, "claim attempt"),
                text::count(self.jobs, "job")
            ),
            format!(
                "{expiries}, {}, {}",
                optional(Op::Reap, passes),
                optional(Op::Renew, text::count(self.renewals, "renewal"))
            ),
            match self.faults {
                0 => "no faults".into(),
                most => format!(
                    "at most {} out of: {}",
                    text::count(most, "fault"),
                    text::list(faults)
                ),
            },
        ]
    }
}
