//! One free-running worker: the same state machine as in lockstep, with nobody to wait for.

use std::collections::VecDeque;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::reaper;
use super::shared::SharedState;
use crate::check::audit::{Claim, Span};
use crate::error::Result;
use crate::model::{ActorName, Epoch, JobId, Millis, Op, Token};
use crate::postgres::{BuiltinParams, Failure, Reply};
use crate::postgres::{Conn, QueueId};
use crate::scenario::{ActorFault, Fault};
use crate::trace::{BlockReason, Blocked, Condition, EventKind, ExitReason, Lease};
use crate::value::{Timestamp, Value};
use crate::worker::{Ending, Outcome, Worker};

/// Under chaos, one epoch in this many meets a fault.
const FAULT_ONE_IN: u32 = 50;
const HARMS: [ActorFault; 4] = [
    ActorFault::Pause,
    ActorFault::Kill,
    ActorFault::Disconnect,
    ActorFault::DropAck,
];
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct LoadWorker<'a> {
    shared: &'a SharedState,
    number: usize,
    name: ActorName,
    params: BuiltinParams,
    work: Duration,
    random: ChaCha8Rng,
    machine: Worker,
    conn: Option<Conn>,
    held: VecDeque<Holding>,
    /// When the claim under way was begun.
    claim_sent: Duration,
    /// The fault in store for the job in hand, and the step of `complete` that it comes before.
    planned_fault: Option<(ActorFault, usize)>,
}

struct Holding {
    job: QueueId,
    epoch: Epoch,
    token: Option<Token>,
    may_have_landed: bool,
}

