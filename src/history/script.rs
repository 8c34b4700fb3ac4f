//! The script that a run amounts to, whether it was read from a file or played by hand.

use super::History;
use super::track::Moment;
use crate::model::Millis;
use crate::scenario::{Command, Line};
use crate::trace::EventKind;

/// What a run's events say about its commands.
#[derive(Debug)]
pub enum ScriptEvent {
    Line(String),
    Cut(String),
    Drain,
}

impl ScriptEvent {
    pub fn of(kind: &EventKind) -> Option<Self> {
        match kind {
            EventKind::Command { text } => Some(Self::Line(text.clone())),
            EventKind::CommandCut { text } => Some(Self::Cut(text.clone())),
            EventKind::DrainStarted => Some(Self::Drain),
            _ => None,
        }
    }
}

/// The lines that these events amount to, and whether a drain has begun after the last of them.
pub fn script<'a>(
    script_events: impl IntoIterator<Item = &'a ScriptEvent>,
) -> Result<(Vec<Line>, bool), String> {
    let (mut script, mut is_draining) = (Vec::<Line>::new(), false);
    for script_event in script_events {
        // A drain that something else followed stands as `recover`, which is what it begins with.
        match (std::mem::take(&mut is_draining), script_event) {
            (true, _) => script.push(Command::Recover.into()),
            (false, ScriptEvent::Cut(_)) => _ = script.pop(),
            _ => {}
        }
        match script_event {
            ScriptEvent::Line(text) | ScriptEvent::Cut(text) => script.push(text.parse()?),
            ScriptEvent::Drain => is_draining = true,
        }
    }
    Ok((script, is_draining))
}

impl History {
    /// The [`script`] as far as `moment`.
    pub fn script(&self, moment: Moment) -> Result<(Vec<Line>, bool), String> {
        script(
            self.script_events
                .until(moment)
                .iter()
                .map(|entry| &entry.value),
        )
    }

    /// How many events of the story had happened by `moment`; see [`EventKind::is_story`].
    pub fn story_length(&self, moment: Moment) -> u64 {
        self.forgotten_story
            + self
                .events_until(moment)
                .filter(|(_, event)| event.kind.is_story())
                .count() as u64
    }

    /// The moment of this run that goes with `moment` of `other`, which is at `now`. Within one
    /// instant, the two are matched by the commands that they have begun.
    pub fn alongside(&self, other: &Self, moment: Moment, now: Millis) -> Moment {
        let begun = other
            .script_events
            .between(moment, now, now + Millis::ONE)
            .len();
        let next = self
            .script_events
            .between(self.end(), now, now + Millis::ONE)
            .get(begun);
        next.map_or_else(|| self.moment_at(now), |next| next.at.previous())
    }

    /// The first moment of each run at which the two tell a different story.
    pub fn first_difference(&self, other: &Self) -> Option<(Moment, Moment)> {
        // Steps and row images differ between any two designs; what workers were told need not.
        fn outcomes(history: &History) -> impl Iterator<Item = (Moment, impl PartialEq)> {
            history
                .events_until(history.end())
                .filter_map(|(at, event)| {
                    let is_outcome = matches!(
                        event.kind,
                        EventKind::LeaseAcquired(_)
                            | EventKind::JobCompleted { .. }
                            | EventKind::StaleWriteBlocked(_)
                            | EventKind::AlreadyDone { .. }
                            | EventKind::AttemptFailed { .. }
                            | EventKind::LeaseRenewed(_)
                            | EventKind::LockWait { .. }
                            | EventKind::GuaranteeBroken { .. }
                    );
                    is_outcome.then(|| {
                        (
                            at,
                            (
                                std::mem::discriminant(&event.kind),
                                event.t,
                                event.kind.worker(),
                                event.kind.job(),
                            ),
                        )
                    })
                })
        }
        outcomes(self)
            .zip(outcomes(other))
            .find(|(ours, theirs)| ours.1 != theirs.1)
            .map(|(ours, theirs)| (ours.0, theirs.0))
    }
}
