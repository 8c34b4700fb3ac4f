//! Free-running workers on the real clock: what a design costs, and whether it holds with nothing in lockstep.

mod plan;
mod reaper;
mod shared;
mod worker;

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use indicatif::ProgressBar;
use plan::LONGEST_LEASE;
pub use plan::{Plan, Report};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use shared::{SharedState, Tally};
use worker::LoadWorker;

use crate::check::audit::{Audit, Tick};
use crate::error::Result;
use crate::model::{JobId, Millis, Op};
use crate::postgres::BuiltinParams;
use crate::postgres::{JobRow, Lab, QueueId, SessionKind};
use crate::scenario::{Fault, Scenario};
use crate::trace::{Author, Effect, EventKind, JobChange, Recorder};
use crate::value::{Timestamp, Value};

const ENQUEUE_BATCH: u32 = 1000;
const BEAT: Duration = Duration::from_millis(20);
/// How often the open jobs are counted while there is no sign of the end.
const CENSUS: Duration = Duration::from_secs(5);
const CRASHES: u32 = 3;

pub async fn run(
    mut lab: Lab,
    plan: &Plan,
    mut recorder: Option<&mut Recorder>,
    progress: &ProgressBar,
) -> Result<Report> {
    let (scenario, design) = (&plan.scenario, plan.scenario.design.clone());
    let (params, jobs) = (scenario.params(), scenario.settings.jobs);
    let known_lease = (design.uses_param("lease") || design.lease.is_some())
        .then(|| scenario.lease().to_duration());
    let shared = SharedState {
        connector: lab.connector(),
        catalog: lab.catalog.clone(),
        design,
        began: Cell::new(Instant::now()),
        audit: RefCell::new(Audit::new(jobs, known_lease)),
        tally: RefCell::new(Tally {
            in_flight: vec![None; plan.workers],
            ..Tally::default()
        }),
        events: recorder.is_some().then(RefCell::default),
        is_crashing: Cell::new(false),
        faults_are_on: Cell::new(plan.chaos),
    };
    let mut workers = Vec::new();
    for number in 0..plan.workers {
        workers.push(
            LoadWorker::start(
                &shared,
                number,
                &params,
                scenario.settings.work.to_duration(),
                scenario.settings.seed,
            )
            .await?,
        );
    }
    enqueue(&shared, &params, jobs, progress).await?;
    lab.snapshotter.vacuum(true).await?;

    shared.began.set(Instant::now());
    let origin = Timestamp::now();
    let mut workers: FuturesUnordered<_> = workers.into_iter().map(LoadWorker::run).collect();
    let mut supervisor = Supervisor {
        shared: &shared,
        lab: &mut lab,
        plan,
        recorder: &mut recorder,
        progress,
        crashes: 0,
    };
    tokio::select! {
        Some(Err(error)) = workers.next() => return Err(error),
        Err(error) = reaper::run(&shared, &params) => return Err(error),
        watched = supervisor.watch() => watched?,
    }
    drop(workers);
    supervisor.audit(origin).await?;
    let crashes = supervisor.crashes;

    let (audit, mut tally) = (
        shared.audit.replace(Audit::new(0, None)),
        shared.tally.take(),
    );
    let reclaims = audit.reclaims;
    let verdict = audit.verdict(jobs, scenario.lease() <= LONGEST_LEASE);
    shared.emit(|| EventKind::RunFinished {
        broken: verdict.broken.clone(),
    });
    flush(&shared, &mut recorder)?;
    tally.latencies_us.sort_unstable();
    let percentile = |p: usize| {
        Duration::from_micros(
            tally
                .latencies_us
                .get(tally.latencies_us.len() * p / 100)
                .copied()
                .unwrap_or(0)
                .into(),
        )
    };
    let (latency_p50, latency_p99) = (percentile(50), percentile(99));
    Ok(Report {
        verdict,
        elapsed: tally.last_commit,
        latency_p50,
        latency_p99,
        reclaims,
        blocked: tally.blocked,
        faults: tally.faults,
        crashes,
    })
}

async fn enqueue(
    shared: &SharedState,
    params: &BuiltinParams,
    jobs: u32,
    progress: &ProgressBar,
) -> Result<()> {
    progress.set_message("enqueueing");
    let conn = shared.connector.open(SessionKind::Plain, params).await?;
    let one = async |job: u32| {
        let params = BuiltinParams {
            job: Some(Value::bigint(job.into())),
            worker_now: Timestamp::now(),
            ..params.clone()
        };
        let reply = shared.perform(&conn, Op::Enqueue, &params).await?;
        reply.map(drop).map_err(|failure| {
            shared
                .connector
                .mistake(&shared.design.steps(Op::Enqueue)[0], &failure)
        })
    };
    // A lone statement can be sent a thousand times over without waiting. The first prepares it.
    let batch = if shared.design.steps(Op::Enqueue).len() == 1 {
        ENQUEUE_BATCH
    } else {
        1
    };
    let mut next = 1;
    while next <= jobs {
        let last = if next == 1 {
            1
        } else {
            jobs.min(next + batch - 1)
        };
        try_join_all((next..=last).map(&one)).await?;
        progress.set_position(last.into());
        next = last + 1;
    }
    Ok(())
}

fn flush(shared: &SharedState, recorder: &mut Option<&mut Recorder>) -> Result<()> {
    recorder
        .as_mut()
        .zip(shared.events.as_ref())
        .map_or(Ok(()), |(recorder, events)| recorder.record(&events.take()))
}

