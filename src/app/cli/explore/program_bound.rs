//! The bound of a search of real programs, in words.

use crate::explore::{Bound, Report};
use crate::model::FaultKind;
use crate::util::text;

const FAULTS: [(FaultKind, &str); 5] = [
    (FaultKind::Kill, "a kill"),
    (FaultKind::Stop, "a graceful stop"),
    (FaultKind::Fail, "failing work"),
    (FaultKind::DropAck, "a lost reply"),
    (FaultKind::Disconnect, "a lost connection"),
];

pub const LEFT_OUT: [&str; 4] = [
    "more deviations",
    "a database crash",
    "two workers with one name",
    "clocks that differ",
];

pub fn clauses(bound: &Bound, report: &Report) -> Vec<String> {
    let mut clauses = vec![format!(
        "{} and {}, with up to {} at the statements that can matter",
        text::count(bound.workers, "worker"),
        text::count(bound.jobs, "job"),
        text::count(bound.depth, "deviation")
    )];
    if bound.depth_on_new_paths > bound.depth {
        clauses.push(format!(
            "up to {} where the last is at a statement that only a deviation brings out, as in a rescue",
            bound.depth_on_new_paths
        ));
    }

    if bound.interruptions > 0 {
        let inside = if bound.stops > 0 {
            "before or inside"
        } else {
            "before"
        };
        let length = match bound.expiries {
            0 => "half a lease".into(),
            _ => report.longest_stall.to_string(),
        };
        clauses.push(format!(
            "a deviation is a stall {inside} a statement, of up to {length}, ended before each statement of the others"
        ));
        clauses.push("or one slow statement, while its worker's other threads go on".into());
    }
    let faults = FAULTS.iter().filter(|(kind, _)| bound.tries(*kind));
    let faults = text::list(faults.map(|(_, words)| words));
    if !faults.is_empty() {
        clauses.push(format!("or a fault: {faults}"));
    }

    if bound.producers > 0 {
        clauses.push(format!(
            "also one more job, with deviations in the claims; a producer at any moment; {} at once",
            text::count(bound.producers, "producer")
        ));
    }
    if bound.task_runs > 0 {
        clauses.push(format!(
            "also each task at any moment, and {} of it at once",
            text::count(bound.task_runs, "run")
        ));
    }
    clauses
}

pub fn notes(report: &Report) -> Vec<String> {
    let tally = &report.tally;
    let unrepeated = tally.why_unrepeated.as_ref().map(|why| {
        format!(
            "{} could not be played in three tries. In the last, {}",
            text::count(tally.unrepeated, "schedule"),
            text::printable_lines(why)
        )
    });
    let abandoned = (tally.abandoned > 0).then(|| {
        format!(
            "in {} a job was left, and the lab could not move the workers' timers on. Give them timers of a second or less",
            text::count(tally.abandoned, "schedule")
        )
    });
    unrepeated.into_iter().chain(abandoned).collect()
}

/// Flags for a bound that this search has already covered, and for one in between.
pub fn smaller(bound: &Bound, report: &Report) -> Vec<String> {
    let next = report
        .covered_depth
        .map_or(0, |depth| depth + 1)
        .min(bound.depth.into());
    let covered = report.covered_depth.map(|depth| format!("--depth {depth}"));
    let narrow = (bound.producers > 0 || bound.stops > 0)
        .then(|| format!("--depth {next} --producers 0 --stops 0"));

    covered.into_iter().chain(narrow).collect()
}
