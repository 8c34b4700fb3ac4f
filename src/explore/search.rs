//! The frontier of states, and what becomes of each result.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::bound::Used;
use super::plan::{Plan, Reclaim};
use super::pool::{Done, RunnerPool, SearchTask};
use super::runner::{Expansion, Fingerprint, Node};
use super::shrink::Counterexample;
use super::story;
use crate::error::{Error, Result};
use crate::model::{ActorName, Guarantee};
use crate::postgres::Target;
use crate::scenario::Command;

/// The same on every machine, so that the result does not depend on the number of cores.
const BATCH: usize = 128;
const MAX_FRONTIER: usize = 100_000;

#[derive(Default)]
pub struct Report {
    pub is_complete: bool,
    pub was_interrupted: bool,
    pub reclaim: Reclaim,
    /// What a lone healthy worker did, if it never completed a job.
    pub unhappy_path: Option<Vec<String>>,
    /// Run to their end, or to a state from which every continuation was already covered.
    pub schedules: u64,
    pub schedules_with_lock_waits: u64,
    pub random_schedules: u64,
    pub states: u64,
    /// States whose continuations have not been tried yet.
    pub frontier: usize,
    pub broken: Vec<Guarantee>,
}

/// Hears of the search as it goes.
pub trait Listener {
    fn progress(&mut self, report: &Report);
    fn found(&mut self, counterexample: Counterexample) -> Result<()>;
}

pub fn explore(plan: Plan, target: &Target, listener: &mut impl Listener) -> Result<Report> {
    let (plan, began) = (Arc::new(plan), Instant::now());
    std::thread::scope(|scope| {
        let pool = RunnerPool::start(scope, &plan, target);
        let (report, seen, frontier, unshrunk) = Default::default();
        let mut search = Search {
            plan: &plan,
            pool,
            listener,
            report,
            seen,
            frontier,
            unshrunk,
        };
        match search.run(began) {
            Err(Error::Interrupted(_)) => search.give_up()?,
            done => done?,
        }
        Ok(search.report)
    })
}

struct Search<'a, L> {
    plan: &'a Plan,
    pool: RunnerPool,
    listener: &'a mut L,
    report: Report,
    /// For each state, the least that any schedule has used to get there.
    seen: HashMap<Fingerprint, Vec<Used>>,
    /// The plainest first, then in the order found.
    frontier: BTreeMap<(u32, u64), Node>,
    unshrunk: BTreeMap<Guarantee, Vec<Command>>,
}

impl<L: Listener> Search<'_, L> {
    fn run(&mut self, began: Instant) -> Result<()> {
        let Some(Done::Survey(root, happy_path)) =
            self.pool.run(vec![SearchTask::Survey], None)?.pop()
        else {
            unreachable!("one survey was asked for")
        };
        if !happy_path.completes {
            self.report.unhappy_path = Some(story::sentences(&happy_path.events));
            self.note_breaks(vec![(
                vec![Command::spawn(&ActorName::nth(0))],
                happy_path.broken,
            )]);
            return self.shrink();
        }
        self.report.reclaim = self.plan.reclaim.get().copied().unwrap_or_default();
        let root = Arc::new(*root);
        // The last quarter of the time is kept for random walks, which reach depths that this will not.
        let deadline = began + self.plan.time_limit * 3 / 4;
        let mut batch = vec![SearchTask::Expand(Node::clone(&root))];
        while !batch.is_empty() && self.frontier.len() < MAX_FRONTIER {
            let asked = batch.len();
            if self.take_in(batch, deadline)? < asked {
                return self.walk(&root, began + self.plan.time_limit);
            }
            // Without pruning only depth-first order keeps the frontier small.
            let next = || {
                if self.plan.prunes {
                    self.frontier.pop_first()
                } else {
                    self.frontier.pop_last()
                }
            };
            batch = std::iter::from_fn(next)
                .take(BATCH)
                .map(|(_, node)| SearchTask::Expand(node))
                .collect();
        }
        self.report.is_complete = batch.is_empty();
        if self.report.is_complete {
            Ok(())
        } else {
            self.walk(&root, began + self.plan.time_limit)
        }
    }

    fn walk(&mut self, root: &Arc<Node>, deadline: Instant) -> Result<()> {
        self.frontier.clear();
        while Instant::now() < deadline {
            let first = self.report.random_schedules;
            let walks = (first..first + 32)
                .map(|number| SearchTask::Walk(root.clone(), number))
                .collect();
            self.report.random_schedules += self.take_in(walks, deadline)? as u64;
        }
        Ok(())
    }

    /// Returns how many of the tasks were done.
    fn take_in(&mut self, tasks: Vec<SearchTask>, deadline: Instant) -> Result<usize> {
        let results = self.pool.run(tasks, Some(deadline))?;
        let done = results.len();
        for result in results {
            let Done::Expansion(Expansion {
                children,
                breaks,
                ended,
            }) = result
            else {
                continue;
            };
            ended
                .into_iter()
                .for_each(|has_waited| self.count(has_waited));
            children.into_iter().for_each(|child| self.visit(child));
            self.note_breaks(breaks);
        }
        self.shrink()?;
        self.report.frontier = self.frontier.len();
        self.listener.progress(&self.report);
        Ok(done)
    }

    fn visit(&mut self, mut node: Node) {
        if self.plan.prunes {
            let earlier = self.seen.entry(node.fingerprint).or_default();
            if earlier
                .iter()
                .any(|used| used.leaves_as_much_as(&node.used))
            {
                return self.count(node.has_waited);
            }
            // The drain knows nothing of budgets, so once for each state is enough.
            node.needs_drain &= earlier.is_empty() || node.choices.is_empty();
            earlier.retain(|used| !node.used.leaves_as_much_as(used));
            earlier.push(node.used);
        }
        self.report.states += 1;
        self.frontier.insert(
            (node.used.total() + node.interruptions, self.report.states),
            node,
        );
    }

    fn count(&mut self, has_waited: bool) {
        self.report.schedules += 1;
        self.report.schedules_with_lock_waits += u64::from(has_waited);
    }

    fn note_breaks(&mut self, breaks: Vec<(Vec<Command>, crate::model::Guarantees)>) {
        for (path, broken) in breaks {
            for guarantee in broken
                .into_iter()
                .filter(|guarantee| !self.report.broken.contains(guarantee))
            {
                self.unshrunk
                    .entry(guarantee)
                    .or_insert_with(|| path.clone());
            }
        }
    }

    fn shrink(&mut self) -> Result<()> {
        if self.unshrunk.is_empty() {
            return Ok(());
        }
        let tasks = self
            .unshrunk
            .iter()
            .map(|(guarantee, path)| SearchTask::Shrink(path.clone(), *guarantee))
            .collect();
        for done in self.pool.run(tasks, None)? {
            if let Done::Shrunk(counterexample) = done {
                self.announce(*counterexample)?;
            }
        }
        Ok(())
    }

    fn announce(&mut self, counterexample: Counterexample) -> Result<()> {
        self.unshrunk.remove(&counterexample.guarantee);
        self.report.broken.push(counterexample.guarantee);
        self.listener.found(counterexample)
    }

    /// What was found but not yet shrunk is handed over as it is.
    fn give_up(&mut self) -> Result<()> {
        self.report.was_interrupted = true;
        for (guarantee, path) in self.unshrunk.clone() {
            self.announce(Counterexample {
                guarantee,
                scenario: story::captioned(self.plan, &path, &[], guarantee),
                story: None,
            })?;
        }
        Ok(())
    }
}
