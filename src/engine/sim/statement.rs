//! Sends one actor's statement, and handles its result.
//!
//! `send` hands the statement to `lockstep`, which reports that it has finished, waits for a lock, or is
//! stopped at a point inside it. Once it has finished, the order is fixed: the observer reads what it
//! committed, the trace gets the step and its changes, the actor gets the reply unless a fault drops it,
//! and a transaction that the actor has given up is rolled back.

use futures_util::FutureExt;
use lean_string::LeanString;
use tracing::Instrument;

use super::record::{self, ReplyOutcome, own_epoch};
use super::scheduler::{Cause, RunMode, Scheduler};
use super::state::Sender;
use crate::engine::client::{ActorId, Actors, Role};
use crate::engine::queue::{self, Claim, HeldEpoch};
use crate::engine::worker::{Ending, Progress};
use crate::format::design::StepKind;
use crate::format::scenario::{Command, Line};
use crate::format::trace::{Author, EventKind};
use crate::model::Op;
use crate::model::value::Value;
use crate::postgres::lockstep::{Finished, Request, SessionId, StatementProgress, StopAt};
use crate::postgres::{Failure, QueueId};
use crate::util::error::{Error, Result};

impl Scheduler {
    /// Sends an actor's next statement, or lets the one that it is stopped in go on.
    pub async fn send(&mut self, id: ActorId, cause: Cause) -> Result<()> {
        if std::mem::take(&mut self.state.actors[id].link_lost) {
            self.state
                .client()
                .deliver(id, &Err(Failure::LinkLost), None);
            return Ok(());
        }

        self.sync_clock().await?;
        let stop_at = match cause {
            Cause::StepInto => StopAt::Next,
            _ => self
                .state
                .wanted_stop(id, self.barrier.as_ref().map(|(name, point)| (name, point))),
        };
        if let Some(session) = self
            .state
            .session(id)
            .filter(|_| self.state.stopped(id).is_some())
        {
            return self.resume(session, stop_at).await;
        }

        self.update_params(id);

        let state = &mut self.state;
        let actor = &state.actors[id];
        let Some(operation) = actor.operation().cloned() else {
            return Ok(());
        };
        let session = state
            .sessions
            .connect(&mut self.driver, id.0, actor.session_kind(), &actor.params)
            .await?;

        let request = Request {
            op: operation.op,
            steps: operation.steps().clone(),
            index: operation.index(),
            values: self.driver.lab().catalog.bind(
                operation.step(),
                operation.scope(),
                &actor.params,
            ),
            sent: state.journal.now,
        };
        let mut sender = Sender {
            actor: id,
            is_commanded: cause != Cause::OwnAccord,
            operation,
            held: match actor.queued() {
                Some(queued) => queued.epoch.iter().cloned().collect(),
                None => actor.held.clone(),
            },
            order: actor.queued().and_then(|queued| queued.order.clone()),
            gate: None,
        };
        sender.gate = record::gate_if_stale(self, session, &request, &sender).await?;

        let turn = self
            .state
            .sessions
            .send(&mut self.driver, session, request, sender, stop_at)
            .await?;
        self.take_turn(turn).await
    }

    pub async fn resume(&mut self, session: SessionId, stop_at: StopAt) -> Result<()> {
        let turn = self
            .state
            .sessions
            .resume(&mut self.driver, session, stop_at)
            .await?;
        self.take_turn(turn).await
    }

    fn pending_label(&self, session: SessionId) -> LeanString {
        self.state
            .sessions
            .pending(session)
            .map(Request::label)
            .unwrap_or_default()
            .into()
    }

