//! The event log of a running lab, together with the run's current time.
//!
//! The engine calls `emit` for everything that happens. The journal passes each event to its `Checker`,
//! and appends a `GuaranteeBroken` event for each violation, so a verdict always follows its cause in
//! the trace. Whoever shows or saves the run collects the new events with `take_events`.

use super::checker::Checker;
use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, EventKind, StepRecord};
use crate::model::{Guarantee, Millis};

#[derive(Debug, Clone, Default)]
pub struct Journal {
    pub now: Millis,
    checker: Checker,
    /// The events that `take_events` has not yet returned.
    unread: Vec<Event>,
    /// The number of events so far for which `EventKind::is_story` holds.
    story_length: u64,
    /// The most notable event since the last `take_headline`. The next caption on the screen describes
    /// it.
    headline: Option<(Tone, Event)>,
    counts: Counts,
}

#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct Counts {
    pub stale_writes_blocked: u64,
    pub effects: u64,
    pub barriers_missed: u64,
    pub faults_unfired: u64,
}

impl Journal {
    pub fn new(judged: &[Guarantee]) -> Self {
        Self {
            checker: Checker::new(judged),
            ..Self::default()
        }
    }
    pub fn checker(&self) -> &Checker {
        &self.checker
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn story_length(&self) -> u64 {
        self.story_length
    }

    /// The latest step among the events that have not been taken.
    pub fn last_step(&self) -> Option<&StepRecord> {
        self.unread.iter().rev().find_map(super::steps::as_step)
    }

    /// The events since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.unread)
    }

    pub fn take_headline(&mut self) -> Option<Event> {
        self.headline.take().map(|(_, event)| event)
    }

    /// Emits a caption that describes the most notable event since the last caption.
    pub fn narrate(&mut self) {
        if let Some(event) = self.take_headline() {
            self.emit(EventKind::Caption {
                text: narrate::sentence(&event),
                worker: event.kind.worker().cloned(),
            });
        }
    }

    pub fn emit(&mut self, kind: EventKind) {
        self.emit_at(self.now, kind);
    }

    pub fn emit_at(&mut self, t: Millis, kind: EventKind) {
        for verdict in self.record(t, kind) {
            self.record(t, verdict);
        }
    }

    /// Records events that happened at once, such as the changes of one commit. Any violations are
    /// recorded after the last of them.
    pub fn emit_together(&mut self, kinds: Vec<EventKind>) {
        let mut verdicts = Vec::new();
        for kind in kinds {
            verdicts.extend(self.record(self.now, kind));
        }

        for verdict in verdicts {
            self.emit(verdict);
        }
    }

    /// Records one event, and returns a `GuaranteeBroken` for each violation that it causes.
    fn record(&mut self, t: Millis, kind: EventKind) -> Vec<EventKind> {
        let event = Event { t, kind };
        self.count(&event.kind);
        tracing::debug!(t = %event.t, "{:?}", narrate::sentence(&event));

        if event.kind.is_story() {
            self.story_length += 1;
            self.consider_headline(&event);
        }

        let violations = self.checker.observe(&event);
        self.unread.push(event);
        violations.into_iter().map(EventKind::from).collect()
    }

    fn count(&mut self, kind: &EventKind) {
        match kind {
            kind if kind.is_stale_write_blocked() => self.counts.stale_writes_blocked += 1,
            EventKind::EffectCommitted(_) => self.counts.effects += 1,
            EventKind::EffectRemoved(_) => {
                self.counts.effects = self.counts.effects.saturating_sub(1)
            }
            EventKind::BarrierMissed { .. } => self.counts.barriers_missed += 1,
            EventKind::FaultUnfired { .. } => self.counts.faults_unfired += 1,
            _ => {}
        }
    }

    fn consider_headline(&mut self, event: &Event) {
        let tone = match event.kind {
            // An expiry is ranked low, so that whatever it leads to becomes the headline.
            EventKind::LeaseExpired { .. } => Some(Tone::Plain),
            _ => narrate::tone(&event.kind),
        };
        let to_beat = self
            .headline
            .as_ref()
            .map_or(Tone::Plain, |(loudest, _)| *loudest);

        if let Some(tone) = tone.filter(|tone| *tone >= to_beat) {
            self.headline = Some((tone, event.clone()));
        }
    }
}
