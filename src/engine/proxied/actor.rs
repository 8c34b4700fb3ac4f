//! One actor of a run with real workers: its program, its connections, and what has been done to it.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use nix::sys::signal::Signal;

use super::measure::Holdings;
use super::points::{self, KnownStatement, Points};
use super::sql_client::SqlClient;
use crate::engine::queue::HeldEpoch;
use crate::format::scenario::Point;
use crate::format::trace::Condition;
use crate::model::{ActorName, JobId, Millis, Op, Stop, TransactionNumber};
use crate::postgres::Suspended;
use crate::postgres::program::{Instance, LinkId, Proxy, Statement};

/// An actor that has sent one statement this often, while nothing changed, is polling without a pause.
const MAX_REPEATS: u32 = 20;

pub struct Actor {
    pub name: ActorName,
    /// The one operation of a producer, a reaper or a task. A worker has none.
    pub runs: Option<Op>,
    // In this order: a suspended backend must run again to learn that its client has gone.
    pub sessions: BTreeMap<LinkId, Session>,
    pub client: Client,
    pub proxy: Proxy,
    pub faults: Faults,
    /// Its latest epoch of each job that it has claimed. Whatever it writes to that job speaks for it.
    pub leases: Vec<HeldLease>,
    /// The last statement of the healthy run that it sent.
    pub last_known: Option<KnownStatement>,
    /// How often it has sent each statement since the clock last jumped or a job changed.
    pub repeats: HashMap<u32, u32>,
    pub shown: Condition,
    /// When it was started, in the lab's time and in real time.
    pub started: (Millis, Instant),
    pub(super) is_frozen: bool,
}

pub enum Client {
    Program(Box<Instance>),
    Sql(SqlClient),
}

/// What the lab knows of one connection.
#[derive(Default)]
pub struct Session {
    /// The statements of the transaction so far.
    pub transaction: Vec<Statement>,
    /// The operation of the healthy run that some of them belong to.
    pub known_op: Option<Op>,
    /// Its number, once some of them are in the trace. Its end then belongs there too.
    pub recorded_as: Option<TransactionNumber>,
    /// When the batch that is held came: its place in the order of all batches, and the time.
    pub arrival: Option<(u64, Millis)>,
    /// Their places in the log, if one is kept.
    pub logged: Vec<usize>,
    pub holdings: Holdings,
    /// The statement in flight has been stopped or has had to wait, after passing this many points inside it.
    pub waited_after: Option<usize>,
    /// The name of the statement in flight.
    pub sent: Option<Named>,
    /// The observer holds the lock that stops this backend inside a statement.
    pub has_stop_lock: bool,
    pub waits: Option<Wait>,
}

/// Why a statement that has been sent has not finished.
pub enum Wait {
    /// Its backend is suspended, so that it goes on only in its turn.
    Lock {
        _suspended: Option<Suspended>,
    },
    /// It is in `pg_sleep`, or in a `COPY` whose rows have yet to come.
    Idle,
    Stopped(Stop),
}

/// A statement's name.
#[derive(Clone)]
pub struct Named {
    pub point: Point,
    pub known: Option<KnownStatement>,
    /// Its place in its operation, or else in its transaction; and the operation's length, or zero.
    pub place: (u32, u32),
}

#[derive(Default)]
pub struct Faults {
    pub is_paused: bool,
    /// It is paused, and its timers stand still.
    pub is_suspended: bool,
    pub is_partitioned: bool,
    pub is_stopping: bool,
    /// The connection whose statement is held back while the others go on.
    pub held_link: Option<LinkId>,
    /// The transaction that it was sending when it woke goes first, ahead of an overdue heartbeat.
    pub woken_link: Option<LinkId>,
    /// The next statement of its work is to raise an error.
    pub must_fail: bool,
    pub delay: Millis,
    pub lost_reply: Option<LostReply>,
}

#[derive(Clone, PartialEq)]
pub enum LostReply {
    OfNextCommit,
    At(Point),
}

pub struct HeldLease {
    pub held: HeldEpoch,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Working,
    Completing,
    /// It has ended the job, was refused, or never heard that it had the job.
    Over,
}

impl Actor {
    pub fn new(
        name: &ActorName,
        runs: Option<Op>,
        client: Client,
        proxy: Proxy,
        now: Millis,
    ) -> Self {
        Self {
            name: name.clone(),
            runs,
            sessions: BTreeMap::new(),
            client,
            proxy,
            faults: Faults::default(),
            leases: Vec::new(),
            last_known: None,
            repeats: HashMap::new(),
            shown: Condition::Healthy,
            started: (now, Instant::now()),
            is_frozen: false,
        }
    }

    pub fn is_worker(&self) -> bool {
        self.runs.is_none()
    }

    /// Whether it is a worker that has not been told to stop.
    pub fn is_willing_worker(&self) -> bool {
        self.is_worker() && !self.faults.is_stopping
    }

    pub fn program(&self) -> Option<&Instance> {
        match &self.client {
            Client::Program(program) => Some(program),
            Client::Sql(_) => None,
        }
    }

