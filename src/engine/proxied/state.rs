//! All the state of a run with real workers, which the other files of this folder read and change.
//!
//! It also has the basic operations on that state: setting the time for the server and every program, and
//! closing connections. Closing one returns only when its locks are free, so that the next move does not
//! race with a dying backend. Unlike `SimState`, this one holds live processes and cannot be
//! copied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::actor::{Actor, Client};
use super::clock::RealTime;
use super::details::Details;
use super::effects::Effects;
use super::outside::Service;
use super::pacing::Pacing;
use super::points::{HealthyRun, Points};
use super::recording::Recording;
use super::sent::Sent;
use crate::check::journal::Journal;
use crate::engine::queue::Queue;
use crate::engine::script::ArmedFaults;
use crate::format::scenario::{Command, Point, Scenario};
use crate::format::trace::{EventKind, ExitReason};
use crate::model::{ActorName, Millis, Op, TransactionNumber};
use crate::postgres::Lab;
use crate::postgres::program::LinkId;
use crate::util::error::{Error, Result};

pub struct RealState {
    // `actors` must be dropped before `lab`, which owns their server.
    pub actors: Vec<Actor>,
    pub lab: Lab,
    pub scenario: Arc<Scenario>,
    pub healthy: Arc<HealthyRun>,
    pub armed: ArmedFaults,
    pub journal: Journal,
    pub queue: Queue,
    pub real_time: RealTime,
    pub pacing: Pacing,
    pub outside: Service,
    pub effects: Effects,
    pub roster: Roster,
    pub order: MoveOrder,
    pub records: Records,
}

/// Who has been started, and who has left.
#[derive(Default)]
pub struct Roster {
    /// The line that brought in each actor, living or not.
    pub newcomers: Vec<Command>,
    /// How often each actor has been started.
    pub starts: HashMap<ActorName, u64>,
    /// Why the last worker to end of its own accord did so.
    pub last_exit: Option<Error>,
    /// The worker that last ended by itself, until it is started again.
    pub exited: Option<ActorName>,
}

/// What the scheduler remembers in order to choose the next move.
#[derive(Default)]
pub struct MoveOrder {
    /// Who moved last. It goes on until it must wait, before anyone else moves.
    pub current: Option<ActorName>,
    /// An `until … sends` line has just stopped before a move, and nothing has moved since. A second such
    /// line must wait for a later move.
    pub is_at_turn: bool,
    /// How many batches have come from all actors.
    pub arrivals: u64,
    /// A lock may have been freed since the waiters were last looked at.
    pub may_be_freed: bool,
}

/// What is written down beside the trace, and what decides which steps get into the trace.
#[derive(Default)]
pub struct Records {
    /// The statements that this run has seen so far. Those of the healthy run become `HealthyRun::points`.
    pub learnt: Points,
    /// Every statement so far, if a search has asked for them.
    pub log: Option<Vec<Sent>>,
    /// When a lease last ended or a job fell due.
    pub last_deadline: Millis,
    /// Present while a design is being inferred.
    pub recording: Option<Recording>,
    /// Present while a finding is played in order to explain it.
    pub details: Option<Details>,
    pub last_transaction: TransactionNumber,
    /// The steps that changed nothing and have been recorded since a job last changed, as actor, point and
    /// row count. They are not recorded again.
    pub idle_steps: HashSet<(ActorName, Point, u64)>,
}

/// One connection of one actor.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub actor: usize,
    pub link: LinkId,
}

impl RealState {
    pub fn new(lab: Lab, scenario: Arc<Scenario>, healthy: Arc<HealthyRun>) -> Self {
        Self {
            actors: Vec::new(),
            armed: ArmedFaults::default(),
            journal: Journal::new(&scenario.design.guarantees()),
            queue: Queue::new(scenario.design.starts.unwrap_or_default().timestamp()),
            real_time: RealTime::start(),
            pacing: Pacing::new(scenario.lease(), Millis::ZERO),
            outside: Service::default(),
            effects: Effects::default(),
            roster: Roster::default(),
            order: MoveOrder::default(),
            records: Records::default(),
            lab,
            healthy,
            scenario,
        }
    }

    pub fn now(&self) -> Millis {
        self.journal.now
    }

    pub fn find(&self, name: &ActorName) -> Option<usize> {
        self.actors
            .iter()
            .position(|actor| actor.name.eq_ignore_ascii_case(name))
    }

    pub fn actor(&self, name: &ActorName) -> Option<&Actor> {
        self.find(name).map(|index| &self.actors[index])
    }

    /// The actors that are not frozen. That includes a paused actor while a command moves it alone.
    pub fn running(&self) -> impl Iterator<Item = &Actor> {
        self.actors.iter().filter(|actor| !actor.is_frozen())
    }

