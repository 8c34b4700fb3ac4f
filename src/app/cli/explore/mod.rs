//! `leaselab explore`: runs a search and reports on it. The search itself is in `crate::explore`.
//!
//! `run` opens the design, searches it while a `Printer` shows the findings, and then prints the summary
//! and chooses the exit code. Under `--watch`, `for_screen` hands the same search to the screen instead.
//!
//! - `args` declares the flags.
//! - `subject` opens the design to search, or infers one from the user's programs.
//! - `printer` shows progress and findings during the search, and saves the counterexamples.
//! - `coverage` prints the summary afterwards. `sql_bound` and `program_bound` describe the bound for it.
//! - `findings` converts the findings for `--json` and `--junit`.
//!
//! To report a new fact about a search, print it in `coverage.rs`, add it to the JSON in `object` below,
//! and list the field in `docs/commands.md`.

mod args;
mod coverage;
mod findings;
mod printer;
mod program_bound;
mod sql_bound;
mod subject;

use crate::app::tui::SearchRequest;
use serde_json::json;

pub use self::args::Args;
use self::printer::Printer;
use self::subject::Subject;
pub use self::subject::infer;
use super::ci::junit::Suite;
use super::exit::Exit;
use super::output::{self, Output};
use crate::explore::{self, BaselineFailure, Bound, Conclusion, FailedBaseline, Report, WorkLeft};
use crate::format::design::Design;
use crate::format::trace::narrate::Tone;
use crate::postgres::Target;
use crate::util::digest::Digest;
use crate::util::error::Result;
use crate::util::text;

/// How many sentences to show when a single worker, with no faults, cannot finish a job.
const BASELINE_SENTENCES: usize = 8;

/// The search for `--watch`, and the server to run it on.
pub fn for_screen(args: &Args, target: &Target, out: &Output) -> Result<(SearchRequest, Target)> {
    let Subject {
        design,
        inferred,
        target,
    } = Subject::open(args, target, out)?;
    // Check the flags before the screen opens, so that a mistake is reported as an ordinary error.
    args.flags.options(&design, &target)?;
    let request = SearchRequest {
        design,
        flags: args.flags.clone(),
        folder: args.out.clone(),
        is_beside_run: false,
        about: inferred
            .map(|inferred| inferred.summary)
            .unwrap_or_default(),
    };
    Ok((request, target))
}

pub fn run(args: &Args, target: &Target, out: &Output) -> Result<Exit> {
    let Subject {
        design,
        inferred,
        target,
    } = Subject::open(args, target, out)?;
    let design = explore::prepare(&design, &target)?;
    let options = args.flags.options(&design, &target)?;
    out.toned(
        Tone::Caption,
        format_args!(
            "Exploring {}: {}",
            design.name,
            text::printable(&design.title)
        ),
    )?;

    let mut printer = Printer::new(args, &options, &target.programs, out);
    let report = explore::explore(&design, options, &target, &mut printer)?;
    let seconds = printer.finish()?;

    if let Some(destination) = &args.junit {
        let suite = Suite {
            name: &design.name,
            seconds,
            cases: findings::cases(
                &report,
                &design,
                &Vec::from_iter(
                    printer
                        .findings
                        .iter()
                        .map(|(reported, _)| reported.clone()),
                ),
                report.doubt(&design),
            ),
        };
        suite.write(destination)?;
    }
    let mut object = object(&report, &design, &options.bound, &printer, seconds);
    object["design"] = json!(
        design
            .path
            .as_ref()
            .map_or(design.name.clone(), |path| path.display().to_string())
    );
    object["inferred"] = json!(inferred.as_ref().map(|inferred| &inferred.summary));
    object["inference_seconds"] = json!(inferred.map(|inferred| inferred.took.as_secs_f64()));
    out.object(&object)?;

    if let Some(baseline) = &report.failed_baseline {
        print_failed_baseline(baseline, &design, out)?;
        return Ok(Exit::Unexpected);
    }

    // If every finding of a guarantee is waived, the verdict shows that guarantee as allowed.
    let mut judged = Design::clone(&design);
    judged.allows = report.excused(&design);
    coverage::print(&report, &judged, &options, seconds, out)?;
    conclude(&report, &design, out)
}

