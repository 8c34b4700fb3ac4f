//! Which script commands count as moves in a challenge, and what each costs.
//!
//! Each step of an actor, each move of the clock and each restart costs one move. A fault costs one move,
//! and also one of the faults that the challenge allows. A pause is free. Any other command is illegal.

use crate::format::scenario::{ActorFault, Command, Fault};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Score {
    pub moves: u32,
    pub faults: u32,
    pub is_won: bool,
}

impl Score {
    /// The score after `command`, or `None` if the command is not a legal move.
    pub(super) fn after(self, command: &Command) -> Option<Self> {
        use ActorFault::{Disconnect, DropAck, Fail, Kill, Pause, Restart};

        let (moves, faults) = match command {
            Command::Step(_, steps) => (*steps, 0),
            Command::StepInto(_) | Command::Expire | Command::Jump(_) => (1, 0),
            Command::Fault(Fault::On(_, Kill | Disconnect | DropAck | Fail)) => (1, 1),
            Command::Fault(Fault::On(_, Restart)) => (1, 0),
            Command::Fault(Fault::On(_, Pause)) => (0, 0),
            _ => return None,
        };
        Some(Self {
            moves: self.moves.saturating_add(moves),
            faults: self.faults + faults,
            ..self
        })
    }
}
