//! The script that a run amounts to, whether it was read from a file or played by hand.

use std::fmt;

use crate::format::scenario::{Command, Line};
use crate::format::trace::EventKind;
use crate::util::error::Error;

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

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    pub lines: Vec<Line>,
    /// A drain has begun after the last line.
    pub is_draining: bool,
}

/// A trace records a command that is no script line.
#[derive(Debug, PartialEq)]
pub struct ScriptError {
    why: String,
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.why)
    }
}

impl From<ScriptError> for Error {
    fn from(error: ScriptError) -> Self {
        Self::input(error)
    }
}

impl Script {
    pub fn from_events<'a>(
        events: impl IntoIterator<Item = &'a ScriptEvent>,
    ) -> Result<Self, ScriptError> {
        let mut script = Self::default();
        for event in events {
            script.apply(event)?;
        }
        Ok(script)
    }

    fn apply(&mut self, event: &ScriptEvent) -> Result<(), ScriptError> {
        if self.is_draining {
            // A drain that something else followed stands as `recover`, which is what it begins with.
            self.is_draining = false;
            self.lines.push(Command::Recover.into());
        } else if matches!(event, ScriptEvent::Cut(_)) {
            // The part that ran takes the place of the whole line.
            self.lines.pop();
        }

        match event {
            ScriptEvent::Line(text) | ScriptEvent::Cut(text) => {
                let line = text.parse().map_err(|why| ScriptError { why })?;
                self.lines.push(line);
            }
            ScriptEvent::Drain => self.is_draining = true,
        }
        Ok(())
    }
}
