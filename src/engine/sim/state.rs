//! All the state of a simulated run except the database and its connections.
//!
//! The search goes back by cloning a `SimState` and putting it back later, so it must hold only plain data.
//! The methods here answer questions about that state, such as whether an actor can move or stands at a
//! point. None of them talks to PostgreSQL; `Scheduler` does that.

use std::sync::Arc;

use super::chaos::Chaos;
use crate::check::journal::Journal;
use crate::engine::client::{ActorId, Actors, Client, HelperKind, Life, Shown};
use crate::engine::queue::{EnqueueRequest, HeldEpoch, Queue};
use crate::engine::script::ArmedFaults;
use crate::engine::worker::Operation;
use crate::format::scenario::{Point, Scenario};
use crate::format::trace::{Author, Condition, EventKind, Gate};
use crate::model::value::Timestamp;
use crate::model::{ActorName, JobId, Millis, Op, Stop};
use crate::postgres::lockstep::{SessionId, Sessions, StopAt};

#[derive(Debug, Clone)]
pub struct SimState {
    pub scenario: Arc<Scenario>,
    pub journal: Journal,
    pub sessions: Sessions<Sender>,
    pub actors: Actors,
    pub queue: Queue,
    pub armed: ArmedFaults,
    pub supply: Option<Supply>,
    pub chaos: Chaos,
}

/// The sender's side of a statement, as it was when the statement was sent.
#[derive(Debug, Clone, Hash)]
pub struct Sender {
    pub actor: ActorId,
    /// Sent because the script said `step` or `advance`, so it is recorded even if it finds nothing.
    pub is_commanded: bool,
    pub operation: Operation,
    pub held: Vec<HeldEpoch>,
    pub order: Option<EnqueueRequest>,
    /// For a stale write: the value of each of its conditions, taken before it ran and changed the rows.
    pub gate: Option<Box<Gate>>,
}

/// Jobs that arrive by themselves.
#[derive(Debug, Clone, Copy)]
pub struct Supply {
    pub every: Millis,
    pub next: Millis,
}

impl SimState {
    pub fn new(scenario: Arc<Scenario>, origin: Timestamp) -> Self {
        let mut journal = Journal::new(&scenario.design.guarantees());

        Self {
            actors: Actors::new(&scenario, &mut journal),
            journal,
            sessions: Sessions::default(),
            queue: Queue::new(origin),
            armed: ArmedFaults::default(),
            supply: None,
            chaos: Chaos::new(scenario.settings.seed),
            scenario,
        }
    }

    pub fn now(&self) -> Millis {
        self.journal.now
    }

    pub fn emit(&mut self, kind: EventKind) {
        self.journal.emit(kind);
    }

