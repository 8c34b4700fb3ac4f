//! Detects events that only repeat earlier ones, so that the timeline and the stories can leave them
//! out.
//!
//! Two things repeat: polls that find no job, and the rounds of a drain (the end of a run) that is
//! stuck in a loop. Before the drain, any event that is not an empty poll starts the counts afresh.
//! This only shortens what is shown: the trace keeps every event, and a broken guarantee is never a
//! repeat.

use std::collections::HashMap;

use super::event::{Event, EventKind};
use super::narrate::{self, Tone};
use crate::model::{JobId, Op};

pub struct Repeats {
    /// How many times the same thing is shown before it counts as a repeat.
    max_times: u32,
    is_draining: bool,
    /// Counts by job and wording. The worker is left out, since a drain replaces workers that die.
    seen: HashMap<(Option<JobId>, String), u32>,
}

impl Repeats {
    pub fn after(max_times: u32) -> Self {
        Self {
            max_times,
            is_draining: false,
            seen: HashMap::new(),
        }
    }

    /// Call this in order with each event that is about to be shown.
    pub fn is_repeat(&mut self, event: &Event) -> bool {
        let is_poll = match &event.kind {
            EventKind::Step(step) => {
                (step.op.is_claim() || step.op == Op::Reap) && step.job_id.is_none()
            }
            _ => false,
        };

        if !self.is_draining && !is_poll {
            self.is_draining = event.kind == EventKind::DrainStarted;
            self.seen.clear();
            return false;
        }
        if narrate::tone(&event.kind) == Some(Tone::Harm) {
            return false;
        }

        // Only the letters are compared, because tokens and times differ from round to round.
        let mut wording = narrate::phrase(event);
        wording.retain(char::is_alphabetic);

        let times = self
            .seen
            .entry((event.kind.job().cloned(), wording))
            .or_default();
        *times = times.saturating_add(1);
        *times > self.max_times
    }
}
