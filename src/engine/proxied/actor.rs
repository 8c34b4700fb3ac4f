//! One actor of a run with real workers: its program, its connections, its leases and its faults.
//!
//! An actor is a worker, a producer, a reaper or a task, and has a proxy of its own. The proxy keeps a
//! `Link` for each connection, which handles the bytes. This file keeps a `Session` under the same id, with
//! what the lab has concluded about that connection. It also names the statement at which an actor stands,
//! so that a line such as `until A complete.2` can be matched.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use nix::sys::signal::Signal;

use super::measure::HeldLocks;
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
    /// The single operation that this actor runs if it is a producer, a reaper or a task. `None` for a
    /// worker.
    pub runs: Option<Op>,
    // `sessions` must be dropped before `proxy`: a suspended backend has to run again in order to notice
    // that its client has gone.
    pub sessions: BTreeMap<LinkId, Session>,
    pub client: Client,
    pub proxy: Proxy,
    pub faults: Faults,
    /// The actor's latest epoch (one claim of one job) for each job that it has claimed. Its later writes
    /// to that job are attributed to this epoch, even after the epoch has ended.
    pub leases: Vec<HeldLease>,
    /// The last statement it sent that the healthy run has numbered, such as `complete.1`.
    pub last_known: Option<KnownStatement>,
    /// How often it has sent each statement since the clock last jumped or a job changed.
    pub repeats: HashMap<u32, u32>,
    /// The condition that was last written to the trace.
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
    /// The operation (`claim` or `complete`) whose numbered statements this transaction has sent, if any.
    pub known_op: Option<Op>,
    /// The transaction's number in the trace, once one of its statements has been recorded. From then on
    /// its `COMMIT` or `ROLLBACK` must be recorded too.
    pub recorded_as: Option<TransactionNumber>,
    /// When the batch that the proxy holds arrived: its position among all batches of the run, and the
    /// time.
    pub arrival: Option<(u64, Millis)>,
    /// The indexes of this transaction's statements in the run's log, if one is kept.
    pub logged: Vec<usize>,
    pub holdings: HeldLocks,
    /// Set if the statement in flight has been stopped or has had to wait: the number of stop points inside
    /// it that it had reached when that first happened.
    pub waited_after: Option<usize>,
    /// The name of the statement in flight.
    pub sent: Option<StatementName>,
    /// The observer holds the lock that stops this backend inside a statement.
    pub has_stop_lock: bool,
    pub waits: Option<Wait>,
}

/// Why a statement that has been sent has not finished.
pub enum Wait {
    /// It waits for a lock. Its backend is suspended, so that it goes on only when the scheduler says so.
    Lock {
        _suspended: Option<Suspended>,
    },
    /// It is in `pg_sleep`, or in a `COPY` whose rows have yet to come.
    Idle,
    Stopped(Stop),
}

/// The name by which scripts and traces refer to a statement.
#[derive(Clone)]
pub struct StatementName {
    pub point: Point,
    pub known: Option<KnownStatement>,
    /// The statement's number in its operation, and the number of statements in that operation. For a
    /// statement outside a known operation: its number in its transaction, and zero.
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
    /// The connection on which the actor was sending when it was resumed. That transaction goes first, so
    /// that an overdue heartbeat does not overtake it.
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
    /// The worker has ended the job, has had its write refused, or never got the reply to its claim.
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
    pub fn is_unstopped_worker(&self) -> bool {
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

    /// Whether it polls without sleeping. It then sends nothing more until the clock moves or a job
    /// changes.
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
    pub fn held_name(&self, link: LinkId, points: &Points) -> Option<StatementName> {
        let statement = self
            .proxy
            .links
            .get(&link)?
            .next_batch()?
            .statement
            .as_ref()?;
        if let Client::Sql(client) = &self.client {
            let (point, number, count) = client.step()?;
            return Some(StatementName {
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
            Some(known) => StatementName {
                point: known.point(),
                place: (known.number, points.count(known.op)),
                known: Some(known.clone()),
            },
            None => StatementName {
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
                StatementName {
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

    /// Whether `point`, as a script writes it, refers to `own`, the point at which this actor stands. For a
    /// producer, reaper or task, the bare name of its operation matches any of its statements.
    pub fn is_meant_by(&self, point: &Point, own: &Point, points: &Points) -> bool {
        match (point, own) {
            (Point::Step(op, None), Point::Step(..)) if self.runs == Some(*op) => true,
            (Point::Inside(op, None, stop), Point::Inside(.., own)) if self.runs == Some(*op) => {
                stop == own
            }
            // A trace prefixes an unnumbered statement with what it did, as in `fail.update_jobs_3fa2`.
            // Before it runs it is `sql.update_jobs_3fa2`, so only the labels are compared.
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