    pub fn client(&mut self) -> Client<'_> {
        Client {
            scenario: &self.scenario,
            actors: &mut self.actors,
            queue: &mut self.queue,
            journal: &mut self.journal,
        }
    }

    /// Emits the changes that the observer saw, and wakes the idle actors.
    pub fn report(&mut self, changes: Vec<EventKind>, author: impl Fn(&JobId) -> Author) {
        if !changes.is_empty() {
            self.client().wake_idle();
            self.queue.report(&mut self.journal, changes, author);
        }
    }

    pub fn session(&self, actor: ActorId) -> Option<SessionId> {
        self.sessions.of(actor.0)
    }

    pub fn owner(&self, session: SessionId) -> ActorName {
        self.actors.name(ActorId(session.owner))
    }

    /// Whether it has sent a statement that has not finished.
    pub fn is_mid_statement(&self, actor: ActorId) -> bool {
        self.session(actor)
            .is_some_and(|session| self.sessions.pending(session).is_some())
    }

    /// The point inside its statement at which the actor is stopped, if any.
    pub fn stopped(&self, actor: ActorId) -> Option<Stop> {
        self.sessions.stopped(self.session(actor)?)
    }

    pub fn is_waiting(&self, actor: ActorId) -> bool {
        self.sessions.has_pending() && self.is_mid_statement(actor) && self.stopped(actor).is_none()
    }

    /// Whether it sits in a transaction, between two statements.
    pub fn is_idle_in_transaction(&self, actor: ActorId) -> bool {
        !self.is_mid_statement(actor)
            && self
                .session(actor)
                .is_some_and(|session| self.sessions.in_transaction(session))
    }

    /// Who holds the lock that `actor` waits for.
    pub fn blocker_of(&self, actor: ActorId) -> Option<ActorName> {
        let holder = self.sessions.holder(self.session(actor)?)?;
        Some(self.owner(holder))
    }

    /// Why an actor cannot move even when it is told to.
    pub fn obstacle(&self, id: ActorId) -> Option<&'static str> {
        let actor = &self.actors[id];
        let faults = self.actors.faults(id);

        match actor.life {
            Life::Dead => Some("is dead"),
            Life::Left => Some("has left"),
            _ if self.is_waiting(id) => Some("waits for a lock"),
            _ if faults.partitioned && actor.operation().is_some() => Some("is cut off"),
            _ if faults.hung && (actor.is_working() || actor.machine().is_none()) => Some("hangs"),
            _ if actor.is_idle() && !self.can_begin(id) => Some("has nothing to do"),
            _ => None,
        }
    }

    /// Whether an idle actor has an operation that it could begin.
    fn can_begin(&self, id: ActorId) -> bool {
        match self.actors[id].helper_kind() {
            Some(HelperKind::Heartbeat { worker, .. }) => {
                let worker = &self.actors[worker];
                if self.scenario.design.has(Op::Beat) {
                    return worker
                        .machine()
                        .is_some_and(|machine| machine.start_scope().is_some());
                }
                let is_claiming = worker
                    .operation()
                    .is_some_and(|operation| operation.op.is_claim());
                !is_claiming && worker.held.iter().any(|held| held.renewable)
            }
            Some(HelperKind::Producer | HelperKind::Operator | HelperKind::Once(_)) => false,
            _ => true,
        }
    }

    pub fn stands_at(&self, name: &ActorName, point: &Point) -> bool {
        let Some(id) = self.actors.find(name) else {
            return false;
        };
        let is_there = match point {
            Point::Inside(.., stop) => self.stopped(id) == Some(*stop),
            _ => !self.is_mid_statement(id),
        };
        is_there && self.actors[id].stands_at(point, &self.scenario.design)
    }

    /// Where the actor's statement must stop: at the next point inside it for which an armed fault or
    /// `barrier` is waiting, if there is one.
    pub fn wanted_stop(&self, id: ActorId, barrier: Option<(&ActorName, &Point)>) -> StopAt {
        let wanted = self.armed.barriers().chain(barrier);

        let ahead = wanted.filter_map(|(name, point)| {
            let Point::Inside(.., stop) = point else {
                return None;
            };
            let is_here = self.actors.find(name) == Some(id)
                && self.actors[id].stands_at(point, &self.scenario.design);
            (is_here && Some(*stop) > self.stopped(id)).then_some(StopAt::Point(*stop))
        });
        ahead.min().unwrap_or(StopAt::Nowhere)
    }

    fn point(&self, id: ActorId) -> Option<Point> {
        match (self.actors[id].point()?, self.stopped(id)) {
            (Point::Step(op, label), Some(stop)) => Some(Point::Inside(op, label, stop)),
            (point, _) => Some(point),
        }
    }

    /// When the last of the leases that are held ends, or ended.
    pub fn end_of_all_leases(&self) -> Option<Millis> {
        let shown = self.queue.jobs.running().filter_map(|job| job.expires());
        let believed = self.actors.held().map(HeldEpoch::end);

        shown
            .chain(believed)
            .filter(|end| *end < Millis::NEVER)
            .max()
    }

    /// Tells the trace of each actor whose condition has changed.
    pub fn show_conditions(&mut self) {
        for id in self.actors.ids().skip(Actors::OPERATOR.0) {
            let actor = &self.actors[id];
            let condition = self.actors.condition(id, self.is_waiting(id));

            let is_own_trouble = actor.faults.paused_at.is_some()
                || actor.faults.partitioned
                || condition == Condition::Waiting;
            if actor.shown.is_none() && !is_own_trouble {
                continue;
            }

            let stands_still = matches!(
                condition,
                Condition::Paused | Condition::Partitioned | Condition::Waiting
            );
            let point = if stands_still { self.point(id) } else { None };
            let shown = Shown {
                condition,
                at: point.map(|point| point.to_string().into()),
                blocked_by: self.blocker_of(id),
            };
            if actor.shown.as_ref() == Some(&shown) {
                continue;
            }

            self.actors[id].shown = Some(shown.clone());
            self.emit(EventKind::WorkerState {
                worker: self.actors.name(id),
                state: condition,
                at: shown.at,
                blocked_by: shown.blocked_by,
            });
        }
    }
}
