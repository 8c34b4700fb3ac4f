//! The frontier of states, and what becomes of each result.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::bound::MAX_TASKS;
use super::budget::Used;
use super::estimate::{Estimator, WorkLeft};
use super::node::{Node, Path};
use super::plan::{Options, Plan, Reclaim, Restoring};
use super::pool::{Done, RunnerPool, SearchTask};
use super::report::{Ending, Listener, Report};
use super::survey;
use super::tally::Tally;
use crate::design::Design;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::{Guarantee, Guarantees};
use crate::postgres::Target;

/// The same on every machine, so that the result does not depend on the number of cores.
const BATCH: usize = 256;
const WALKS: u64 = 32;
const MAX_FRONTIER: usize = 500_000;

pub fn explore(
    design: &Arc<Design>,
    options: Options,
    target: &Target,
    listener: &mut impl Listener,
) -> Result<Report> {
    if design.tasks().count() > MAX_TASKS {
        return Err(Error::input(format!(
            "the search takes at most {MAX_TASKS} tasks"
        )));
    }

    let began = Instant::now();
    let mut broken = Guarantees::new();
    let mut restoring = match design.reads_transaction_ids() {
        true => Restoring::ByReplay,
        false => Restoring::BySnapshot,
    };

    loop {
        let plan = Arc::new(Plan::new(design, options, restoring));
        let (mut report, outcome) = std::thread::scope(|scope| {
            let mut search = Search::new(
                &plan,
                RunnerPool::start(scope, &plan, target),
                listener,
                broken,
            );
            let outcome = search.run(began);
            (search.report, outcome)
        });

        match outcome {
            Ok(ending) => report.ending = ending,
            Err(Error::Interrupted(_)) => report.ending = Ending::Interrupted,
            // The SQL draws on something that no snapshot holds. What was confirmed still stands.
            Err(_) if plan.memo.has_diverged() && restoring == Restoring::BySnapshot => {
                restoring = Restoring::ByReplay;
                broken = report.broken;
                continue;
            }
            Err(error) => return Err(error),
        }
        return Ok(report);
    }
}

struct Search<'a, L> {
    plan: &'a Plan,
    pool: RunnerPool,
    listener: &'a mut L,
    report: Report,
    /// For each state, the least that any schedule has used to get there.
    seen: HashMap<Digest, Vec<Used>>,
    /// The plainest first, then in the order found.
    frontier: BTreeMap<(u32, u64), Node>,
    estimator: Estimator,
}

impl<'a, L: Listener> Search<'a, L> {
    fn new(plan: &'a Plan, pool: RunnerPool, listener: &'a mut L, broken: Guarantees) -> Self {
        let report = Report {
            ending: Ending::default(),
            restoring: plan.restoring,
            jobs: 0,
            reclaim: Reclaim::default(),
            horizons: plan.horizons.clone(),
            unhappy_path: None,
            tally: Tally::default(),
            random_schedules: 0,
            states: 0,
            frontier: 0,
            work_left: None,
            calls: 0,
            broken,
            unconfirmed: Guarantees::new(),
        };

        Self {
            plan,
            pool,
            listener,
            report,
            seen: HashMap::new(),
            frontier: BTreeMap::new(),
            estimator: Estimator::default(),
        }
    }

    fn run(&mut self, began: Instant) -> Result<Ending> {
        let time_limit = self.plan.options.time_limit;
        let deadline = began + time_limit;

        self.survey(deadline)?;
        if self.report.unhappy_path.is_some() {
            return Ok(Ending::FirstFinding);
        }

        // The last quarter of the time is kept for random walks, which reach depths that this will not.
        self.visit(Node::default());
        let ending = self.cover(began + time_limit * 3 / 4, deadline)?;
        if matches!(ending, Ending::Covered | Ending::FirstFinding) {
            return Ok(ending);
        }

        self.frontier.clear();
        while Instant::now() < deadline {
            let first = self.report.random_schedules;
            let walks = (first..first + WALKS).map(SearchTask::Walk).collect();
            self.report.random_schedules += self.take_in(walks, deadline)? as u64;

            if self.has_enough() {
                return Ok(Ending::FirstFinding);
            }
        }
        Ok(ending)
    }

