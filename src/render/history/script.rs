//! Recovers the script of a run from its events, whether the run came from a file or was played by hand.
//!
//! Every command is recorded as an event, so the script up to any moment can be rebuilt. The screen uses
//! that to save a run as a scenario, and to play it again after a rewind or under another design.

use std::fmt;

use crate::format::scenario::{Command, Line};
use crate::format::trace::EventKind;
use crate::util::error::Error;

/// What a run's events say about its commands.
#[derive(Debug)]
pub enum ScriptEvent {
    Line(String),
    /// The last command was interrupted. This line does just the part of it that ran.
    Cut(String),
    /// The drain began: the faults stop, and the queue is left to finish its jobs.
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

/// The error for a trace in which a command cannot be parsed as a script line.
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
            // A script has no line for a drain in its middle. If more commands follow one, it is written
            // as `recover`, the command with which a drain begins.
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
