//! The messages between the screen's main loop and its other threads.
//!
//! The screen sends `Request`s to the engine thread, which handles them in order and answers with
//! `Update`s. Those updates, terminal input, signals and the results of searches all arrive as a
//! `Message` on one channel, so the main loop has only one thing to wait for.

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
    /// The process got `SIGTSTP`, as from Ctrl-Z.
    Suspend,
    /// The process got a signal that asks it to exit.
    Signalled,
}

/// What the screen asks of the engine thread.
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

/// The progress or the result of a challenge's check (`design_check`).
pub enum CheckUpdate {
    /// The search has seen this many states.
    Progress(u64),
    Done(Result<Verdict>),
    /// The position after this many moves cannot be won.
    LostAfter(u32),
}

/// A run for the engine to start, in place of any current one.
pub struct Launch {
    pub scenario: Arc<Scenario>,
    /// Whether the run ends with a drain once its script is over. If not, time goes on.
    pub drains: bool,
    /// Where to write the trace, if not in the default place.
    pub trace: Option<PathBuf>,
    pub catch_up: Option<CatchUp>,
}

/// How much of the old run a fork replays at full speed, before the person takes over.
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

/// What the engine thread tells the screen.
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
