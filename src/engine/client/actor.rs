//! An actor is anything that holds a connection: a worker, or a helper such as its heartbeat, the
//! reaper or a producer. This file has its state and the faults that apply to it.
//!
//! A worker's next step comes from its `Worker` state machine, and a helper's from a queue of operations.
//! An actor knows only what its replies have told it, so it may believe in a lease or a transaction that is
//! gone.

use std::collections::VecDeque;
use std::sync::Arc;

use lean_string::LeanString;

use crate::engine::queue::{EnqueueRequest, HeldEpoch};
use crate::engine::worker::{Operation, Phase, Worker};
use crate::format::design::Design;
use crate::format::scenario::{Enqueue, Point, Spawn};
use crate::format::trace::{Condition, ExitReason};
use crate::model::{ActorName, BuiltinParams, Millis, Op, Scope};
use crate::postgres::{QueueId, SessionKind};

/// An actor's index in the order of spawning. Of two actors that are due together, the lower moves first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActorId(pub usize);

#[derive(Debug, Clone)]
pub struct Actor {
    pub name: ActorName,
    pub role: Role,
    pub life: Life,
    pub faults: Faults,
    pub params: BuiltinParams,
    /// When the actor next moves of its own accord.
    pub wake: Millis,
    /// The actor's last poll found nothing to do, and nothing has changed since.
    pub quiet: bool,
    /// The actor's transaction is gone, which it will learn at its next step.
    pub link_lost: bool,
    /// Set when the actor is to exit, which it does as soon as its current operation allows.
    pub leaving: Option<ExitReason>,
    /// It has been told to stop, and runs the design's `stop` once it is between operations.
    pub must_stop: bool,
    /// The epochs that it holds. This can include one whose claim has not yet returned to the worker.
    pub held: Vec<HeldEpoch>,
    /// The state last written to the trace. `None` until the actor has a lane in the timeline.
    pub shown: Option<Shown>,
    /// For an actor that runs a single operation, that operation. A restart begins it again.
    pub sole_operation: Option<Arc<QueuedOperation>>,
}

#[derive(Debug, Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost the search an allocation for each copy of a worker"
)]
pub enum Role {
    Worker {
        machine: Worker,
        spawn: Spawn,
        work: Millis,
    },
    Helper {
        helper_kind: HelperKind,
        queued: VecDeque<QueuedOperation>,
    },
}

/// What a helper does. An interval of zero means that it moves only when a script tells it to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HelperKind {
    Heartbeat {
        worker: ActorId,
        every: Millis,
        /// Whether it also renews leases of its own accord, or only sends `beat`.
        renews: bool,
    },
    /// Runs one operation and exits, as a named producer or a task does.
    Once(Op),
    Reaper {
        every: Millis,
    },
    Producer,
    Operator,
}

#[derive(Debug, Clone, Hash)]
pub struct QueuedOperation {
    pub operation: Operation,
    /// The jobs to enqueue, if the helper is a producer.
    pub order: Option<EnqueueRequest>,
    /// For a heartbeat: the epoch to renew.
    pub epoch: Option<HeldEpoch>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Life {
    Alive,
    Dead,
    Left,
}

#[derive(Debug, Clone, Default, Hash)]
pub struct Faults {
    pub paused_at: Option<Millis>,
    pub partitioned: bool,
    pub delay: Millis,
    pub drops_ack: bool,
    pub fails: bool,
    pub hung: bool,
    pub skew: Millis,
}

/// An actor's state as the trace shows it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shown {
    pub condition: Condition,
    pub at: Option<LeanString>,
    pub blocked_by: Option<ActorName>,
}

impl QueuedOperation {
    pub fn new(operation: Operation) -> Self {
        Self {
            operation,
            order: None,
            epoch: None,
        }
    }

    pub fn begin(design: &Design, op: Op, scope: Scope) -> Self {
        Self::new(Operation::new(op, design.shared_steps(op), scope, false))
    }

    /// The operation that enqueues the first of `jobs`.
    pub fn enqueue(design: &Design, jobs: Enqueue) -> Self {
        Self {
            order: Some(EnqueueRequest { jobs, number: None }),
            ..Self::begin(design, Op::Enqueue, Scope::default())
        }
    }
}

impl Actor {
    pub fn new(name: ActorName, role: Role, params: BuiltinParams, wake: Millis) -> Self {
        Self {
            name,
            role,
            life: Life::Alive,
            faults: Faults::default(),
            params,
            wake,
            quiet: false,
            link_lost: false,
            leaving: None,
            must_stop: false,
            held: Vec::new(),
            shown: None,
            sole_operation: None,
        }
    }