    /// Fills in the parameters that depend on the moment.
    fn update_params(&mut self, id: ActorId) {
        let state = &mut self.state;
        let worker_now = state
            .queue
            .origin
            .plus(state.now() + state.actors.faults(id).skew);
        let actor = &mut state.actors[id];
        actor.params.worker_now = worker_now;

        match &mut actor.role {
            Role::Worker { spawn, .. } => {
                actor.params.job =
                    spawn
                        .job
                        .map(|number| match state.queue.jobs.numbered(number) {
                            Some(job) => job.queue_id.clone(),
                            None => Value::null(self.driver.lab().catalog.job_type.clone()),
                        });
            }
            Role::Helper { queued, .. } => {
                if let Some(order) = queued.front_mut().and_then(|next| next.order.as_mut()) {
                    let number = *order
                        .number
                        .get_or_insert_with(|| state.queue.jobs.reserve());
                    actor.params.key = order.jobs.key.clone();
                    actor.params.job = Some(Value::bigint(number.into()));
                }
            }
        }
    }

    /// Goes on with each waiting statement whose lock may have been freed, one at a time.
    pub async fn follow_freed(&mut self) -> Result<()> {
        while let Some(turn) = self.state.sessions.recheck(&mut self.driver).await? {
            self.take_turn(turn).await?;
        }
        Ok(())
    }

    pub async fn take_turn(&mut self, turn: StatementProgress<Sender>) -> Result<()> {
        match turn {
            StatementProgress::Finished(done) => {
                let span = tracing::debug_span!("actor", name = %self.state.owner(done.session));
                let finished = self.finish_statement(*done).instrument(span);
                finished.boxed_local().await
            }
            StatementProgress::StillWaits => Ok(()),
            StatementProgress::BeganToWait(session) => {
                self.state.emit(EventKind::LockWait {
                    worker: self.state.owner(session),
                    at: self.pending_label(session),
                    blocked_by: self.state.blocker_of(ActorId(session.owner)),
                });
                Ok(())
            }
            StatementProgress::Stopped(session, before) => {
                let worker = self.state.owner(session);
                self.state.emit(EventKind::StatementStopped {
                    worker,
                    at: self.pending_label(session),
                    before,
                });
                Ok(())
            }
            StatementProgress::TooSlow(session, request) => {
                let name = format!("{}'s step `{}`", self.state.owner(session), request.label());
                Err(self.driver.lab().host.too_slow(request.step(), &name))
            }
        }
    }

    async fn finish_statement(&mut self, mut done: Finished<Sender>) -> Result<()> {
        self.move_clock(self.state.now()).await;
        self.fail_on_fatal_error(&done)?;

        let outcome = ReplyOutcome::of(&done);
        let has_changes = self.record_commit(&mut done, &outcome).await?;
        if done.request.op == Op::Enqueue && !outcome.progress.goes_on() {
            self.conclude_enqueue(&done.sender, &outcome).await?;
        }

        let is_reply_lost = self.answer(&done, &outcome, has_changes);
        let is_cut =
            is_reply_lost || done.is_abandoned || matches!(done.reply, Err(Failure::LinkLost));
        self.end_statement(&done, &outcome, is_cut).await
    }

    /// A mistake in the SQL, or a fault of the machine, ends the run.
    fn fail_on_fatal_error(&self, done: &Finished<Sender>) -> Result<()> {
        let Err(failure) = &done.reply else {
            return Ok(());
        };
        let lab = self.driver.lab();
        lab.check_alive()?;

        let scenario = &self.state.scenario;
        let step = done.request.step();
        // Only a job with a key can be a duplicate. So an error in enqueueing any other is a mistake in the
        // design, unless a script's `sql` line has changed the database.
        let must_succeed = done
            .sender
            .order
            .as_ref()
            .is_some_and(|order| order.jobs.key.is_none())
            && done.sender.actor == Actors::PRODUCER
            && !lab.is_dirty();

        match (done.request.op, failure) {
            (Op::Sql, _) if self.mode == RunMode::Person || scenario.settings.keep_going => Ok(()),
            (Op::Sql, Failure::Raised { message, .. }) if failure.is_mistake() => {
                let message = format!("PostgreSQL says: {message}");
                let sent_it = |line: &&Line| matches!(&line.command, Command::Sql(sql) if sql.contains(&step.text));

                Err(match scenario.script.iter().find(sent_it) {
                    Some(line) => scenario.error_in(line, message),
                    None => Error::input(message),
                })
            }
            _ if must_succeed && failure.reason_to_retry().is_none() => {
                Err(lab.connector().mistake(step, failure))
            }
            _ => lab.connector().fatal(step, failure).map_or(Ok(()), Err),
        }
    }

