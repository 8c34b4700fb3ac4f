//! Runs search tasks on one thread and one server for each core. Results come back in the order of
//! the tasks, so the search does not depend on which thread was faster.

use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::Scope;
use std::time::Instant;

use super::baseline::{self, Baseline};
use super::node::{Node, Path};
use super::plan::Plan;
use super::runner::{Expansion, Runner};
use super::shrink::{self, Counterexample};
use crate::check::Finding;
use crate::engine::sim::Playable;
use crate::format::design::Mode;
use crate::postgres::{Host, Lab, Target};
use crate::util::error::{Context, Result};
use crate::util::signals;

pub enum SearchTask {
    Baseline,
    Expand(Node),
    Walk(u64),
    Confirm(Path, Finding),
}

pub enum TaskResult {
    Baseline(Baseline),
    /// The expansion, and each finding that it showed with the path that leads there.
    Expansion(Expansion, Vec<(Path, Finding)>),
    /// `None` if a fresh run did not break the guarantee.
    Confirmation(Option<Box<Counterexample>>),
}

struct Batch {
    tasks: Vec<SearchTask>,
    next: AtomicUsize,
    deadline: Option<Instant>,
}

type Results = Result<Vec<(usize, TaskResult)>>;

struct RunnerThread {
    batches: mpsc::Sender<Arc<Batch>>,
    results: mpsc::Receiver<Results>,
}

pub struct RunnerPool {
    threads: Vec<RunnerThread>,
}

impl RunnerPool {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        plan: &Arc<Plan>,
        target: &Target,
    ) -> Self {
        let start_thread = |_| {
            let (batches, inbox) = mpsc::channel();
            let (outbox, results) = mpsc::channel();
            let plan = plan.clone();
            let target = target.clone();

            scope.spawn(move || {
                let work = signals::or_interrupted(serve(plan, &target, &inbox, &outbox));
                if let Err(error) = signals::block_on(work) {
                    _ = outbox.send(Err(error));
                }
            });
            RunnerThread { batches, results }
        };

        Self {
            threads: (0..target.parallel_runs()).map(start_thread).collect(),
        }
    }

    /// Tasks that are not begun by `deadline` are left out of the results.
    pub fn run(
        &self,
        tasks: Vec<SearchTask>,
        deadline: Option<Instant>,
    ) -> Result<Vec<TaskResult>> {
        let batch = Arc::new(Batch {
            tasks,
            next: AtomicUsize::new(0),
            deadline,
        });
        for thread in &self.threads {
            // A thread that has failed reports its error through `results`.
            _ = thread.batches.send(batch.clone());
        }

        let mut done = Vec::new();
        for thread in &self.threads {
            done.extend(
                thread
                    .results
                    .recv()
                    .context("a search thread has stopped")??,
            );
        }

        done.sort_by_key(|(place, _)| *place);
        Ok(done.into_iter().map(|(_, done)| done).collect())
    }
}

impl Batch {
    fn take(&self) -> Option<(usize, &SearchTask)> {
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

async fn serve(
    plan: Arc<Plan>,
    target: &Target,
    inbox: &mpsc::Receiver<Arc<Batch>>,
    outbox: &mpsc::Sender<Results>,
) -> Result<()> {
    let host = Rc::new(Host::start(target, Mode::Simulated).await?);
    let lab = Lab::install(host, &plan.scenario).await?;
    let mut runner = Runner::start(plan, lab).await?;

    // Blocking here is fine: between batches nothing is expected on this thread's connections.
    for batch in inbox {
        let mut results = Vec::new();

        while let Some((place, task)) = batch.take() {
            let done;
            (runner, done) = perform(runner, task).await?;
            results.push((place, done));

            // Answers from the memo never yield to the runtime, so signals must be polled here.
            signals::check()?;
        }
        _ = outbox.send(Ok(results));
    }
    Ok(())
}

async fn identify(mut runner: Runner, mut expansion: Expansion) -> Result<(Runner, TaskResult)> {
    let mut breaks = Vec::new();
    for unconfirmed in expansion.breaks.drain(..) {
        runner.rewind();
        runner
            .sim
            .run_quietly(&unconfirmed.path().commands())
            .await?;
        breaks.extend(unconfirmed.identify(runner.sim.take_events()));
    }

    Ok((runner, TaskResult::Expansion(expansion, breaks)))
}

/// A fresh run needs the whole server, so those tasks end with a new runner.
async fn perform(mut runner: Runner, task: &SearchTask) -> Result<(Runner, TaskResult)> {
    let plan = runner.plan.clone();

    let (lab, done) = match task {
        SearchTask::Expand(node) => {
            let expansion = runner.expand(node).await?;
            return identify(runner, expansion).await;
        }
        SearchTask::Walk(number) => {
            let expansion = runner.walk(*number).await?;
            return identify(runner, expansion).await;
        }
        SearchTask::Baseline => {
            let (lab, baseline) = baseline::baseline(runner).await?;
            (lab, TaskResult::Baseline(baseline))
        }
        SearchTask::Confirm(path, finding) => {
            let (lab, found) = shrink::confirm(runner, path.commands(), finding).await?;
            (lab, TaskResult::Confirmation(found.map(Box::new)))
        }
    };

    Ok((Runner::start(plan, lab).await?, done))
}