struct Supervisor<'a, 'r> {
    shared: &'a SharedState,
    lab: &'a mut Lab,
    plan: &'a Plan,
    recorder: &'a mut Option<&'r mut Recorder>,
    progress: &'a ProgressBar,
    crashes: u32,
}

impl Supervisor<'_, '_> {
    /// Returns once every job has ended and every worker has let go, or nothing has ended for too long.
    async fn watch(&mut self) -> Result<()> {
        let (shared, scenario) = (self.shared, &self.plan.scenario);
        let jobs = u64::from(scenario.settings.jobs);
        let patience = (scenario.lease().min(LONGEST_LEASE) * 2 + scenario.settings.work * 2)
            .to_duration()
            + CENSUS;
        let mut random = ChaCha8Rng::seed_from_u64(scenario.settings.seed);
        let crashes = if self.plan.chaos && self.lab.host.is_private() {
            CRASHES
        } else {
            0
        };
        let mut crash_points: Vec<u64> = (0..crashes)
            .map(|_| random.random_range(0..=jobs * 3 / 4))
            .collect();
        crash_points.sort_by_key(|point| std::cmp::Reverse(*point));
        let (mut fewest_open, mut last_fall, mut last_census) =
            (jobs, Instant::now(), Instant::now());
        loop {
            tokio::time::sleep(BEAT).await;
            flush(shared, self.recorder)?;
            self.lab.check_alive()?;
            self.check_steps()?;
            let (completed, is_drying_up) = {
                let mut tally = shared.tally.borrow_mut();
                self.progress.set_position(tally.completed);
                self.progress.set_message(format!(
                    "{} jobs, {} faults, {} blocked",
                    tally.completed, tally.faults, tally.blocked
                ));
                (
                    tally.completed,
                    std::mem::take(&mut tally.empty_claims) > 0 && tally.busy == 0,
                )
            };
            if crash_points.pop_if(|point| *point <= completed).is_some() {
                self.crash().await?;
            }
            if is_drying_up || last_census.elapsed() > CENSUS {
                shared
                    .faults_are_on
                    .set(shared.faults_are_on.get() && completed < jobs);
                let open = self.lab.observer.count_open().await?;
                last_census = Instant::now();
                if open < fewest_open {
                    (fewest_open, last_fall) = (open, last_census);
                }
                if (open == 0 && shared.tally.borrow().busy == 0) || last_fall.elapsed() > patience
                {
                    return Ok(());
                }
            }
        }
    }

    fn check_steps(&self) -> Result<()> {
        let Some(limit) = self
            .shared
            .elapsed()
            .checked_sub(self.lab.host.step_timeout)
        else {
            return Ok(());
        };
        let tally = self.shared.tally.borrow();
        match tally
            .in_flight
            .iter()
            .flatten()
            .find(|(sent, ..)| *sent < Tick::from(limit))
        {
            Some((_, op, index)) => Err(self.lab.host.too_slow(
                &self.shared.design.steps(*op)[*index],
                &format!("a step of `{op}`"),
            )),
            None => Ok(()),
        }
    }

    async fn crash(&mut self) -> Result<()> {
        self.shared.is_crashing.set(true);
        self.shared.emit(|| EventKind::FaultFired {
            text: Fault::CrashDb.to_string(),
            worker: None,
        });
        self.lab.crash().await?;
        self.shared.emit(|| EventKind::DatabaseCrashed);
        self.shared.is_crashing.set(false);
        self.shared.tally.borrow_mut().faults += 1;
        self.crashes += 1;
        Ok(())
    }

    /// Reads every job and every effect.
    async fn audit(&mut self, origin: Timestamp) -> Result<()> {
        self.progress.set_message("auditing");
        let (shared, recorder) = (self.shared, RefCell::new((&mut *self.recorder, Ok(()))));
        let record = |event: &dyn Fn() -> EventKind| {
            shared.emit(event);
            if shared
                .events
                .as_ref()
                .is_some_and(|events| events.borrow().len() > 1000)
            {
                let (recorder, outcome) = &mut *recorder.borrow_mut();
                *outcome = flush(shared, recorder);
            }
        };
        let job_id = |id: &QueueId| JobId::from(id.0.as_str());
        let each_job = |row: JobRow| {
            shared.audit.borrow_mut().see_job(
                &QueueId::of(&row.id).0,
                row.state,
                row.token.as_ref(),
            );
            record(&|| {
                let JobRow {
                    id,
                    state,
                    owner,
                    expires_at,
                    token,
                    ..
                } = row.clone();
                let (job_id, expires_ms) = (
                    job_id(&QueueId::of(&id)),
                    expires_at.map(|expires| expires.since(origin)),
                );
                EventKind::JobChanged(
                    JobChange {
                        job_id,
                        state,
                        owner,
                        expires_ms,
                        token,
                        due_ms: None,
                        gone: false,
                        by: Author::default(),
                    }
                    .into(),
                )
            });
        };
        let each_effect = |job: QueueId| {
            shared.audit.borrow_mut().see_effect(&job.0);
            record(&|| {
                EventKind::EffectCommitted(
                    Effect {
                        job_id: job_id(&job),
                        by: Author::default(),
                    }
                    .into(),
                )
            });
        };
        self.lab.observer.scan(None, each_job, each_effect).await?;
        shared.emit(|| EventKind::DrainFinished);
        recorder.into_inner().1
    }
}
