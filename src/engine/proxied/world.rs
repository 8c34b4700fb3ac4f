//! The workers of a run, the time that they share, and the faults that act on their processes.

use std::sync::Arc;
use std::time::Instant;

use nix::sys::signal::Signal;

use super::backoff::ClockBackoff;
use super::clock::Clock;
use super::points::{HealthyRun, KnownStatement, Points};
use super::worker::{LostReply, Worker};
use crate::check::journal::Journal;
use crate::engine::queue::Queue;
use crate::format::scenario::{ActorFault, Point, Scenario, Spawn};
use crate::format::trace::{Author, EventKind, ExitReason};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::{BackendId, Lab};
use crate::util::error::{Error, Result};

/// Each is a process with several connections.
const MAX_WORKERS: usize = 16;

pub struct World {
    // In this order: the workers go before their server.
    pub workers: Vec<Worker>,
    /// Everyone who has been spawned, living or not.
    pub spawned: Vec<Spawn>,
    pub lab: Lab,
    pub scenario: Arc<Scenario>,
    pub healthy: Arc<HealthyRun>,
    /// What this run would teach, were it the healthy one.
    pub learnt: Points,
    pub journal: Journal,
    pub queue: Queue,
    pub clock: Clock,
    pub backoff: ClockBackoff,
    /// When a byte last came from anyone.
    pub last_traffic: Instant,
    /// A lock may have been freed since the waiters were last looked at.
    pub may_be_freed: bool,
    /// What the last worker to end of its own accord has to say for itself.
    pub last_exit: Option<Error>,
}

impl World {
    pub fn find(&self, name: &ActorName) -> Option<usize> {
        self.workers
            .iter()
            .position(|worker| worker.name.eq_ignore_ascii_case(name))
    }

    pub fn stands_at(&self, name: &ActorName, point: &Point) -> bool {
        self.find(name)
            .is_some_and(|index| self.workers[index].stands_at(point, &self.healthy.points))
    }

    pub fn free_name(&self) -> ActorName {
        ActorName::first_free(|name| {
            self.spawned
                .iter()
                .any(|spawn| spawn.worker.eq_ignore_ascii_case(name))
        })
    }

    /// Returns why it could not be done, if it could not.
    pub fn spawn(&mut self, spawn: &Spawn) -> Result<Option<String>> {
        let name = &spawn.worker;
        let host = &self.lab.host;
        let Some(line) = &host.programs.worker else {
            return Ok(Some("there is no --worker".into()));
        };
        if self.find(name).is_some() {
            return Ok(Some(format!("{name} is already running")));
        }
        if self.workers.len() >= MAX_WORKERS {
            return Ok(Some(format!("the limit is {MAX_WORKERS} real workers")));
        }

        let label = spawn.name.as_deref().unwrap_or(name);
        self.workers.push(Worker::start(
            name,
            label,
            line,
            host.upstream()?,
            self.clock.fake_time.as_ref(),
        )?);
        self.spawned.retain(|known| known.worker != *name);
        self.spawned.push(spawn.clone());

        self.journal.emit(EventKind::WorkerSpawned {
            worker: name.clone(),
            runs: None,
        });
        self.backoff.reset(self.journal.now);
        Ok(None)
    }

    /// Returns why it could not be done, if it could not.
    pub async fn inflict(&mut self, name: &ActorName, fault: ActorFault) -> Result<Option<String>> {
        let index = self.find(name);
        if fault == ActorFault::Restart {
            return self.restart(name, index).await;
        }
        let Some(index) = index else {
            return Ok(Some(format!("{name} is not running")));
        };

        let worker = &mut self.workers[index];
        match fault {
            ActorFault::Pause => {
                worker.faults.is_paused = true;
                worker.freeze();
            }
            ActorFault::Resume => {
                worker.faults.is_paused = false;
                worker.wake();
            }
            ActorFault::Stop => {
                worker.faults.is_stopping = true;
                worker.process.signal(Signal::SIGTERM);
            }
            ActorFault::Delay(delay) => worker.faults.delay = delay,
            ActorFault::Partition => worker.faults.is_partitioned = true,
            ActorFault::Heal => worker.faults.is_partitioned = false,
            ActorFault::DropAck => worker.faults.lost_reply = Some(LostReply::OfNextCommit),
            ActorFault::Disconnect => self.disconnect(index).await?,
            ActorFault::Kill => self.remove(index, ExitReason::Killed).await?,
            ActorFault::Restart | ActorFault::Fail | ActorFault::Hang | ActorFault::Skew(_) => {}
        }

        self.backoff.reset(self.journal.now);
        self.last_traffic = Instant::now();
        self.show_conditions();
        Ok(None)
    }

