//! Makes one move at a time: a statement, the end of a worker's work, a timeout, a fault or a new job.
//!
//! `running.rs` passes the move that `turns.rs` chose to `Scheduler::make`, and then calls `settle`, which
//! runs its consequences. Before a statement is sent, `sync_clock` gives the database the simulated time.
//! After a commit, the observer (the lab's own connection) reads the jobs, so each change has one author.

use super::state::{SimState, Supply};
use super::turns::Move;
use crate::engine::client::{ActorId, Actors, QueuedOperation, Role};
use crate::engine::queue::{EnqueueRequest, rule_event};
use crate::engine::worker::Phase;
use crate::format::scenario::{Command, Enqueue, Point};
use crate::format::trace::{Author, EventKind, ExitReason};
use crate::model::{ActorName, Millis, Op};
use crate::postgres::QueueId;
use crate::postgres::lockstep::{Driver, Timeout};
use crate::util::error::Result;
use crate::util::{limits, signals};

pub struct Scheduler {
    pub state: SimState,
    pub driver: Driver,
    pub mode: RunMode,
    /// The point that the running command waits for.
    pub barrier: Option<(ActorName, Point)>,
}

/// Why an actor moves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    OwnAccord,
    /// A script's `step` or `advance`.
    Command,
    /// `step into`, which goes no further than the next point inside a statement.
    StepInto,
}

/// Who the run is for. This changes what a mistake or a kill costs, never what PostgreSQL does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunMode {
    Script,
    /// A person at the screen. A mistake in typed SQL does not end the run, and a typed caption is always
    /// shown.
    Person,
    /// A search. For speed, a killed worker's connection is rolled back and used again instead of closed.
    Search,
}

impl Scheduler {
    pub async fn make(&mut self, what: Move) -> Result<()> {
        match what {
            Move::Timeout(timeout) => self.time_out(timeout).await?,
            Move::Chaos => self.fire_chaos().await?,
            Move::Supply => self.supply().await?,
            Move::Act(actor) => self.act(actor, Cause::OwnAccord).await?,
            Move::Drain if self.state.needs_worker() => self.state.spawn_healthy_worker(),
            Move::Drain if self.driver.features.polls_may_write => {
                let tables = self.driver.tables_digest().await?;
                self.state.skip_ahead(tables);
            }
            Move::Drain => self.state.skip_ahead(None),
        }
        Ok(())
    }

    /// Makes one move of an actor: sends a statement, ends its work, or begins a pass.
    pub async fn act(&mut self, id: ActorId, cause: Cause) -> Result<()> {
        if self.state.actors[id].operation().is_some() {
            return self.send(id, cause).await;
        }

        let mut client = self.state.client();
        match client.actors[id].machine().map(|machine| machine.phase()) {
            Some(Phase::Working) => match client.is_killed_by_job(id) {
                true => self.remove(id, ExitReason::Killed).await?,
                false => client.end_work(id),
            },
            Some(_) => client.call_outside(id),
            None => client.begin_pass(id, cause != Cause::OwnAccord),
        }
        Ok(())
    }

    async fn time_out(&mut self, timeout: Timeout) -> Result<()> {
        let session = timeout.session;
        let event = EventKind::TimedOut {
            worker: self.state.owner(session),
            setting: timeout.setting.as_ref().into(),
        };

        if self.state.sessions.pending(session).is_none() {
            self.state.emit(event);
            return self.disconnect(ActorId(session.owner)).await;
        }

        self.sync_clock().await?;
        let turn = self
            .state
            .sessions
            .time_out(&mut self.driver, timeout)
            .await?;
        self.state.emit(event);
        self.take_turn(turn).await
    }

    /// Runs the consequences of a move or command: unblocked statements finish, and actors that are
    /// done exit.
    pub async fn settle(&mut self) -> Result<()> {
        loop {
            self.follow_freed().await?;

            if let Some(actor) = self.idle_with_transaction() {
                self.disconnect(actor).await?;
                self.state.actors[actor].link_lost = false;
            } else if let Some(worker) = self.next_to_stop() {
                // The claim's transaction, if it is still open, is given up with the work.
                if self.state.is_idle_in_transaction(worker) {
                    self.disconnect(worker).await?;
                }
                self.state.actors[worker].link_lost = false;
                self.state.client().begin_stop(worker);
            } else if let Some((actor, reason)) = self.next_to_leave() {
                self.remove(actor, reason).await?;
            } else {
                break;
            }
        }

        self.state.show_conditions();
        Ok(())
    }

    /// Finds an idle actor whose transaction is still open. That happens when a worker drops a job without
    /// sending a statement, as when its work fails and the design has no `fail`.
    fn idle_with_transaction(&self) -> Option<ActorId> {
        let state = &self.state;
        let mut owners = state.sessions.ids().map(|session| ActorId(session.owner));

        owners.find(|id| {
            *id != Actors::OPERATOR
                && state.actors[*id].is_idle()
                && state.is_idle_in_transaction(*id)
        })
    }

    fn next_to_stop(&self) -> Option<ActorId> {
        self.state.actors.ids().find(|id| {
            let actor = &self.state.actors[*id];
            actor.must_stop
                && (actor.is_idle() || actor.operation().is_none())
                && !self.state.is_mid_statement(*id)
        })
    }

