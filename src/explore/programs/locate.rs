//! Writes the script lines that bring a new run to the place where an earlier run sent some statement.
//!
//! A child schedule must repeat its parent up to the place where it deviates, but the parent's programs ran
//! freely there. So the place is described by lines such as `until A sends ...`, one for each time that A
//! sent that statement. `runner.rs` checks that the jobs are then as they were in the parent.

use super::schedule::Run;
use crate::engine::proxied::Sent;
use crate::format::scenario::Command;
use crate::model::{Millis, Op};

/// The most `until` lines in a row. A statement that was sent more often is counted from a later point.
const MAX_REPEATS: usize = 2;

/// The script of `run` before this step, and then the lines that lead to this entry of its log.
pub fn script_to(run: &Run, step: usize, index: usize) -> Vec<Command> {
    let since = &run.log[run.sent_in(step).start..=index];
    let sent: Vec<_> = since.iter().filter(|sent| !sent.is_continuation).collect();

    [&run.script[..step], &lines_to(&sent, run.began(step))].concat()
}

/// `sent` holds all that was sent since the time `began`, and ends with the statement to be reached.
///
/// Programs add jitter to their timers, so neither the number of polls nor an exact time is sure to repeat.
/// The lines therefore count from the last change to a job where they can, or else from the end of a lease.
/// Only as a last resort do they wait for the time at which the statement was sent.
fn lines_to(sent: &[&Sent], began: Millis) -> Vec<Command> {
    let Some((target, earlier)) = sent.split_last() else {
        return Vec::new();
    };
    let turns = |first: usize| {
        let is_same = |other: &&&Sent| other.actor == target.actor && other.point == target.point;
        let turn = Command::UntilTurn(target.actor.clone(), target.point.clone());
        vec![turn; earlier[first..].iter().filter(is_same).count() + 1]
    };
    if turns(0).len() <= MAX_REPEATS {
        return turns(0);
    }

    let changes_job = |sent: &&Sent| {
        sent.ends_transaction && sent.transaction.op.is_some_and(|op| op != Op::Renew)
    };
    let (mut lines, first, now) = match earlier.iter().rposition(changes_job) {
        Some(anchor) => (
            lines_to(&sent[..=anchor], began),
            anchor + 1,
            sent[anchor].time,
        ),
        None => (Vec::new(), 0, began),
    };

    let turns_from =
        |time: Millis| turns(first + earlier[first..].partition_point(|sent| sent.time < time));
    let mut starts = [now, target.before.last_deadline.max(now)].into_iter();
    let start = starts
        .find(|time| turns_from(*time).len() <= MAX_REPEATS)
        .unwrap_or(target.time);

    lines.extend((start > now).then_some(Command::Wait(start - now, None)));
    lines.extend(turns_from(start));
    lines
}
