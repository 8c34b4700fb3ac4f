//! Armed faults: those that a script asks for in advance, to fire when an actor reaches a point.
//!
//! A runner checks `barriers` between moves, and calls `take` for a fault that is due, so each fires once.
//! The drain discards the rest, and the trace says that they never fired.

use crate::check::journal::Journal;
use crate::format::scenario::{Command, Fault, Line, Point};
use crate::format::trace::EventKind;
use crate::model::ActorName;

#[derive(Debug, Clone, Hash)]
pub struct Armed {
    pub fault: Fault,
    pub watched: ActorName,
    pub point: Point,
    text: String,
}

#[derive(Debug, Clone, Default, Hash)]
pub struct ArmedFaults(Vec<Armed>);

impl ArmedFaults {
    /// Does nothing unless the line arms a fault.
    pub fn add(&mut self, line: &Line) {
        if let Command::Arm(fault, watched, point) = line.command.clone() {
            self.0.push(Armed {
                fault,
                watched,
                point,
                text: line.text.clone(),
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each actor that is watched, with the point that it is to reach.
    pub fn barriers(&self) -> impl Iterator<Item = (&ActorName, &Point)> {
        self.0.iter().map(|armed| (&armed.watched, &armed.point))
    }

    /// Removes a fault in order to fire it. `index` is its place among the [`Self::barriers`].
    pub fn take(&mut self, index: usize) -> Armed {
        self.0.remove(index)
    }

    /// Gives up on those that have not fired.
    pub fn disarm(&mut self, journal: &mut Journal) {
        for Armed { text, .. } in self.0.drain(..) {
            journal.emit(EventKind::FaultUnfired { text });
        }
    }
}
