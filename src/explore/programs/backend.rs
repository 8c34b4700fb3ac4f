//! The search of real programs as a `Backend` of the main loop.
//!
//! A node is a whole `Schedule`. Expanding it means playing it, and `expand` then derives its children from
//! the run's log. The baseline must come first: it watches a healthy run, from which the programs'
//! statements get their names, and measures how long a stall must last.
//!
//! A schedule that the programs do not follow is counted as `unrepeated`, which prevents a pass. The two
//! exceptions, both in `outcome`, are schedules that were only a guess.

use crate::explore::cell::StatementId;
use crate::explore::story::on_one_line;
use crate::explore::tried::Statement;
use crate::format::scenario::Scenario;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use super::order::Queued;
use super::plan::{Plan, enqueue};
use super::runner::{self, Attempt, Played, Start};
use super::schedule::{Purpose, Schedule};
use super::{deviations, last_attempt, late_stall, own_timeout, reversals, setups, shrink};
use crate::check::{self, Finding};
use crate::engine::proxied;
use crate::explore::backend::{Backend, Expansion, Outcome, Rank, Task};
use crate::explore::baseline::{Baseline, FailedBaseline};
use crate::explore::options::Options;
use crate::explore::path::Path;
use crate::explore::report::{Listener, Report, Restoring};
use crate::explore::search::search;
use crate::explore::tally::Tally;
use crate::format::design::{Design, Mode};
use crate::format::scenario::{ActorFault, Command, Point};
use crate::format::trace::{Event, EventKind};
use crate::model::{ActorName, Guarantee, Guarantees};
use crate::postgres::{Host, Lab, Target};
use crate::util::error::Result;
use crate::util::signals;

/// The deeper schedules are chosen this many at a time, so that what they show can guide the next choice.
const DEEPER_AT_ONCE: usize = 16;
/// A schedule normally notices the time limit by itself, but cannot while a program never pauses. This long
/// after the limit, its thread is stopped.
const OVERTIME: Duration = Duration::from_secs(1);

pub fn explore(
    design: &Arc<Design>,
    options: Options,
    target: &Target,
    listener: &mut impl Listener,
) -> Result<Report> {
    let plan = Plan::new(design, options, &target.programs);
    let mut report = Report::default();

    search(&plan, target, listener, Instant::now(), &mut report)?;
    Ok(report)
}

impl Backend for Plan {
    type Node = Schedule;
    type Runner = Lab;
    type Visited = Queued;

    const BATCH_SIZE: usize = 32;
    const NODES_TO_DEFER: u64 = 32;
    const HAS_WALKS: bool = false;

    fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    fn statement(&self, id: StatementId) -> Statement {
        let known = self
            .statements
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let (index, sent) = known
            .iter()
            .enumerate()
            .find(|(_, sent)| StatementId::Shape(sent.shape) == id)
            .expect("a cell's statement has been sent");
        Statement {
            text: on_one_line(&sent.text),
            source: match sent.is_call() {
                true => self.sources().find_request(&sent.text),
                false => self.sources().find_in_own_files(&sent.text),
            },
            order: (usize::from(!sent.is_by_worker()), index),
        }
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn start(&self, target: &Target) -> Result<Lab> {
        signals::stop_thread_at(self.deadline + OVERTIME);
        let host = Rc::new(Host::start(target, Mode::Programs).await?);
        Lab::install(host, &self.scenario).await
    }

    async fn perform(
        &self,
        lab: Lab,
        task: &Task<Schedule>,
        deadline: Option<Instant>,
    ) -> Result<(Lab, Outcome<Schedule>)> {
        Ok(match task {
            Task::Baseline => {
                let (lab, baseline) = baseline(lab, self).await?;
                (lab, Outcome::Baseline(baseline))
            }
            Task::Expand(schedule) => play(lab, self, schedule, deadline).await?,
            Task::Confirm(path, finding) => {
                let (lab, found) = shrink::confirm(lab, self, path.commands(), finding).await?;
                (lab, Outcome::Confirmation(found.map(Box::new)))
            }
            Task::Walk(_) => unreachable!("programs have no walks"),
        })
    }

    fn roots(&self) -> Vec<Schedule> {
        setups::all(self)
    }

    fn admit(
        &self,
        queued: &mut Queued,
        schedule: &mut Schedule,
        tally: &mut Tally,
    ) -> Option<Rank> {
        let rank = queued.admit(schedule, &self.options.bound)?;
        tally.races.seen += u64::from(is_reversal(schedule));
        Some(rank)
    }

    fn reserve(&self, queued: &mut Queued) -> Vec<(Rank, Schedule)> {
        queued.next_deeper(DEEPER_AT_ONCE, &self.options.bound)
    }

    fn describe(&self, report: &mut Report) {
        report.restoring = Restoring::Replay;
        report.longest_stall = self.long_stall();
        report.covered_depth = report
            .covered_depth
            .min(Some(self.options.bound.depth.into()));
    }
}

async fn baseline(lab: Lab, plan: &Plan) -> Result<(Lab, Baseline)> {
    let (mut lab, healthy) = proxied::watch_healthy_run(lab, &plan.scenario).await?;
    let baseline = Baseline {
        jobs: plan.options.bound.jobs.into(),
        script: vec![enqueue(1), Command::spawn(&ActorName::nth(0))],
        failed_baseline: FailedBaseline::of(&healthy.summary, &healthy.events),
    };
    _ = plan.healthy.set(healthy);

    if baseline.failed_baseline.is_none() {
        lab = measure_takeover(lab, plan, &baseline.script).await?;
    }
    Ok((lab, baseline))
}

/// Sets the length of a long stall, by killing a worker in its job and timing how long another takes to end
/// that job. The lease alone would not do, because a library may look for lost jobs long after it ends.
async fn measure_takeover(lab: Lab, plan: &Plan, opening: &[Command]) -> Result<Lab> {
    let (first, second) = (ActorName::nth(0), ActorName::nth(1));
    let death = [
        Command::Until(first.clone(), Point::Work),
        Command::fault(&first, ActorFault::Kill),
        Command::spawn(&second),
    ];
    let (lab, events) =
        runner::play_script(lab, plan, &[opening, &death].concat(), Start::Copied).await?;

    let is_change = |event: &&Event| matches!(&event.kind, EventKind::JobChanged(change) if change.state.has_ended());
    if let Some(end) = events.iter().flatten().find(is_change) {
        _ = plan.long_stall.set(end.t * 2 + plan.scenario.lease());
    }
    Ok(lab)
}

/// Plays a schedule. If it has a stall, the simplest reversal of that stall is played straight away, and
/// its breaks are reported first. See `Priority::mark_played_if_simplest_race`.
async fn play(
    lab: Lab,
    plan: &Plan,
    schedule: &Schedule,
    deadline: Option<Instant>,
) -> Result<(Lab, Outcome<Schedule>)> {
    let (mut lab, attempt) = runner::play_with_retries(lab, plan, schedule, deadline).await?;
    let Some(mut expansion) = outcome(plan, schedule, attempt) else {
        return Ok((lab, Outcome::CutShort));
    };

    let is_first_run = !is_reversal(schedule) && !is_deeper(plan, schedule);
    let mut children = expansion.children.iter_mut().filter(|_| is_first_run);
    let race = children.find_map(|child| {
        child
            .priority
            .mark_played_if_simplest_race()
            .then(|| child.clone())
    });
    if let Some(race) = race {
        let attempt;
        (lab, attempt) = runner::play_with_retries(lab, plan, &race, deadline).await?;
        let Some(more) = outcome(plan, &race, attempt) else {
            return Ok((lab, Outcome::CutShort));
        };
        expansion.breaks.splice(..0, more.breaks);
        expansion.children.extend(more.children);
        expansion.played.extend(more.played);
        expansion.tally.add(more.tally);
        expansion.tally.races.seen += 1;
    }
    Ok((lab, Outcome::Expansion(expansion.into())))
}

fn is_deeper(plan: &Plan, schedule: &Schedule) -> bool {
    schedule.used.deviations() > plan.options.bound.depth
}

fn is_reversal(schedule: &Schedule) -> bool {
    matches!(schedule.purpose, Purpose::Reversal(_))
}

/// The expansion that an attempt amounts to, or `None` if the time ran out.
fn outcome(plan: &Plan, schedule: &Schedule, attempt: Attempt) -> Option<Expansion<Schedule>> {
    let mut expansion = Expansion {
        children: Vec::new(),
        breaks: Vec::new(),
        played: Vec::new(),
        tally: Tally::default(),
    };
    let races = u64::from(is_reversal(schedule));

    match attempt {
        Attempt::OutOfTime => return None,
        Attempt::Played(played) => {
            expansion = expand(plan, &played);
            expansion.tally.races.reversed = races;
        }
        Attempt::Unrepeated(..) if matches!(schedule.purpose, Purpose::LateStall) => {}
        Attempt::Unrepeated(step, why) => match last_attempt::after_counting(schedule, step) {
            Some(children) => expansion.children = children,
            None => {
                expansion.tally.races.not_reproduced = races;
                expansion.tally.unrepeated = 1;
                expansion.tally.why_unrepeated = Some(why);
            }
        },
    }
    // Most schedules beyond the depth are never played, so a race there counts as seen only once its
    // reversal has been tried.
    if is_deeper(plan, schedule) {
        expansion.tally.races.seen = races;
        expansion.tally.deeper_schedules = 1;
    }
    Some(expansion)
}

fn expand(plan: &Plan, played: &Played) -> Expansion<Schedule> {
    let Played { run, events, .. } = played;
    let branches = deviations::branches(plan, run);

    let mut children = reversals::of(plan, run);
    children.extend(late_stall::instead_of(run, events));
    let tally = tally(played);
    if tally.reached.reclaims > 0 && tally.reached.stale_attempts == 0 {
        children.extend(own_timeout::suspension_instead_of(run));
    }
    children.extend(branches.iter().flat_map(|branch| branch.deviations()));
    if matches!(run.schedule.purpose, Purpose::FirstSetup) {
        children.extend(last_attempt::first_schedules(&branches));
    }

    let broken: Guarantees = events.iter().filter_map(check::broken_by).collect();
    let findings = broken
        .into_iter()
        .flat_map(|guarantee| Finding::each(events, guarantee));
    let mut path = Path::default().then(run.script.clone());
    (path.cell, path.deviations) = (run.schedule.cell, run.schedule.used.deviations().into());
    plan.note_statements(&run.log);
    Expansion {
        children,
        breaks: findings
            .map(|(_, finding)| (path.clone(), finding))
            .collect(),
        played: vec![path],
        tally,
    }
}

fn tally(played: &Played) -> Tally {
    let mut tally = Tally::default();
    let count = |is_counted: fn(&Event) -> bool| {
        played
            .events
            .iter()
            .filter(|event| is_counted(event))
            .count() as u64
    };

    tally.reached.stale_attempts = count(|event| {
        matches!(event.kind, EventKind::StaleWriteBlocked(_))
            || check::broken_by(event) == Some(Guarantee::NoStaleWrite)
    });
    tally.abandoned = count(|event| event.kind == EventKind::DrainAbandoned);
    tally.end_states.insert(played.end_state);
    tally.count_events(&played.events);
    tally.note_verdict(&played.checker);
    tally.count_schedule(tally.reached.lock_waits > 0);
    tally
}
