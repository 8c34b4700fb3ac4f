//! The script that a run amounts to, whether it was read from a file or played by hand.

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
