//! `leaselab run`

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::args::{Cli, RunArgs};
use super::exit::Exit;
use super::output::Output;
use crate::design::Mode;
use crate::error::Result;
use crate::postgres::{Host, Target};
use crate::scenario::Scenario;
use crate::sim::{self, RunMode};
use crate::trace::narrate::Tone;
use crate::trace::{self, Clock, Event, EventKind, Recorder};
use crate::{signals, text};

pub fn run(cli: &Cli, args: &RunArgs, target: &Target, out: &Output) -> Result<Exit> {
    let scenario = Arc::new(cli.with_design(Scenario::open(&args.scenario)?)?);
    let mode = if args.clock == Clock::Sim {
        Mode::Simulated
    } else {
        Mode::Real
    };
    signals::block_on(signals::or_interrupted(async {
        let host = Rc::new(Host::start(target, mode).await?);
        let mut lab = scenario.install(host).await?;
        let mut recorder = Recorder::create(cli.trace.as_deref(), &scenario.label())?;
        recorder.record(&[sim::header(&scenario, &lab)])?;
        let (title, design) = (text::printable(&scenario.title), &scenario.design.name);
        out.toned(
            Tone::Caption,
            format_args!(
                "{title}  (design {design}, lease {}, PostgreSQL {})\n",
                scenario.lease(),
                lab.host.version()
            ),
        )?;

        let began = Instant::now();
        let (mut traces, mut first) = (HashSet::new(), None::<sim::Summary>);
        let mut progress = None;
        for run in 0..args.repeat {
            let (mut digest, mut bytes) = (DefaultHasher::new(), Vec::new());
            let watch = |events: &[Event]| {
                bytes.clear();
                events
                    .iter()
                    .for_each(|event| trace::encode(event, 0, &mut bytes));
                digest.write(&bytes);
                if run > 0 {
                    return Ok(());
                }
                recorder.record(events)?;
                // A caption made from the events would only repeat the line above it.
                let is_echo = |event: &&Event| {
                    matches!(event.kind, EventKind::Caption { .. }) && !scenario.own_design
                };
                events
                    .iter()
                    .filter(|event| !is_echo(event))
                    .try_for_each(|event| out.event(event))
            };
            let summary;
            (lab, summary) = sim::play(lab, &scenario, RunMode::Script, watch).await?;
            traces.insert(digest.finish());
            first
                .get_or_insert_with(|| summary.clone())
                .broken
                .extend(summary.broken);
            if run + 1 < args.repeat {
                progress
                    .get_or_insert_with(|| out.progress(args.repeat.into()))
                    .inc(1);
            }
        }
        drop(progress);
        let seconds = began.elapsed().as_secs_f64();
        recorder.flush()?;

        let (summary, allows) = (first.unwrap_or_default(), &scenario.design.allows);
        let mut report = json!(summary);
        for (key, value) in [
            ("trace", json!(recorder.path().to_string_lossy())),
            ("runs", json!(args.repeat)),
            ("distinct_traces", json!(traces.len())),
            ("seconds", json!(seconds)),
            ("allowed", json!(&summary.broken & allows)),
        ] {
            report[key] = value;
        }
        out.object(&report)?;
        out.line("")?;
        out.verdict(&summary.broken, &summary.unknown, allows)?;
        let (blocked, effects) = (
            text::count(summary.stale_writes_blocked, "stale write"),
            text::count(summary.effects, "effect"),
        );
        out.line(format_args!(
            "\n{} succeeded, {} failed, {effects} committed, {blocked} blocked.",
            text::count(summary.succeeded, "job"),
            summary.failed
        ))?;
        if summary.barriers_missed > 0 {
            let missed = text::count(summary.barriers_missed, "barrier");
            let doubt = "the script did not play as written, so its race may never have happened";
            out.toned(Tone::Warning, format_args!("{missed} missed: {doubt}."))?;
        }
        if args.repeat > 1 {
            let each = seconds * 1000.0 / f64::from(args.repeat);
            out.line(format_args!(
                "{} runs, {}, {each:.1} ms a run.",
                args.repeat,
                text::count(traces.len(), "distinct trace")
            ))?;
        }
        let as_expected = out.expectation(&summary.broken, &scenario.expect_broken, allows)?;
        out.line(format_args!("Trace: {}", recorder.path().display()))?;
        Ok(Exit::unless(as_expected))
    }))
}
