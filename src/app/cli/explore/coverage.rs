//! Prints the summary that follows a search, so that the user knows how much a pass is worth.
//!
//! The summary says why the search ended, what its bound (its limits on workers, faults and so on)
//! includes and leaves out, and how often it reached situations such as a reclaim or a lock wait.
//! `sql_bound` and `program_bound` supply the words for the two kinds of search. The verdict on each
//! guarantee is printed only if the search was complete.

use super::{program_bound, sql_bound};
use crate::app::cli::output::Output;
use crate::explore::{Ending, Options, Report, WorkLeft};
use crate::format::design::Design;
use crate::model::Millis;
use crate::util::error::Result;
use crate::util::text;

pub fn print(
    report: &Report,
    design: &Design,
    options: &Options,
    seconds: f64,
    out: &Output,
) -> Result<()> {
    let bound = &options.bound;
    let (clauses, left_out, notes, smaller) = match design.has_real_workers() {
        true => (
            program_bound::clauses(bound, report),
            program_bound::LEFT_OUT.to_vec(),
            program_bound::notes(report),
            program_bound::smaller(bound, report),
        ),
        false => (
            sql_bound::clauses(report, design, options),
            sql_bound::left_out(design, options),
            sql_bound::notes(report, design)
                .into_iter()
                .map(String::from)
                .collect(),
            sql_bound::smaller(bound),
        ),
    };

    out.line(match report.ending {
        Ending::Covered if report.tally.unrepeated > 0 => "\nCovered, but for the schedules in the note:",
        Ending::Covered => "\nCovered:",
        Ending::FirstFinding => "\nStopped at the first finding, before this bound was covered:",
        Ending::EnoughFound => "\nStopped with these findings, before this bound was covered (--time-limit looks for more):",
        Ending::Interrupted => "\nInterrupted before this bound was covered:",
        Ending::OutOfTime => "\nThe time limit came before this bound was covered:",
        Ending::OutOfRoom => "\nThis bound has more states than the search can keep:",
    })?;
    for clause in clauses {
        out.line(format_args!("  {clause}"))?;
    }
    out.line(format_args!("Outside the bound: {}.", text::list(left_out)))?;
    if !bound.without.is_empty() {
        out.line(format_args!(
            "Left out on request: {}.",
            text::list(bound.without.iter())
        ))?;
    }

    out.line(reached(report))?;
    if design.has_real_workers() {
        let races = report.tally.races;
        out.line(format_args!(
            "Races: {} seen, {} played in the other order too, {} not reproduced.",
            races.seen, races.reversed, races.not_reproduced
        ))?;
    }
    out.line(search_statistics(report, options, seconds))?;
    for note in notes {
        out.line(format_args!("Note: {note}."))?;
    }
    if let Some(depth) = report
        .covered_depth
        .filter(|depth| *depth > 0 && !report.is_complete())
    {
        out.line(format_args!(
            "Every schedule with up to {} was tried.",
            text::count(depth, "deviation")
        ))?;
    }
    if matches!(report.ending, Ending::OutOfTime | Ending::OutOfRoom) {
        out.line(advice(&smaller, report, seconds))?;
    }

    // Until the bound is covered, nothing can be said to have held.
    if report.is_complete() {
        let broken = &report.broken;
        out.line("")?;
        out.verdict(
            &design.guarantees(),
            broken,
            &report.unknown(design),
            &report.tally.untested(broken),
            &design.allows,
        )?;
    }
    out.line("")
}

pub fn work_left(left: WorkLeft) -> String {
    match left {
        WorkLeft::About(time) => format!("about {}", rounded(time.as_secs_f64())),
        WorkLeft::AtLeast(time) => format!("at least {}", rounded(time.as_secs_f64())),
    }
}

fn rounded(seconds: f64) -> Millis {
    match seconds {
        ..100.0 => Millis::secs(seconds.ceil() as i64),
        _ => Millis::secs((seconds / 60.0).ceil() as i64 * 60),
    }
}

fn reached(report: &Report) -> String {
    let reached = report.tally.reached;
    let counts = [
        (reached.claims, "claim"),
        (reached.reclaims, "reclaim"),
        (reached.stale_attempts, "stale attempt"),
        (reached.renewals, "renewal"),
        (reached.lock_waits, "lock wait"),
        (reached.stops, "stop"),
    ];

    format!(
        "Reached: {}.",
        text::list(counts.map(|(count, noun)| text::count(count, noun)))
    )
}

fn search_statistics(report: &Report, options: &Options, seconds: f64) -> String {
    let mut random = String::new();
    if report.random_schedules > 0 {
        random = format!(
            ", {} of them random (seed {})",
            report.random_schedules, options.seed
        );
    }

    let tally = &report.tally;
    format!(
        "{} schedules{random}, {} with lock waits, in {seconds:.1} s.",
        tally.schedules, tally.schedules_with_lock_waits
    )
}

/// Suggests how to finish a search that ran out of time or memory: a longer time limit, if the work left
/// can be estimated, and the flags in `lower`, each of which makes the bound smaller.
fn advice(lower: &[String], report: &Report, seconds: f64) -> String {
    let mut advice = match (report.ending, report.work_left) {
        (Ending::OutOfTime, Some(WorkLeft::About(left))) => {
            let enough = rounded(2.0 * (seconds + left.as_secs_f64()));
            format!(
                "About {} of work was left: try --time-limit {enough}.",
                rounded(left.as_secs_f64())
            )
        }
        (Ending::OutOfTime, _) => format!(
            "{} had yet to be tried, and each may lead to more.",
            text::count(report.frontier, "known schedule")
        ),
        _ => "The search ran out of memory for states, and not out of time.".into(),
    };
    if !lower.is_empty() {
        advice += &format!(
            " A smaller bound is covered sooner: {}.",
            lower.join(", or ")
        );
    }
    advice
}
