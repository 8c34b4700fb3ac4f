//! The limits of a search: how many actors, claims, faults and clock moves one schedule may have.
//!
//! `BoundFlags` holds what the user typed. `for_sql` or `for_programs` fills in the defaults, and sets to
//! zero whatever the design has no SQL for. The resulting `Bound` is both what the search obeys and what
//! the report prints, so a pass never claims more than was tried.
//!
//! A search of SQL has two parts, which `sql/budget.rs` enforces:
//!
//! - The *search of every order* does not limit interruptions. To stay small, it has no producers, and by
//!   default one fault and no lost connection.
//! - The *wide search* adds producers, more faults, lost connections, graceful stops and database crashes.
//!   In return, all the deviations of a schedule together must fit within `Bound::wide_depth`.

use std::str::FromStr;

use clap::{Args, Parser};
use serde::Serialize;

use crate::format::design::Design;
use crate::format::scenario::{ActorFault, Command, Fault};
use crate::model::{FaultKind, FaultKinds, Op};
use crate::postgres::Target;
use crate::postgres::program::Programs;
use crate::util::error::{Error, Result};

/// The number of jobs in the one schedule that looks for starvation.
pub const BACKLOG: u8 = 8;
pub const MAX_WORKERS: usize = 8;
pub const MAX_TASKS: usize = 16;
/// A statement that writes in a loop is stopped at no more than this many points.
pub const MAX_STOP_POINTS: usize = 8;
/// For programs, unless `--depth` is given: how many schedules with two or three deviations are played.
const DEEPER_SCHEDULES: u32 = 200;

// The bound as the user asked for it. Defaults differ between SQL and programs, so none is filled in here.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Bound")]
pub struct BoundFlags {
    /// [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MAX_WORKERS as i64))]
    workers: Option<u8>,

    /// Claim attempts by each worker; SQL only [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    claims: Option<u8>,

    /// Jobs that are in the queue from the start [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=32))]
    jobs: Option<u8>,

    /// Also search with this many producers, who each submit a job at any moment [default: 3; for programs 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=8))]
    producers: Option<u8>,

    /// With producers or programs: how often an actor in the middle of something must wait for
    /// another [default: 2]
    #[arg(long, value_name = "N")]
    interruptions: Option<u8>,

    /// Runs of each task [default: 2]
    #[arg(long, value_name = "N")]
    task_runs: Option<u8>,

    /// Moves of the clock past a deadline; for programs, stalls that outlast a lease [default: 2]
    #[arg(long, value_name = "N")]
    expiries: Option<u8>,

    /// SQL only [default: 1]
    #[arg(long, value_name = "N")]
    reaper_passes: Option<u8>,

    /// SQL only [default: 1]
    #[arg(long, value_name = "N")]
    renewals: Option<u8>,

    /// Faults of all kinds together [default: 2, of which 1 in the search of every order]
    #[arg(long, value_name = "N")]
    faults: Option<u8>,

    /// Leave out these kinds of fault: kill, stop, fail, drop-ack, disconnect, crash-db, namesake,
    /// skew, poison
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    without: Vec<FaultKind>,

    /// Try lost connections in every order, even if the design's `without` header leaves them out
    #[arg(long)]
    disconnects: bool,

    /// Stops inside a statement: before one of its writes, or before its commit [default: 1]
    #[arg(long, value_name = "N")]
    stops: Option<u8>,

    /// The most deviations that a costly schedule may combine [default: 3; for programs 1]
    ///
    /// For programs every schedule is costly; without this flag, they also get the 200 most promising with
    /// two or three. In SQL the costly ones have a stop inside a statement, or a rare move of the clock.
    #[arg(long, value_name = "N")]
    depth: Option<u8>,
}