/// The object that `--json` prints.
fn object(
    report: &Report,
    design: &Design,
    bound: &Bound,
    printer: &Printer,
    seconds: f64,
) -> serde_json::Value {
    let tally = &report.tally;
    let seconds_left = match report.work_left {
        _ if report.is_complete() => None,
        Some(WorkLeft::About(left)) => Some(left.as_secs_f64()),
        _ => None,
    };

    let mut bound = json!(bound);
    if let Some(limits) = bound.as_object_mut().filter(|_| design.has_real_workers()) {
        limits.retain(|name, _| !["claims", "renewals", "reaper_passes"].contains(&name.as_str()));
    }

    json!({
        "broken": report.broken,
        "allowed": &report.broken & &report.excused(design),
        "unknown": report.unknown(design),
        "untested": tally.untested(&report.broken),
        "unconfirmed": report.unconfirmed,
        "complete": report.is_complete(),
        "happy_path": report.failed_baseline.is_none(),
        "sweep": design.has_real_workers(),
        "weight_limit": report.last_level,
        "covered_depth": report.covered_depth,
        "bound": bound,
        "reached": tally.reached,
        "races": design.has_real_workers().then_some(tally.races),
        "deeper_schedules": tally.deeper_schedules,
        "schedules": tally.schedules,
        "schedules_with_lock_waits": tally.schedules_with_lock_waits,
        "random_schedules": report.random_schedules,
        "states": report.states,
        "end_states": tally.end_states.len(),
        "end_states_digest": Digest::of(&tally.end_states).to_string(),
        "database_calls": report.calls,
        "seconds": seconds,
        "estimated_seconds_left": seconds_left,
        "first_counterexample_seconds": printer.first_seconds,
        "refused_connections": printer.programs.refused.all(),
        "counterexamples": printer.files,
        "findings": printer.findings.iter().map(|(reported, story)| findings::finding(reported, story)).collect::<Vec<_>>(),
    })
}

/// Explains that nothing was searched, because the queue fails even with one worker and no faults.
fn print_failed_baseline(baseline: &FailedBaseline, design: &Design, out: &Output) -> Result<()> {
    let (what, advice) = match baseline.reason {
        BaselineFailure::NeverCompletes => (
            "The happy path never completes a job: one healthy worker, with no faults, left no job succeeded with its effect.".into(),
            match design.has_real_workers() {
                true => "Check that the worker can do the job that is submitted, and that the `jobs` and `effects` sections show it.",
                false => "Check the `claim`, `complete`, `jobs` and `effects` sections.",
            },
        ),
        BaselineFailure::LeaseAlreadyOver(since) => (
            format!("The happy path fails: a healthy claim was given a lease that had already ended, {since} before."),
            "Look for a slip between time zones, or a `timestamp` that should be a `timestamptz`, in the claim and in `expires_at` of `jobs`.",
        ),
    };

    if out.json {
        output::note(&what);
    }
    out.toned(Tone::Harm, format_args!("\n{what}"))?;
    for sentence in baseline.sentences.iter().take(BASELINE_SENTENCES) {
        out.line(format_args!("  {}", text::printable(sentence)))?;
    }
    if !baseline.output.is_empty() {
        let lines = baseline.output.join("\n    ");
        output::note(format_args!("The worker's last output:\n    {lines}"));
    }
    out.line(format_args!("Nothing was searched. {advice}"))
}

fn conclude(report: &Report, design: &Design, out: &Output) -> Result<Exit> {
    let (exit, tone, sentence) = match report.conclusion(design) {
        Conclusion::Pass(sentence) => (Exit::AsExpected, Tone::Caption, sentence),
        Conclusion::Broken(sentence) => (Exit::Unexpected, Tone::Harm, sentence),
        Conclusion::CannotTell(sentence) => (Exit::CutShort, Tone::Warning, sentence),
    };
    out.toned(tone, sentence).map(|()| exit)
}
