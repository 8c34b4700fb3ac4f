//! Watches the workers: shows progress, crashes the server under chaos, and says when the run is over.
//!
//! It runs beside the workers as a task, and the run ends when it returns: either every job has ended, or
//! none has for about two leases and some seconds.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::plan::{MAX_AWAITED_LEASE, Plan};
use super::rules::RuleWatch;
use super::shared::SharedState;
use crate::check::audit::Tick;
use crate::format::scenario::Fault;
use crate::format::trace::{EventKind, Recorder};
use crate::postgres::Lab;
use crate::util::error::Result;
use crate::util::waiting::Stopwatch;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How often the open jobs are counted while there is no sign of the end.
const COUNT_INTERVAL: Duration = Duration::from_secs(5);
const CRASHES: u32 = 3;

pub struct Supervisor<'a> {
    shared: &'a SharedState,
    lab: &'a mut Lab,
    rules: &'a mut RuleWatch,
    progress: &'a ProgressBar,
    jobs: u64,
    /// The run is given up when no job has ended for this long.
    stall_limit: Duration,
    /// The numbers of completed jobs at which the server is still to crash, the next one last.
    crash_points: Vec<u64>,
    fewest_open: u64,
    /// Leaves out the time for which the process was suspended, so that it causes no timeout.
    stopwatch: Stopwatch,
    last_progress: Duration,
    /// Each worker's step, and when it was first seen to be waiting.
    waiting: Vec<Option<(Tick, Duration)>>,
    last_count: Instant,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        shared: &'a SharedState,
        lab: &'a mut Lab,
        rules: &'a mut RuleWatch,
        plan: &Plan,
        progress: &'a ProgressBar,
    ) -> Self {
        let settings = &plan.scenario.settings;
        let jobs = u64::from(settings.jobs);
        let longest_attempt = plan.scenario.lease().min(MAX_AWAITED_LEASE) + settings.work;

        let crash_points = if plan.chaos && lab.host.is_private() {
            crash_points(jobs, settings.seed)
        } else {
            Vec::new()
        };

        Self {
            shared,
            lab,
            rules,
            progress,
            jobs,
            stall_limit: (longest_attempt * 2).to_duration() + COUNT_INTERVAL,
            crash_points,
            fewest_open: jobs,
            stopwatch: Stopwatch::start(),
            last_progress: Duration::ZERO,
            waiting: vec![None; plan.workers],
            last_count: Instant::now(),
        }
    }

    /// Returns when the run is over, with the number of crashes.
    pub async fn run(mut self, mut recorder: Option<&mut Recorder>) -> Result<u32> {
        let mut crashes = 0;

        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.shared.flush(recorder.as_deref_mut())?;
            self.lab.check_alive()?;
            self.check_step_timeout()?;
            self.show_progress();
            self.rules.sample(self.shared, self.lab).await?;

            let completed = self.shared.tally.borrow().completed;
            let seems_empty = self.queue_seems_empty();

            if self
                .crash_points
                .pop_if(|point| *point <= completed)
                .is_some()
            {
                self.crash().await?;
                crashes += 1;
            }

            // Counting scans the table, which would slow the workers if it were done often.
            if seems_empty || self.last_count.elapsed() > COUNT_INTERVAL {
                if completed >= self.jobs {
                    self.shared.faults_are_on.set(false);
                }
                if self.is_over().await? {
                    return Ok(crashes);
                }
            }
        }
    }

    fn show_progress(&self) {
        let tally = self.shared.tally.borrow();

        self.progress.set_position(tally.completed);
        self.progress.set_message(format!(
            "{} jobs, {} faults, {} blocked",
            tally.completed, tally.faults, tally.blocked
        ));
    }

    /// Whether no worker holds a job, and a claim has found nothing since the last call.
    fn queue_seems_empty(&self) -> bool {
        let mut tally = self.shared.tally.borrow_mut();
        let empty_claims = std::mem::take(&mut tally.empty_claims);

        empty_claims > 0 && tally.busy == 0
    }

    /// Whether every job has ended and every worker has let go, or nothing has ended for too long.
    async fn is_over(&mut self) -> Result<bool> {
        let open = self.lab.observer.count_open().await?;
        let now = self.stopwatch.read();
        self.last_count = Instant::now();

        if open < self.fewest_open {
            self.fewest_open = open;
            self.last_progress = now;
        }

        let is_done = open == 0 && self.shared.tally.borrow().busy == 0;
        Ok(is_done || now - self.last_progress > self.stall_limit)
    }

    fn check_step_timeout(&mut self) -> Result<()> {
        let (host, now) = (&self.lab.host, self.stopwatch.read());

        for (pending, seen) in self
            .shared
            .tally
            .borrow()
            .pending
            .iter()
            .zip(&mut self.waiting)
        {
            let Some(pending) = pending else { continue };
            seen.take_if(|(sent, _)| *sent != pending.sent);
            let (_, since) = seen.get_or_insert((pending.sent, now));

            if now - *since > host.step_timeout {
                let step = &self.shared.design.steps(pending.op)[pending.index];
                return Err(host.too_slow(step, &format!("a step of `{}`", pending.op)));
            }
        }
        Ok(())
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
        Ok(())
    }
}

fn crash_points(jobs: u64, seed: u64) -> Vec<u64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut points: Vec<u64> = (0..CRASHES)
        .map(|_| random.random_range(0..=jobs * 3 / 4))
        .collect();

    points.sort_by_key(|point| Reverse(*point));
    points
}