/// The bound as it is searched. A limit is zero if the design has nothing that could use it. Fields without
/// a comment mean the same as the flags in `BoundFlags`.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Bound {
    pub workers: u8,
    pub claims: u8,
    pub jobs: u8,
    pub producers: u8,
    pub interruptions: u8,
    pub task_runs: u8,
    pub expiries: u8,
    pub reaper_passes: u8,
    pub renewals: u8,
    pub faults: u8,
    pub without: FaultKinds,
    /// Lost connections are tried, at least in the wide search.
    pub disconnects: bool,
    pub stops: u8,
    pub depth: u8,
    /// For programs: how many schedules with more than `depth` deviations are played.
    #[serde(skip)]
    pub deeper_schedules: u32,
    /// For programs: the most deviations that any schedule may have, those beyond `depth` included.
    #[serde(skip)]
    pub deepest: u8,
    /// For SQL: the limit on faults in the search of every order. `faults` is the limit in the wide search.
    #[serde(skip)]
    pub faults_in_every_order: u8,
    /// For SQL: lost connections are tried in the search of every order, and not only in the wide search.
    #[serde(skip)]
    pub disconnects_in_every_order: bool,
    /// The server is the lab's private one, so the lab may crash it.
    #[serde(skip)]
    pub can_crash: bool,
    /// For SQL: the user named no limit, so the search may leave out the most unusual schedules if there
    /// are too many. See `is_enough` in `sql/backend.rs`.
    #[serde(skip)]
    pub has_weight_limit: bool,
    /// For SQL: a player is waiting for a challenge to be judged, so a very slow search may end one weight
    /// sooner.
    #[serde(skip)]
    pub is_for_challenge: bool,
}

impl FromStr for BoundFlags {
    type Err = clap::Error;

    fn from_str(flags: &str) -> Result<Self, clap::Error> {
        // These settings must stay off `BoundFlags`, or `explore` would inherit them and lose `--help`.
        #[derive(Parser)]
        #[command(no_binary_name = true, disable_help_flag = true)]
        struct Alone {
            #[command(flatten)]
            bound: BoundFlags,
        }

        Alone::try_parse_from(flags.split_whitespace()).map(|alone| alone.bound)
    }
}

impl BoundFlags {
    fn with_defaults(&self, design: &Design) -> Bound {
        let is_overruled = |kind: &FaultKind| *kind == FaultKind::Disconnect && self.disconnects;
        let in_header = design.without.iter().filter(|kind| !is_overruled(kind));
        let without: FaultKinds = in_header.chain(self.without.iter().copied()).collect();

        Bound {
            workers: self.workers.unwrap_or(2),
            claims: self.claims.unwrap_or(2),
            jobs: self.jobs.unwrap_or(1),
            producers: self.producers.unwrap_or(2),
            interruptions: self.interruptions.unwrap_or(2),
            task_runs: self.task_runs.unwrap_or(2),
            expiries: self.expiries.unwrap_or(2),
            reaper_passes: self.reaper_passes.unwrap_or(1),
            renewals: self.renewals.unwrap_or(1),
            faults: self.faults.unwrap_or(2),
            disconnects: !without.contains(FaultKind::Disconnect),
            without,
            stops: self.stops.unwrap_or(1),
            depth: self.depth.unwrap_or(3),
            faults_in_every_order: self.faults.unwrap_or(1),
            disconnects_in_every_order: self.disconnects,
            can_crash: false,
            has_weight_limit: false,
            is_for_challenge: false,
            deeper_schedules: 0,
            deepest: self.depth.unwrap_or(3),
        }
    }

    fn names_a_limit(&self) -> bool {
        let limits = [
            self.workers,
            self.claims,
            self.jobs,
            self.producers,
            self.interruptions,
            self.task_runs,
            self.expiries,
            self.reaper_passes,
            self.renewals,
            self.faults,
            self.stops,
            self.depth,
        ];
        self.disconnects || limits.iter().any(Option::is_some)
    }

    /// The bound for a design's own SQL. The limits on reaper passes and task runs are raised so that every
    /// copy of the reaper or of a task gets a turn.
    pub fn for_sql(&self, design: &Design, target: &Target) -> Bound {
        let asked = self.with_defaults(design);
        let max_copies = design.tasks().map(|task| design.copies(task)).max();

        Bound {
            expiries: zero_unless(design.may_read_clock(), asked.expiries),
            workers: zero_unless(design.has_queue(), asked.workers),
            jobs: zero_unless(design.has(Op::Enqueue), asked.jobs),
            producers: zero_unless(design.has(Op::Enqueue), self.producers.unwrap_or(3)),
            renewals: zero_unless(
                design.has(Op::Renew) || design.has(Op::Beat),
                asked.renewals,
            ),
            reaper_passes: zero_unless(design.has(Op::Reap), asked.reaper_passes)
                .saturating_mul(design.copies(Op::Reap)),
            task_runs: zero_unless(
                asked.task_runs > 0,
                max_copies.map_or(0, |copies| copies.max(asked.task_runs)),
            ),
            has_weight_limit: !self.names_a_limit(),
            can_crash: target.database_url.is_none(),
            ..asked
        }
    }

