//! Decides which move comes next when no script line picks one.
//!
//! The earliest move goes first. Ties go by the order of `Move`'s variants, and among actors by the order
//! of spawning. Nothing here depends on real time, which is why a run repeats.

use super::state::SimState;
use crate::engine::client::{ActorId, HelperKind};
use crate::model::Millis;
use crate::postgres::lockstep::Timeout;

/// Within one instant, moves go in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    Timeout(Timeout),
    Chaos,
    Supply,
    Act(ActorId),
    /// The drain brings in a worker, or skips ahead.
    Drain,
}

impl SimState {
    /// The next timeout that the server would apply. It fires even while every actor stands still.
    pub fn next_timeout(&self) -> Option<(Millis, Move)> {
        let timeouts = self.sessions.timeouts();
        self.first(timeouts.map(|(at, timeout)| (at, Move::Timeout(timeout))))
    }

    pub fn next_move(&self) -> Option<(Millis, Move)> {
        let actors = self
            .actors
            .ids()
            .filter_map(|actor| Some((self.due(actor)?, Move::Act(actor))));
        let others = [
            self.next_timeout(),
            self.chaos.due().map(|at| (at, Move::Chaos)),
            self.supply.map(|supply| (supply.next, Move::Supply)),
            self.drain_must_help().then_some((self.now(), Move::Drain)),
        ];

        self.first(actors.chain(others.into_iter().flatten()))
    }

    /// The earliest move. One that is overdue counts as due now.
    fn first(&self, moves: impl Iterator<Item = (Millis, Move)>) -> Option<(Millis, Move)> {
        moves.map(|(at, what)| (at.max(self.now()), what)).min()
    }

    /// When an actor would move if it were left to itself.
    fn due(&self, id: ActorId) -> Option<Millis> {
        let actor = &self.actors[id];
        let faults = self.actors.faults(id);
        let is_switched_off = match actor.helper_kind() {
            Some(HelperKind::Heartbeat { every, .. }) => every == Millis::ZERO,
            Some(HelperKind::Reaper { every }) => {
                every == Millis::ZERO && self.queue.drain.is_none()
            }
            _ => false,
        };

        if faults.paused_at.is_some()
            || (is_switched_off && actor.is_idle())
            || self.obstacle(id).is_some()
        {
            return None;
        }

        match actor.operation() {
            Some(_) => Some(actor.wake + faults.delay),
            None => Some(actor.wake),
        }
    }

    /// Whether nothing will happen until a lease or a delay ends.
    pub fn is_stalled(&self) -> bool {
        let rests = |id: ActorId| {
            self.actors[id].quiet || self.actors[id].is_heartbeat() || self.due(id).is_none()
        };

        self.next_timeout().is_none() && !self.is_settled() && self.actors.ids().all(rests)
    }
}
