//! What a search needs from a run: to see where everyone stands, and to go back.

use std::hash::{Hash, Hasher};

use super::run::Sim;
use super::world::World;
use crate::client::{Actors, Role};
use crate::design::StepKind;
use crate::error::Result;
use crate::lockstep::Sessions;
use crate::model::{ActorName, Millis, Op};
use crate::postgres::Snapshot;
use crate::scenario::{Command, Line};

/// A moment at which no transaction was open, so that the tables are all there is to restore.
pub struct Checkpoint {
    world: World,
    tables: Snapshot,
}

/// Where one living actor stands.
#[derive(Debug, Clone, Default)]
pub struct ActorStatus {
    pub can_move: bool,
    pub is_idle: bool,
    pub is_working: bool,
    pub is_waiting: bool,
    /// Its operation is starting over.
    pub is_retrying: bool,
    /// It, or its worker, holds an epoch that is no longer its job's latest.
    pub is_superseded: bool,
    /// Absent if its next move is the call to the outside service.
    pub next: Option<NextStatement>,
}

#[derive(Debug, Clone, Copy)]
pub struct NextStatement {
    pub op: Op,
    pub index: usize,
    pub kind: StepKind,
    pub commits: bool,
}

impl Sim {
    pub fn status(&self, name: &ActorName) -> Option<ActorStatus> {
        let world = &self.scheduler.world;
        let id = world
            .actors
            .find(name)
            .filter(|id| world.actors[*id].is_alive())?;
        let actor = &world.actors[id];

        let next = match actor.operation() {
            Some(operation) => Some((operation.op, operation.index())),
            None if actor.is_heartbeat() => Some((Op::Renew, 0)),
            None if actor.is_idle() => Some((Op::Reap, 0)),
            None if actor.is_working() && world.scenario.settings.outside.is_none() => {
                Some((Op::Complete, 0))
            }
            None => None,
        };
        let next = next.and_then(|(op, index)| {
            let step = world.scenario.design.steps(op).get(index)?;
            Some(NextStatement {
                op,
                index,
                kind: step.kind,
                commits: step.commits(world.is_idle_in_transaction(id)),
            })
        });

        let held = &world.actors[world.actors.holder(id)].held;
        let latest =
            |held: &crate::queue::HeldEpoch| world.queue.jobs.get(&held.id).map(|job| job.epoch);

        Some(ActorStatus {
            can_move: world.obstacle(id).is_none(),
            is_idle: actor.is_idle(),
            is_working: actor.is_working(),
            is_waiting: world.is_waiting(id),
            is_retrying: actor
                .operation()
                .is_some_and(|operation| operation.was_tried()),
            is_superseded: held
                .iter()
                .any(|held| latest(held) > Some(held.lease.epoch)),
            next,
        })
    }

    pub fn committers(&self) -> Vec<ActorName> {
        let actors = &self.scheduler.world.actors;
        self.scheduler
            .committers
            .iter()
            .map(|id| actors.name(*id))
            .collect()
    }

    pub fn is_at_rest(&self) -> bool {
        self.scheduler.world.is_at_rest()
    }

    pub fn end_of_all_leases(&self) -> Option<Millis> {
        self.scheduler.world.end_of_all_leases()
    }

    /// When a job next falls due or the server times someone out, if either is ahead.
    pub fn next_deadline(&self) -> Option<Millis> {
        let world = &self.scheduler.world;
        let due = world.queue.jobs.next_deadline(world.now() + Millis::ONE);
        let timeout = world.next_timeout().map(|(at, _)| at);

        due.into_iter().chain(timeout).min()
    }

    /// The actors whose sessions hold something that a snapshot of the tables does not show.
    pub async fn open_sessions(&self) -> Result<Vec<ActorName>> {
        let (world, driver) = (&self.scheduler.world, &self.scheduler.driver);
        let mut open = Vec::new();

        for session in world
            .sessions
            .ids()
            .filter(|session| session.owner != Actors::PRODUCER.0)
        {
            let is_busy =
                world.sessions.in_transaction(session) || world.sessions.waiting(session).is_some();
            if is_busy
                || driver.features.keeps_session_state
                || driver.holds_session_lock(session).await?
            {
                open.push(world.owner(session));
            }
        }
        Ok(open)
    }

    /// Feeds `state` all that the future can depend on, apart from the database and idle timers.
    pub fn fingerprint(&self, state: &mut impl Hasher) {
        let world = &self.scheduler.world;
        (
            world.now(),
            world.queue.coverage,
            &world.armed,
            world.journal.checker().memory(),
        )
            .hash(state);

        for job in world.queue.jobs.all() {
            job.hash(state);
        }
        for id in world.actors.targets() {
            self.fingerprint_actor(&world.actors[id].name, state);
        }
        for session in world.sessions.waiters() {
            let operation = world
                .sessions
                .waiting(session)
                .map(|(_, sender)| &sender.operation);
            (
                session.owner,
                world.sessions.is_abandoned(session),
                operation,
            )
                .hash(state);
        }
        for (at, timeout) in world.sessions.timeouts() {
            (at, timeout.session().owner).hash(state);
        }
    }

    pub fn fingerprint_actor(&self, name: &ActorName, state: &mut impl Hasher) {
        let actors = &self.scheduler.world.actors;
        let Some(actor) = actors.find(name).map(|id| &actors[id]) else {
            return;
        };

        (name, actor.life).hash(state);
        if actor.is_alive() {
            (
                &actor.faults,
                &actor.params.worker,
                actor.link_lost,
                &actor.held,
            )
                .hash(state);
            match &actor.role {
                Role::Worker { machine, .. } => machine.hash(state),
                Role::Helper { queued, .. } => queued.hash(state),
            }
        }
    }

    /// `tables` must be what the database holds now, with no session open.
    pub fn checkpoint(&self, tables: Snapshot) -> Checkpoint {
        let world = World {
            sessions: Sessions::default(),
            ..self.scheduler.world.clone()
        };
        Checkpoint { world, tables }
    }

    /// Runs commands that have been run from this state before. If none of them waited for a lock
    /// then, none will now, and nobody needs to ask the server.
    pub async fn retrace(&mut self, commands: &[Command], may_wait: bool) -> Result<()> {
        self.scheduler.driver.expects_no_wait = !may_wait;
        for command in commands {
            self.run(&Line {
                text: String::new(),
                command: command.clone(),
            })
            .await?;
        }

        self.scheduler.driver.expects_no_wait = false;
        Ok(())
    }

    /// `held` is what the tables are known to hold, if that is known.
    pub async fn rewind(
        &mut self,
        to: &Checkpoint,
        held: Option<&Snapshot>,
        exact: bool,
    ) -> Result<()> {
        let scheduler = &mut self.scheduler;
        scheduler
            .world
            .sessions
            .release_all(&mut scheduler.driver)
            .await?;
        if held != Some(&to.tables) {
            scheduler
                .driver
                .lab
                .snapshotter
                .restore(&to.tables, exact)
                .await?;
        }

        self.running = None;
        scheduler.world.clone_from(&to.world);
        Ok(())
    }
}
