//! The bound of a search of SQL, in words.

use crate::explore::{BACKLOG, Bound, MAX_STOP_POINTS, Options, Reclaim, Report, Restoring};
use crate::format::design::Design;
use crate::model::{FaultKind, Millis};
use crate::util::text;

pub fn clauses(report: &Report, design: &Design, options: &Options) -> Vec<String> {
    let bound = &options.bound;
    let mut clauses = Vec::new();
    if design.has_queue() {
        clauses.push(format!(
            "{} with {} each, {}",
            text::count(bound.workers, "worker"),
            text::count(bound.claims, "claim attempt"),
            text::count(report.jobs, "job")
        ));
    }
    if bound.task_runs > 0 {
        clauses.push(format!(
            "{} of each task: {}",
            text::count(bound.task_runs, "run"),
            text::list(design.tasks())
        ));
    }

    if bound.expiries > 0 {
        let moves = text::count(bound.expiries, "move");
        let far = text::list(report.horizons.iter().map(|horizon| days_or_less(*horizon)));
        clauses.push(format!(
            "{moves} of the clock just past a deadline; one may be exactly on it, or {far} ahead"
        ));
    }
    match report.reclaim {
        Reclaim::Early if bound.expiries > 0 => {
            clauses.push(
                "the clock also stops just before a lease ends, as this design reclaims jobs early"
                    .into(),
            );
        }
        Reclaim::Late(grace) if bound.expiries > 0 => {
            clauses.push(format!(
                "the clock also stops {grace} after a lease ends, as this design reclaims jobs late"
            ));
        }
        _ => {}
    }

    let passes = format!(
        "{} reaper pass{}",
        bound.reaper_passes,
        if bound.reaper_passes == 1 { "" } else { "es" }
    );
    clauses.push(format!(
        "{passes}, {} in mid-lease or later",
        text::count(bound.renewals, "renewal")
    ));

    clauses.push(match bound.faults {
        0 => "no faults".into(),
        most => format!(
            "at most {} out of: {}",
            text::count(most, "fault"),
            text::list(faults(bound, design))
        ),
    });
    clauses.push(match bound.stops {
        0 => "no stops inside a statement".into(),
        most => format!(
            "at most {} inside a statement, before one of its first {MAX_STOP_POINTS} writes or its commit",
            text::count(most, "stop")
        ),
    });
    clauses.push(format!(
        "with a stop, or the clock on a deadline or far ahead (which counts twice): at most {} of moves, renewals, faults and stops",
        bound.depth
    ));
    if bound.producers > 0 {
        clauses.push(format!(
            "also {} submitted step by step, with at most {}, one move, one renewal, one fault and one stop: {} of these in all",
            text::count(bound.producers, "job"),
            text::count(bound.interruptions, "interruption"), bound.depth_with_producers(),
        ));
    }

    clauses.extend(
        options
            .outside
            .map(|mode| format!("a call to an outside service that checks `{mode}`")),
    );
    if design.claim_limits_attempts() && bound.tries(FaultKind::Poison) && bound.jobs > 0 {
        clauses.push(
            "in one order only: a job that kills every worker, until it is out of attempts".into(),
        );
    }
    if bound.has_backlog() {
        clauses.push(format!(
            "in one order only: {BACKLOG} jobs that wait for one healthy worker"
        ));
    }
    clauses
}

fn days_or_less(span: Millis) -> String {
    match span.0 / Millis::secs(86_400).0 {
        days @ 2.. => format!("{days} days"),
        _ => span.to_string(),
    }
}

fn faults(bound: &Bound, design: &Design) -> Vec<&'static str> {
    let all = [
        ("a kill at any step, with or without a restart", true),
        ("failed work", design.has_queue()),
        ("a dropped reply", true),
        (
            "two workers with one name",
            design.uses_param("worker") && bound.workers > 1,
        ),
        ("a lost connection", bound.disconnects),
        ("clock skew", design.uses_param("worker_now")),
    ];
    all.into_iter()
        .filter(|(_, is_tried)| *is_tried)
        .map(|(fault, _)| fault)
        .collect()
}

pub fn left_out(design: &Design, options: &Options) -> Vec<&'static str> {
    let bound = &options.bound;
    let all = [
        ("more of any of these", true),
        ("a stop between two rows of one statement", true),
        ("a database crash", true),
        ("a lost connection", !bound.disconnects),
        (
            "a stop inside a procedure that commits",
            design.mentions(&["procedure"]),
        ),
        ("outside services", options.outside.is_none()),
    ];
    all.into_iter()
        .filter(|(_, is_left_out)| *is_left_out)
        .map(|(what, _)| what)
        .collect()
}

pub fn notes(bound: &Bound, report: &Report, design: &Design) -> Vec<&'static str> {
    let all = [
        (
            "a silent worker's job was not reclaimed within a month, so reclaims were hardly tried",
            report.reclaim == Reclaim::Never && report.tally.reached.reclaims == 0,
        ),
        (
            "this SQL reads no clock, so the clock was not moved",
            !design.may_read_clock(),
        ),
        (
            "this design takes session locks; --disconnects also tries losing them",
            design.takes_session_locks() && !bound.disconnects,
        ),
        (
            "this SQL depends on more than its rows, such as transaction ids, so each schedule was run from its start",
            report.restoring == Restoring::ByReplay,
        ),
    ];
    all.into_iter()
        .filter(|(_, applies)| *applies)
        .map(|(note, _)| note)
        .collect()
}

/// Up to three flags that would each make the bound smaller.
pub fn smaller(bound: &Bound) -> Vec<String> {
    let flags = [
        ("workers", bound.workers, 2),
        ("jobs", bound.jobs, 1),
        (
            "interruptions",
            bound.interruptions,
            if bound.producers > 0 { 0 } else { u8::MAX },
        ),
        ("claims", bound.claims, 1),
        ("faults", bound.faults, 0),
        ("stops", bound.stops, 0),
        ("expiries", bound.expiries, 1),
        ("renewals", bound.renewals, 0),
    ];
    let lower = flags.into_iter().filter(|(_, value, least)| value > least);
    lower
        .take(3)
        .map(|(flag, value, _)| format!("--{flag} {}", value - 1))
        .collect()
}
