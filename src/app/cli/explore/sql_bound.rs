//! Describes the bound of a search of a design's SQL, for the summary that `coverage` prints.
//!
//! `clauses` says what the search tries, `left_out` what it does not, and `notes` what was unusual about
//! this design. The sentences here are not derived from the search, so update them whenever `explore/sql`
//! changes what it tries.

use crate::explore::{BACKLOG, Bound, Options, Reclaim, Report, Restoring, poison_kills};
use crate::format::design::Design;
use crate::model::{FaultKind, Millis, Op};
use crate::util::text;

pub fn clauses(report: &Report, design: &Design, options: &Options) -> Vec<String> {
    let bound = &options.bound;
    let some = |count: u8, noun| (count > 0).then(|| text::count(count, noun));
    let mut clauses = Vec::new();

    let actors = [
        design.has_queue().then(|| {
            format!(
                "{} with {} each",
                text::count(bound.workers, "worker"),
                text::count(bound.claims, "claim attempt")
            )
        }),
        some(bound.task_runs, "run")
            .map(|runs| format!("{runs} of each task ({})", text::list(design.tasks()))),
        some(bound.reaper_passes, "turn").map(|turns| format!("{turns} of the reaper")),
        some(bound.renewals, "renewal"),
    ];
    clauses.push(text::list(actors.into_iter().flatten()));

    let one_job = [
        some(report.jobs as u8, "job"),
        some(bound.expiries, "move").map(|moves| format!("{moves} of the clock")),
        some(bound.faults_in_every_order, "fault"),
        some(bound.stops, "stop").map(|stops| format!("{stops} inside a statement")),
    ];
    clauses.push(format!(
        "every order of steps: {}",
        text::list(one_job.into_iter().flatten())
    ));
    clauses.push(format!("  a schedule with such a stop, or with a rare move of the clock, has at most {} deviations (--depth)", bound.depth));

    if bound.producers + bound.faults > 0 {
        let wide = [
            some(bound.interruptions, "interruption"),
            some(bound.faults, "fault"),
            some(bound.expiries.min(1), "move"),
            some(bound.stops.min(1), "stop"),
            some(bound.producers, "job").map(|jobs| format!("{jobs} submitted step by step")),
        ];
        clauses.push(format!(
            "with more jobs or faults, up to {} out of: {}",
            text::count(bound.wide_depth(), "deviation"),
            text::list(wide.into_iter().flatten())
        ));
    }
    if let Some(weight) = report.last_level {
        clauses.push(format!("of these, the schedules that weigh up to {weight}, as there are too many; --depth 3 tries them all"));
        clauses.push("  a deviation, a renewal, a second claim and a further job weigh 1; a rare fault or move weighs 2".into());
    }
    if bound.faults > 0 {
        clauses.push(format!("faults: {}", text::list(faults(bound, design))));
    }

    if bound.expiries > 0 {
        let far = text::list(report.horizons.iter().map(|horizon| days_or_less(*horizon)));
        let reclaim = match report.reclaim {
            Reclaim::Early => {
                "; also just before a lease ends, as this design reclaims jobs early".into()
            }
            Reclaim::Late(grace) => {
                format!("; also {grace} after a lease ends, as this design reclaims jobs late")
            }
            _ => String::new(),
        };
        clauses.push(format!(
            "the clock stops just past a deadline; rarely on it, or {far} ahead{reclaim}"
        ));
    }
    let single = [
        (bound.tries(FaultKind::Poison) && bound.jobs > 0 && bound.workers > 0).then(
            || match design.claim_limits_attempts() {
                true => "a job that kills every worker".into(),
                false => format!("a job that kills {} workers", poison_kills(design)),
            },
        ),
        bound
            .has_backlog()
            .then(|| format!("{BACKLOG} jobs that wait for one worker")),
    ];
    let single = text::list(single.into_iter().flatten());
    clauses.extend((!single.is_empty()).then(|| format!("in one order only: {single}")));
    clauses.extend(
        options
            .outside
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

/// The faults that the search tries, without those that cannot affect this design.
fn faults(bound: &Bound, design: &Design) -> Vec<&'static str> {
    let all = [
        (FaultKind::Kill, "a kill", true),
        (FaultKind::Stop, "a graceful stop", design.has(Op::OnStop)),
        (FaultKind::Fail, "failed work", design.has_queue()),
        (FaultKind::DropAck, "a dropped reply", true),
        (FaultKind::Disconnect, "a lost connection", true),
        (FaultKind::CrashDb, "a database crash", true),
        (
            FaultKind::Namesake,
            "two workers with one name",
            design.uses_param("worker") && bound.workers > 1,
        ),
        (
            FaultKind::Skew,
            "clock skew",
            design.uses_param("worker_now"),
        ),
    ];
    let tried = all
        .into_iter()
        .filter(|(kind, _, can_matter)| *can_matter && bound.tries(*kind));
    tried.map(|(_, words, _)| words).collect()
}

pub fn left_out(design: &Design, options: &Options) -> Vec<&'static str> {
    let bound = &options.bound;
    let all = [
        ("more of any of these", true),
        ("a stop between two rows of one statement", true),
        ("a crash of your own server", !bound.can_crash),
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

pub fn notes(report: &Report, design: &Design) -> Vec<&'static str> {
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
            "this SQL depends on more than its rows, such as transaction ids, so each schedule was run from its start",
            report.restoring == Restoring::Replay,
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
