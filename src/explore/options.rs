//! What a caller asks of a search: the bound, the time limits, and when to stop.
//!
//! `Flags` is the command line as typed. `Flags::options` fills in the defaults, which differ between a
//! design's SQL and real programs, and refuses flags that do not apply.

use super::bound::BoundFlags;
use crate::format::design::Design;
use crate::model::Millis;
use crate::postgres::Target;
use crate::util::error::{Error, Result};
use std::time::Duration;

use super::bound::Bound;
use super::estimate::WorkLeft;
use crate::format::scenario::Outside;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub bound: Bound,
    pub outside: Option<Outside>,
    /// Apply the reductions, and skip states that were already visited.
    pub prunes: bool,
    /// Stop at the first finding that the design does not allow.
    pub first_only: bool,
    pub seed: u64,
    pub time_limit: Duration,
    /// How much longer a search may run if, near its time limit, it expects to finish within that.
    pub overtime: Duration,
    /// The limit once there is a finding that the design does not allow.
    pub time_limit_after_finding: Duration,
    /// How many more schedules are played at most, once there is such a finding.
    pub schedules_after_finding: Option<u64>,
}

impl Options {
    /// The time limit, with the overtime if the search expects to finish within that.
    pub(super) fn time_allowed(&self, elapsed: Duration, left: Option<WorkLeft>) -> Duration {
        match left {
            Some(WorkLeft::About(left)) if elapsed + left < self.time_limit + self.overtime => {
                self.time_limit + self.overtime
            }
            _ => self.time_limit,
        }
    }
}

const TIME_LIMIT: Millis = Millis::secs(300);
/// The default limit once something has broken. It is short, because a user who already has a bug to fix
/// should not wait minutes for the next one.
const SQL_TIME_LIMIT_AFTER_FINDING: Millis = Millis::secs(8);
const PROGRAMS_TIME_LIMIT_AFTER_FINDING: Millis = Millis::secs(90);
const PROGRAM_SCHEDULES_AFTER_FINDING: u64 = 150;

// What a user can say about a search. `options` fills in the defaults.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Flags {
    /// Stop at the first finding that the design does not allow
    #[arg(long)]
    pub first: bool,

    /// Have each job call an outside service that checks this
    #[arg(long, value_name = "MODE")]
    pub outside: Option<Outside>,

    /// Stop after this long [default: 5m]
    ///
    /// Without this flag, a search of programs that is near its end gets up to 5m more. A search that has a
    /// finding ends after 8s; for programs, after 90s or 150 more schedules.
    #[arg(long, value_name = "DURATION", value_parser = Millis::parse_positive)]
    pub time_limit: Option<Millis>,

    /// The seed for random schedules. If a search of SQL cannot finish in time, it spends its last
    /// quarter on those [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// Take no shortcuts: run equivalent orders too, and cache no answers. Far slower; meant for
    /// checking the search itself
    #[arg(long)]
    pub no_prune: bool,

    #[command(flatten)]
    pub bound: BoundFlags,
}

impl Flags {
    pub fn options(&self, design: &Design, target: &Target) -> Result<Options> {
        let time_limit = self.time_limit.unwrap_or(TIME_LIMIT);
        let (bound, after_finding) = match target.programs.worker {
            None => (
                self.bound.for_sql(design, target),
                SQL_TIME_LIMIT_AFTER_FINDING,
            ),
            Some(_) if self.outside.is_some() => {
                return Err(Error::input(
                    "--outside does not apply with --worker: have the program call LEASELAB_OUTSIDE_URL",
                ));
            }
            Some(_) => (
                self.bound.for_programs(design, &target.programs)?,
                PROGRAMS_TIME_LIMIT_AFTER_FINDING,
            ),
        };

        let is_default_for_programs = self.time_limit.is_none() && target.programs.worker.is_some();

        Ok(Options {
            bound,
            outside: self.outside,
            prunes: !self.no_prune,
            first_only: self.first,
            seed: self.seed.unwrap_or(0),
            time_limit: time_limit.to_duration(),
            // Minutes of work should not end in "cannot tell" just before the end. SQL needs no overtime,
            // because its default bound is fitted to the design's size.
            overtime: match is_default_for_programs {
                true => TIME_LIMIT.to_duration(),
                false => Duration::ZERO,
            },
            time_limit_after_finding: self.time_limit.unwrap_or(after_finding).to_duration(),
            schedules_after_finding: is_default_for_programs
                .then_some(PROGRAM_SCHEDULES_AFTER_FINDING),
        })
    }
}