    fn survey(&mut self, deadline: Instant) -> Result<()> {
        let Some(Done::Survey(survey)) = self.pool.run(vec![SearchTask::Survey], None)?.pop()
        else {
            unreachable!("one survey was asked for")
        };
        self.report.jobs = survey.jobs;
        self.report.reclaim = *self.plan.reclaim.get_or_init(|| survey.reclaim);

        if let Some(unhappy) = &survey.unhappy_path {
            let path = Path::default().then(survey::lone_worker(self.plan));
            self.confirm(
                unhappy
                    .broken
                    .iter()
                    .map(|guarantee| (path.clone(), *guarantee))
                    .collect(),
                deadline,
            )?;
        }
        self.report.unhappy_path = survey.unhappy_path;
        Ok(())
    }

    /// Goes on past `soft_deadline` while the end is expected before `deadline`.
    fn cover(&mut self, soft_deadline: Instant, deadline: Instant) -> Result<Ending> {
        while !self.frontier.is_empty() {
            let now = Instant::now();
            let is_end_near = matches!(self.report.work_left, Some(WorkLeft::About(left)) if now + left < deadline);
            if now >= soft_deadline && !is_end_near {
                return Ok(Ending::OutOfTime);
            }
            if self.frontier.len() > MAX_FRONTIER {
                return Ok(Ending::OutOfRoom);
            }

            let batch = self.next_batch();
            let asked = batch.len();
            if self.take_in(batch, deadline)? < asked {
                return Ok(Ending::OutOfTime);
            }

            self.report.frontier = self.frontier.len();
            self.estimator.note(
                Instant::now(),
                self.report.states - self.frontier.len() as u64,
                self.report.states,
            );
            self.report.work_left = self.estimator.work_left();

            if self.has_enough() {
                return Ok(Ending::FirstFinding);
            }
        }
        Ok(Ending::Covered)
    }

    fn next_batch(&mut self) -> Vec<SearchTask> {
        // Without pruning only depth-first order keeps the frontier small.
        let next = || match self.plan.options.prunes {
            true => self.frontier.pop_first(),
            false => self.frontier.pop_last(),
        };

        std::iter::from_fn(next)
            .take(BATCH)
            .map(|(_, node)| SearchTask::Expand(node))
            .collect()
    }

    fn has_enough(&self) -> bool {
        self.plan.options.first_only
            && !self
                .report
                .broken
                .is_subset(&self.plan.scenario.design.allows)
    }

    /// Returns how many of the tasks were done.
    fn take_in(&mut self, tasks: Vec<SearchTask>, deadline: Instant) -> Result<usize> {
        let results = self.pool.run(tasks, Some(deadline))?;
        let done = results.len();

        let mut breaks = Vec::new();
        for result in results {
            let Done::Expansion(expansion) = result else {
                continue;
            };
            self.report.tally.add(expansion.tally);
            breaks.extend(expansion.breaks);

            for child in expansion.children {
                self.visit(child);
            }
        }

        self.confirm(breaks, deadline)?;
        self.report.calls = self.plan.memo.asked();
        self.listener.progress(&self.report);
        Ok(done)
    }

    fn visit(&mut self, mut node: Node) {
        if self.plan.options.prunes {
            let earlier = self.seen.entry(node.fingerprint).or_default();
            if earlier
                .iter()
                .any(|used| used.leaves_as_much_as(&node.used))
            {
                return self.report.tally.count_schedule(node.has_waited);
            }

            node.is_revisit = !earlier.is_empty();
            earlier.retain(|used| !node.used.leaves_as_much_as(used));
            earlier.push(node.used);
        }

        self.report.states += 1;
        self.frontier.insert(
            (node.used.total() + node.interruptions, self.report.states),
            node,
        );
    }

    /// Tries the first schedule for each guarantee; where a fresh run does not confirm it, the next.
    fn confirm(&mut self, mut breaks: Vec<(Path, Guarantee)>, deadline: Instant) -> Result<()> {
        loop {
            breaks.retain(|(_, guarantee)| !self.report.broken.contains(guarantee));
            if breaks.is_empty() || self.has_enough() {
                return Ok(());
            }

            let mut tried = Guarantees::new();
            let firsts = breaks.extract_if(.., |(_, guarantee)| tried.insert(*guarantee));
            let tasks = firsts
                .map(|(path, guarantee)| SearchTask::Confirm(path, guarantee))
                .collect();
            self.report.unconfirmed.extend(tried);

            for done in self.pool.run(tasks, None)? {
                if let Done::Confirmation(guarantee, Some(counterexample)) = done {
                    self.report.unconfirmed.remove(&guarantee);
                    self.report.broken.insert(guarantee);
                    self.listener.found(*counterexample)?;
                }
            }

            if Instant::now() >= deadline {
                return Ok(());
            }
        }
    }
}
