//! Real programs as a back end of the search.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::chance::{self, Ending, Run};
use super::plan::{Plan, enqueue};
use super::runner::{self, Played, Start};
use super::schedule::Schedule;
use super::{shrink, worlds};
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
use crate::util::digest::Digest;
use crate::util::error::Result;

/// Programs whose timers run in real time mostly sleep, so this many run at once on any machine.
const THREADS_FOR_REAL_TIMERS: usize = 16;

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
    /// The histories and the last deviations of the schedules so far.
    type Visited = HashSet<Digest>;

    const BATCH_SIZE: usize = 32;
    const NODES_TO_DEFER: u64 = 32;
    const HAS_WALKS: bool = false;

    fn design(&self) -> &Design {
        &self.scenario.design
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn threads(&self, target: &Target) -> usize {
        match self.healthy.get() {
            Some(healthy) if healthy.has_real_timers => THREADS_FOR_REAL_TIMERS,
            _ => target.parallel_runs(),
        }
    }

    async fn start(&self, target: &Target) -> Result<Lab> {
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
            Task::Expand(schedule) => {
                let (lab, runs, ending) =
                    chance::play(lab, self, schedule.clone(), deadline).await?;
                (lab, outcome(runs, ending))
            }
            Task::Confirm(path, finding) => {
                let (lab, found) = shrink::confirm(lab, self, path.commands(), finding).await?;
                (lab, Outcome::Confirmation(found.map(Box::new)))
            }
            Task::Walk(_) => unreachable!("programs have no walks"),
        })
    }

    fn roots(&self) -> Vec<Schedule> {
        worlds::all(self)
    }

    fn admit(
        &self,
        visited: &mut HashSet<Digest>,
        schedule: &mut Schedule,
        _: &mut Tally,
    ) -> Option<Rank> {
        let is_new = visited.insert(schedule.last_deviation);
        ((is_new || !schedule.must_be_new) && visited.insert(schedule.history))
            .then(|| schedule.rank())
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

/// A library may look for lost jobs long after their leases end, so the length of a stall is measured.
async fn measure_takeover(lab: Lab, plan: &Plan, opening: &[Command]) -> Result<Lab> {
    let (first, second) = (ActorName::nth(0), ActorName::nth(1));
    let death = [
        Command::Until(first.clone(), Point::Work),
        Command::fault(&first, ActorFault::Kill),
        Command::spawn(&second),
    ];
    let (lab, events) =
        runner::play_script(lab, plan, &[opening, &death].concat(), Start::Forked).await?;

    let is_change = |event: &&Event| matches!(&event.kind, EventKind::JobChanged(change) if change.state.has_ended());
    if let Some(end) = events.iter().flatten().find(is_change) {
        _ = plan.long_stall.set(end.t * 2 + plan.scenario.lease());
    }
    Ok(lab)
}

fn outcome(runs: Vec<Run>, ending: Ending) -> Outcome<Schedule> {
    let mut expansion = Expansion {
        children: Vec::new(),
        breaks: Vec::new(),
        tally: Tally::default(),
    };
    match ending {
        Ending::OutOfTime => return Outcome::CutShort,
        Ending::Covered => {}
        Ending::Unrepeated(why) => {
            expansion.tally.unrepeated = 1;
            expansion.tally.why_unrepeated = Some(why);
        }
    }

    for Run { played, children } in runs {
        expansion.tally.add(tally(&played));
        expansion.children.extend(children);

        let broken: Guarantees = played.events.iter().filter_map(check::broken_by).collect();
        let findings = broken
            .into_iter()
            .flat_map(|guarantee| Finding::each(&played.events, guarantee));
        let path = Path::default().then(played.script.clone());
        expansion
            .breaks
            .extend(findings.map(|(_, finding)| (path.clone(), finding)));
    }
    Outcome::Expansion(expansion)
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
    tally.count_events(&played.events);
    tally.note_verdict(&played.checker);
    tally.count_schedule(tally.reached.lock_waits > 0);
    tally
}
