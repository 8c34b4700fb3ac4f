//! Seeded chaos in lockstep: the same seed and commands give the same faults.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Sim;
use crate::error::Result;
use crate::model::Millis;
use crate::scenario::{ActorFault, Fault, Scenario};
use crate::trace::Condition;

/// Each harm, and what undoes it. Pauses come up more often, since they make the race.
const HARMS: [(ActorFault, Option<ActorFault>); 7] = [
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
    /// Absent while chaos is off.
    next_harm: Option<Millis>,
    cures: Vec<(Millis, Fault)>,
}

impl Chaos {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            random: ChaCha8Rng::seed_from_u64(scenario.settings.seed),
            next_harm: None,
            cures: Vec::new(),
        }
    }

    /// Switched off, it cures what it has done at once.
    pub fn switch(&mut self, on: bool, now: Millis) {
        self.next_harm = on.then_some(now);
        self.cures
            .iter_mut()
            .filter(|_| !on)
            .for_each(|(at, _)| *at = now);
    }

    pub fn due(&self) -> Option<Millis> {
        self.cures
            .iter()
            .map(|(at, _)| *at)
            .chain(self.next_harm)
            .min()
    }
}

impl Sim {
    pub(super) async fn stir_chaos(&mut self) -> Result<()> {
        let (now, lease) = (self.world.now, self.scenario.lease());
        if let Some(place) = self.world.chaos.cures.iter().position(|(at, _)| *at <= now) {
            let (_, cure) = self.world.chaos.cures.remove(place);
            return self.fire(&cure).await;
        }
        let is_fair_game = |id: &_| {
            self.world[*id].is_working() && self.world.condition(*id, false) == Condition::Healthy
        };
        let victims: Vec<_> = self
            .world
            .ids()
            .filter(is_fair_game)
            .map(|id| self.name(id))
            .collect();
        let crowd = self.world.workers().count().max(1) as i64;
        let chaos = &mut self.world.chaos;
        // About a third of the workers are in trouble at any time, however many there are.
        chaos.next_harm = Some(
            now + (lease * chaos.random.random_range(200..400) / 100 / crowd).max(Millis::ONE),
        );
        if victims.is_empty() {
            chaos.next_harm = Some(now.next_tick(self.world.tick));
            return Ok(());
        }
        let victim = &victims[chaos.random.random_range(0..victims.len())];
        let (harm, cure) = HARMS[chaos.random.random_range(0..HARMS.len())];
        let cured_at = now + lease * chaos.random.random_range(110..180) / 100;
        chaos
            .cures
            .extend(cure.map(|cure| (cured_at, Fault::On(victim.clone(), cure))));
        self.fire(&Fault::On(victim.clone(), harm)).await
    }
}
