//! The places in a run at which a deviation can change the verdict. Each rule says why the places
//! that it leaves out cannot.

use crate::engine::proxied::Sent;
use crate::explore::bound::MAX_STOP_POINTS;
use crate::format::scenario::{ActorFault, Point};
use crate::model::{Millis, Op, Stop};
use crate::postgres::program::AdvisoryLock;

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
    /// Asleep after this statement, whether or not it is seen to hold a job.
    After,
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
        let has_nothing_to_harm = self.is_upkeep() && !self.sent.has_open_job && !self.holds_job();
        let is_related = !has_nothing_to_harm
            && transaction.touches_queue
            && (transaction.has_written || informs);

        self.is_call()
            || is_related && self.is_step_of_transaction()
            || self.follows_check()
            || self.locks_what_it_read()
            || self.sleeps_under_session_lock()
    }

    /// Whether it tries an advisory lock for a row that it has read from the queue. Unlike a row lock,
    /// that does not make it read the row again.
    fn locks_what_it_read(self) -> bool {
        self.sent.takes_lock() && self.sent.touches_queue && !self.sent.stops.is_empty()
    }

    /// Whether its sender, which has just learnt of a job, then sleeps and trusts that it still has a lock.
    fn sleeps_under_session_lock(self) -> bool {
        let mut own = std::iter::once(self.sent).chain(self.own_earlier());
        let lock = own.find_map(|sent| {
            sent.advisory_lock
                .filter(|lock| *lock != AdvisoryLock::ForTransaction)
        });
        let next = self.later.iter().find(|next| next.actor == self.sent.actor);

        lock == Some(AdvisoryLock::ForSession)
            && self.sent.has_open_job
            && self.sent.has_met_rows
            && (self.sent.touches_queue && !self.sent.is_routine
                || self.locks_what_it_read()
                || self.follows_check()
                || self.follows_lock())
            && next.is_some_and(|next| next.time - self.sent.time >= NO_SLEEP)
    }

    fn follows_lock(self) -> bool {
        self.own_earlier().next().is_some_and(Sent::takes_lock)
    }

    /// Savepoints, settings and notifications do nothing that others could see before the commit.
    /// Upkeep that changes no job can only go wrong where it acts on something that it has read.
    fn is_step_of_transaction(self) -> bool {
        match self.is_upkeep() {
            true => self.sent.touches_queue && (self.is_first() || self.follows_read()),
            false => self.sent.touches_queue || self.sent.has_table() || self.sent.is_commit(),
        }
    }

    fn is_upkeep(self) -> bool {
        self.is_worker()
            && !self.is_call()
            && matches!(self.sent.transaction.op, None | Some(Op::Renew))
    }

    pub fn earlier_in_transaction(self) -> impl Iterator<Item = &'a Sent> {
        let own = self
            .own_earlier()
            .filter(move |earlier| earlier.connection == self.sent.connection);
        own.take_while(|earlier| !earlier.ends_transaction)
    }

    /// Whether it is the first of its transaction to touch the queue.
    fn is_first(self) -> bool {
        !self
            .earlier_in_transaction()
            .any(|earlier| earlier.touches_queue)
    }

    fn follows_read(self) -> bool {
        self.earlier_in_transaction()
            .find(|earlier| earlier.has_table())
            .is_some_and(Sent::is_read)
    }

    /// Whether it acts on what its sender has just read: it writes to the same table, or it takes
    /// a lock, advisory or in a table of locks, for a job that it has found.
    fn follows_check(self) -> bool {
        let writes =
            self.sent.transaction.has_written && self.sent.has_table() && !self.sent.is_read();
        let Some(last) = self.own_earlier().next().filter(|last| last.is_read()) else {
            return false;
        };
        let has_found_job =
            last.touches_queue && last.has_met_rows && self.sent.has_open_job && !self.holds_job();

        writes && last.table() == self.sent.table()
            || has_found_job && (self.sent.takes_lock() || writes && !self.sent.touches_queue)
    }

    /// Whether it records a failure, whose rollback has freed any row lock that stood for the lease.
    fn follows_failure(self) -> bool {
        let mut own = self.own_earlier();
        let last = own.find(|last| !last.shape.starts_with("rollback"));

        self.sent.transaction.has_written
            && self.sent.touches_queue
            && last.is_some_and(|last| last.has_failed)
    }

    /// Whether it is worth ending another actor's stall just before it.
    ///
    /// Between two writes of one transaction that is like ending it before the commit: the other
    /// actor sees neither, and waits for the same locks. Upkeep is raced once it could free a job.
    pub fn can_be_raced(self) -> bool {
        let is_turning_point = self.is_first() || self.follows_read() || self.sent.is_commit();

        is_turning_point
            && (!self.is_upkeep() || self.sent.has_expired_lease || self.follows_check())
    }

    /// Whether its sender knows something that could go stale. If not, a stall here is only a late start.
    fn is_informed(self) -> bool {
        let last = self
            .own_earlier()
            .find(|last| last.transaction.touches_queue);
        let has_told = |last: &Sent| match self.sent.time - last.time < NO_SLEEP {
            true => last.has_met_rows || last.is_read(),
            false => last.has_met_rows && !last.transaction.has_written,
        };
        self.holds_job()
            || self.earlier_in_transaction().any(Sent::has_table)
            || self.follows_check()
            || self.follows_failure()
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
            // An effect that is merely inserted holds no lock that another worker would meet.
            Stop::Commit if transaction.adds_effect && self.sent.shape.starts_with("insert ") => {
                false
            }
            Stop::Commit => transaction.op.is_some() || !self.is_worker(),
        };
        let stops = self.sent.stops.iter().take(MAX_STOP_POINTS).copied();
        let stops = stops.filter(|stop| {
            (transaction.has_written || self.locks_what_it_read()) && is_telling(stop)
        });

        let before = (self.is_call() || self.is_informed()).then_some(Site::Before);
        let at_work = self.begins_work().then_some(Site::AtWork);
        before
            .into_iter()
            .chain(stops.map(Site::Inside))
            .chain(at_work)
            .collect()
    }

    /// Whether it does something, and is not just a known statement that has found nothing to do.
    pub fn acts(self) -> bool {
        self.is_call()
            || self.sent.transaction.op.is_some()
            || self.follows_check()
            || self.follows_failure()
            || self.locks_what_it_read()
    }

    /// Whether a producer or a task that arrives during a stall here is worth a schedule of its own.
    ///
    /// It meets the job as the last commit left it, and either the locks of this transaction or none.
    /// In between, it can only matter after something has been read.
    pub fn suits_arrival(self, site: Site) -> bool {
        match site {
            _ if self.is_upkeep() => self.follows_read(),
            Site::Before => {
                self.holds_job() && self.is_first()
                    || self.follows_read()
                    || self.follows_check()
                    || self.sent.is_commit()
            }
            Site::Inside(_) => true,
            Site::AtWork | Site::After => false,
        }
    }

    /// Whether it can be overtaken by another thread of its own worker, as a heartbeat by a completion.
    pub fn can_be_overtaken(self) -> bool {
        self.holds_job() && self.sent.transaction.op.is_some() && self.is_first()
    }

    /// The faults that can come here.
    pub fn faults(self) -> Vec<(ActorFault, Site)> {
        let Sent {
            ends_transaction,
            transaction,
            ..
        } = *self.sent;
        let is_call = self.is_call();
        let commits = ends_transaction && transaction.has_written;

        // A death anywhere in a transaction rolls all of it back, so one place in it stands for the rest.
        let has_done_part =
            !self.is_worker() && self.own_earlier().any(|last| last.transaction.has_written);
        let is_between = self.is_first() && (self.holds_job() || has_done_part);
        let is_under_lock = !self.is_first() && commits && !self.holds_job();
        let changes_holder = commits && matches!(transaction.op, Some(Op::Claim | Op::Complete));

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
                !is_call && (is_between || !self.is_first() && commits),
            ),
            (
                ActorFault::Stop,
                Site::Before,
                self.is_worker() && (is_between || changes_holder),
            ),
            (
                ActorFault::Disconnect,
                Site::After,
                self.sleeps_under_session_lock(),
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
        let mut own = self
            .later
            .iter()
            .filter(|next| next.actor == self.sent.actor);
        let is_last = !self.sent.is_commit()
            && (self.sent.ends_transaction || own.next().is_some_and(Sent::is_commit));
        let is_own_write = self.holds_job()
            && transaction.has_written
            && !transaction.touches_queue
            && !is_routine;

        self.is_worker() && is_last && (transaction.adds_effect || is_own_write)
    }
}
