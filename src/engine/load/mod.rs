//! `leaselab load`: workers that run concurrently on the real clock, with no scheduler. It measures what a
//! design costs, and audits whether its guarantees hold.
//!
//! Call [`run`] with an installed `Lab` and a [`Plan`]. It returns a [`Report`]. The tables are not read
//! after each commit, so the audit goes by the workers' replies and by the final rows.
//!
//! | Files | Subject |
//! | --- | --- |
//! | `plan`, `shared` | The input and the report, and the state that all tasks share |
//! | `producer` | Fills the queue before the clock starts |
//! | `worker`, `heartbeat`, `reaper` | The tasks that send the design's SQL |
//! | `supervisor`, `rules` | Watch the run, sample the invariants, and decide when it is over |
//! | `scan` | Reads the final rows |
//!
//! To add a fault on a worker, list it in `FAULTS` and apply it in `inject`, both in `worker.rs`.

mod heartbeat;
mod plan;
mod producer;
mod reaper;
mod rules;
mod scan;
mod shared;
mod supervisor;
mod worker;

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use indicatif::ProgressBar;
use plan::MAX_AWAITED_LEASE;
pub use plan::{Plan, Report};
use rules::RuleWatch;
use shared::SharedState;
use supervisor::Supervisor;
use tracing::Instrument;
use worker::LoadWorker;

use crate::format::trace::{EventKind, Recorder};
use crate::model::ActorName;
use crate::model::value::Timestamp;
use crate::postgres::Lab;
use crate::util::error::Result;

pub async fn run(
    mut lab: Lab,
    plan: &Plan,
    mut recorder: Option<&mut Recorder>,
    progress: &ProgressBar,
) -> Result<Report> {
    let settings = &plan.scenario.settings;
    let params = plan.scenario.params();
    let shared = SharedState::new(&lab, plan, recorder.is_some());

    // Setup is done before the clock starts, so that it is not measured.
    let mut rules = RuleWatch::start(&lab).await?;
    let mut workers = Vec::new();
    for number in 0..plan.workers {
        workers.push(LoadWorker::start(&shared, number, &params, settings).await?);
    }
    producer::enqueue(&shared, &params, settings.jobs, progress).await?;
    lab.snapshotter.vacuum(true).await?;

    shared.began.set(Instant::now());
    let origin = Timestamp::now();
    let mut workers: FuturesUnordered<_> = (0..)
        .zip(workers)
        .map(|(number, worker)| {
            let span = tracing::debug_span!("actor", name = %ActorName::nth(number));
            worker.run().instrument(span)
        })
        .collect();
    let heartbeats = (0..plan.workers).map(|worker| heartbeat::run(&shared, worker, &params));
    let supervisor = Supervisor::new(&shared, &mut lab, &mut rules, plan, progress);
    let crashes = tokio::select! {
        Some(Err(error)) = workers.next() => return Err(error),
        Err(error) = try_join_all(heartbeats) => return Err(error),
        Err(error) = reaper::run(&shared, &params) => return Err(error),
        crashes = supervisor.run(recorder.as_deref_mut()) => crashes?,
    };
    drop(workers);

    progress.set_message("auditing");
    let is_end = waits_out_leases(plan) || lab.observer.count_open().await? == 0;
    rules.finish(&shared, &lab, is_end).await?;
    scan::final_state(&shared, &mut lab, origin, recorder.as_deref_mut()).await?;

    let report = report(&shared, plan, rules, crashes);
    shared.emit(|| EventKind::RunFinished {
        broken: report.verdict.broken.clone(),
    });
    shared.flush(recorder)?;

    Ok(report)
}

fn waits_out_leases(plan: &Plan) -> bool {
    plan.scenario.lease() <= MAX_AWAITED_LEASE
}

fn report(shared: &SharedState, plan: &Plan, rules: RuleWatch, crashes: u32) -> Report {
    let audit = shared.audit.take();
    let reclaims = audit.reclaims;
    let mut verdict = audit.verdict(plan.scenario.settings.jobs, waits_out_leases(plan));
    let false_rules = rules.judge(&shared.design, &mut verdict);

    // `stays_ended` needs each job's state after every commit, and only the last is read.
    verdict.unknown.extend(&shared.design.promises);

    let mut tally = shared.tally.take();
    tally.latencies_us.sort_unstable();

    Report {
        verdict,
        false_rules,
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
