//! Runs the search's tasks on several threads, each with a PostgreSQL server of its own.
//!
//! The main loop calls `RunnerPool::run` with one batch at a time, and each thread takes the next free task
//! until none is left. Outcomes come back in the order of the tasks, so the search does not depend on which
//! thread was faster.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::backend::{Backend, Outcome, Task};
use crate::postgres::Target;
use crate::util::error::{Error, Result};
use crate::util::signals;

const REPORT_EVERY: Duration = Duration::from_millis(250);

struct Batch<Node> {
    tasks: Vec<Task<Node>>,
    next: AtomicUsize,
    done: AtomicUsize,
    deadline: Option<Instant>,
}

type Outcomes<Node> = Result<Vec<(usize, Outcome<Node>)>>;

struct RunnerThread<Node> {
    batches: mpsc::Sender<Arc<Batch<Node>>>,
    outcomes: mpsc::Receiver<Outcomes<Node>>,
}

pub struct RunnerPool<'scope, 'env, B: Backend> {
    scope: &'scope Scope<'scope, 'env>,
    backend: &'env B,
    target: &'env Target,
    threads: Vec<RunnerThread<B::Node>>,
}

impl<'scope, 'env, B: Backend> RunnerPool<'scope, 'env, B> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, backend: &'env B, target: &'env Target) -> Self {
        Self {
            scope,
            backend,
            target,
            threads: Vec::new(),
        }
    }

    fn add_thread(&mut self) {
        let (batches, inbox) = mpsc::channel();
        let (outbox, outcomes) = mpsc::channel();
        let (backend, target) = (self.backend, self.target);

        self.scope.spawn(move || {
            let work = signals::or_interrupted(serve(backend, target, &inbox, &outbox));
            if let Err(error) = signals::block_on(work) {
                _ = outbox.send(Err(error));
            }
        });
        self.threads.push(RunnerThread { batches, outcomes });
    }

    /// Runs a batch. Tasks that are not done by `deadline` are missing from the result. While waiting, this
    /// calls `report` with the number done so far, and hands out no more tasks if that returns false.
    pub fn run(
        &mut self,
        tasks: Vec<Task<B::Node>>,
        deadline: Option<Instant>,
        mut report: impl FnMut(usize) -> bool,
    ) -> Result<Vec<Outcome<B::Node>>> {
        while self.threads.len() < self.target.parallel_runs() {
            self.add_thread();
        }
        let batch = Arc::new(Batch {
            tasks,
            next: AtomicUsize::new(0),
            done: AtomicUsize::new(0),
            deadline,
        });
        for thread in &self.threads {
            // A thread that has failed reports its error through `outcomes`.
            _ = thread.batches.send(batch.clone());
        }

        let mut done = Vec::new();
        for thread in &self.threads {
            loop {
                match thread.outcomes.recv_timeout(REPORT_EVERY) {
                    Ok(outcomes) => break done.extend(outcomes?),
                    Err(RecvTimeoutError::Timeout)
                        if report(batch.done.load(Ordering::Relaxed)) => {}
                    Err(RecvTimeoutError::Timeout) => {
                        batch.next.store(batch.tasks.len(), Ordering::Relaxed)
                    }
                    Err(_) => return Err(Error::Environment("a search thread has stopped".into())),
                }
            }
        }

        done.retain(|(_, outcome)| !matches!(outcome, Outcome::CutShort));
        done.sort_by_key(|(place, _)| *place);
        Ok(done.into_iter().map(|(_, outcome)| outcome).collect())
    }
}

impl<Node> Batch<Node> {
    fn take(&self) -> Option<(usize, &Task<Node>)> {
        if self
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
        {
            return None;
        }

        let place = self.next.fetch_add(1, Ordering::Relaxed);
        Some((place, self.tasks.get(place)?))
    }
}

async fn serve<B: Backend>(
    backend: &B,
    target: &Target,
    inbox: &mpsc::Receiver<Arc<Batch<B::Node>>>,
    outbox: &mpsc::Sender<Outcomes<B::Node>>,
) -> Result<()> {
    let mut runner = backend.start(target).await?;

    // Blocking here is fine: between batches nothing is expected on this thread's connections.
    for batch in inbox {
        let mut outcomes = Vec::new();

        while let Some((place, task)) = batch.take() {
            let outcome;
            (runner, outcome) = backend.perform(runner, task, batch.deadline).await?;
            outcomes.push((place, outcome));
            batch.done.fetch_add(1, Ordering::Relaxed);

            // Answers from the memo never yield to the runtime, so signals must be polled here.
            signals::check()?;
        }
        _ = outbox.send(Ok(outcomes));
    }
    Ok(())
}
