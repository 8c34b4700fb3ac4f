//! The timeline that `run` prints: one line for each event, as it happens.
//!
//! Idle polls and retries can repeat hundreds of times. After the first few, they are counted and
//! replaced by one line such as "(40 more lines of the same)". The trace still holds every event.

use super::output::Output;
use crate::format::scenario::Scenario;
use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, EventKind, Repeats};
use crate::util::error::Result;
use crate::util::text;

/// How many repeats are printed before the rest are only counted. It is enough to show each attempt of a
/// job under the default `max_attempts`.
const MAX_REPEATS: u32 = 5;

pub struct Timeline<'a> {
    out: &'a Output,
    /// False if the scenario's captions were written for another design. The captions are then generated
    /// from the events, and would only repeat the line above them.
    shows_captions: bool,
    repeats: Repeats,
    /// How many lines were left out since the last that was printed.
    folded: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(scenario: &Scenario, out: &'a Output) -> Self {
        Self {
            out,
            shows_captions: scenario.own_design,
            repeats: Repeats::after(MAX_REPEATS),
            folded: 0,
        }
    }

    pub fn print(&mut self, event: &Event) -> Result<()> {
        let is_echo = matches!(event.kind, EventKind::Caption { .. }) && !self.shows_captions;
        if self.out.json || is_echo || narrate::tone(&event.kind).is_none() {
            return Ok(());
        }

        if self.repeats.is_repeat(event) {
            self.folded += 1;
            return Ok(());
        }

        if self.folded > 0 {
            let lines = text::count(std::mem::take(&mut self.folded), "more line");
            self.out
                .toned(Tone::Quiet, format_args!("{:15}({lines} of the same)", ""))?;
        }
        self.out.event(event)
    }
}
