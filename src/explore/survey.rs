//! Plain runs before the search: does the design work at all, and when can a job be reclaimed?

use super::plan::{Plan, Reclaim};
use super::runner::Runner;
use super::{due, shrink, story};
use crate::engine::sim::{Playable, Summary};
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind};
use crate::model::{ActorName, Guarantees, Millis, Op};
use crate::postgres::Lab;
use crate::util::error::Result;

pub struct Survey {
    /// How many jobs the queue took at the start.
    pub jobs: usize,
    pub reclaim: Reclaim,
    pub unhappy_path: Option<UnhappyPath>,
}

/// One healthy worker, with no faults, did not get on.
pub struct UnhappyPath {
    pub reason: Unhappiness,
    /// What it did.
    pub sentences: Vec<String>,
    pub broken: Guarantees,
}

#[derive(Debug, Clone, Copy)]
pub enum Unhappiness {
    NeverCompletes,
    /// Its claim gave it a lease that had ended this long before.
    LeaseAlreadyOver(Millis),
}

impl UnhappyPath {
    /// Nothing if the lone worker's run went well.
    pub fn of(summary: &Summary, events: &[Event]) -> Option<Self> {
        Some(Self {
            reason: unhappiness(summary, events)?,
            sentences: story::sentences(events),
            broken: summary.broken.clone(),
        })
    }
}

pub fn lone_worker(plan: &Plan) -> Vec<Command> {
    [plan.opening(), vec![Command::spawn(&ActorName::nth(0))]].concat()
}

pub async fn survey(mut runner: Runner) -> Result<(Lab, Survey)> {
    runner.rewind();
    runner.sim.run_quietly(&runner.plan.opening()).await?;
    let jobs = runner.sim.queued_jobs().len();

    if runner.plan.workers.is_empty() {
        let survey = Survey {
            jobs,
            reclaim: Reclaim::OnTime,
            unhappy_path: None,
        };
        return Ok((runner.sim.into_lab().await?, survey));
    }
    let reclaim = reclaim(&mut runner).await?;

    let lab = runner.sim.into_lab().await?;
    let (lab, summary, events) =
        shrink::fresh_run(lab, &runner.plan, &lone_worker(&runner.plan)).await?;
    let unhappy_path = UnhappyPath::of(&summary, &events);

    Ok((
        lab,
        Survey {
            jobs,
            reclaim,
            unhappy_path,
        },
    ))
}

fn unhappiness(summary: &Summary, events: &[Event]) -> Option<Unhappiness> {
    for event in events {
        if let EventKind::LeaseAcquired(lease) = &event.kind
            && let Some(expires) = lease.expires_ms.filter(|expires| *expires <= event.t)
        {
            return Some(Unhappiness::LeaseAlreadyOver(event.t - expires));
        }
    }

    let completes = summary.succeeded > 0 && summary.counts.effects > 0;
    (!completes).then_some(Unhappiness::NeverCompletes)
}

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

    // Twice the delay that worked, since a threshold that is rounded varies with the time of the claim.
    let late = due::ladder()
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
