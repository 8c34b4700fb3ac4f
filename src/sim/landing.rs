//! The database's side of a finished statement: what it committed, and which epochs that began.

use super::actor::{ActorId, Held};
use super::flight::Flight;
use super::{RunMode, Sim, World};
use crate::design::StepKind;
use crate::error::{Error, Result};
use crate::model::{JobId, Op};
use crate::postgres::QueueId;
use crate::postgres::{Failure, Reply, Scope, assignments};
use crate::trace::{Author, EventKind, Lease, StepRecord};
use crate::value::Value;
use crate::worker::{Ending, Operation, Progress};

impl Sim {
    pub(super) async fn land(&mut self, mut flight: Flight, reply: Reply) -> Result<()> {
        self.move_clock(self.world.now).await;
        let (actor, op, kind) = (
            flight.actor,
            flight.operation.op,
            flight.operation.step().kind,
        );
        self.refuse_mistake(&flight, &reply)?;
        // What the sender would conclude if the reply reached it.
        let mut after = flight.operation.clone();
        let progress = after.take(&reply);
        let was_inside = flight.link.in_transaction;
        let committed = reply.is_ok()
            && if was_inside {
                kind == StepKind::Commit
            } else {
                flight.operation.step().does_work()
            };
        flight.link.in_transaction =
            kind == StepKind::Begin || (was_inside && !flight.operation.step().ends_transaction());

        let named: Vec<Value> = after.scopes().filter_map(Scope::job).cloned().collect();
        let mut changes = if committed {
            self.observe_commit(&flight, &named).await?
        } else {
            Vec::new()
        };
        let is_unobserved = committed && self.world.sight.note_commit();
        self.committers
            .extend(committed.then(|| self.world[actor].name.clone()));
        let is_news = !changes.is_empty();
        self.record_step(&flight, &after, &progress, &reply, is_news);
        if op.is_claim() {
            self.begin_epochs(
                &mut flight,
                &after,
                matches!(progress, Progress::Done(_)),
                &mut changes,
            );
        }
        let own = flight
            .operation
            .scope()
            .job()
            .filter(|_| op.is_write())
            .map(QueueId::of);
        let own = flight
            .held
            .iter()
            .find(|held| Some(&held.id) == own.as_ref())
            .cloned();
        let worker = self.name(actor);
        // On the real clock a row can drift between two looks, which a refused step should not answer for.
        let is_drift = self.real_clock.is_some() && progress == Progress::Refused;
        self.world.report(changes, |job| {
            if is_drift {
                Author::default()
            } else {
                author(&worker, op, own.as_ref(), &flight.held, job)
            }
        });
        if is_unobserved && op.is_write() {
            self.world.emit(EventKind::Unobserved {
                worker: worker.clone(),
                op,
            });
        }
        if op == Op::Enqueue && !progress.goes_on() {
            self.conclude_enqueue(&flight, &after, named.first())
                .await?;
        }

        let has_landed = committed
            && progress != Progress::Refused
            && (is_news || progress != Progress::Continues || kind == StepKind::Commit);
        let loses_reply = has_landed
            && (flight.is_orphan || std::mem::take(&mut self.world[actor].faults.drops_ack));
        if loses_reply {
            if let Some((own, job)) = own
                .as_ref()
                .and_then(|own| Some((own, self.world.jobs.get_mut(&own.id)?)))
            {
                job.unacknowledged = Some((own.lease.epoch, op));
            }
            self.world.emit(EventKind::ReplyLost {
                worker,
                op,
                job_id: own.as_ref().map(|own| own.lease.job_id.clone()),
            });
        }
        match &own {
            Some(own) if flight.is_orphan && progress == Progress::Refused => {
                _ = self.conclude_write(actor, own, Ending::Refused(op))
            }
            _ if flight.is_orphan => {}
            _ if loses_reply => self.deliver(actor, &Err(Failure::LinkLost), own.as_ref()),
            _ => self.deliver(actor, &reply, own.as_ref()),
        }
        let is_cut = loses_reply || flight.is_orphan || matches!(reply, Err(Failure::LinkLost));
        self.put_back(
            flight,
            is_cut,
            reply.is_err(),
            was_inside && after.has_touched_rows(),
        )
        .await
    }

