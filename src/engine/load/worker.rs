//! One worker under load. It drives the same state machine as `sim`, but sends each step at once.
//!
//! It tells the audit when each claim and commit was sent and answered, which is all that is known of their
//! order. Under chaos it injects faults into itself, during `complete`.

use std::collections::VecDeque;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::reaper;
use super::shared::{PendingStep, SharedState};
use crate::check::audit::{Claim, Span};
use crate::engine::worker::{Ending, Operation, Outcome, Worker};
use crate::format::scenario::{ActorFault, Fault, Settings};
use crate::format::trace::{BlockReason, Blocked, Condition, EventKind, ExitReason, Lease};
use crate::model::value::{Timestamp, Value};
use crate::model::{ActorName, BuiltinParams, Epoch, JobId, Millis, Op, Token};
use crate::postgres::{Conn, Failure, QueueId, Reply};
use crate::util::error::Result;

/// Under chaos, one epoch in this many meets a fault.
const FAULT_ONE_IN: u32 = 50;
const FAULTS: [ActorFault; 4] = [
    ActorFault::Pause,
    ActorFault::Kill,
    ActorFault::Disconnect,
    ActorFault::DropAck,
];
const MAX_PAUSE: Duration = Duration::from_secs(2);

pub struct LoadWorker<'a> {
    shared: &'a SharedState,
    number: usize,
    name: ActorName,
    params: BuiltinParams,
    work: Duration,
    random: ChaCha8Rng,
    machine: Worker,
    conn: Option<Conn>,
    held: VecDeque<HeldJob>,
    /// When the claim under way was begun.
    claim_sent: Duration,
    planned_fault: Option<PlannedFault>,
}

struct HeldJob {
    job: QueueId,
    epoch: Epoch,
    token: Option<Token>,
    /// The earliest that its lease can end, from the start of the run.
    lease_end: Duration,
    /// The reply to a commit was lost, so a later refusal may only mean that the job is done.
    may_have_committed: bool,
}

/// What chaos has chosen for the current job.
#[derive(Clone, Copy)]
struct PlannedFault {
    fault: ActorFault,
    /// The step of `complete` before which the fault fires. A dropped reply fires at the commit.
    before_step: usize,
}

impl<'a> LoadWorker<'a> {
    pub async fn start(
        shared: &'a SharedState,
        number: usize,
        params: &BuiltinParams,
        settings: &Settings,
    ) -> Result<Self> {
        let name = ActorName::nth(number);
        let params = params.for_worker(&name);
        let conn = shared.connect(&params).await?;

        // Stream 0 is used by the supervisor to pick the crashes.
        let mut random = ChaCha8Rng::seed_from_u64(settings.seed);
        random.set_stream(number as u64 + 1);

        Ok(Self {
            shared,
            number,
            name,
            params,
            work: settings.work.to_duration(),
            random,
            machine: Worker::new(&shared.design, false, false),
            conn: Some(conn),
            held: VecDeque::new(),
            claim_sent: Duration::ZERO,
            planned_fault: None,
        })
    }

    /// Returns only with an error; the run drops it when the queue is done.
    pub async fn run(mut self) -> Result<()> {
        self.emit_spawned();
        self.set_beating(true);

        loop {
            if self.machine.operation().is_none() {
                self.work().await;
            } else if let Some(fault) = self.take_due_fault() {
                self.inject(fault).await;
            } else {
                self.step().await?;
            }
        }
    }

    async fn work(&mut self) {
        if let Some(held) = self.held.front() {
            self.shared.emit(|| EventKind::ExecutionStarted {
                worker: self.name.clone(),
                job_id: held.job_id(),
                token: held.token.clone(),
            });
        }
        self.planned_fault = self.plan_fault();

        if !self.work.is_zero() {
            tokio::time::sleep(self.work).await;
        }
        self.machine.succeed(&self.shared.design);
    }

    fn plan_fault(&mut self) -> Option<PlannedFault> {
        if !self.shared.faults_are_on.get() || !self.random.random_ratio(1, FAULT_ONE_IN) {
            return None;
        }

        let steps = self.shared.design.steps(Op::Complete).len();
        Some(PlannedFault {
            fault: FAULTS[self.random.random_range(0..FAULTS.len())],
            before_step: self.random.random_range(0..steps),
        })
    }

    /// The planned fault, if it comes before the next step.
    fn take_due_fault(&mut self) -> Option<ActorFault> {
        let PlannedFault { fault, before_step } = self.planned_fault?;
        let operation = self.machine.operation()?;

        let is_due = operation.op == Op::Complete && operation.index() == before_step;
        if !is_due || fault == ActorFault::DropAck {
            return None;
        }

        self.planned_fault = None;
        Some(fault)
    }

    async fn inject(&mut self, fault: ActorFault) {
        self.record_fault(fault);

        match fault {
            ActorFault::Pause => self.pause().await,
            ActorFault::Kill => self.kill_and_restart(),
            _ => self.disconnect().await,
        }
    }

