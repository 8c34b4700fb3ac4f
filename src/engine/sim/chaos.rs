//! Draws random faults while `chaos on` is in force. The same seed and commands give the same faults.
//!
//! The scheduler asks `due` for the time of the next fault or recovery, and calls `draw` at that time. A
//! fault hits a healthy worker in the middle of its work. A lasting one is undone after 1.1 to 1.8 leases,
//! which is long enough for the lease to run out.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::engine::client::Actors;
use crate::format::scenario::{ActorFault, Fault};
use crate::format::trace::Condition;
use crate::model::Millis;

/// Each fault, and what undoes it. `Pause` is listed twice, because pauses cause the lease race.
const FAULTS: [(ActorFault, Option<ActorFault>); 7] = [
    (ActorFault::Pause, Some(ActorFault::Resume)),
    (ActorFault::Pause, Some(ActorFault::Resume)),
    (ActorFault::Partition, Some(ActorFault::Heal)),
    (ActorFault::Kill, Some(ActorFault::Restart)),
    (ActorFault::Disconnect, None),
    (ActorFault::DropAck, None),
    (ActorFault::Fail, None),
];

#[derive(Debug, Clone)]
pub struct Chaos {
    random: ChaCha8Rng,
    /// `None` while chaos is off.
    next_fault: Option<Millis>,
    recoveries: Vec<(Millis, Fault)>,
}

impl Chaos {
    pub fn new(seed: u64) -> Self {
        Self {
            random: ChaCha8Rng::seed_from_u64(seed),
            next_fault: None,
            recoveries: Vec::new(),
        }
    }

    /// Switching chaos off makes every pending recovery due at once.
    pub fn switch(&mut self, on: bool, now: Millis) {
        self.next_fault = on.then_some(now);

        if !on {
            for (at, _) in &mut self.recoveries {
                *at = now;
            }
        }
    }

    pub fn due(&self) -> Option<Millis> {
        self.recoveries
            .iter()
            .map(|(at, _)| *at)
            .chain(self.next_fault)
            .min()
    }

    /// The recovery or the fault that is due. No fault is drawn while no worker is working.
    pub fn draw(&mut self, now: Millis, lease: Millis, actors: &Actors) -> Option<Fault> {
        if let Some(place) = self.recoveries.iter().position(|(at, _)| *at <= now) {
            return Some(self.recoveries.remove(place).1);
        }

        // About a third of the workers are in trouble at any time, however many there are.
        let workers = actors.workers().count().max(1) as i64;
        let interval = lease * self.random.random_range(200..400) / 100 / workers;
        self.next_fault = Some(now + interval.max(Millis::ONE));

        let is_healthy = |id| actors.condition(id, false) == Condition::Healthy;
        let victims: Vec<_> = actors
            .ids()
            .filter(|id| actors[*id].is_working() && is_healthy(*id))
            .collect();
        if victims.is_empty() {
            self.next_fault = Some(now.next_tick(actors.tick));
            return None;
        }

        let victim = actors.name(victims[self.random.random_range(0..victims.len())]);
        let (fault, recovery) = FAULTS[self.random.random_range(0..FAULTS.len())];
        let recovers_at = now + lease * self.random.random_range(110..180) / 100;
        if let Some(recovery) = recovery {
            self.recoveries
                .push((recovers_at, Fault::On(victim.clone(), recovery)));
        }

        Some(Fault::On(victim, fault))
    }
}
