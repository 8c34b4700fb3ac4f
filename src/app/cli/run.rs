//! `leaselab run`: plays a scenario without the screen, and prints its timeline and its verdict.
//!
//! `play` runs the scenario `--repeat` times, with simulated workers (`engine::sim`) or, under
//! `--worker`, with the user's programs (`engine::proxied`). `report` prints the verdict and chooses the
//! exit code, and `report_to_ci` writes the annotations and the JUnit report. A run succeeds if the
//! guarantees that broke are exactly those that the scenario expects to break.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::args::{Cli, RunArgs};
use super::ci::junit::{Case, Outcome, Suite};
use super::ci::{FindingReport, github};
use super::destination;
use super::exit::Exit;
use super::output::Output;
use super::timeline::Timeline;
use crate::check::{self, Finding};
use crate::engine::proxied;
use crate::engine::script::Summary;
use crate::engine::sim::{self, RunMode};
use crate::format::design::Mode;
use crate::format::scenario::Scenario;
use crate::format::trace::narrate::Tone;
use crate::format::trace::{self, Clock, Event, Recorder};
use crate::postgres::program::Programs;
use crate::postgres::{Host, Lab, Target};
use crate::render::history::History;
use crate::render::steps::StepTable;
use crate::util::error::{Error, Result};
use crate::util::{signals, text};

/// What came of playing one scenario one or more times.
struct Runs {
    count: u32,
    /// The summary of the first run, to which every guarantee that a later run broke is added.
    summary: Summary,
    /// The findings of every run, each with its verdict. Empty unless a waiver or a report needs them.
    findings: BTreeMap<Finding, String>,
    distinct_traces: usize,
    /// How many runs did not follow the script: they never reached a point that it waits for (a barrier),
    /// or one of its faults never fired.
    off_script: u32,
    seconds: f64,
}

pub fn run(cli: &Cli, args: &RunArgs, target: &Target, out: &Output) -> Result<Exit> {
    let scenario = Arc::new(cli.with_design(Scenario::open(&args.scenario)?)?);
    let mode = match args.clock {
        Clock::Sim => Mode::Simulated,
        Clock::Real => Mode::Real,
    };

    if mode == Mode::Real && target.programs.worker.is_some() {
        return Err(Error::input(
            "--clock real cannot go with --worker: real programs always run on the lab's clock",
        ));
    }

    signals::block_on(signals::or_interrupted(async {
        let host = Rc::new(Host::start(target, mode).await?);
        let lab = Lab::install(host.clone(), &scenario).await?;

        let mut recorder = destination::recorder(cli.trace.as_ref(), &scenario.label())?;
        recorder.record(&[sim::header(&scenario, &lab)])?;

        let heading = format!(
            "{}  (design {}, lease {}, PostgreSQL {})\n",
            text::printable(&scenario.title),
            scenario.design.name,
            scenario.lease(),
            host.version()
        );
        out.toned(Tone::Caption, heading)?;

        let runs = play(lab, &scenario, args, &mut recorder, out).await?;
        recorder.finish()?;

        let exit = report(&scenario, &runs, recorder.path(), &target.programs, out)?;
        let doubt = (args.strict && exit == Exit::AsExpected && runs.off_script > 0).then(|| {
            let off_script = text::count(runs.off_script, "run");
            format!(
                "Not a pass under --strict: {off_script} missed a barrier or left a fault unfired."
            )
        });
        report_to_ci(cli, &scenario, &runs, args, doubt.clone(), out)?;

        let Some(doubt) = doubt else { return Ok(exit) };
        out.toned(Tone::Warning, doubt)?;
        Ok(Exit::CutShort)
    }))
}

/// Plays the scenario `--repeat` times. Only the first run is recorded and printed. Each run's events are
/// hashed, so that distinct traces can be counted without being kept.
async fn play(
    mut lab: Lab,
    scenario: &Arc<Scenario>,
    args: &RunArgs,
    recorder: &mut Recorder,
    out: &Output,
) -> Result<Runs> {
    let count = args.repeat;
    let waivers = &scenario.design.waivers;
    let needs_blame = !waivers.is_empty() || args.junit.is_some() || github::is_active();

    let began = Instant::now();
    let mut findings = BTreeMap::new();
    let mut digests = HashSet::new();
    let mut total = Summary::default();
    let mut off_script = 0;
    let mut timeline = Timeline::new(scenario, out);
    let mut first_run = History::default();
    first_run.push(sim::header(scenario, &lab));
    let mut progress = None;

    let mut healthy = None;
    if lab.host.programs.worker.is_some() {
        let watched;
        (lab, watched) = proxied::watch_healthy_run(lab, scenario).await?;
        healthy = Some(watched);
    }

    for run in 0..count {
        let mut digest = DefaultHasher::new();
        let mut bytes = Vec::new();
        let mut history = Vec::new();
        let watch = |events: &[Event]| {
            bytes.clear();
            for event in events {
                trace::encode(event, 0, &mut bytes);
            }
            digest.write(&bytes);
            if needs_blame {
                history.extend_from_slice(events);
            }

            if run == 0 {
                recorder.record(events)?;
                match args.steps {
                    true => events
                        .iter()
                        .for_each(|event| first_run.push(event.clone())),
                    false => events.iter().try_for_each(|event| timeline.print(event))?,
                }
            }
            Ok(())
        };

        let (used_lab, summary) = match &healthy {
            Some(healthy) => proxied::play(lab, scenario, healthy, watch).await?,
            None => sim::play(lab, scenario, RunMode::Script, watch).await?,
        };
        lab = used_lab;
        if run == 0 && args.steps {
            out.steps(&StepTable::whole(&first_run))?;
        }

        findings.extend(check::findings(&history, waivers));
        digests.insert(digest.finish());
        off_script += u32::from(summary.counts.barriers_missed + summary.counts.faults_unfired > 0);
        if run == 0 {
            total = summary;
        } else {
            total.broken.extend(summary.broken);
            total.unknown = &total.unknown - &total.broken;
            total.untested = &total.untested - &total.broken;
        }

        // The bar must not appear before the timeline has been printed.
        if run + 1 < count {
            progress
                .get_or_insert_with(|| out.progress(count.into()))
                .inc(1);
        }
    }

    Ok(Runs {
        count,
        summary: total,
        findings,
        distinct_traces: digests.len(),
        off_script,
        seconds: began.elapsed().as_secs_f64(),
    })
}

