//! One real worker: its processes, its connections, and what has been done to it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::points::{KnownStatement, Points};
use crate::engine::queue::HeldEpoch;
use crate::format::scenario::Point;
use crate::format::trace::Condition;
use crate::model::{ActorName, Millis, Op};
use crate::postgres::Suspended;
use crate::postgres::program::{
    CommandLine, FakeTime, NEVER_CONNECTED, Process, Proxy, Statement, Upstream,
};
use crate::util::error::Result;

const MAX_START: Duration = Duration::from_secs(20);

pub struct Worker {
    pub name: ActorName,
    // In this order: a suspended backend must run again to learn that its client has gone.
    pub sessions: BTreeMap<u32, Session>,
    pub process: Process,
    pub proxy: Proxy,
    pub faults: Faults,
    /// Its latest epoch of each job that it has claimed. Whatever it writes to that job speaks for it.
    pub epochs: Vec<HeldLease>,
    /// The last statement of the healthy run that it sent.
    pub last_known: Option<(Op, u32)>,
    pub shown: Condition,
    pub lines_shown: u32,
    /// The real time in which it has been free to connect, and has not.
    pub waited: Duration,
}

/// What the lab knows of one connection.
#[derive(Default)]
pub struct Session {
    /// The statements of the transaction so far.
    pub transaction: Vec<Statement>,
    /// Some of them are the healthy run's completion.
    pub completes: bool,
    /// Present while its statement waits for a lock. It runs again only in its turn.
    pub waits: Option<Option<Suspended>>,
    /// When its next batch may go, under a delay.
    pub due: Option<Millis>,
}

#[derive(Default)]
pub struct Faults {
    pub is_paused: bool,
    pub is_partitioned: bool,
    pub is_stopping: bool,
    pub delay: Millis,
    pub lost_reply: Option<LostReply>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LostReply {
    OfNextCommit,
    OfStatement(Op, u32),
}

pub struct HeldLease {
    pub held: HeldEpoch,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Working,
    Completing,
    Over,
}

impl Worker {
    pub fn start(
        name: &ActorName,
        label: &str,
        line: &CommandLine,
        upstream: Upstream,
        fake_time: Option<&FakeTime>,
    ) -> Result<Self> {
        let proxy = Proxy::open(upstream)?;
        let mut variables = proxy.variables(label)?;
        variables.extend(fake_time.into_iter().flat_map(FakeTime::variables));

        Ok(Self {
            name: name.clone(),
            sessions: BTreeMap::new(),
            process: Process::start(line, &variables)?,
            proxy,
            faults: Faults::default(),
            epochs: Vec::new(),
            last_known: None,
            shown: Condition::Healthy,
            lines_shown: 0,
            waited: Duration::ZERO,
        })
    }

    /// An error if it has ended, or has taken too long, without ever connecting.
    pub fn check_start(&mut self, passed: Duration) -> Result<()> {
        if self.proxy.was_reached() || self.faults.is_paused || self.faults.is_stopping {
            return Ok(());
        }
        self.waited += passed;

        match self.process.exit_status() {
            Some(status) => Err(self.process.complaint(format_args!(
                "ended at once ({status}), and {NEVER_CONNECTED}"
            ))),
            None if self.waited > MAX_START => Err(self.process.complaint(format_args!(
                "was stopped after {}: it {NEVER_CONNECTED}",
                Millis::from(MAX_START)
            ))),
            None => Ok(()),
        }
    }

    /// Lets its processes run, unless it is paused. This also ends their sleep, so that they see a new time.
    pub fn wake(&self) {
        if !self.faults.is_paused {
            self.process.signal(Signal::SIGCONT);
        }
    }

    pub fn freeze(&self) {
        self.process.signal(Signal::SIGSTOP);
    }

    pub fn holds_job(&self) -> bool {
        self.epochs
            .iter()
            .any(|own_lease| own_lease.stage != Stage::Over)
    }

    pub fn is_waiting(&self) -> bool {
        self.sessions
            .values()
            .any(|session| session.waits.is_some())
    }

    pub fn condition(&self) -> Condition {
        match &self.faults {
            faults if faults.is_paused => Condition::Paused,
            faults if faults.is_partitioned => Condition::Partitioned,
            _ if self.is_waiting() => Condition::Waiting,
            faults if faults.delay > Millis::ZERO => Condition::Delayed,
            _ => Condition::Healthy,
        }
    }

    /// Which statement of the healthy run this is, as the next on the link.
    pub fn recognise<'a>(
        &self,
        link: u32,
        statement: &Statement,
        points: &'a Points,
    ) -> Option<&'a KnownStatement> {
        let earlier = self
            .sessions
            .get(&link)
            .map_or(&[][..], |session| &session.transaction);
        points.find(statement, earlier, self.holds_job(), self.last_known)
    }

    /// The known statements that it has sent, and that the lab holds back.
    pub fn held_statements<'a>(
        &self,
        points: &'a Points,
    ) -> impl Iterator<Item = &'a KnownStatement> {
        self.proxy
            .links
            .iter()
            .filter_map(|(id, link)| self.recognise(*id, link.next_batch()?.1?, points))
    }

    pub fn stands_at(&self, point: &Point, points: &Points) -> bool {
        match point {
            Point::Work => self
                .epochs
                .iter()
                .any(|own_lease| own_lease.stage == Stage::Working),
            Point::Step(op, label) => {
                let number = points.number(*op, label.as_deref());
                self.held_statements(points)
                    .any(|known| known.op == *op && Some(known.number) == number)
            }
            Point::Inside(..) | Point::Send => false,
        }
    }

    /// The link whose batch has been held longest, among those that may go at `now`.
    pub fn next_link(&mut self, now: Millis) -> Option<(Instant, u32)> {
        let mut oldest = None;

        for (id, link) in &self.proxy.links {
            let Some((arrived, _)) = link.next_batch() else {
                continue;
            };
            let due = *self
                .sessions
                .entry(*id)
                .or_default()
                .due
                .get_or_insert(now + self.faults.delay);

            if (due <= now || self.faults.delay == Millis::ZERO)
                && oldest.is_none_or(|oldest| (arrived, *id) < oldest)
            {
                oldest = Some((arrived, *id));
            }
        }
        oldest
    }
}
