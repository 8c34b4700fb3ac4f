//! Describes the bound of a search of real programs, for the summary that `coverage` prints.
//!
//! That search starts from a few set-ups, such as one worker with one job, and adds *deviations* to a
//! healthy run: a stall, a slow statement or a fault. The sentences here are not derived from the search,
//! so update them whenever `explore/programs` changes what it tries.

use crate::explore::{Bound, MAX_FAILURES, MAX_KILLS, Report};
use crate::model::{FaultKind, Millis};
use crate::util::text;

/// What every search of programs leaves out.
pub const LEFT_OUT: [&str; 4] = [
    "other schedules with more deviations",
    "the later rounds of an idle loop",
    "jobs with other payloads",
    "clocks that differ",
];

/// What the search tries, as the lines under "Covered:".
pub fn clauses(bound: &Bound, report: &Report) -> Vec<String> {
    let mut clauses = vec![format!(
        "every schedule with up to {}, each a stall or a fault",
        text::count(bound.depth, "deviation"),
    )];
    if bound.deeper_schedules > 0 {
        clauses.push(format!(
            "then up to {} schedules with two or three deviations, the most promising first ({} were played)",
            bound.deeper_schedules, report.tally.deeper_schedules
        ));
    }
    clauses.push(format!(
        "starting from each of: {}",
        setups(bound).join("; ")
    ));
    if bound.interruptions > 0 {
        clauses.extend(stalls(bound, report));
    }
    let faults = faults(bound);
    if !faults.is_empty() {
        clauses.push(format!("faults: {}", faults.join("; ")));
    }
    clauses
}

fn setups(bound: &Bound) -> Vec<String> {
    let (jobs, workers) = (
        text::count(bound.jobs, "job"),
        text::count(bound.workers, "worker"),
    );
    let mut setups = vec![format!("one worker and {jobs}")];

    setups.extend((bound.workers > 1).then(|| format!("{workers} and {jobs}")));
    if bound.producers > 0 {
        setups.extend([
            format!(
                "one worker and {}, or none",
                text::count(bound.jobs + 1, "job")
            ),
            format!("a producer, with {jobs} waiting or none"),
        ]);
    }
    setups.extend((bound.task_runs > 0).then(|| format!("each task, with {jobs} waiting")));
    setups
}

fn stalls(bound: &Bound, report: &Report) -> [String; 2] {
    let inside = if bound.stops > 0 { ", inside" } else { "" };
    let length = match bound.expiries {
        0 => "half a lease".into(),
        // A few commits add their milliseconds to a stall, which is no news.
        _ if report.longest_stall > Millis::secs(10) => {
            Millis::secs(report.longest_stall.0 / 1000).to_string()
        }
        _ => report.longest_stall.to_string(),
    };
    let helpers = [(bound.producers, "a producer"), (bound.task_runs, "a task")];
    let helpers = helpers.into_iter().filter(|(limit, _)| *limit > 0);
    let helpers: String = helpers.map(|(_, who)| format!(" or {who}")).collect();

    [
        format!(
            "stalls: before{inside} or after any statement, for up to {length}, while a worker{helpers} runs"
        ),
        "slow statements: one is held back, while its program's other threads go on".into(),
    ]
}

fn faults(bound: &Bound) -> Vec<String> {
    use FaultKind::*;

    let all: [(&[FaultKind], String); 9] = [
        (&[Kill], "a kill, with a new worker at once or late".into()),
        (&[Kill, Namesake], "a restart under the same name".into()),
        (&[Stop], "a graceful stop".into()),
        (&[Fail], "failing work".into()),
        (
            &[Fail, Poison],
            format!("a job that fails up to {MAX_FAILURES} times"),
        ),
        (
            &[Kill, Poison],
            format!("a job that kills up to {MAX_KILLS} workers"),
        ),
        (&[DropAck], "a lost reply".into()),
        (&[Disconnect], "a lost connection".into()),
        (
            &[Disconnect, CrashDb],
            "a database crash after any commit".into(),
        ),
    ];
    let tried = all
        .into_iter()
        .filter(|(kinds, _)| kinds.iter().all(|kind| bound.tries(*kind)));
    tried.map(|(_, words)| words).collect()
}

pub fn notes(report: &Report) -> Vec<String> {
    let tally = &report.tally;
    let unrepeated = tally.why_unrepeated.as_ref().map(|why| {
        format!(
            "the programs did not follow {}, though each was tried several times. In the last one, {}",
            text::count(tally.unrepeated, "schedule"),
            text::printable_lines(why)
        )
    });
    let abandoned = (tally.abandoned > 0).then(|| {
        format!(
            "in {} a job was left, and the queue was still changing when the lab stopped waiting",
            text::count(tally.abandoned, "schedule")
        )
    });
    unrepeated.into_iter().chain(abandoned).collect()
}

/// Flags to suggest after a search that did not finish: the depth that it did cover, and the next depth
/// without producers and without stops inside statements.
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
