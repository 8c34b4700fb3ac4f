//! The places in a run at which a deviation can change the verdict. Each rule says why the places
//! that it leaves out cannot.

use crate::engine::proxied::Sent;
use crate::explore::bound::MAX_STOP_POINTS;
use crate::format::scenario::{ActorFault, Point};
use crate::model::{Millis, Op, Stop};

/// Only commits move the clock between two statements that a program sends with no sleep between them.
const NO_SLEEP: Millis = Millis(50);

/// One statement of a run, with all that came before and after it.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub sent: &'a Sent,
    earlier: &'a [Sent],
    later: &'a [Sent],
}

/// Where its sender is when the deviation comes.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub enum Site {
    Before,
    Inside(Stop),
    /// Asleep in the work that follows a claim.
    AtWork,
}

impl<'a> Statement<'a> {
    pub fn at(log: &'a [Sent], index: usize) -> Self {
        Self {
            sent: &log[index],
            earlier: &log[..index],
            later: &log[index + 1..],
        }
    }

    fn is_call(self) -> bool {
        self.sent.point == Point::Send
    }

    fn is_worker(self) -> bool {
        self.sent.runs.is_none()
    }

    fn holds_job(self) -> bool {
        self.sent.jobs_held > 0
    }

    fn own_earlier(self) -> impl Iterator<Item = &'a Sent> {
        self.earlier
            .iter()
            .rev()
            .filter(move |other| other.actor == self.sent.actor)
    }

    /// Whether its order among the statements of others can matter.
    ///
    /// One that cannot reach a table that the verdict reads commutes with those that do, unless it is
    /// the second half of a check and an act, as on a table of locks. A poll that finds nothing
    /// leaves its sender as it was.
    pub fn matters(self) -> bool {
        let Sent {
            transaction,
            has_met_rows,
            is_routine,
            ..
        } = *self.sent;
        let informs = self.holds_job() && !is_routine || !self.is_worker() && has_met_rows;

        self.is_call()
            || transaction.touches_queue && (transaction.has_written || informs)
            || self.follows_check()
    }

    fn follows_check(self) -> bool {
        let is_read = |sent: &Sent| sent.shape.starts_with("select ");
        let last = self.own_earlier().next();

        self.sent.transaction.has_written
            && !is_read(self.sent)
            && last.is_some_and(|last| is_read(last) && last.table() == self.sent.table())
    }

    /// Whether its sender knows something that could go stale. If not, a stall here is only a late start.
    fn is_informed(self) -> bool {
        let last = self
            .own_earlier()
            .find(|last| last.transaction.touches_queue);
        let has_told = |last: &Sent| {
            self.sent.time - last.time < NO_SLEEP
                || last.has_met_rows && !last.transaction.has_written
        };
        self.holds_job()
            || self.sent.in_transaction
            || self.follows_check()
            || last.is_some_and(has_told)
    }

    /// A write to one table with no subquery checks its condition again on each row that it locks.
    /// So a stop after its snapshot shows nothing that a stall before it does not.
    fn reads_before_it_writes(self) -> bool {
        let shape = &self.sent.shape;
        let is_plain = ["insert ", "update ", "delete from "]
            .iter()
            .find_map(|verb| shape.strip_prefix(verb));
        is_plain.is_none_or(|rest| {
            rest.split(' ')
                .any(|word| ["select", "from", "using"].contains(&word))
        })
    }

    /// Whether it commits a claim, and its sender then sleeps before it next does anything that matters.
    fn begins_work(self) -> bool {
        let mut own = self
            .later
            .iter()
            .filter(|next| next.actor == self.sent.actor);
        let next = own.find(|next| next.transaction.op.is_some() || next.point == Point::Send);

        self.sent.ends_transaction
            && self.sent.transaction.op == Some(Op::Claim)
            && next.is_some_and(|next| next.time - self.sent.time >= NO_SLEEP)
    }

    /// Where its sender can be stalled.
    pub fn stalls(self) -> Vec<Site> {
        let transaction = self.sent.transaction;
        let is_telling = |stop: &Stop| match stop {
            Stop::Write(1) => self.reads_before_it_writes(),
            Stop::Write(_) => true,
            Stop::Commit => transaction.op.is_some() || !self.is_worker(),
        };
        let stops = self.sent.stops.iter().take(MAX_STOP_POINTS).copied();
        let stops = stops.filter(|stop| transaction.has_written && is_telling(stop));

        let before = (self.is_call() || self.is_informed()).then_some(Site::Before);
        let at_work = self.begins_work().then_some(Site::AtWork);
        before
            .into_iter()
            .chain(stops.map(Site::Inside))
            .chain(at_work)
            .collect()
    }

    /// Whether it can be overtaken by another thread of its own worker, as a heartbeat by a completion.
    pub fn can_be_overtaken(self) -> bool {
        self.holds_job() && self.sent.transaction.op.is_some() && !self.sent.in_transaction
    }

    /// The faults that can come here.
    pub fn faults(self) -> Vec<(ActorFault, Site)> {
        let Sent {
            in_transaction,
            ends_transaction,
            transaction,
            ..
        } = *self.sent;
        let is_call = self.is_call();
        let commits = ends_transaction && transaction.has_written;

        // A death anywhere in a transaction rolls all of it back, so one place in it stands for the rest.
        let has_done_part =
            !self.is_worker() && self.own_earlier().any(|last| last.transaction.has_written);
        let is_between = !in_transaction && (self.holds_job() || has_done_part);
        let is_under_lock = in_transaction && commits && !self.holds_job();
        let is_claim = commits && transaction.op == Some(Op::Claim);

        let faults = [
            (ActorFault::Kill, Site::Before, is_between || is_under_lock),
            (
                ActorFault::Fail,
                Site::Before,
                is_call || self.is_last_of_work(),
            ),
            (ActorFault::DropAck, Site::Before, is_call || commits),
            (
                ActorFault::Disconnect,
                Site::Before,
                !is_call && (is_between || in_transaction && commits),
            ),
            (
                ActorFault::Stop,
                Site::Before,
                self.is_worker() && (is_between || is_claim),
            ),
            (ActorFault::Stop, Site::AtWork, self.begins_work()),
        ];
        let possible = faults.into_iter().filter(|(.., is_possible)| *is_possible);
        possible.map(|(fault, site, _)| (fault, site)).collect()
    }

    /// Whether it is the last statement before the commit of an effect, or of a write of the job's own
    /// to some other table. An error there is work that fails.
    pub fn is_last_of_work(self) -> bool {
        let Sent {
            transaction,
            is_routine,
            ..
        } = *self.sent;
        let is_commit = |sent: &Sent| ["commit", "end"].contains(&sent.shape.as_str());
        let mut own = self
            .later
            .iter()
            .filter(|next| next.actor == self.sent.actor);
        let is_last = !is_commit(self.sent)
            && (self.sent.ends_transaction || own.next().is_some_and(is_commit));
        let is_own_write = self.holds_job()
            && transaction.has_written
            && !transaction.touches_queue
            && !is_routine;

        self.is_worker() && is_last && (transaction.adds_effect || is_own_write)
    }
}