    async fn pause(&mut self) {
        // Some pauses must outlast the reaper's next pass, or no paused worker would lose its job to it.
        let lease = self.params.lease;
        let extra = Millis(self.random.random_range(0..=reaper::interval(lease).0));
        let pause = (lease * 3 / 2 + extra).to_duration().min(MAX_PAUSE);

        self.emit_state(Condition::Paused);
        self.set_beating(false);
        tokio::time::sleep(pause).await;
        self.set_beating(true);
        self.emit_state(Condition::Healthy);
    }

    fn kill_and_restart(&mut self) {
        self.conn = None;
        self.held.clear();
        self.shared.tally.borrow_mut().busy -= 1;
        self.shared.emit(|| EventKind::WorkerExit {
            worker: self.name.clone(),
            reason: ExitReason::Killed,
        });

        self.machine = Worker::new(&self.shared.design, false, false);
        self.emit_spawned();
        self.set_beating(true);
    }

    /// Switches the heartbeat on or off. It stays off until the worker's `start` has run, also after a
    /// restart.
    fn set_beating(&self, is_awake: bool) {
        let start_scope = self.machine.start_scope().filter(|_| is_awake);
        self.shared.start_scopes.borrow_mut()[self.number] = start_scope.cloned();
    }

    async fn disconnect(&mut self) {
        self.conn = None;

        // Outside a transaction nothing is lost, and the next step connects again.
        if self.machine.in_transaction() {
            let outcome = self
                .machine
                .take(&self.shared.design, &Err(Failure::LinkLost));
            self.act_on(outcome, Duration::ZERO).await;
        }
    }

    async fn step(&mut self) -> Result<()> {
        let shared = self.shared;
        let in_transaction = self.machine.in_transaction();

        // A transaction cannot move to a new connection: its next step must fail on the old one.
        let conn = match self.conn.take() {
            Some(conn) if in_transaction || !conn.is_closed() => conn,
            _ => shared.connect(&self.params).await?,
        };
        let Some(operation) = self.machine.operation() else {
            return Ok(());
        };

        let sent = shared.elapsed();
        if self.machine.is_idle() {
            self.claim_sent = sent;
        }
        self.params.worker_now = Timestamp::now();

        shared.tally.borrow_mut().pending[self.number] = Some(PendingStep {
            sent: sent.into(),
            op: operation.op,
            index: operation.index(),
        });
        let mut reply = shared.send(&conn, operation, &self.params).await?;
        shared.tally.borrow_mut().pending[self.number] = None;

        let step = operation.step();
        let leaves_transaction_open = step.leaves_transaction_open(in_transaction);
        let commits = operation.op == Op::Complete && step.commits(in_transaction);
        if commits && may_have_written(operation, &reply) {
            reply = self.committed(reply, sent);
        }

        let outcome = self.machine.take(&shared.design, &reply);
        if !matches!(reply, Err(Failure::LinkLost)) {
            // The worker has given up a transaction that the server still holds.
            if leaves_transaction_open && !self.machine.in_transaction() {
                _ = conn.batch("ROLLBACK").await;
            }
            self.conn = Some(conn);
        }

        self.act_on(outcome, shared.elapsed()).await;
        Ok(())
    }

    /// Reports a commit to the audit. Returns the reply, or a lost link if chaos drops the reply.
    fn committed(&mut self, reply: Reply, sent: Duration) -> Reply {
        let planned = self.planned_fault.map(|planned| planned.fault);
        let is_dropped = reply.is_ok() && planned == Some(ActorFault::DropAck);
        if is_dropped {
            self.planned_fault = None;
            self.record_fault(ActorFault::DropAck);
        }

        if let Some(held) = self.held.front_mut() {
            let span = Span {
                sent: sent.into(),
                replied: self.shared.elapsed().into(),
            };
            let mut audit = self.shared.audit.borrow_mut();
            match reply {
                Ok(_) => audit.wrote(&held.job.0, held.epoch, span),
                Err(_) => audit.lost(&held.job.0, held.epoch),
            }

            held.may_have_committed |= is_dropped || reply.is_err();
        }

        if is_dropped {
            Err(Failure::LinkLost)
        } else {
            reply
        }
    }

    async fn act_on(&mut self, outcome: Outcome, now: Duration) {
        match outcome {
            Outcome::Stopped | Outcome::Stepped | Outcome::Retrying(_) => {}
            Outcome::Started => self.set_beating(true),
            Outcome::Claimed => self.claimed(now),
            Outcome::Ended(_, ending) => self.ended(ending, now),
            Outcome::NothingToClaim => {
                self.shared.tally.borrow_mut().empty_claims += 1;

                let backoff = Duration::from_millis(self.random.random_range(5..25));
                tokio::time::sleep(backoff).await;
            }
        }
    }