    async fn restart(&mut self, name: &ActorName, index: Option<usize>) -> Result<Option<String>> {
        if let Some(index) = index {
            self.remove(index, ExitReason::Killed).await?;
        }

        match self
            .spawned
            .iter()
            .find(|spawn| spawn.worker.eq_ignore_ascii_case(name))
            .cloned()
        {
            Some(spawn) => self.spawn(&spawn),
            None => Ok(Some(format!("there is no {name} in this run"))),
        }
    }

    pub async fn remove(&mut self, index: usize, reason: ExitReason) -> Result<()> {
        self.workers[index].process.signal(Signal::SIGKILL);
        self.disconnect(index).await?;

        let worker = self.workers.remove(index).name.clone();
        self.journal.emit(EventKind::WorkerExit { worker, reason });
        Ok(())
    }

    async fn disconnect(&mut self, index: usize) -> Result<()> {
        for link in self.workers[index]
            .proxy
            .links
            .keys()
            .copied()
            .collect::<Vec<_>>()
        {
            self.close(index, link).await?;
        }
        Ok(())
    }

    /// Returns once the connection's locks are free. A statement that waits is cancelled, since
    /// nobody could be blamed for what it did later.
    pub async fn close(&mut self, index: usize, link: u32) -> Result<()> {
        let worker = &mut self.workers[index];
        let session = worker.sessions.remove(&link);
        let Some(link) = worker.proxy.links.remove(&link) else {
            return Ok(());
        };
        let Some(backend) = link.backend().map(BackendId) else {
            return Ok(());
        };

        if link.is_in_flight() {
            self.lab.observer.cancel(backend).await?;
        }
        drop((session, link));

        self.may_be_freed = true;
        self.lab.observer.wait_until_gone(backend).await
    }

    /// Tells the trace of each worker whose condition has changed.
    pub fn show_conditions(&mut self) {
        for worker in &mut self.workers {
            let state = worker.condition();
            if std::mem::replace(&mut worker.shown, state) == state {
                continue;
            }

            // A library may go on polling while it works.
            let is_its_place =
                |known: &&KnownStatement| known.op != Op::Claim || !worker.holds_job();
            let statement = worker
                .held_statements(&self.healthy.points)
                .find(is_its_place);
            let at = statement
                .map(|known| known.point())
                .or(worker.holds_job().then_some(Point::Work));
            self.journal.emit(EventKind::WorkerState {
                worker: worker.name.clone(),
                state,
                at: at.map(|at| at.to_string().into()),
                blocked_by: None,
            });
        }
    }

    /// Brings the trace's time up to the clock's.
    pub fn note_time(&mut self) {
        let now = self.clock.now();

        if now > self.journal.now {
            self.queue.expire_leases(&mut self.journal, now);
            self.journal.now = now;
        }
    }

    pub async fn sync_clock(&mut self) -> Result<()> {
        self.note_time();
        self.lab
            .set_clock(self.clock.in_database(self.journal.now))
            .await
    }

    /// A sleeping program notices the new time only once it has been stopped and let go.
    pub async fn jump(&mut self, span: Millis) -> Result<()> {
        self.workers.iter().for_each(Worker::freeze);
        self.clock.jump(span)?;
        self.audit().await?;

        self.workers.iter().for_each(Worker::wake);
        self.last_traffic = Instant::now();
        Ok(())
    }

    /// Reports the changes that are nobody's, such as those that come with time.
    pub async fn audit(&mut self) -> Result<()> {
        self.sync_clock().await?;

        let changes = self.observe().await?;
        self.queue
            .report(&mut self.journal, changes, |_| Author::default());
        Ok(())
    }

    pub async fn observe(&mut self) -> Result<Vec<EventKind>> {
        let seen = self.lab.observer.observe(None).await?;
        Ok(self.queue.absorb(&seen, self.journal.now, None, None))
    }

    /// Whether every worker's own timers follow the lab's clock.
    pub fn has_fake_time(&self) -> bool {
        self.clock.fake_time.is_some()
            && self
                .workers
                .iter()
                .all(|worker| worker.process.activity.has_fake_time())
    }
}