    pub fn program_mut(&mut self) -> Option<&mut Instance> {
        match &mut self.client {
            Client::Program(program) => Some(program),
            Client::Sql(_) => None,
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    pub fn set_frozen(&mut self, is_frozen: bool) {
        if std::mem::replace(&mut self.is_frozen, is_frozen) != is_frozen
            && let Some(program) = self.program_mut()
        {
            program.processes.signal(if is_frozen {
                Signal::SIGSTOP
            } else {
                Signal::SIGCONT
            });
        }
    }

    pub fn open_leases(&self) -> impl DoubleEndedIterator<Item = &HeldLease> {
        self.leases
            .iter()
            .filter(|lease| lease.stage != Stage::Over)
    }

    pub fn lease_of(&self, job: &JobId) -> Option<&HeldLease> {
        self.leases
            .iter()
            .find(|lease| lease.held.lease.job_id == *job)
    }

    pub fn holds_job(&self) -> bool {
        self.open_leases().next().is_some()
    }

    /// The job that it holds, or else the last that it held.
    pub fn latest_job(&self) -> Option<JobId> {
        let latest = self.open_leases().next_back().or(self.leases.last());
        latest.map(|lease| lease.held.lease.job_id.clone())
    }

    pub fn is_in_transaction(&self) -> bool {
        let mut links = self.proxy.links.values();
        links.any(|link| link.is_in_transaction() || link.is_in_flight())
    }

    pub fn is_waiting(&self) -> bool {
        let mut sessions = self.sessions.values();
        sessions.any(|session| matches!(session.waits, Some(Wait::Lock { .. })))
    }

    /// The connection on which a batch has waited longest.
    pub fn oldest_batch(&self) -> Option<LinkId> {
        let sessions = self.sessions.iter();
        let arrivals = sessions.filter_map(|(link, session)| Some((session.arrival?, *link)));
        arrivals.min().map(|(_, link)| link)
    }

    pub fn is_spinning(&self) -> bool {
        self.repeats.values().any(|count| *count >= MAX_REPEATS)
    }

    pub fn condition(&self) -> Condition {
        match &self.faults {
            faults if faults.is_paused => Condition::Paused,
            faults if faults.is_partitioned => Condition::Partitioned,
            _ if self.is_waiting() => Condition::Waiting,
            faults if faults.delay > Millis::ZERO || faults.held_link.is_some() => {
                Condition::Delayed
            }
            _ => Condition::Healthy,
        }
    }

    /// The name of the statement that the proxy holds back on `link`.
    pub fn held_name(&self, link: LinkId, points: &Points) -> Option<Named> {
        let statement = self
            .proxy
            .links
            .get(&link)?
            .next_batch()?
            .statement
            .as_ref()?;
        if let Client::Sql(client) = &self.client {
            let (point, number, count) = client.step()?;
            return Some(Named {
                point,
                known: None,
                place: (number, count),
            });
        }

        let earlier = self
            .sessions
            .get(&link)
            .map_or(&[][..], |session| &session.transaction);
        let known = points.find(
            statement,
            earlier,
            self.holds_job(),
            self.last_known.as_ref(),
        );
        Some(match known.filter(|_| self.is_worker()) {
            Some(known) => Named {
                point: known.point(),
                place: (known.number, points.count(known.op)),
                known: Some(known.clone()),
            },
            None => Named {
                point: points::label(statement, earlier),
                place: (earlier.len() as u32 + 1, 0),
                known: None,
            },
        })
    }

    /// Where it stands on `link`: before a statement, or inside one.
    pub fn point_on(&self, link: LinkId, points: &Points) -> Option<Point> {
        let session = self.sessions.get(&link);
        match session.and_then(|session| session.sent.as_ref().zip(session.waits.as_ref())) {
            Some((
                Named {
                    point: Point::Step(op, label),
                    ..
                },
                Wait::Stopped(stop),
            )) => Some(Point::Inside(*op, label.clone(), *stop)),
            _ => self.held_name(link, points).map(|named| named.point),
        }
    }

    pub fn points(&self, points: &Points) -> impl Iterator<Item = Point> {
        let links = self.proxy.links.keys();
        let call = self.proxy.outside.next_call().map(|_| Point::Send);
        links
            .filter_map(|link| self.point_on(*link, points))
            .chain(call)
    }

    pub fn stands_at(&self, point: &Point, points: &Points) -> bool {
        match point {
            Point::Work => self
                .leases
                .iter()
                .any(|lease| lease.stage == Stage::Working),
            _ => self
                .points(points)
                .any(|own| self.is_meant_by(point, &own, points)),
        }
    }

    /// Whether a script's `point` names `own`. The name of its one operation, with no label, stands
    /// for any of its statements.
    pub fn is_meant_by(&self, point: &Point, own: &Point, points: &Points) -> bool {
        match (point, own) {
            (Point::Step(op, None), Point::Step(..)) if self.runs == Some(*op) => true,
            (Point::Inside(op, None, stop), Point::Inside(.., own)) if self.runs == Some(*op) => {
                stop == own
            }
            // A trace calls an unnumbered statement after what it did, as in `fail.update_jobs_3fa2`.
            (Point::Step(_, Some(label)), Point::Step(Op::Sql, Some(own))) => label == own,
            (Point::Inside(_, Some(label), stop), Point::Inside(Op::Sql, Some(own), at)) => {
                (label, stop) == (own, at)
            }
            _ if label_of(point).is_some_and(|label| label.contains('_'))
                && label_of(point) != label_of(own) =>
            {
                false
            }
            _ => points.resolve(point) == *own,
        }
    }
}

fn label_of(point: &Point) -> Option<&str> {
    match point {
        Point::Step(_, label) | Point::Inside(_, label, _) => label.as_deref(),
        Point::Work | Point::Send => None,
    }
}
