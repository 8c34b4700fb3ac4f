//! What a search covered, what it reached, and what it left out.

use super::args::Args;
use crate::app::cli::output::Output;
use crate::explore::{
    BACKLOG, Bound, Ending, MAX_STOP_POINTS, Reclaim, Report, Restoring, WorkLeft,
};
use crate::format::design::Design;
use crate::model::Millis;
use crate::util::error::Result;
use crate::util::text;

pub fn print(
    report: &Report,
    design: &Design,
    args: &Args,
    seconds: f64,
    out: &Output,
) -> Result<()> {
    let bound = args.bound.fitted_to(design);

    out.line(match report.ending {
        Ending::Covered => "\nCovered, in every order of steps:",
        Ending::FirstFinding => "\nStopped at the first finding, before this bound was covered:",
        Ending::Interrupted => "\nInterrupted before this bound was covered:",
        Ending::OutOfTime => "\nThe time limit came before this bound was covered:",
        Ending::OutOfRoom => "\nThis bound has more states than the search can keep:",
    })?;
    for clause in clauses(&bound, report, design, args) {
        out.line(format_args!("  {clause}"))?;
    }
    if design.claim_limits_attempts() && bound.faults > 0 && bound.jobs > 0 {
        out.line(
            "  in one order only: a job that kills every worker, until it is out of attempts",
        )?;
    }
    if bound.has_backlog() {
        out.line(format_args!(
            "  in one order only: {BACKLOG} jobs that wait for one healthy worker"
        ))?;
    }

    out.line(format_args!(
        "Outside the bound: {}.",
        text::list(left_out(&bound, design, args))
    ))?;
    out.line(reached(report))?;
    out.line(search_statistics(report, args, seconds))?;
    for note in notes(&bound, report, design) {
        out.line(format_args!("Note: {note}."))?;
    }
    if matches!(report.ending, Ending::OutOfTime | Ending::OutOfRoom) {
        out.line(advice(&bound, report, seconds))?;
    }

    // Until the bound is covered, nothing can be said to have held.
    print_verdict(report, design, report.is_complete(), out)
}

pub fn print_sweep(report: &Report, design: &Design, seconds: f64, out: &Output) -> Result<()> {
    out.line(match report.ending {
        Ending::Covered => {
            "\nThis is a sweep, and not every order. With one job and two workers it tried:"
        }
        _ => "\nThis sweep was cut short. With one job and two workers it was to try:",
    })?;
    out.line("  one fault at each statement of each transaction that changed `jobs` or `effects` in a healthy run")?;
    out.line("  the faults: a stall past the lease, resumed during and after the takeover; a kill; a lost reply")?;
    out.line(reached(report))?;
    out.line(format_args!(
        "{} in {seconds:.1} s.",
        text::count(report.tally.schedules, "schedule")
    ))?;

    if report.unfired > 0 {
        out.line(format_args!(
            "Note: in {} the worker never came to the fault's statement.",
            text::count(report.unfired, "schedule")
        ))?;
    }
    if report.abandoned > 0 {
        out.line(format_args!(
            "Note: in {} a job was left, and the workers' timers could not be moved on. Give the worker timers of a second or less.",
            text::count(report.abandoned, "schedule")
        ))?;
    }
    print_verdict(report, design, report.ending == Ending::Covered, out)
}

fn print_verdict(report: &Report, design: &Design, is_known: bool, out: &Output) -> Result<()> {
    if is_known {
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

fn clauses(bound: &Bound, report: &Report, design: &Design, args: &Args) -> Vec<String> {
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
        args.outside
            .map(|mode| format!("a call to an outside service that checks `{mode}`")),
    );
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

fn left_out(bound: &Bound, design: &Design, args: &Args) -> Vec<&'static str> {
    let all = [
        ("more of any of these", true),
        ("a stop between two rows of one statement", true),
        ("a database crash", true),
        ("a lost connection", !bound.disconnects),
        (
            "a stop inside a procedure that commits",
            design.mentions(&["procedure"]),
        ),
        ("outside services", args.outside.is_none()),
    ];
    all.into_iter()
        .filter(|(_, is_left_out)| *is_left_out)
        .map(|(what, _)| what)
        .collect()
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

fn search_statistics(report: &Report, args: &Args, seconds: f64) -> String {
    let mut random = String::new();
    if report.random_schedules > 0 {
        random = format!(
            ", {} of them random (seed {})",
            report.random_schedules, args.seed
        );
    }

    let tally = &report.tally;
    format!(
        "{} schedules{random}, {} with lock waits, in {seconds:.1} s.",
        tally.schedules, tally.schedules_with_lock_waits
    )
}

fn notes(bound: &Bound, report: &Report, design: &Design) -> Vec<&'static str> {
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

/// Suggests how to cover the bound: more time if the search was near its end, or a lower value for a
/// flag that is not at its minimum.
fn advice(bound: &Bound, report: &Report, seconds: f64) -> String {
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
    let lower: Vec<String> = lower
        .take(3)
        .map(|(flag, value, _)| format!("--{flag} {}", value - 1))
        .collect();

    let mut advice = match (report.ending, report.work_left) {
        (Ending::OutOfTime, Some(WorkLeft::About(left))) => {
            let enough = rounded(2.0 * (seconds + left.as_secs_f64()));
            format!(
                "About {} of work was left: try --time-limit {enough}.",
                rounded(left.as_secs_f64())
            )
        }
        (Ending::OutOfTime, _) if lower.is_empty() => {
            "No end was in sight yet: try a far longer --time-limit.".into()
        }
        (Ending::OutOfTime, _) => {
            "No end was in sight yet, so a little more time will not help.".into()
        }
        _ => "More time will not help.".into(),
    };
    if !lower.is_empty() {
        advice += &format!(
            " A smaller bound is covered sooner: {}.",
            lower.join(", or ")
        );
    }
    advice
}