    fn refuse_mistake(&self, flight: &Flight, reply: &Reply) -> Result<()> {
        let Err(failure) = reply else { return Ok(()) };
        self.lab.check_alive()?;
        let step = flight.operation.step();
        let fatal = match (flight.operation.op, failure) {
            (Op::Sql, _)
                if self.audience == RunMode::Person || self.scenario.settings.keep_going =>
            {
                None
            }
            (Op::Sql, Failure::Raised { message, .. }) if failure.is_mistake() => {
                let is_it = |line: &&crate::scenario::Line| matches!(&line.command, crate::scenario::Command::Sql(sql) if sql.contains(&step.text));
                let message = format!("PostgreSQL says: {message}");
                Some(
                    self.scenario
                        .script
                        .iter()
                        .find(is_it)
                        .map_or(Error::input(message.clone()), |line| {
                            self.scenario.error_in(line, &message)
                        }),
                )
            }
            // With no key there is no duplicate, so a queue has no good reason to turn a job away.
            (Op::Enqueue, _)
                if flight
                    .order
                    .as_ref()
                    .is_some_and(|order| order.key.is_none())
                    && !self.lab.is_spoiled() =>
            {
                failure
                    .reason_to_retry()
                    .is_none()
                    .then(|| self.lab.connector().mistake(step, failure))
            }
            _ => self.lab.connector().fatal(step, failure),
        };
        fatal.map_or(Ok(()), Err)
    }

    async fn observe_commit(&mut self, flight: &Flight, named: &[Value]) -> Result<Vec<EventKind>> {
        let asked = self.world[flight.actor].params.job.iter();
        let also: Vec<QueueId> = named
            .iter()
            .chain(asked)
            .map(QueueId::of)
            .chain(flight.held.iter().map(|held| held.id.clone()))
            .collect();
        // The operator can change anything, and a queue that keeps its ids to itself can add any job.
        let is_blind = flight.order.is_some()
            && named.is_empty()
            && !flight
                .operation
                .step()
                .params
                .iter()
                .any(|param| param == "job");
        self.observe(
            (flight.actor != World::OPERATOR && !is_blind).then_some(&also),
            flight.order.as_ref(),
        )
        .await
    }

    /// A poll that finds nothing is not worth a line, unless someone asked for that very step.
    fn record_step(
        &mut self,
        flight: &Flight,
        after: &Operation,
        progress: &Progress,
        reply: &Reply,
        is_news: bool,
    ) {
        let (operation, step) = (&flight.operation, flight.operation.step());
        let is_routine = match operation.op {
            Op::Enqueue => true,
            Op::Claim | Op::ClaimById | Op::Reap => !is_news && !after.has_touched_rows(),
            _ => false,
        };
        if is_routine && !flight.is_commanded && reply.is_ok() {
            return;
        }
        let result = match reply {
            Ok(rows) if step.kind == StepKind::Query => rows.to_string(),
            Ok(_) => "ok".into(),
            Err(failure) => failure.to_string(),
        };
        let job = operation
            .scope()
            .job()
            .or(after.scopes().find_map(Scope::job));
        let record = StepRecord {
            worker: self.name(flight.actor),
            op: operation.op,
            step: step.label.clone(),
            number: operation.index() as u32 + 1,
            of: operation.step_count() as u32,
            job_id: job
                .and_then(|job| self.world.jobs.get(&QueueId::of(job)))
                .map(|job| job.id.clone()),
            values: if operation.op == Op::Sql {
                step.text.clone()
            } else {
                assignments(&step.params, &flight.values)
            },
            result,
            refused: reply.is_err() || *progress == Progress::Refused,
        };
        self.world.emit(EventKind::Step(record.into()));
    }

