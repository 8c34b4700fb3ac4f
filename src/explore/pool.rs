//! A thread and a server for each core. Results come back in the order asked, whoever ran them.

use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::Scope;
use std::time::Instant;

use super::plan::Plan;
use super::runner::{Expansion, Node, Runner};
use super::shrink::{self, Counterexample};
use super::survey::{self, HappyPath};
use crate::design::Mode;
use crate::error::{Context, Result};
use crate::model::Guarantee;
use crate::postgres::{Host, Target};
use crate::scenario::Command;
use crate::signals;

pub enum SearchTask {
    Survey,
    Expand(Node),
    Walk(Arc<Node>, u64),
    Shrink(Vec<Command>, Guarantee),
}

pub enum Done {
    Survey(Box<Node>, HappyPath),
    Expansion(Expansion),
    Shrunk(Box<Counterexample>),
}

struct Batch {
    tasks: Vec<SearchTask>,
    next: AtomicUsize,
    deadline: Option<Instant>,
}

type Results = Result<Vec<(usize, Done)>>;

pub struct RunnerPool {
    members: Vec<(mpsc::Sender<Arc<Batch>>, mpsc::Receiver<Results>)>,
}

impl RunnerPool {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        plan: &Arc<Plan>,
        target: &Target,
    ) -> Self {
        let member = |_| {
            let ((batches, inbox), (outbox, results)) = (mpsc::channel(), mpsc::channel());
            let (plan, target) = (plan.clone(), target.clone());
            scope.spawn(move || {
                if let Err(error) = signals::block_on(signals::or_interrupted(serve(
                    plan, &target, &inbox, &outbox,
                ))) {
                    _ = outbox.send(Err(error));
                }
            });
            (batches, results)
        };
        Self {
            members: (0..target.parallel_runs()).map(member).collect(),
        }
    }

    /// Tasks that are not begun by `deadline` are left out of the results.
    pub fn run(&self, tasks: Vec<SearchTask>, deadline: Option<Instant>) -> Result<Vec<Done>> {
        let batch = Arc::new(Batch {
            tasks,
            next: AtomicUsize::new(0),
            deadline,
        });
        // A member that has failed says why in its results.
        self.members
            .iter()
            .for_each(|(batches, _)| _ = batches.send(batch.clone()));
        let mut done = Vec::new();
        for (_, results) in &self.members {
            done.extend(results.recv().context("a search thread has stopped")??);
        }
        done.sort_by_key(|(place, _)| *place);
        Ok(done.into_iter().map(|(_, done)| done).collect())
    }
}

async fn serve(
    plan: Arc<Plan>,
    target: &Target,
    inbox: &mpsc::Receiver<Arc<Batch>>,
    outbox: &mpsc::Sender<Results>,
) -> Result<()> {
    let host = Rc::new(Host::start(target, Mode::Simulated).await?);
    let lab = plan.scenario.install(host).await?;
    let mut runner = Runner::start(plan.clone(), lab).await?;
    // Blocking here is fine: between batches this thread's connections are all idle.
    for batch in inbox {
        let mut results = Vec::new();
        while batch
            .deadline
            .is_none_or(|deadline| Instant::now() < deadline)
        {
            let place = batch.next.fetch_add(1, Ordering::Relaxed);
            let done = match batch.tasks.get(place) {
                None => break,
                Some(SearchTask::Expand(node)) => Done::Expansion(runner.expand(node).await?),
                Some(SearchTask::Walk(root, number)) => {
                    Done::Expansion(runner.walk(root, plan.seed, *number).await?)
                }
                Some(SearchTask::Survey) => {
                    let (lab, happy_path) =
                        survey::happy_path(runner.into_lab().await?, &plan).await?;
                    let (lab, reclaim) = survey::reclaim(lab, &plan).await?;
                    plan.reclaim.get_or_init(|| reclaim);
                    runner = Runner::start(plan.clone(), lab).await?;
                    Done::Survey(runner.root().await?.into(), happy_path)
                }
                Some(SearchTask::Shrink(path, guarantee)) => {
                    let (lab, counterexample) =
                        shrink::shrink(runner.into_lab().await?, &plan, path, *guarantee).await?;
                    runner = Runner::start(plan.clone(), lab).await?;
                    Done::Shrunk(counterexample.into())
                }
            };
            results.push((place, done));
        }
        _ = outbox.send(Ok(results));
    }
    Ok(())
}