    fn claimed(&mut self, now: Duration) {
        self.shared.tally.borrow_mut().busy += 1;
        let span = Span {
            sent: self.claim_sent.into(),
            replied: now.into(),
        };

        for scope in self.machine.held() {
            let job = scope.job().map(QueueId::of).unwrap_or_default();
            let token = scope.get("token").and_then(Value::as_token);
            let expires = scope.get("expires_at").and_then(Value::as_timestamp);

            let claim = Claim {
                span,
                token: token.as_ref().and_then(Token::number),
                expires,
            };
            let epoch = self.shared.audit.borrow_mut().claimed(&job.0, &claim);

            let held = HeldJob {
                job,
                epoch,
                token,
                lease_end: self.claim_sent + self.params.lease.to_duration(),
                may_have_committed: false,
            };
            self.shared
                .emit(|| self.lease_acquired(&held, expires, now));
            self.held.push_back(held);
        }
    }

    fn ended(&mut self, ending: Ending, now: Duration) {
        let Some(held) = self.held.pop_front() else {
            return;
        };
        let mut tally = self.shared.tally.borrow_mut();
        if self.held.is_empty() {
            tally.busy -= 1;
        }

        let is_stale = || {
            now >= held.lease_end
                || self
                    .shared
                    .audit
                    .borrow()
                    .is_superseded(&held.job.0, held.epoch)
        };
        match ending {
            Ending::Raised(op) if !held.may_have_committed && !is_stale() => {
                self.shared.emit(|| EventKind::EpochAbandoned {
                    worker: self.name.clone(),
                    job_id: held.job_id(),
                    why: format!("its {op} raised an error"),
                });
            }
            Ending::Refused(op) | Ending::Raised(op) if !held.may_have_committed => {
                tally.blocked += 1;
                self.shared
                    .audit
                    .borrow_mut()
                    .refused(&held.job.0, held.epoch);
                self.shared.emit(|| self.write_blocked(&held, op));
            }
            Ending::Refused(_) | Ending::Raised(_) => {
                tally.completed += 1;
                self.shared.audit.borrow_mut().repeated();
                self.shared.emit(|| EventKind::AlreadyDone {
                    worker: self.name.clone(),
                    job_id: held.job_id(),
                });
            }
            Ending::Abandoned(why) => self.shared.emit(|| EventKind::EpochAbandoned {
                worker: self.name.clone(),
                job_id: held.job_id(),
                why: why.into(),
            }),
            Ending::Committed(_) => {
                let latency_us = (now - self.claim_sent).as_micros();
                tally.completed += 1;
                tally.last_commit = now;
                tally
                    .latencies_us
                    .push(latency_us.try_into().unwrap_or(u32::MAX));

                self.shared.emit(|| EventKind::JobCompleted {
                    worker: self.name.clone(),
                    job_id: held.job_id(),
                    epoch: held.epoch,
                });
            }
        }
    }

    fn lease_acquired(
        &self,
        held: &HeldJob,
        expires: Option<Timestamp>,
        now: Duration,
    ) -> EventKind {
        let lease = Lease {
            worker: self.name.clone(),
            job_id: held.job_id(),
            epoch: held.epoch,
            token: held.token.clone(),
            forced: false,
            expires_ms: expires.map(|expires| expires.since(Timestamp::now()) + now.into()),
        };

        EventKind::LeaseAcquired(lease.into())
    }

    fn write_blocked(&self, held: &HeldJob, op: Op) -> EventKind {
        let audit = self.shared.audit.borrow();
        let (latest_epoch, current_token) = audit.current(&held.job.0).unwrap_or_default();
        let reason = if latest_epoch > held.epoch && held.token.is_some() {
            BlockReason::TokenMismatch
        } else {
            BlockReason::Other
        };

        EventKind::StaleWriteBlocked(Box::new(Blocked {
            worker: self.name.clone(),
            job_id: held.job_id(),
            stale_token: held.token.clone(),
            current_token,
            reason,
            rightful: false,
            token_unsent: false,
            op: Some(op),
        }))
    }

    fn record_fault(&self, fault: ActorFault) {
        self.shared.tally.borrow_mut().faults += 1;
        self.shared.emit(|| EventKind::FaultFired {
            text: Fault::On(self.name.clone(), fault).to_string(),
            worker: Some(self.name.clone()),
        });
    }

    fn emit_spawned(&self) {
        self.shared.emit(|| EventKind::WorkerSpawned {
            runs: None,
            worker: self.name.clone(),
        });
    }

    fn emit_state(&self, state: Condition) {
        self.shared.emit(|| EventKind::WorkerState {
            worker: self.name.clone(),
            state,
            at: None,
            blocked_by: None,
        });
    }
}

/// Whether the commit that got this reply can have changed anything.
fn may_have_written(operation: &Operation, reply: &Reply) -> bool {
    let rows = match reply {
        Ok(rows) => rows,
        Err(failure) => return matches!(failure, Failure::LinkLost),
    };

    let is_last = operation.index() + 1 == operation.step_count();
    let has_touched_rows = rows.count > 0 || operation.has_touched_rows();
    is_last && has_touched_rows && !rows.refuses(&operation.step().guard)
}

impl HeldJob {
    fn job_id(&self) -> JobId {
        self.job.0.as_str().into()
    }
}
