//! Requests that the person has made, in the form in which they wait to be carried out.
//!
//! A `PendingAction` waits in `App::pending` until the engine has caught up, and `actions` then runs it.
//! An `ExternalAction` waits in `App::external` for the main loop.

use super::search::{Recheck, SearchRequest};
use std::path::PathBuf;
use std::sync::Arc;

use super::keys::KeyAction;
use crate::app::challenge::Challenge;
use crate::format::design::Design;
use crate::format::scenario::Line;
use crate::model::ActorName;

/// A request that executes the design's SQL. In a replay, it needs the person's consent first.
#[derive(Clone)]
pub enum Intent {
    /// Play these script lines.
    Lines(Vec<Line>),
    /// Play the same commands under this design too, beside the main run.
    Compare(Arc<Design>),
    /// Play the scenario again from its start, under this design.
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
    /// Whether this design, the player's answer, solves the mending challenge.
    IsMended(Arc<Design>),
    /// Whether no win is left after this script, which has this many moves.
    IsLost(Vec<Line>, u32),
}

/// An entry in the queue of actions, which run strictly in the order asked.
pub enum PendingAction {
    /// A key, with the worker that was selected when it was pressed.
    KeyAction(KeyAction, ActorName),
    Intent(Intent),
}
