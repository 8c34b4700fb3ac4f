//! `leaselab load`: measures a design's throughput, with unscripted workers on the real clock.
//!
//! This file turns the flags into a `Plan`, has `engine::load` run it, and prints the speed and the
//! verdict. Unlike `run`, it writes a trace only if `--trace` is given.

use std::path::Path;
use std::rc::Rc;

use crate::engine::script::run_span;
use serde_json::json;
use tracing::Instrument;

use super::args::{Cli, LoadArgs};
use super::destination::{self, Destination};
use super::exit::Exit;
use super::output::Output;
use crate::engine::load::{self, Plan, Report};
use crate::engine::sim;
use crate::format::builtin;
use crate::format::design::{Design, Mode};
use crate::format::scenario::{Scenario, Settings};
use crate::format::trace::narrate::Tone;
use crate::model::{Guarantee, Guarantees, Millis};
use crate::postgres::{Host, Lab, Target};
use crate::util::error::{Error, Result};
use crate::util::{signals, text};

pub fn run(cli: &Cli, args: &LoadArgs, target: &Target, out: &Output) -> Result<Exit> {
    let plan = plan(cli, args)?;
    let trace = cli.trace.as_ref();

    let report = signals::block_on(signals::or_interrupted(execute(&plan, trace, target, out)))?;
    print(&plan, &report, trace.map(Destination::name), out)?;

    let allows = &plan.scenario.design.allows;
    let as_expected = out.expectation(&report.verdict.broken, &Guarantees::new(), allows)?;
    Ok(Exit::unless(as_expected))
}

fn plan(cli: &Cli, args: &LoadArgs) -> Result<Plan> {
    let design = match cli.one_design()? {
        Some(design) => design,
        None => Design::open(builtin::DEFAULT_DESIGN)?,
    };

    if !design.has_queue() {
        return Err(Error::input(format!(
            "`load` runs workers, and the design {} has no `claim`; check its tasks with `explore`",
            design.name
        )));
    }

    // Under chaos the default lease is short, because races happen only when leases run out.
    let slack = if args.chaos {
        Millis(200)
    } else {
        Millis::secs(10)
    };
    let settings = Settings {
        jobs: args.jobs,
        work: args.work,
        lease: args.lease.unwrap_or(args.work * 2 + slack),
        seed: args.seed,
        ..Settings::default()
    };

    Ok(Plan {
        scenario: Scenario::new("load", design, settings, Vec::new()),
        workers: args.workers.into(),
        chaos: args.chaos,
    })
}

async fn execute(
    plan: &Plan,
    trace: Option<&Destination>,
    target: &Target,
    out: &Output,
) -> Result<Report> {
    let scenario = &plan.scenario;
    let host = Rc::new(Host::start(target, Mode::Free).await?);
    let lab = Lab::install(host, scenario).await?;

    let mut recorder = None;
    if trace.is_some() {
        let recorder = recorder.insert(destination::recorder(trace, "load")?);
        recorder.record(&[sim::header(scenario, &lab)])?;
    }

    let heading = format!(
        "{}, {}{}  (design {}, lease {}, PostgreSQL {})\n",
        text::count(scenario.settings.jobs, "job"),
        text::count(plan.workers, "worker"),
        if plan.chaos { ", chaos" } else { "" },
        scenario.design.name,
        scenario.lease(),
        lab.host.version(),
    );
    out.toned(Tone::Caption, heading)?;

    let progress = out.progress(scenario.settings.jobs.into());
    let report = load::run(lab, plan, recorder.as_mut(), &progress)
        .instrument(run_span(scenario))
        .await?;
    if let Some(recorder) = &mut recorder {
        recorder.finish()?;
    }

    Ok(report)
}

fn print(plan: &Plan, report: &Report, trace: Option<&Path>, out: &Output) -> Result<()> {
    let scenario = &plan.scenario;
    let allows = &scenario.design.allows;
    let verdict = &report.verdict;

    let seconds = report.elapsed.as_secs_f64();
    let jobs_per_s = if report.elapsed.is_zero() {
        0.0
    } else {
        verdict.succeeded as f64 / seconds
    };
    let ended = verdict.succeeded + verdict.failed;
    let unfinished = u64::from(scenario.settings.jobs).saturating_sub(ended);
    let p50 = report.latency_p50.as_secs_f64() * 1000.0;
    let p99 = report.latency_p99.as_secs_f64() * 1000.0;

    out.object(&json!({
        "broken": verdict.broken,
        "unknown": verdict.unknown,
        "untested": verdict.untested,
        "allowed": &verdict.broken & allows,
        "jobs_per_s": jobs_per_s,
        "seconds": seconds,
        "latency_p50_ms": p50,
        "latency_p99_ms": p99,
        "succeeded": verdict.succeeded,
        "failed": verdict.failed,
        "unfinished": unfinished,
        "reclaims": report.reclaims,
        "faults": report.faults,
        "crashes": report.crashes,
        "stale_writes_blocked": report.blocked,
        "trace": trace.map(Path::to_string_lossy),
    }))?;

    out.line(format_args!(
        "  {jobs_per_s:.0} jobs/s: {} succeeded and {} failed in {seconds:.2} s",
        verdict.succeeded, verdict.failed,
    ))?;
    if unfinished > 0 {
        let mut warning = format!("  {} did not end", text::count(unfinished, "job"));
        if verdict.unknown.contains(&Guarantee::Progress) {
            warning += &format!("; a lease of {} is too long to wait out", scenario.lease());
        }
        out.toned(Tone::Warning, warning)?;
    }

    out.line(format_args!(
        "  claim to commit: p50 {p50:.2} ms, p99 {p99:.2} ms"
    ))?;
    out.line(format_args!(
        "  {} ({} of them crashes), {}, {} blocked\n",
        text::count(report.faults, "fault"),
        report.crashes,
        text::count(report.reclaims, "reclaim"),
        text::count(report.blocked, "stale write"),
    ))?;

    if scenario.design.tasks().next().is_some() {
        out.toned(Tone::Warning, "  The design's tasks were not run.\n")?;
    }
    for result in &report.false_rules {
        let rows = text::count(result.count.unwrap_or(0), "row");
        let first = result.first.join("; ");
        out.toned(
            Tone::Harm,
            format_args!("  The rule {} returned {rows}: {first}\n", result.rule.name),
        )?;
    }

    out.verdict(
        &scenario.design.guarantees(),
        &verdict.broken,
        &verdict.unknown,
        &verdict.untested,
        allows,
    )?;
    if let Some(path) = trace {
        out.line(format_args!("\nTrace: {}", destination::describe(path)))?;
    }
    Ok(())
}
