//! Where a schedule is counted in the table of what was tried (`tried.rs`).
//!
//! The row is the statement at which the schedule deviates, and the column is the kind of deviation. The
//! back ends attach a `Cell` to each `Path`. It serves only the display, and never affects what is
//! searched.

use crate::format::scenario::{ActorFault, Command, Fault};
use crate::model::Op;
use crate::util::digest::Digest;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    pub statement: StatementId,
    pub deviation: Deviation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatementId {
    /// A step of the design, by its index in its operation.
    Step(Op, usize),
    /// A real program's statement or call, by a digest of its text without the values.
    Shape(Digest),
}

/// The columns of the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deviation {
    Stall,
    Kill,
    Fail,
    LostReply,
    LostConnection,
}

impl Deviation {
    pub const ALL: [Self; 5] = [
        Self::Stall,
        Self::Kill,
        Self::Fail,
        Self::LostReply,
        Self::LostConnection,
    ];

    /// The column for a script line, or `None` if the line has no column.
    pub fn of(command: &Command) -> Option<Self> {
        use ActorFault::*;
        match command {
            Command::Fault(Fault::On(_, Pause | Suspend | Hold)) => Some(Self::Stall),
            Command::Fault(Fault::On(_, Kill | Restart | Stop)) => Some(Self::Kill),
            Command::Fault(Fault::On(_, Fail)) => Some(Self::Fail),
            Command::Fault(Fault::On(_, DropAck)) => Some(Self::LostReply),
            Command::Fault(Fault::On(_, Disconnect) | Fault::CrashDb) => Some(Self::LostConnection),
            _ => None,
        }
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::Stall => "stall",
            Self::Kill => "kill",
            Self::Fail => "fail",
            Self::LostReply => "no reply",
            Self::LostConnection => "cut off",
        }
    }

    /// What happens, as the start of a sentence.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Stall => "Its sender stalls here while others go on",
            Self::Kill => "Its sender is killed or stopped here",
            Self::Fail => "The job's work fails here",
            Self::LostReply => "It commits, but its sender never hears so",
            Self::LostConnection => "Its sender loses its connection here, or the database crashes",
        }
    }
}
