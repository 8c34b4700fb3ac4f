//! Whoever holds a connection, and what has been done to them.

use std::collections::VecDeque;

use lean_string::LeanString;

use crate::design::Design;
use crate::model::{ActorName, Millis};
use crate::postgres::BuiltinParams;
use crate::postgres::{QueueId, SessionKind};
use crate::scenario::{Enqueue, Point, Spawn};
use crate::trace::{Condition, ExitReason, Lease};
use crate::worker::{Operation, Phase, Worker};

/// An actor's place in the order of spawning, which is also the order in which ties go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActorId(pub usize);

#[derive(Debug, Clone)]
pub struct Actor {
    pub name: ActorName,
    pub role: Role,
    pub life: Life,
    pub faults: Faults,
    pub params: BuiltinParams,
    /// When it next wants to move.
    pub wake: Millis,
    /// It has looked and found nothing to do, and nothing has changed since.
    pub quiet: bool,
    /// Its transaction is gone, and it will learn so at its next step.
    pub link_lost: bool,
    /// It leaves once it is free to.
    pub leaving: Option<ExitReason>,
    /// The epochs that it holds, as the director knows them.
    pub held: Vec<Held>,
    /// What the trace last said of it; nothing until it has a lane.
    pub shown: Option<(Condition, Option<LeanString>, Option<ActorName>)>,
}

#[derive(Debug, Clone)]
pub enum Role {
    Worker {
        machine: Worker,
        spawn: Spawn,
        work: Millis,
    },
    Helper {
        duty: Duty,
        errands: VecDeque<QueuedOperation>,
    },
}

/// The intervals are zero where the helper moves only when it is told to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    Heartbeat { worker: ActorId, every: Millis },
    Reaper { every: Millis },
    Producer,
    Operator,
}

#[derive(Debug, Clone, Hash)]
pub struct QueuedOperation {
    pub operation: Operation,
    /// For the producer: the jobs still to enqueue, this one included.
    pub order: Option<Enqueue>,
    /// For a heartbeat: the epoch to renew.
    pub epoch: Option<Held>,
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

#[derive(Debug, Clone, Hash)]
pub struct Held {
    pub id: QueueId,
    pub lease: Lease,
    /// Where the design shows no expiry, the lease that the worker asked for stands in.
    pub assumed_until: Millis,
    /// A heartbeat that was refused does not ask again. The work goes on: stopping it is best effort.
    pub renewable: bool,
}

impl Actor {
    pub fn new(name: ActorName, role: Role, params: BuiltinParams, wake: Millis) -> Self {
        let (faults, quiet, link_lost, leaving, held, shown) = Default::default();
        Self {
            name,
            role,
            life: Life::Alive,
            faults,
            params,
            wake,
            quiet,
            link_lost,
            leaving,
            held,
            shown,
        }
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

    pub fn duty(&self) -> Option<Duty> {
        match &self.role {
            Role::Worker { .. } => None,
            Role::Helper { duty, .. } => Some(*duty),
        }
    }

    pub fn seat(&self) -> SessionKind {
        if matches!(self.duty(), Some(Duty::Producer | Duty::Operator)) {
            SessionKind::Plain
        } else {
            SessionKind::Worker
        }
    }

    /// The operation whose next step it stands before.
    pub fn operation(&self) -> Option<&Operation> {
        match &self.role {
            Role::Worker { machine, .. } => machine.operation(),
            Role::Helper { errands, .. } => errands.front().map(|errand| &errand.operation),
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

    pub fn stands_at(&self, point: &Point, design: &Design) -> bool {
        let (Point::Step(op, label), Some(operation)) = (point, self.operation()) else {
            return self.is_alive() && self.point().as_ref() == Some(point);
        };
        let same_op = operation.op == *op || (operation.op.is_claim() && op.is_claim());
        // Under a design that lacks the label, the nearest thing is the moment before the commit.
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
