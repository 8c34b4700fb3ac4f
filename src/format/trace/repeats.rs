//! Finds the events that only say again what was said: empty polls, and a drain that goes in circles.

use std::collections::HashMap;

use super::event::{Event, EventKind};
use super::narrate::{self, Tone};
use crate::model::{JobId, Op};

pub struct Repeats {
    /// How often the same thing is told before it counts as a repeat.
    most: u32,
    is_draining: bool,
    /// By job and wording. Who did it is left out, since a drain replaces workers that die.
    seen: HashMap<(Option<JobId>, String), u32>,
}

impl Repeats {
    pub fn after(most: u32) -> Self {
        Self {
            most,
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
        *times > self.most
    }
}
