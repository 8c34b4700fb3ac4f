//! What a search needs from the director: to see where everyone stands, and to go back.

use std::hash::{Hash, Hasher};

use super::actor::Role;
use super::{Sim, World};
use crate::error::Result;
use crate::model::{ActorName, Millis};
use crate::postgres::Snapshot;
use crate::scenario::{Command, Line};
use crate::worker::Operation;

/// A moment at which no transaction was open, so that the tables are all there is to restore.
pub struct Checkpoint {
    world: World,
    tables: Snapshot,
}

/// Where one actor stands.
pub struct ActorStatus<'a> {
    pub can_move: bool,
    pub is_alive: bool,
    pub is_idle: bool,
    pub is_working: bool,
    pub is_waiting: bool,
    pub in_transaction: bool,
    /// It, or its worker, holds an epoch that is no longer its job's latest.
    pub is_superseded: bool,
    pub operation: Option<&'a Operation>,
}

impl Sim {
    pub fn stance(&self, name: &ActorName) -> Option<ActorStatus<'_>> {
        let id = self.world.find(name)?;
        let actor = &self.world[id];
        Some(ActorStatus {
            can_move: self.obstacle(id).is_none(),
            is_alive: actor.is_alive(),
            is_idle: actor.is_idle(),
            is_working: actor.is_working(),
            is_superseded: self.world[self.world.holder(id)].held.iter().any(|held| {
                self.world
                    .jobs
                    .get(&held.id)
                    .is_some_and(|job| job.epoch > held.lease.epoch)
            }),
            is_waiting: self.is_waiting(id),
            in_transaction: self.links.get(&id).is_some_and(|link| link.in_transaction),
            operation: actor.operation().filter(|_| actor.is_alive()),
        })
    }

    pub fn committers(&self) -> &[ActorName] {
        &self.committers
    }

    pub fn has_valid_lease(&self) -> bool {
        self.end_of_all_leases()
            .is_some_and(|end| end >= self.world.now)
    }

    /// How long until a job falls due or the server times someone out, if either is ahead.
    pub fn time_to_deadline(&self) -> Option<Millis> {
        let deadlines = [
            self.world.jobs.next_deadline(self.world.now + Millis::ONE),
            self.next_timeout().map(|(at, _)| at),
        ];
        deadlines
            .into_iter()
            .flatten()
            .min()
            .map(|deadline| deadline - self.world.now)
    }

    /// The actors whose sessions hold something that a snapshot of the tables does not show.
    pub async fn open_sessions(&self) -> Result<Vec<ActorName>> {
        let mut open: Vec<_> = self.flights.iter().map(|flight| flight.actor).collect();
        for (actor, link) in self
            .links
            .iter()
            .filter(|(actor, _)| **actor != World::PRODUCER)
        {
            let holds_lock = async || {
                Ok::<_, crate::error::Error>(
                    self.traits.takes_session_locks
                        && self
                            .lab
                            .observer
                            .holds_session_lock(link.conn.backend())
                            .await?,
                )
            };
            if link.in_transaction || self.traits.keeps_session_state || holds_lock().await? {
                open.push(*actor);
            }
        }
        open.sort();
        Ok(open.into_iter().map(|actor| self.name(actor)).collect())
    }

    /// Feeds `state` all that the future can depend on, apart from the database and idle timers.
    pub fn fingerprint(&self, state: &mut impl Hasher) {
        let world = &self.world;
        (world.now, world.sight, &world.armed, world.checker.memory()).hash(state);
        world.jobs.all().for_each(|job| job.hash(state));
        for id in world.ids().skip(World::OPERATOR.0 + 1) {
            self.fingerprint_actor(&world[id].name, state);
        }
        for flight in &self.flights {
            (
                self.name(flight.actor),
                flight.is_orphan,
                &flight.operation,
                flight.deadline(),
            )
                .hash(state);
        }
    }

    pub fn fingerprint_actor(&self, name: &ActorName, state: &mut impl Hasher) {
        let Some(id) = self.world.find(name) else {
            return;
        };
        let actor = &self.world[id];
        (name, actor.life).hash(state);
        if actor.is_alive() {
            (
                &actor.faults,
                &actor.params.worker,
                actor.link_lost,
                &actor.held,
                self.links.get(&id).and_then(|link| link.deadline()),
            )
                .hash(state);
            match &actor.role {
                Role::Worker { machine, .. } => machine.hash(state),
                Role::Helper { errands, .. } => errands.hash(state),
            }
        }
    }

    /// `tables` must be what the database holds now, with no session open.
    pub fn checkpoint(&self, tables: Snapshot) -> Checkpoint {
        Checkpoint {
            world: self.world.clone(),
            tables,
        }
    }

    /// Runs commands that have been run from this state before. If none of them waited for a lock
    /// then, none will now, and nobody needs to ask the server.
    pub async fn retrace(&mut self, commands: &[Command], may_wait: bool) -> Result<()> {
        self.expects_no_wait = !may_wait;
        for command in commands {
            self.run(&Line {
                text: String::new(),
                command: command.clone(),
            })
            .await?;
        }
        self.expects_no_wait = false;
        Ok(())
    }

    /// `held` is what the tables are known to hold, if that is known.
    pub async fn rewind(
        &mut self,
        to: &Checkpoint,
        held: Option<&Snapshot>,
        exact: bool,
    ) -> Result<()> {
        self.release_all().await?;
        if held != Some(&to.tables) {
            self.lab.snapshotter.restore(&to.tables, exact).await?;
        }
        self.pursuit = None;
        self.world.clone_from(&to.world);
        Ok(())
    }
}