    /// Records the step, the epochs that it began and what it committed. Returns whether it changed
    /// anything.
    async fn record_commit(
        &mut self,
        done: &mut Finished<Sender>,
        outcome: &ReplyOutcome,
    ) -> Result<bool> {
        let op = done.request.op;
        let worker = self.state.actors.name(done.sender.actor);

        let mut changes = Vec::new();
        let mut is_unobserved = false;
        if done.committed {
            changes = self.observe_commit(done, outcome).await?;
            changes.extend(self.check_invariants(done).await?);
            is_unobserved = self.state.queue.coverage.note_commit();
        }
        let has_changes = !changes.is_empty();

        record::record_step(self, done, outcome, &changes).await?;
        if op.is_claim() {
            self.begin_epochs(done, outcome, &mut changes);
        }

        // On the real clock a row can change with time alone, and a refused step must not be blamed
        // for that.
        let is_drift = self.driver.has_real_clock() && outcome.progress == Progress::Refused;
        let own = own_epoch(&done.sender);
        self.state.report(changes, |job| match is_drift {
            true => Author::default(),
            false => queue::author(&worker, op, own, &done.sender.held, job),
        });

        if is_unobserved && op.is_write() {
            self.state.emit(EventKind::Unobserved { worker, op });
        }
        Ok(has_changes)
    }

    async fn check_invariants(&mut self, done: &Finished<Sender>) -> Result<Vec<EventKind>> {
        if self.state.scenario.design.rules().next().is_none() {
            return Ok(Vec::new());
        }
        let results = self.driver.ask_rules(false).await?;

        let state = &mut self.state;
        let is_first_job =
            done.sender.actor == Actors::PRODUCER && state.queue.jobs.all().len() == 1;
        if is_first_job && !state.journal.checker().has_seen_work() {
            self.driver
                .lab()
                .observer
                .rules
                .refuse_false(&results, "as soon as there is a job")?;
        }
        Ok(state.queue.rules.absorb(results))
    }

    async fn observe_commit(
        &mut self,
        done: &Finished<Sender>,
        outcome: &ReplyOutcome,
    ) -> Result<Vec<EventKind>> {
        let sender = &done.sender;
        let asked = self.state.actors[sender.actor].params.job.iter();
        let mut also: Vec<QueueId> = outcome.jobs().chain(asked).map(QueueId::of).collect();
        also.extend(sender.held.iter().map(|held| held.id.clone()));

        // Read every job after the operator or a task, which can change anything, and after an `enqueue`
        // that does not say which id its job has.
        let names_job = outcome.jobs().next().is_some() || done.request.step().uses_param("job");
        let could_be_any = sender.actor == Actors::OPERATOR
            || done.request.op.is_task()
            || (sender.order.is_some() && !names_job);

        self.observe((!could_be_any).then_some(&also), sender.order.as_ref())
            .await
    }

    fn begin_epochs(
        &mut self,
        done: &mut Finished<Sender>,
        outcome: &ReplyOutcome,
        changes: &mut Vec<EventKind>,
    ) {
        let state = &mut self.state;
        let actor = &mut state.actors[done.sender.actor];
        let claim = Claim {
            worker: &actor.name,
            operation: &outcome.operation,
            lease: actor.params.lease,
            is_done: matches!(outcome.progress, Progress::Done(_)),
            in_transaction: done.in_transaction,
        };

        state
            .queue
            .begin_epochs(&mut state.journal, &claim, &mut done.sender.held, changes);
        if !done.is_abandoned {
            actor.held.clone_from(&done.sender.held);
        }
    }

