//! Baseline runs before the search: does the design work at all, and when can a job be reclaimed?

use super::plan::{Plan, Reclaim};
use super::runner::Runner;
use super::{due, shrink, story};
use crate::engine::sim::{Playable, Summary};
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind};
use crate::model::{ActorName, Guarantees, Millis, Op};
use crate::postgres::Lab;
use crate::util::error::Result;

const OUTPUT_LINES: usize = 12;

pub struct Baseline {
    /// How many jobs the queue took at the start.
    pub jobs: usize,
    pub reclaim: Reclaim,
    pub failed_baseline: Option<FailedBaseline>,
}

/// A run in which one healthy worker, with no faults, failed to complete a job properly.
pub struct FailedBaseline {
    pub reason: BaselineFailure,
    /// The story of the run.
    pub sentences: Vec<String>,
    /// The last lines that a real worker printed.
    pub output: Vec<String>,
    pub broken: Guarantees,
}

#[derive(Debug, Clone, Copy)]
pub enum BaselineFailure {
    NeverCompletes,
    /// The claim gave a lease that had ended this long before.
    LeaseAlreadyOver(Millis),
}

impl FailedBaseline {
    /// Returns `None` if the single worker's run went well.
    pub fn of(summary: &Summary, events: &[Event]) -> Option<Self> {
        Some(Self {
            reason: baseline_failure(summary, events)?,
            sentences: story::sentences(events),
            output: last_output(events),
            broken: summary.broken.clone(),
        })
    }
}

fn last_output(events: &[Event]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for event in events {
        // A worker that fails again and again says the same each time.
        if let EventKind::WorkerOutput { text, .. } = &event.kind
            && !lines.contains(text)
        {
            lines.push(text.clone());
        }
    }
    lines.split_off(lines.len().saturating_sub(OUTPUT_LINES))
}

pub fn lone_worker(plan: &Plan) -> Vec<Command> {
    [plan.opening(), vec![Command::spawn(&ActorName::nth(0))]].concat()
}

pub async fn baseline(mut runner: Runner) -> Result<(Lab, Baseline)> {
    runner.rewind();
    runner.sim.run_quietly(&runner.plan.opening()).await?;
    let jobs = runner.sim.queued_jobs().len();

    if runner.plan.workers.is_empty() {
        let baseline = Baseline {
            jobs,
            reclaim: Reclaim::OnTime,
            failed_baseline: None,
        };
        return Ok((runner.sim.into_lab().await?, baseline));
    }
    let reclaim = reclaim(&mut runner).await?;

    let lab = runner.sim.into_lab().await?;
    let (lab, summary, events) =
        shrink::fresh_run(lab, &runner.plan, &lone_worker(&runner.plan)).await?;
    let failed_baseline = FailedBaseline::of(&summary, &events);

    Ok((
        lab,
        Baseline {
            jobs,
            reclaim,
            failed_baseline,
        },
    ))
}

fn baseline_failure(summary: &Summary, events: &[Event]) -> Option<BaselineFailure> {
    for event in events {
        if let EventKind::LeaseAcquired(lease) = &event.kind
            && let Some(expires) = lease.expires_ms.filter(|expires| *expires <= event.t)
        {
            return Some(BaselineFailure::LeaseAlreadyOver(event.t - expires));
        }
    }

    let completes = summary.succeeded > 0 && summary.counts.effects > 0;
    (!completes).then_some(BaselineFailure::NeverCompletes)
}

/// Lets one worker claim a job and go silent, and measures when a second can take the job.
async fn reclaim(runner: &mut Runner) -> Result<Reclaim> {
    let sim = &mut runner.sim;
    let workers = [ActorName::nth(0), ActorName::nth(1)];
    let [silent, rival] = &workers;
    sim.run_quietly(&[Command::spawn(silent), Command::spawn(rival)])
        .await?;

    let start = sim.checkpoint();
    let mut claim = due::until_due(sim, &start, &workers)
        .await?
        .unwrap_or_default();
    claim.push(Command::Advance(silent.clone(), None));
    sim.run_quietly(&claim).await?;

    let end = sim.end_of_all_leases().unwrap_or_default();
    let has_reaper = sim.scenario().design.has(Op::Reap);

    // `Late` holds twice the delay that worked, because a threshold that the SQL rounds varies with
    // the time of the claim.
    let late = due::probe_delays()
        .skip(1)
        .map(|grace| (grace, Reclaim::Late(grace * 2)));
    let in_time = [(Millis(-1), Reclaim::Early), (Millis::ONE, Reclaim::OnTime)];

    for (offset, reclaim) in in_time.into_iter().chain(late) {
        sim.run_quietly(&[Command::Jump((end + offset - sim.now()).max(Millis::ZERO))])
            .await?;
        if has_reaper {
            sim.run_quietly(&[Command::Advance(ActorName::REAPER, None)])
                .await?;
        }

        let here = sim.checkpoint();
        let mut attempt = due::until_due(sim, &here, &workers)
            .await?
            .unwrap_or_default();
        // The rival may first have other jobs to get through.
        attempt.extend(vec![
            Command::Advance(rival.clone(), None);
            2 * usize::from(runner.plan.bound.jobs) - 1
        ]);
        sim.take_events();
        sim.run_quietly(&attempt).await?;

        let is_reclaim = |event: &Event| matches!(&event.kind, EventKind::LeaseAcquired(lease) if lease.epoch.0 > 1);
        if sim.take_events().iter().any(is_reclaim) {
            return Ok(reclaim);
        }
    }

    Ok(Reclaim::Never)
}