    pub fn places(&self) -> Vec<Place> {
        let actors = self.actors.iter().enumerate();
        let links = |(actor, own): (usize, &Actor)| {
            let links = own.proxy.links.keys();
            links
                .map(|link| Place { actor, link: *link })
                .collect::<Vec<_>>()
        };
        actors.flat_map(links).collect()
    }

    pub fn stands_at(&self, name: &ActorName, point: &Point) -> bool {
        self.actor(name)
            .is_some_and(|actor| actor.stands_at(point, &self.healthy.points))
    }

    /// Call when a job has changed or an actor has come or gone. Idle programs may then have something to
    /// do, so their timers fire on time again.
    pub fn note_change(&mut self) {
        self.pacing.reset(self.journal.now);
        self.records.idle_steps.clear();
        self.actors
            .iter_mut()
            .for_each(|actor| actor.repeats.clear());
    }

    pub fn set_time(&mut self, to: Millis) {
        if to > self.now() {
            self.queue.expire_leases(&mut self.journal, to);
            self.journal.now = to;
        }

        let time = self.queue.origin.plus(self.now());
        if let Some(server) = self.lab.host.supervised() {
            server.set_time(time);
        }
        for actor in &mut self.actors {
            let is_suspended = actor.faults.is_suspended;
            match actor.program_mut() {
                Some(program) if is_suspended => program.processes.set_date_alone(time),
                Some(program) => program.processes.set_time(time),
                None => {}
            }
        }
    }

    /// Moves the clock by the real time that has passed if someone is computing, and at least to the latest
    /// time that any program has read.
    pub fn let_time_flow(&mut self, is_someone_computing: bool) {
        let flowed = self.now() + self.real_time.take(is_someone_computing);
        let readings = self
            .actors
            .iter()
            .filter_map(|actor| Some(actor.program()?.processes.latest_reading()));
        let read = readings.map(|reading| reading.since(self.queue.origin));

        let to = read.fold(flowed, Millis::max);
        if to > self.now() {
            self.set_time(to);
        }
    }

    /// Kills an actor's processes, and returns once its locks are free.
    pub async fn remove(&mut self, index: usize, reason: ExitReason) -> Result<()> {
        if let Some(program) = self.actors[index].program_mut() {
            program.processes.end();
        }
        self.disconnect(index).await?;

        let Actor {
            name: worker,
            client,
            proxy,
            ..
        } = self.actors.remove(index);
        if let Client::Program(program) = client {
            self.lab.launcher.retire(*program, proxy);
        }
        self.journal.emit(EventKind::WorkerExit { worker, reason });
        Ok(())
    }

    pub async fn disconnect(&mut self, actor: usize) -> Result<()> {
        for place in self
            .places()
            .into_iter()
            .filter(|place| place.actor == actor)
        {
            self.close(place).await?;
        }
        Ok(())
    }

    /// Closes a connection, and returns once its locks are free. A statement in flight is terminated,
    /// because a later commit of it could not be attributed to anyone.
    pub async fn close(&mut self, place: Place) -> Result<()> {
        let actor = &mut self.actors[place.actor];
        let session = actor.sessions.remove(&place.link).unwrap_or_default();
        let Some(link) = actor.proxy.links.remove(&place.link) else {
            return Ok(());
        };
        let (backend, has_stop_lock) = (link.backend(), session.has_stop_lock);
        let observer = &self.lab.observer;

        if link.is_in_flight() {
            observer.terminate(backend).await?;
        }
        drop(session);
        let is_free = link.close(actor.proxy.upstream.timeout)?;
        if let Some(program) = actor.program_mut() {
            program.processes.expect_work();
        }

        if !is_free {
            observer.wait_until_gone(backend).await?;
        }
        if has_stop_lock {
            observer.move_stop(backend, Some(1), None).await?;
        }
        self.order.may_be_freed = true;
        // Take note of the rollback here, so that it is not mistaken for a commit by the next sender.
        self.lab.watcher.has_new_commit().await.map(drop)
    }

    /// Tells the trace of each actor whose condition has changed.
    pub fn show_conditions(&mut self) {
        for actor in &mut self.actors {
            let state = actor.condition();
            if std::mem::replace(&mut actor.shown, state) == state {
                continue;
            }

            // A library may go on polling while it works. Show the work then, and not the poll.
            let is_poll =
                |point: &Point| matches!(point, Point::Step(Op::Claim, _)) && actor.holds_job();
            let held = actor
                .points(&self.healthy.points)
                .find(|point| !is_poll(point));
            let at = held.or(actor.holds_job().then_some(Point::Work));
            self.journal.emit(EventKind::WorkerState {
                worker: actor.name.clone(),
                state,
                at: at.map(|at| at.to_string().into()),
                blocked_by: None,
            });
        }
    }
}
