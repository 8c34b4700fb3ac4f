//! The script that a run amounts to, whether it was read from a file or played by hand.

use super::History;
use super::track::Moment;
use crate::scenario::{Command, Line};
use crate::trace::Kind;

/// What a run's events say about its commands.
#[derive(Debug)]
pub enum Cue {
    Line(String),
    Cut(String),
    Drain,
}

impl Cue {
    pub fn of(kind: &Kind) -> Option<Self> {
        match kind {
            Kind::Command { text } => Some(Self::Line(text.clone())),
            Kind::CommandCut { text } => Some(Self::Cut(text.clone())),
            Kind::DrainStarted => Some(Self::Drain),
            _ => None,
        }
    }
}

impl History {
    /// The lines that had begun by `moment`. A drain stands as `recover`.
    pub fn script(&self, moment: Moment) -> Result<Vec<Line>, String> {
        let mut script: Vec<Line> = Vec::new();
        let mut is_draining = false;
        for entry in self.cues.until(moment) {
            match &entry.value {
                Cue::Line(text) => script.push(text.parse()?),
                Cue::Drain => script.push(Command::Recover.into()),
                Cue::Cut(text) => {
                    if !is_draining {
                        script.pop();
                    }
                    script.push(text.parse()?);
                }
            }
            is_draining = matches!(entry.value, Cue::Drain);
        }
        Ok(script)
    }

    /// The whole run as a script. A drain at its end is left for the next run to do.
    pub fn whole_script(&self) -> Result<Vec<Line>, String> {
        let mut script = self.script(self.end())?;
        if self.cues.all().last().is_some_and(|entry| matches!(entry.value, Cue::Drain)) {
            script.pop();
        }
        Ok(script)
    }

    /// How many events of the story had happened by `moment`; see [`Kind::is_story`].
    pub fn story_length(&self, moment: Moment) -> u64 {
        self.forgotten_story + self.events_until(moment).filter(|(_, event)| event.kind.is_story()).count() as u64
    }

    /// The first moment of each run at which the two tell a different story.
    pub fn first_difference(&self, other: &Self) -> Option<(Moment, Moment)> {
        // Steps and row images differ between any two designs; what workers were told need not.
        fn outcomes(history: &History) -> impl Iterator<Item = (Moment, impl PartialEq)> {
            history.events_until(history.end()).filter_map(|(at, event)| {
                let is_outcome = matches!(
                    event.kind,
                    Kind::LeaseAcquired(_)
                        | Kind::EffectCommitted(_)
                        | Kind::StaleWriteBlocked(_)
                        | Kind::AlreadyDone { .. }
                        | Kind::AttemptFailed { .. }
                        | Kind::LeaseRenewed(_)
                        | Kind::LockWait { .. }
                        | Kind::GuaranteeBroken { .. }
                );
                is_outcome.then(|| {
                    (at, (std::mem::discriminant(&event.kind), event.t, event.kind.worker(), event.kind.job()))
                })
            })
        }
        outcomes(self)
            .zip(outcomes(other))
            .find(|(ours, theirs)| ours.1 != theirs.1)
            .map(|(ours, theirs)| (ours.0, theirs.0))
    }
}
