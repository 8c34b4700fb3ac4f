//! The trial runs before a search of SQL. They answer two questions.
//!
//! Can one healthy worker complete a job? If not, nothing is searched. And when can a second worker take
//! over the job of one that has gone silent? That time is stored in `Plan::reclaim`, so that `clock.rs` can
//! move the clock there even if it is not the end of the lease.

use super::runner::Runner;
use super::{due, shrink};
use crate::engine::script::Playable;
use crate::explore::baseline::{Baseline, FailedBaseline};
use crate::explore::report::Reclaim;
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::Lab;
use crate::util::error::Result;

pub async fn baseline(mut runner: Runner) -> Result<(Lab, Baseline)> {
    let plan = runner.plan.clone();
    runner.rewind();
    runner.sim.run_quietly(&plan.opening()).await?;
    let mut baseline = Baseline {
        jobs: runner.sim.queued_jobs().len(),
        script: [plan.opening(), vec![Command::spawn(&ActorName::nth(0))]].concat(),
        failed_baseline: None,
    };
    if plan.workers.is_empty() {
        return Ok((runner.sim.into_lab().await?, baseline));
    }
    _ = plan.reclaim.set(reclaim(&mut runner).await?);

    let lab = runner.sim.into_lab().await?;
    let (lab, summary, events) = shrink::fresh_run(lab, &plan, &baseline.script).await?;
    baseline.failed_baseline = FailedBaseline::of(&summary, &events);
    Ok((lab, baseline))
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
