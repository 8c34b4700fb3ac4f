//! Finds patterns among the steps of a trace: which committed, which lost a race, and which were
//! repeated.
//!
//! A step is one SQL statement that an actor ran. `blame.rs` uses these patterns when a violation shows
//! only some time after its cause. They are read from the recorded labels and results of the steps
//! alone, so they work on a saved trace too.

use std::collections::HashMap;

use crate::format::trace::{Condition, Event, EventKind, StepRecord};
use crate::model::Op;

/// An operation read some rows, another actor committed, and the operation then went on with `step`.
/// `commit` is the index of the other actor's event.
pub struct Race<'a> {
    pub step: &'a StepRecord,
    pub commit: usize,
}

/// The last race in a run. Commits during the drain are ignored, because their order was not chosen by
/// the script and is only an accident of how the workers take turns.
pub fn last_race(events: &[Event]) -> Option<Race<'_>> {
    let drain = events
        .iter()
        .position(|event| event.kind == EventKind::DrainStarted);
    let commits = commits(&events[..drain.unwrap_or(events.len())]);
    // For each actor in the middle of an operation, the index of its last read.
    let mut looked = HashMap::new();
    let mut last = None;

    for (place, event) in events.iter().enumerate() {
        match &event.kind {
            EventKind::StatementStopped { worker, .. } => _ = looked.entry(worker).or_insert(place),
            EventKind::Retry { worker, .. } | EventKind::WorkerExit { worker, .. } => {
                _ = looked.remove(worker)
            }
            EventKind::Step(step) => {
                if let Some(since) = looked.get(&step.worker).filter(|_| has_rows(step))
                    && let Some((commit, _)) = commits
                        .iter()
                        .find(|(at, by)| (since..&place).contains(&at) && by.worker != step.worker)
                {
                    last = Some(Race {
                        step,
                        commit: *commit,
                    });
                }

                if step.refused || step.number >= step.of {
                    looked.remove(&step.worker);
                } else if is_query(step) {
                    looked.insert(&step.worker, place);
                }
            }
            _ => {}
        }
    }
    last
}

/// A real program's statement that may have acted on outdated data: the first that waited for a lock,
/// or else the first after its worker was paused.
pub fn held_up_statement(events: &[Event]) -> Option<usize> {
    let statement_after = |is_delay: fn(&EventKind) -> bool| {
        let delay = events.iter().position(|event| is_delay(&event.kind))?;
        let worker = events[delay].kind.worker()?;
        let acts = |step: &StepRecord| {
            step.worker == *worker && step.sql.is_some() && (has_rows(step) || !is_query(step))
        };
        (delay..events.len()).find(|place| as_step(&events[*place]).is_some_and(acts))
    };

    statement_after(|kind| matches!(kind, EventKind::LockWait { .. })).or_else(|| {
        statement_after(|kind| {
            matches!(
                kind,
                EventKind::WorkerState {
                    state: Condition::Paused,
                    ..
                }
            )
        })
    })
}

/// A submission or a task that was sent again after its reply was lost, and so was done twice.
pub fn repeated_step(events: &[Event]) -> Option<&StepRecord> {
    events
        .iter()
        .enumerate()
        .find_map(|(place, event)| match &event.kind {
            EventKind::ReplyLost {
                worker,
                op: op @ (Op::Enqueue | Op::Task(_)),
                ..
            } => {
                let mut later = events[place..].iter().filter_map(as_step);
                later.find(|step| step.worker == *worker && step.op == *op && has_rows(step))
            }
            _ => None,
        })
}

fn has_rows(step: &StepRecord) -> bool {
    is_query(step) && !step.refused && !step.result.starts_with("0 rows")
}

/// The steps that committed rows, with their indexes in `events`.
pub fn commits(events: &[Event]) -> Vec<(usize, &StepRecord)> {
    // For each actor in a transaction, whether any of its statements has touched rows.
    let mut open = HashMap::new();
    let mut found = Vec::new();

    for (place, event) in events.iter().enumerate() {
        let Some(step) = as_step(event) else { continue };
        let has_rows = has_rows(step);

        let commits = if step.refused || step.step == "rollback" {
            open.remove(&step.worker);
            false
        } else if step.step == "begin" {
            open.insert(&step.worker, false);
            false
        } else if step.step == "commit" && !is_query(step) {
            open.remove(&step.worker) == Some(true)
        } else if let Some(had_rows) = open.get_mut(&step.worker) {
            *had_rows |= has_rows;
            false
        } else {
            has_rows
        };

        if commits {
            found.push((place, step));
        }
    }
    found
}

pub fn as_step(event: &Event) -> Option<&StepRecord> {
    match &event.kind {
        EventKind::Step(step) => Some(step),
        _ => None,
    }
}

/// Whether the step is a query. `BEGIN`, `COMMIT`, `SET` and the like have the result "ok".
pub fn is_query(step: &StepRecord) -> bool {
    step.result != "ok"
}