    /// The epoch whose job it is working on.
    pub fn current_epoch(&self) -> Option<&HeldEpoch> {
        let id = QueueId::of(self.machine()?.held().front()?.job()?);
        self.held.iter().find(|held| held.id == id)
    }

    /// A helper's current operation.
    pub fn queued(&self) -> Option<&QueuedOperation> {
        match &self.role {
            Role::Worker { .. } => None,
            Role::Helper { queued, .. } => queued.front(),
        }
    }

    pub fn is_heartbeat(&self) -> bool {
        matches!(self.helper_kind(), Some(HelperKind::Heartbeat { .. }))
    }

    /// Whether the actor believes that it is in a transaction. The server may have ended it.
    pub fn in_transaction(&self) -> bool {
        match self.machine() {
            Some(machine) => machine.in_transaction(),
            None => self.operation().is_some_and(Operation::in_transaction),
        }
    }

    /// Ends a pause or a hang. Work that was frozen takes up where it stopped.
    pub fn resume(&mut self, now: Millis) {
        if let Some(since) = self.faults.paused_at.take()
            && self.is_working()
        {
            self.wake += now - since;
        }
        self.faults.hung = false;
    }

    pub fn is_alive(&self) -> bool {
        self.life == Life::Alive
    }

    pub fn machine(&self) -> Option<&Worker> {
        match &self.role {
            Role::Worker { machine, .. } => Some(machine),
            Role::Helper { .. } => None,
        }
    }

    pub fn helper_kind(&self) -> Option<HelperKind> {
        match &self.role {
            Role::Worker { .. } => None,
            Role::Helper { helper_kind, .. } => Some(*helper_kind),
        }
    }

    pub fn session_kind(&self) -> SessionKind {
        if matches!(
            self.helper_kind(),
            Some(HelperKind::Producer | HelperKind::Operator | HelperKind::Once(Op::Enqueue))
        ) {
            SessionKind::Plain
        } else {
            SessionKind::Worker
        }
    }

    /// The operation to which the actor's next step belongs.
    pub fn operation(&self) -> Option<&Operation> {
        match &self.role {
            Role::Worker { machine, .. } => machine.operation(),
            Role::Helper { queued, .. } => queued.front().map(|next| &next.operation),
        }
    }

    /// Records that the connection was cut between two statements. If anything was under way, the next step
    /// fails: an open transaction is then retried, and an operation that has committed a part is given up.
    pub fn lose_link(&mut self, was_in_transaction: bool) {
        self.link_lost |= was_in_transaction;
        let operation = match &mut self.role {
            Role::Worker { machine, .. } => machine.operation_mut(),
            Role::Helper { queued, .. } => queued.front_mut().map(|next| &mut next.operation),
        };

        if let Some(operation) =
            operation.filter(|operation| !self.link_lost && !operation.is_at_start())
        {
            operation.forbid_repeat();
            self.link_lost = true;
        }
    }

    pub fn is_working(&self) -> bool {
        matches!(self.machine().map(Worker::phase), Some(Phase::Working))
    }

    pub fn is_idle(&self) -> bool {
        self.machine()
            .map_or_else(|| self.operation().is_none(), Worker::is_idle)
    }

    pub fn point(&self) -> Option<Point> {
        match self.machine().map(Worker::phase) {
            Some(Phase::Working) => Some(Point::Work),
            Some(Phase::Sending) => Some(Point::Send),
            _ => self.operation().map(|operation| {
                Point::Step(
                    operation.op,
                    (operation.step_count() > 1).then(|| operation.step().label.clone()),
                )
            }),
        }
    }

    /// Whether the actor is at `point`. For a point inside a step, only the step is compared.
    pub fn stands_at(&self, point: &Point, design: &Design) -> bool {
        let (Point::Step(op, label) | Point::Inside(op, label, _), Some(operation)) =
            (point, self.operation())
        else {
            return self.is_alive() && self.point().as_ref() == Some(point);
        };
        let same_op = operation.op == *op || (operation.op.is_claim() && op.is_claim());
        // A script can be played under a design that lacks its label. The point then means the commit.
        let find = |label: &str| {
            design
                .find_step(operation.op, label)
                .or_else(|| design.find_step(operation.op, "commit"))
        };
        self.is_alive()
            && same_op
            && label.as_deref().map_or(Some(0), find) == Some(operation.index())
    }
}