    fn next_to_leave(&self) -> Option<(ActorId, ExitReason)> {
        self.state.actors.ids().find_map(|id| {
            let actor = &self.state.actors[id];
            let reason = actor.leaving?;

            let is_busy = !actor.is_idle() || self.state.is_mid_statement(id);
            let stays = !actor.is_alive() || (reason == ExitReason::Stopped && is_busy);
            (!stays).then_some((id, reason))
        })
    }

    /// Enqueues jobs, or returns the reason why not. Every job is kept in memory, so the limit on
    /// jobs is what bounds the memory of a long run.
    pub async fn enqueue(&mut self, order: Enqueue) -> Result<Option<String>> {
        if order.count == 0 {
            return Ok(None);
        }
        if !self.state.scenario.design.has(Op::Enqueue) {
            return Ok(Some("this design has no `enqueue`".into()));
        }
        if self.state.queue.jobs.all().len() + order.count as usize > limits::JOBS as usize {
            return Ok(Some(format!("the limit is {} jobs in a run", limits::JOBS)));
        }

        let operation = QueuedOperation::enqueue(&self.state.scenario.design, order);
        self.run_at_once(Actors::PRODUCER, [operation]).await?;
        Ok(None)
    }

    async fn supply(&mut self) -> Result<()> {
        let Some(Supply { every, .. }) = self.state.supply else {
            return Ok(());
        };
        self.state.supply = Some(Supply {
            every,
            next: self.state.now() + every,
        });

        if let Some(why) = self
            .enqueue(Enqueue {
                count: 1,
                ..Enqueue::default()
            })
            .await?
        {
            self.state.supply = None;
            self.state.emit(EventKind::CommandIgnored {
                text: Command::Supply(every).to_string(),
                why,
            });
        }
        Ok(())
    }

    /// Runs operations on a helper now. If one waits for a lock, the rest run after it is freed.
    pub async fn run_at_once(
        &mut self,
        helper: ActorId,
        new: impl IntoIterator<Item = QueuedOperation>,
    ) -> Result<()> {
        if let Role::Helper { queued, .. } = &mut self.state.actors[helper].role {
            queued.extend(new);
        }

        while self.state.obstacle(helper).is_none() {
            signals::check()?;
            self.act(helper, Cause::OwnAccord).await?;
            self.follow_freed().await?;
        }
        Ok(())
    }

    pub async fn move_clock(&mut self, to: Millis) {
        let to = self.driver.pass_time(self.state.now(), to).await;

        if to > self.state.now() {
            self.state.queue.expire_leases(&mut self.state.journal, to);
            self.state.queue.jobs.pass_time(to);
            self.state.journal.now = to;
        }
    }

    /// Tells the database the time. A `jobs` query may answer differently with time alone, so the
    /// observer looks too: otherwise the next commit would be blamed for the change.
    pub async fn sync_clock(&mut self) -> Result<()> {
        self.move_clock(self.state.now()).await;
        self.driver.set_clock(self.state.now());

        if self.state.queue.observed_at != Some(self.state.now()) {
            let changes = self.observe(Some(&[]), None).await?;
            self.state.report(changes, |_| Author::default());
        }

        if self.state.queue.take_due_vacuum() {
            self.driver.lab().snapshotter.vacuum(false).await?;
        }
        Ok(())
    }

    pub async fn check_first_state(&mut self) -> Result<()> {
        let results = self.driver.lab().observer.rules.validate().await?;
        let changes = self.state.queue.rules.absorb(results.into());

        self.state.journal.emit_together(changes);
        Ok(())
    }

    /// Ends the drain with a final check of every rule.
    pub async fn check_last_state(&mut self) -> Result<()> {
        self.audit_if_large().await?;

        if self.state.scenario.design.rules().next().is_some() {
            self.sync_clock().await?;
            let results = self.driver.ask_rules(true).await?;
            self.state
                .journal
                .emit_together(results.iter().map(rule_event).collect());
        }
        self.state.emit(EventKind::DrainFinished);
        Ok(())
    }

    /// Looks at every job, however many there are.
    pub async fn audit(&mut self) -> Result<()> {
        self.sync_clock().await?;

        let changes = self.observe(None, None).await?;
        self.state.report(changes, |_| Author::default());
        Ok(())
    }

    /// Reads every job, if the queue is so large that the look after each commit covers only some of them.
    pub async fn audit_if_large(&mut self) -> Result<()> {
        if self.state.queue.jobs.watch_list().is_some() {
            self.audit().await?;
        }
        Ok(())
    }

    /// Returns what has changed among the jobs on the watch list, the held jobs and those in `also`. If
    /// `also` is `None`, it reads every job.
    pub async fn observe(
        &mut self,
        also: Option<&[QueueId]>,
        order: Option<&EnqueueRequest>,
    ) -> Result<Vec<EventKind>> {
        let state = &mut self.state;
        let scope = also.and_then(|also| {
            let mut scope = state.queue.jobs.watch_list()?;
            scope.extend(also.iter().cloned());
            scope.extend(state.actors.held().map(|held| held.id.clone()));
            Some(scope)
        });

        let only = scope.as_ref().map(|scope| scope.iter().collect::<Vec<_>>());
        let seen = self.driver.observe(only.as_deref()).await?;

        Ok(state
            .queue
            .absorb(&seen, state.journal.now, scope.as_ref(), order))
    }
}
