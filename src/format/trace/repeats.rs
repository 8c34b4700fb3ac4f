//! Detects events that repeat earlier ones: empty polls, and the rounds of a drain that loops.

use std::collections::HashMap;

use super::event::{Event, EventKind};
use super::narrate::{self, Tone};
use crate::model::{JobId, Op};

pub struct Repeats {
    /// How often the same thing is told before it counts as a repeat.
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

    /// Takes each event that is about to be told, in order.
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

        // Tokens and times differ from round to round.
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
