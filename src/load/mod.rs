//! Free-running workers on the real clock: what a design costs, and whether it holds with nothing in lockstep.

mod plan;
mod producer;
mod reaper;
mod scan;
mod shared;
mod supervisor;
mod worker;

use std::time::{Duration, Instant};

use futures_util::stream::{FuturesUnordered, StreamExt};
use indicatif::ProgressBar;
use plan::LONGEST_LEASE;
pub use plan::{Plan, Report};
use shared::SharedState;
use supervisor::Supervisor;
use worker::LoadWorker;

use crate::check::audit::Audit;
use crate::error::Result;
use crate::postgres::Lab;
use crate::trace::{EventKind, Recorder};
use crate::value::Timestamp;

pub async fn run(
    mut lab: Lab,
    plan: &Plan,
    mut recorder: Option<&mut Recorder>,
    progress: &ProgressBar,
) -> Result<Report> {
    let settings = &plan.scenario.settings;
    let params = plan.scenario.params();
    let shared = SharedState::new(&lab, plan, recorder.is_some());

    // All that is not to be measured comes before the clock starts.
    let mut workers = Vec::new();
    for number in 0..plan.workers {
        workers.push(LoadWorker::start(&shared, number, &params, settings).await?);
    }
    producer::enqueue(&shared, &params, settings.jobs, progress).await?;
    lab.snapshotter.vacuum(true).await?;

    shared.began.set(Instant::now());
    let origin = Timestamp::now();
    let mut workers: FuturesUnordered<_> = workers.into_iter().map(LoadWorker::run).collect();
    let supervisor = Supervisor::new(&shared, &mut lab, plan, progress);
    let crashes = tokio::select! {
        Some(Err(error)) = workers.next() => return Err(error),
        Err(error) = reaper::run(&shared, &params) => return Err(error),
        crashes = supervisor.run(recorder.as_deref_mut()) => crashes?,
    };
    drop(workers);

    progress.set_message("auditing");
    scan::final_state(&shared, &mut lab, origin, recorder.as_deref_mut()).await?;

    let report = report(&shared, plan, crashes);
    shared.emit(|| EventKind::RunFinished {
        broken: report.verdict.broken.clone(),
    });
    shared.flush(recorder)?;

    Ok(report)
}

fn report(shared: &SharedState, plan: &Plan, crashes: u32) -> Report {
    let audit = shared.audit.replace(Audit::new(0, None));
    let reclaims = audit.reclaims;
    let has_drained = plan.scenario.lease() <= LONGEST_LEASE;
    let verdict = audit.verdict(plan.scenario.settings.jobs, has_drained);

    let mut tally = shared.tally.take();
    tally.latencies_us.sort_unstable();

    Report {
        verdict,
        elapsed: tally.last_commit,
        latency_p50: percentile(&tally.latencies_us, 50),
        latency_p99: percentile(&tally.latencies_us, 99),
        reclaims,
        blocked: tally.blocked,
        faults: tally.faults,
        crashes,
    }
}

fn percentile(sorted_us: &[u32], percent: usize) -> Duration {
    let index = sorted_us.len() * percent / 100;
    let micros = sorted_us.get(index).copied().unwrap_or(0);

    Duration::from_micros(micros.into())
}
