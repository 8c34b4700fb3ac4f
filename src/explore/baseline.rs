//! The result of the run before a search, which checks that one healthy worker can do a job at all.
//!
//! A design that never completes a job would pass most guarantees without testing them. So each back end
//! first plays a run with no faults, and `FailedBaseline::of` judges it. If it fails, nothing is searched,
//! and the user gets the story of that run instead.

use super::story;
use crate::engine::script::Summary;
use crate::format::scenario::Command;
use crate::format::trace::{Event, EventKind};
use crate::model::{Guarantees, Millis};

const OUTPUT_LINES: usize = 12;

pub struct Baseline {
    /// How many jobs the queue took at the start.
    pub jobs: usize,
    pub script: Vec<Command>,
    pub failed_baseline: Option<FailedBaseline>,
}

/// A run in which one healthy worker, with no faults, failed to complete a job properly.
pub struct FailedBaseline {
    pub reason: BaselineFailure,
    /// The story of the run.
    pub sentences: Vec<String>,
    /// The last lines that a real worker printed.
    pub output: Vec<String>,
    pub broken: Guarantees,
}

#[derive(Debug, Clone, Copy)]
pub enum BaselineFailure {
    NeverCompletes,
    /// The claim gave a lease that had ended this long before.
    LeaseAlreadyOver(Millis),
}

impl FailedBaseline {
    /// Returns `None` if the single worker's run went well.
    pub fn of(summary: &Summary, events: &[Event]) -> Option<Self> {
        Some(Self {
            reason: baseline_failure(summary, events)?,
            sentences: story::sentences(events),
            output: last_output(events),
            broken: summary.broken.clone(),
        })
    }
}

fn last_output(events: &[Event]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for event in events {
        // A worker that keeps failing prints the same lines each time, so each is kept once.
        if let EventKind::WorkerOutput { text, .. } = &event.kind
            && !lines.contains(text)
        {
            lines.push(text.clone());
        }
    }
    lines.split_off(lines.len().saturating_sub(OUTPUT_LINES))
}

fn baseline_failure(summary: &Summary, events: &[Event]) -> Option<BaselineFailure> {
    for event in events {
        if let EventKind::LeaseAcquired(lease) = &event.kind
            && let Some(expires) = lease.expires_ms.filter(|expires| *expires <= event.t)
        {
            return Some(BaselineFailure::LeaseAlreadyOver(event.t - expires));
        }
    }

    let completes = summary.succeeded > 0 && summary.counts.effects > 0;
    (!completes).then_some(BaselineFailure::NeverCompletes)
}
