//! What the screen and the engine say to each other.

use super::search::SearchUpdate;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use crossterm::event::Event as TerminalEvent;

use crate::app::challenge::Verdict;
use crate::format::design::Design;
use crate::format::scenario::{Line, Scenario};
use crate::format::trace::Event;
use crate::model::Millis;
use crate::postgres::TableRows;
use crate::util::error::{Error, Result};

/// Anything that wakes the screen's loop.
pub enum Message {
    /// A terminal event. If it has a sender, no more input is read until the sender is dropped.
    Input(TerminalEvent, Option<mpsc::Sender<()>>),
    Engine(Update),
    /// An update from the design check that has this number.
    Check(u32, CheckUpdate),
    /// An update from the search that has this number.
    Search(u32, SearchUpdate),
    Suspend,
    Signalled,
}

pub enum Request {
    Launch(Launch),
    Lines(Vec<Line>),
    /// Run the same commands under this design too, or stop doing so.
    Compare(Option<Arc<Design>>),
    /// Database milliseconds for each real one; zero is frozen.
    Pace(f64),
    /// Go on from a caption.
    Proceed,
    /// Stop a long line that was typed.
    Cancel,
    Save,
    /// End the faults, and let the queue finish at once.
    Drain,
    /// Whether to send the tables' rows whenever they may have changed.
    WatchTables(bool),
    /// End the runs.
    Close,
}

/// How the search of a player's design goes.
pub enum CheckUpdate {
    /// The search has seen this many states.
    Progress(u64),
    Done(Result<Verdict>),
    /// The position after this many moves cannot be won.
    LostAfter(u32),
}

pub struct Launch {
    pub scenario: Arc<Scenario>,
    pub drains: bool,
    pub trace: Option<PathBuf>,
    pub catch_up: Option<CatchUp>,
}

/// How much of its past a fork plays at once.
#[derive(Clone, Copy)]
pub struct CatchUp {
    /// How many events to replay, counting only those for which `EventKind::is_story` holds.
    pub story_length: u64,
    /// When the last of them happens.
    pub time: Millis,
}

/// The main run, or the one that it is compared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Main = 0,
    Second = 1,
}

pub enum Update {
    /// A new run's first events follow.
    Began {
        side: Side,
        trace: PathBuf,
        is_fork: bool,
    },
    /// Events and status travel in one message. Otherwise a key could arrive while a caption is on
    /// screen but the run still counts as moving.
    Progress {
        /// The new events of each [`Side`].
        events: [Vec<Event>; 2],
        status: Status,
    },
    Tables(Vec<TableRows>),
    Saved(PathBuf),
    /// The request was refused; the run goes on.
    Refused(String),
    /// The run cannot go on.
    Failed(Error),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Status {
    pub now: Millis,
    pub at_caption: bool,
    /// A typed line is still running.
    pub is_running_line: bool,
    /// How many requests have been dealt with.
    pub handled: u64,
}