    /// Call when an `enqueue` has ended. If the observer has seen no new job, this decides whether the job
    /// was turned away or lost.
    async fn conclude_enqueue(&mut self, sender: &Sender, outcome: &ReplyOutcome) -> Result<()> {
        let jobs = &mut self.state.queue.jobs;
        let Some((order, number)) = sender
            .order
            .as_ref()
            .and_then(|order| Some((order, order.number?)))
        else {
            return Ok(());
        };
        if jobs.numbered(number).is_some() {
            return Ok(());
        }

        // The queue took the job but does not list it. It counts, so that its loss is noticed.
        let asked = Value::bigint(number.into());
        let is_done = matches!(outcome.progress, Progress::Done(_));
        let was_accepted =
            is_done && order.jobs.key.is_none() && outcome.operation.has_touched_rows();
        let taken = outcome.jobs().next().or(was_accepted.then_some(&asked));
        let Some(id) = taken.filter(|id| jobs.get(&QueueId::of(id)).is_none()) else {
            jobs.release(number);
            self.state.emit(EventKind::NothingEnqueued {
                key: order.jobs.key.clone(),
            });
            return Ok(());
        };

        let enqueued = jobs.register(id, Some(order));
        self.state.emit(enqueued);
        self.audit().await
    }

    /// Delivers the reply if the sender is still connected. Returns whether the reply to a commit
    /// was lost.
    fn answer(
        &mut self,
        done: &Finished<Sender>,
        outcome: &ReplyOutcome,
        has_changes: bool,
    ) -> bool {
        let actor = done.sender.actor;
        let op = done.request.op;
        let own = own_epoch(&done.sender);

        let matters = has_changes
            || outcome.progress != Progress::Continues
            || done.request.step().kind == StepKind::Commit;
        let took_effect = done.committed && outcome.progress != Progress::Refused && matters;
        let is_lost = took_effect
            && (done.is_abandoned
                || std::mem::take(&mut self.state.actors[actor].faults.drops_ack));
        if is_lost {
            self.report_lost_reply(actor, op, own);
        }

        let mut client = self.state.client();
        match own {
            Some(own) if done.is_abandoned && outcome.progress == Progress::Refused => {
                client.conclude_write(actor, own, Ending::stopped_by(op, &done.reply));
            }
            _ if done.is_abandoned => {}
            _ if is_lost => client.deliver(actor, &Err(Failure::LinkLost), own),
            _ => client.deliver(actor, &done.reply, own),
        }
        is_lost
    }

    fn report_lost_reply(&mut self, actor: ActorId, op: Op, own: Option<&HeldEpoch>) {
        if let Some(own) = own
            && let Some(job) = self.state.queue.jobs.get_mut(&own.id)
        {
            job.unacknowledged = Some((own.lease.epoch, op));
        }

        let worker = self.state.actors.name(actor);
        let job_id = own.map(|own| own.lease.job_id.clone());
        self.state.emit(EventKind::ReplyLost { worker, op, job_id });
    }

    /// Rolls back if the sender has given up its transaction, and closes the connection if it `is_cut`.
    async fn end_statement(
        &mut self,
        done: &Finished<Sender>,
        outcome: &ReplyOutcome,
        is_cut: bool,
    ) -> Result<()> {
        let state = &mut self.state;
        let actor = done.sender.actor;

        // An error outside a transaction also gets a rollback, because PostgreSQL reports the error
        // before it frees the locks, and the round trip waits for that.
        let wants_transaction =
            !is_cut && (actor == Actors::OPERATOR || state.actors[actor].in_transaction());
        if done.reply.is_err() || (done.in_transaction && !wants_transaction) {
            state
                .sessions
                .roll_back(&mut self.driver, done.session)
                .await?;
        }

        let held_rows = done.was_in_transaction && outcome.operation.has_touched_rows();
        if held_rows && !state.sessions.in_transaction(done.session) {
            state.client().wake_idle();
        }

        if is_cut {
            return self.close(done.session).await;
        }
        state
            .sessions
            .end_statement(&mut self.driver, done.session, state.journal.now)
            .await
    }
}
