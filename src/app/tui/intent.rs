//! What a person can ask of a run.

use super::search::{Recheck, SearchRequest};
use std::path::PathBuf;
use std::sync::Arc;

use super::keys::KeyAction;
use crate::app::challenge::Challenge;
use crate::format::design::Design;
use crate::format::scenario::Line;
use crate::model::ActorName;

/// Something that needs the run's SQL to be running.
#[derive(Clone)]
pub enum Intent {
    Lines(Vec<Line>),
    Compare(Arc<Design>),
    Restart(Arc<Design>),
}

/// An action that only the main loop can perform, because it needs the terminal or a thread.
pub enum ExternalAction {
    /// Opens the file in the person's editor, at this line.
    Edit(PathBuf, Option<usize>),
    Search(SearchRequest, Option<Box<Recheck>>),
    StopSearch,
    Check(Arc<Challenge>, Question),
}

/// What a search is to find out about a player's attempt.
pub enum Question {
    IsMended(Arc<Design>),
    /// Whether no win is left after this script, which has this many moves.
    IsLost(Vec<Line>, u32),
}

/// What a person has asked for, until its turn comes.
pub enum PendingAction {
    /// A key, with the worker that was selected when it was pressed.
    KeyAction(KeyAction, ActorName),
    Intent(Intent),
}