impl<'a> LoadWorker<'a> {
    pub async fn start(
        shared: &'a SharedState,
        number: usize,
        params: &BuiltinParams,
        work: Duration,
        seed: u64,
    ) -> Result<Self> {
        let name = ActorName::nth(number);
        let params = BuiltinParams {
            worker: name[..].into(),
            ..params.clone()
        };
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number as u64 + 1);
        let (machine, conn) = (
            Worker::new(&shared.design, false, false),
            Some(shared.connect(&params).await?),
        );
        Ok(Self {
            shared,
            number,
            name,
            params,
            work,
            random,
            machine,
            conn,
            held: VecDeque::new(),
            claim_sent: Duration::ZERO,
            planned_fault: None,
        })
    }

    /// Returns only with an error; the run drops it when the queue is done.
    pub async fn run(mut self) -> Result<()> {
        self.shared.emit(|| EventKind::WorkerSpawned {
            worker: self.name.clone(),
        });
        loop {
            let Some(operation) = self.machine.operation() else {
                self.work().await;
                continue;
            };
            let here = (operation.op == Op::Complete).then(|| operation.index());
            match self
                .planned_fault
                .take_if(|(harm, before)| *harm != ActorFault::DropAck && here == Some(*before))
            {
                Some((harm, _)) => self.suffer(harm).await,
                None => self.step().await?,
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
        self.planned_fault = (self.shared.faults_are_on.get()
            && self.random.random_ratio(1, FAULT_ONE_IN))
        .then(|| {
            let steps = self.shared.design.steps(Op::Complete).len();
            (
                HARMS[self.random.random_range(0..HARMS.len())],
                self.random.random_range(0..steps),
            )
        });
        if !self.work.is_zero() {
            tokio::time::sleep(self.work).await;
        }
        self.machine.succeed(&self.shared.design);
    }

    async fn suffer(&mut self, harm: ActorFault) {
        self.count_fault(harm);
        let state = |state| EventKind::WorkerState {
            worker: self.name.clone(),
            state,
            at: None,
            blocked_by: None,
        };
        if harm == ActorFault::Pause {
            self.shared.emit(|| state(Condition::Paused));
            // Some pauses must outlast the reaper's next pass, or a design that needs it is never raced.
            let lease = self.params.lease;
            let extra = Millis(self.random.random_range(0..=reaper::interval(lease).0));
            tokio::time::sleep((lease * 3 / 2 + extra).to_duration().min(LONGEST_PAUSE)).await;
            return self.shared.emit(|| state(Condition::Healthy));
        }
        self.conn = None;
        if harm == ActorFault::Kill {
            self.shared.emit(|| EventKind::WorkerExit {
                worker: self.name.clone(),
                reason: ExitReason::Killed,
            });
            self.shared.emit(|| EventKind::WorkerSpawned {
                worker: self.name.clone(),
            });
            self.machine = Worker::new(&self.shared.design, false, false);
            self.held.clear();
            self.shared.tally.borrow_mut().busy -= 1;
        } else if self.machine.in_transaction() {
            let outcome = self
                .machine
                .take(&self.shared.design, &Err(Failure::LinkLost));
            self.act_on(outcome, Duration::ZERO).await;
        }
    }

    fn count_fault(&self, harm: ActorFault) {
        self.shared.tally.borrow_mut().faults += 1;
        self.shared.emit(|| EventKind::FaultFired {
            text: Fault::On(self.name.clone(), harm).to_string(),
            worker: Some(self.name.clone()),
        });
    }

    async fn step(&mut self) -> Result<()> {
        let (shared, was_inside) = (self.shared, self.machine.in_transaction());
        let conn = match self
            .conn
            .take()
            .filter(|conn| was_inside || !conn.is_closed())
        {
            Some(conn) => conn,
            None => shared.connect(&self.params).await?,
        };
        let Some(operation) = self.machine.operation() else {
            return Ok(());
        };
        let (step, sent) = (operation.step(), shared.elapsed());
        if self.machine.is_idle() {
            self.claim_sent = sent;
        }
        self.params.worker_now = Timestamp::now();
        shared.tally.borrow_mut().in_flight[self.number] =
            Some((sent.into(), operation.op, operation.index()));
        let mut reply = shared.send(&conn, operation, &self.params).await?;
        shared.tally.borrow_mut().in_flight[self.number] = None;

        let commits = operation.op == Op::Complete && step.commits(was_inside);
        let stays_inside = step.leaves_transaction_open(was_inside);
        let is_last = operation.index() + 1 == operation.step_count();
        let may_have_written = match &reply {
            Ok(rows) => {
                is_last
                    && !rows.refuses(&step.guard)
                    && (rows.count > 0 || operation.has_touched_rows())
            }
            Err(failure) => matches!(failure, Failure::LinkLost),
        };
        if commits && may_have_written {
            reply = self.committed(reply, sent);
        }
        let outcome = self.machine.take(&shared.design, &reply);
        if !matches!(reply, Err(Failure::LinkLost)) {
            if stays_inside && !self.machine.in_transaction() {
                _ = conn.batch("ROLLBACK").await;
            }
            self.conn = Some(conn);
        }
        self.act_on(outcome, shared.elapsed()).await;
        Ok(())
    }

    /// Tells the audit, and gives back the reply as the worker gets it.
    fn committed(&mut self, reply: Reply, sent: Duration) -> Reply {
        let is_dropped = reply.is_ok()
            && self
                .planned_fault
                .take_if(|(harm, _)| *harm == ActorFault::DropAck)
                .is_some();
        if is_dropped {
            self.count_fault(ActorFault::DropAck);
        }
        if let Some(held) = self.held.front_mut() {
            let mut audit = self.shared.audit.borrow_mut();
            match reply {
                Ok(_) => audit.wrote(
                    &held.job.0,
                    held.epoch,
                    Span {
                        sent: sent.into(),
                        replied: self.shared.elapsed().into(),
                    },
                ),
                Err(_) => audit.lost(&held.job.0, held.epoch),
            }
            held.may_have_landed |= is_dropped || reply.is_err();
        }
        if is_dropped {
            Err(Failure::LinkLost)
        } else {
            reply
        }
    }

    async fn act_on(&mut self, outcome: Outcome, now: Duration) {
        match outcome {
            Outcome::Stepped | Outcome::Retrying(_) => {}
            Outcome::Claimed => self.claimed(now),
            Outcome::Ended(_, ending) => self.ended(ending, now),
            Outcome::NothingToClaim => {
                self.shared.tally.borrow_mut().empty_claims += 1;
                tokio::time::sleep(Duration::from_millis(self.random.random_range(5..25))).await;
            }
        }
    }

    fn claimed(&mut self, now: Duration) {
        self.shared.tally.borrow_mut().busy += 1;
        for scope in self.machine.held() {
            let (job, token) = (
                scope.job().map(QueueId::of).unwrap_or_default(),
                scope.get("token").and_then(Value::as_token),
            );
            let span = Span {
                sent: self.claim_sent.into(),
                replied: now.into(),
            };
            let claim = Claim {
                span,
                token: token.as_ref().and_then(Token::number),
                expires: scope.get("expires_at").and_then(Value::as_timestamp),
            };
            let epoch = self.shared.audit.borrow_mut().claimed(&job.0, &claim);
            let held = Holding {
                job,
                epoch,
                token,
                may_have_landed: false,
            };
            self.shared.emit(|| {
                let expires_ms = claim
                    .expires
                    .map(|expires| expires.since(Timestamp::now()) + now.into());
                EventKind::LeaseAcquired(
                    Lease {
                        worker: self.name.clone(),
                        job_id: held.job_id(),
                        epoch,
                        token: held.token.clone(),
                        forced: false,
                        expires_ms,
                    }
                    .into(),
                )
            });
            self.held.push_back(held);
        }
    }

    fn ended(&mut self, ending: Ending, now: Duration) {
        let Some(held) = self.held.pop_front() else {
            return;
        };
        let mut tally = self.shared.tally.borrow_mut();
        tally.busy -= usize::from(self.held.is_empty());
        let who = || (self.name.clone(), held.job_id());
        match ending {
            Ending::Refused(op) if !held.may_have_landed => {
                tally.blocked += 1;
                self.shared.emit(|| {
                    let ((worker, job_id), (epoch, current_token)) = (
                        who(),
                        self.shared
                            .audit
                            .borrow()
                            .current(&held.job.0)
                            .unwrap_or_default(),
                    );
                    let reason = if epoch > held.epoch && held.token.is_some() {
                        BlockReason::TokenMismatch
                    } else {
                        BlockReason::Other
                    };
                    EventKind::StaleWriteBlocked(
                        Blocked {
                            worker,
                            job_id,
                            stale_token: held.token.clone(),
                            current_token,
                            reason,
                            op: Some(op),
                        }
                        .into(),
                    )
                });
            }
            Ending::Abandoned(why) => self.shared.emit(|| EventKind::EpochAbandoned {
                worker: who().0,
                job_id: who().1,
                why: why.into(),
            }),
            Ending::Refused(_) => {
                tally.completed += 1;
                self.shared.emit(|| EventKind::AlreadyDone {
                    worker: who().0,
                    job_id: who().1,
                });
            }
            Ending::Committed(_) => {
                (tally.completed, tally.last_commit) = (tally.completed + 1, now);
                tally
                    .latencies_us
                    .push(u32::try_from((now - self.claim_sent).as_micros()).unwrap_or(u32::MAX));
                self.shared.emit(|| EventKind::JobCompleted {
                    worker: who().0,
                    job_id: who().1,
                    epoch: held.epoch,
                });
            }
        }
    }
}

impl Holding {
    fn job_id(&self) -> JobId {
        self.job.0.as_str().into()
    }
}