    pub fn for_programs(&self, design: &Design, programs: &Programs) -> Result<Bound> {
        let own_business = [
            ("--claims", self.claims, "polls as often as it likes"),
            (
                "--renewals",
                self.renewals,
                "renews its lease as often as it likes",
            ),
            (
                "--reaper-passes",
                self.reaper_passes,
                "gets a pass of the reaper whenever a job needs one",
            ),
        ];
        if let Some((flag, _, why)) = own_business.iter().find(|(_, value, _)| value.is_some()) {
            return Err(Error::input(format!(
                "{flag} does not apply with --worker: a program {why}"
            )));
        }

        let asked = self.with_defaults(design);
        let has_tasks = design.tasks().next().is_some() || !programs.tasks.is_empty();
        Ok(Bound {
            task_runs: zero_unless(has_tasks, asked.task_runs),
            depth: self.depth.unwrap_or(1),
            deeper_schedules: self.depth.map_or(DEEPER_SCHEDULES, |_| 0),
            can_crash: true,
            ..asked
        })
    }
}

/// How many workers the poison job kills. Any number up to 50 in the SQL could be a limit on attempts, so
/// this is more than all of those, and at least 11.
pub fn poison_kills(design: &Design) -> u32 {
    let numbers = design
        .reach()
        .words
        .iter()
        .filter_map(|word| word.parse().ok());
    numbers.filter(|number| *number <= 50).fold(10, u32::max) + 1
}

fn zero_unless(has: bool, limit: u8) -> u8 {
    if has { limit } else { 0 }
}

impl Bound {
    /// The limit on the deviations of a schedule in the wide search of SQL. It leaves room for every
    /// allowed interruption and one other event.
    pub fn wide_depth(&self) -> u32 {
        u32::from(self.interruptions) + 1
    }

    pub fn has_backlog(&self) -> bool {
        self.producers > 0 && self.workers > 0 && self.expiries > 0
    }

    pub fn tries(&self, kind: FaultKind) -> bool {
        self.faults > 0
            && !self.without.contains(kind)
            && (kind != FaultKind::CrashDb || self.can_crash)
    }

    /// Whether the search of every order may use this script line. If not, the line moves its schedule to
    /// the wide search.
    pub fn has_in_every_order(&self, command: &Command) -> bool {
        match command {
            Command::Fault(Fault::On(_, ActorFault::Disconnect)) => self.disconnects_in_every_order,
            Command::Fault(Fault::CrashDb | Fault::On(_, ActorFault::Stop)) => false,
            _ => true,
        }
    }

    /// Whether a script line is free of the kinds of fault that are left out.
    pub fn allows(&self, command: &Command) -> bool {
        self.tries(match command {
            Command::Fault(Fault::CrashDb) => FaultKind::CrashDb,
            Command::Fault(Fault::On(_, fault)) => match fault {
                ActorFault::Kill => FaultKind::Kill,
                ActorFault::Restart if self.tries(FaultKind::Kill) => FaultKind::Namesake,
                ActorFault::Restart => return false,
                ActorFault::Stop => FaultKind::Stop,
                ActorFault::Fail => FaultKind::Fail,
                ActorFault::DropAck => FaultKind::DropAck,
                ActorFault::Disconnect => FaultKind::Disconnect,
                ActorFault::Skew(_) => FaultKind::Skew,
                _ => return true,
            },
            Command::Spawn(spawn) if spawn.name.is_some() => FaultKind::Namesake,
            Command::Enqueue(jobs) if jobs.poison || jobs.kills > 0 => FaultKind::Poison,
            _ => return true,
        })
    }
}