    /// An epoch begins when its claim has finished, or sooner if a step of it has visibly taken the job.
    fn begin_epochs(
        &mut self,
        flight: &mut Flight,
        claim: &Operation,
        is_done: bool,
        changes: &mut Vec<EventKind>,
    ) {
        for scope in claim.scopes() {
            let Some((value, id)) = scope.job().map(|value| (value, QueueId::of(value))) else {
                continue;
            };
            if is_done && self.world.jobs.get(&id).is_none() {
                changes.push(self.world.jobs.register(value, None));
            }
            let Some(job) = self.world.jobs.get_mut(&id) else {
                continue;
            };
            let is_taken = is_done || changes.iter().any(|change| change.job() == Some(&job.id));
            if !is_taken || flight.held.iter().any(|held| held.id == id) {
                continue;
            }
            // While the claim's transaction is open, the observer still sees the row as it was.
            let row = job
                .row
                .as_ref()
                .filter(|_| !flight.link.in_transaction && !self.world.sight.jobs.is_blind);
            let token = scope
                .get("token")
                .map_or_else(|| row.filter(|_| !is_done)?.token.clone(), Value::as_token);
            let (worker, expires_ms) = (
                self.world.actors[flight.actor.0].name.clone(),
                row.and_then(|row| row.expires),
            );
            (job.epoch, job.token) = (job.epoch.next(), token.clone());
            let lease = Lease {
                worker,
                job_id: job.id.clone(),
                epoch: job.epoch,
                token,
                forced: claim.op == Op::ClaimById,
                expires_ms,
            };
            let assumed_until = self.world.now + self.world[flight.actor].params.lease;
            self.world
                .emit(EventKind::LeaseAcquired(lease.clone().into()));
            self.world.note_epoch();
            flight.held.push(Held {
                id,
                lease,
                assumed_until,
                renewable: true,
            });
        }
        if !flight.is_orphan {
            self.world[flight.actor].held.clone_from(&flight.held);
        }
    }

    async fn conclude_enqueue(
        &mut self,
        flight: &Flight,
        after: &Operation,
        returned: Option<&Value>,
    ) -> Result<()> {
        let (Some(order), Some(asked)) =
            (&flight.order, self.world[flight.actor].params.job.clone())
        else {
            return Ok(());
        };
        if asked.as_integer() != Some(self.world.jobs.next_number().into()) {
            return Ok(());
        }
        // The queue took the job but does not list it. It counts, so that its loss is noticed.
        let claimed =
            returned.or(Some(&asked).filter(|_| order.key.is_none() && after.has_touched_rows()));
        match claimed.filter(|id| self.world.jobs.get(&QueueId::of(id)).is_none()) {
            Some(id) => {
                let enqueued = self.world.jobs.register(id, Some(order));
                self.world.emit(enqueued);
                self.audit().await?;
            }
            None => self.world.emit(EventKind::NothingEnqueued {
                key: order.key.clone(),
            }),
        }
        Ok(())
    }

    /// Rolls back if the sender is done with its transaction, and frees whoever waited on it.
    async fn put_back(
        &mut self,
        flight: Flight,
        is_cut: bool,
        has_failed: bool,
        held_rows: bool,
    ) -> Result<()> {
        let Flight {
            actor, mut link, ..
        } = flight;
        if has_failed || (link.in_transaction && !self.wants_transaction(actor, is_cut)) {
            // Also after an error outside a transaction: its report arrives before its locks are freed.
            _ = link.conn.batch("ROLLBACK").await;
            link.in_transaction = false;
        }
        if held_rows && !link.in_transaction {
            self.world.nudge();
        }
        self.mark_stirred(link.conn.backend());
        if is_cut {
            self.close(link).await?;
        } else {
            link.idle_since = self.world.now;
            self.read_timeouts(&mut link).await;
            self.links.insert(actor, link);
        }
        Ok(())
    }

    fn wants_transaction(&self, actor: ActorId, is_cut: bool) -> bool {
        let sender = &self.world[actor];
        let believes = sender.machine().map_or_else(
            || sender.operation().is_some_and(Operation::in_transaction),
            |machine| machine.in_transaction(),
        );
        !is_cut && (believes || actor == World::OPERATOR)
    }
}

/// A write speaks for its own epoch; a claim for the epoch that it began on the changed job.
fn author(
    worker: &crate::model::ActorName,
    op: Op,
    own: Option<&Held>,
    held: &[Held],
    changed: &JobId,
) -> Author {
    let claimed = || {
        held.iter()
            .find(|held| op.is_claim() && held.lease.job_id == *changed)
    };
    let lease = own.or_else(claimed).map(|held| &held.lease);
    let epoch_job_id = lease
        .map(|lease| lease.job_id.clone())
        .filter(|job| job != changed);
    Author {
        worker: Some(worker.clone()),
        op: Some(op),
        epoch: lease.map(|lease| lease.epoch),
        epoch_job_id,
    }
}
