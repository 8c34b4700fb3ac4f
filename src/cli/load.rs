//! `leaselab load`

use std::rc::Rc;

use serde_json::json;

use super::args::{Cli, LoadArgs};
use super::exit::Exit;
use super::output::Output;
use crate::design::{Design, Mode};
use crate::error::Result;
use crate::load::{self, Plan, Report};
use crate::model::{Guarantee, Guarantees, Millis};
use crate::postgres::{Host, Target};
use crate::scenario::{Scenario, Settings};
use crate::trace::Recorder;
use crate::trace::narrate::Tone;
use crate::{builtin, signals, sim, text};

pub fn run(cli: &Cli, args: &LoadArgs, target: &Target, out: &Output) -> Result<Exit> {
    let design = cli
        .one_design()?
        .map_or_else(|| Design::open(builtin::DEFAULT_DESIGN), Ok)?;
    let lease = args.lease.unwrap_or(
        args.work * 2
            + if args.chaos {
                Millis(200)
            } else {
                Millis::secs(10)
            },
    );
    let settings = Settings {
        jobs: args.jobs,
        work: args.work,
        lease,
        seed: args.seed,
        ..Settings::default()
    };
    let plan = Plan {
        scenario: Scenario::new("load", design.clone(), settings, Vec::new()),
        workers: args.workers.into(),
        chaos: args.chaos,
    };
    let report = signals::block_on(signals::or_interrupted(async {
        let host = Rc::new(Host::start(target, Mode::Free).await?);
        let lab = plan.scenario.install(host).await?;
        let mut recorder = cli
            .trace
            .as_deref()
            .map(|path| Recorder::create(Some(path), "load"))
            .transpose()?;
        recorder
            .iter_mut()
            .try_for_each(|recorder| recorder.record(&[sim::header(&plan.scenario, &lab)]))?;
        let (jobs, workers, chaos) = (
            text::count(args.jobs, "job"),
            text::count(args.workers, "worker"),
            if args.chaos { ", chaos" } else { "" },
        );
        let (name, lease, version) = (&design.name, plan.scenario.lease(), lab.host.version());
        out.toned(
            Tone::Caption,
            format_args!(
                "{jobs}, {workers}{chaos}  (design {name}, lease {lease}, PostgreSQL {version})\n"
            ),
        )?;
        let report = load::run(
            lab,
            &plan,
            recorder.as_mut(),
            &out.progress(args.jobs.into()),
        )
        .await?;
        recorder
            .iter()
            .try_for_each(Recorder::flush)
            .map(|()| report)
    }))?;

    let Report {
        verdict,
        elapsed,
        reclaims,
        blocked,
        faults,
        crashes,
        ..
    } = &report;
    let jobs_per_s = if elapsed.is_zero() {
        0.0
    } else {
        verdict.succeeded as f64 / elapsed.as_secs_f64()
    };
    let unfinished = u64::from(args.jobs).saturating_sub(verdict.succeeded + verdict.failed);
    let [p50, p99] =
        [report.latency_p50, report.latency_p99].map(|latency| latency.as_secs_f64() * 1000.0);
    out.object(&json!({
        "broken": verdict.broken,
        "unknown": verdict.unknown,
        "allowed": &verdict.broken & &design.allows,
        "jobs_per_s": jobs_per_s,
        "seconds": elapsed.as_secs_f64(),
        "latency_p50_ms": p50,
        "latency_p99_ms": p99,
        "succeeded": verdict.succeeded,
        "failed": verdict.failed,
        "unfinished": unfinished,
        "reclaims": reclaims,
        "faults": faults,
        "crashes": crashes,
        "stale_writes_blocked": blocked,
        "trace": cli.trace.as_ref().map(|path| path.to_string_lossy()),
    }))?;
    out.line(format_args!(
        "  {jobs_per_s:.0} jobs/s: {} succeeded and {} failed in {:.2} s",
        verdict.succeeded,
        verdict.failed,
        elapsed.as_secs_f64()
    ))?;
    if unfinished > 0 {
        let is_excused = verdict.unknown.contains(&Guarantee::Progress);
        let why = is_excused.then(|| {
            format!(
                "; a lease of {} is too long to wait out",
                plan.scenario.lease()
            )
        });
        let jobs = text::count(unfinished, "job");
        out.toned(
            Tone::Warning,
            format_args!("  {jobs} did not end{}", why.unwrap_or_default()),
        )?;
    }
    out.line(format_args!(
        "  claim to commit: p50 {p50:.2} ms, p99 {p99:.2} ms"
    ))?;
    let [faults, reclaims, blocked] = [
        (faults, "fault"),
        (reclaims, "reclaim"),
        (blocked, "stale write"),
    ]
    .map(|(n, noun)| text::count(n, noun));
    out.line(format_args!(
        "  {faults} ({crashes} of them crashes), {reclaims}, {blocked} blocked\n"
    ))?;
    out.verdict(&verdict.broken, &verdict.unknown, &design.allows)?;
    cli.trace
        .iter()
        .try_for_each(|path| out.line(format_args!("\nTrace: {}", path.display())))?;
    out.expectation(&verdict.broken, &Guarantees::new(), &design.allows)
        .map(Exit::unless)
}