/// Writes the GitHub annotations and the JUnit report. They follow the same rule as the exit code: a
/// break that the scenario expects passes, and an expected break that did not happen fails.
fn report_to_ci(
    cli: &Cli,
    scenario: &Scenario,
    runs: &Runs,
    args: &RunArgs,
    doubt: Option<String>,
    out: &Output,
) -> Result<()> {
    let (design, summary) = (&scenario.design, &runs.summary);
    let expected = &scenario.expect_broken - &design.allows;
    let findings: Vec<FindingReport> = runs
        .findings
        .iter()
        .map(|(finding, verdict)| {
            FindingReport::new(
                design,
                finding.clone(),
                verdict.clone(),
                args.scenario.clone(),
                &cli.server.programs,
            )
            .under(cli.design.last())
        })
        .collect();

    for reported in &findings {
        if !expected.contains(&reported.finding.guarantee) {
            out.annotate(reported)?;
        }
    }
    let Some(junit) = &args.junit else {
        return Ok(());
    };

    let case = |guarantee| {
        let outcome = match (
            summary.broken.contains(&guarantee),
            expected.contains(&guarantee),
        ) {
            (true, true) => Outcome::Passed,
            (true, false) => Outcome::broken(guarantee, &findings),
            (false, true) => Outcome::Failed("Expected to break, but held.".into()),
            (false, false) => Outcome::held(guarantee, &summary.unknown, &summary.untested),
        };
        Case::of(guarantee, outcome, &findings)
    };

    let mut judged = design.guarantees();
    let unjudged: Vec<_> = expected
        .iter()
        .filter(|guarantee| !judged.contains(guarantee))
        .collect();
    judged.extend(unjudged);

    let script = doubt.map(|why| Case::error("the script", why));
    let suite = Suite {
        name: &scenario.name,
        seconds: runs.seconds,
        cases: judged.into_iter().map(case).chain(script).collect(),
    };
    suite.write(junit)
}

fn report(
    scenario: &Scenario,
    runs: &Runs,
    trace: &Path,
    programs: &Programs,
    out: &Output,
) -> Result<Exit> {
    let summary = &runs.summary;
    let design = &scenario.design;
    let allows = &check::excused(runs.findings.keys(), &design.allows, &design.waivers);

    let mut object = json!(summary);
    object["trace"] = json!(trace.to_string_lossy());
    object["runs"] = json!(runs.count);
    object["distinct_traces"] = json!(runs.distinct_traces);
    object["refused_connections"] = json!(programs.refused.all());
    object["seconds"] = json!(runs.seconds);
    object["allowed"] = json!(&summary.broken & allows);
    out.object(&object)?;

    out.line("")?;
    out.verdict(
        &scenario.design.guarantees(),
        &summary.broken,
        &summary.unknown,
        &summary.untested,
        allows,
    )?;
    out.line(format_args!(
        "\n{} succeeded, {} failed, {} committed, {} blocked.",
        text::count(summary.succeeded, "job"),
        summary.failed,
        text::count(summary.counts.effects, "effect"),
        text::count(summary.counts.stale_writes_blocked, "stale write"),
    ))?;

    if summary.counts.barriers_missed > 0 {
        let missed = text::count(summary.counts.barriers_missed, "barrier");
        let doubt =
            "the script waited for something that never came, so its race may not have happened";
        out.toned(Tone::Warning, format_args!("{missed} missed: {doubt}."))?;
    }
    if runs.count > 1 {
        let traces = text::count(runs.distinct_traces, "distinct trace");
        let each = runs.seconds * 1000.0 / f64::from(runs.count);
        out.line(format_args!(
            "{} runs, {traces}, {each:.1} ms a run.",
            runs.count
        ))?;
    }

    let as_expected = out.expectation(&summary.broken, &scenario.expect_broken, allows)?;
    out.line(format_args!("Trace: {}", destination::describe(trace)))?;
    Ok(Exit::unless(as_expected))
}
