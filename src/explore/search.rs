//! The main loop: keeps the frontier and the visited states, and has findings confirmed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::baseline;
use super::bound::MAX_TASKS;
use super::estimate::{Estimator, WorkLeft};
use super::node::{Node, Path, RemainingBudget};
use super::plan::{Options, Plan, Restoring};
use super::pool::{RunnerPool, SearchTask, TaskResult};
use super::report::{Ending, Listener, Report};
use crate::check::Finding;
use crate::format::design::{self, Design};
use crate::postgres::Target;
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};

/// The number of nodes expanded together. It is the same on every machine, so that the result does
/// not depend on the number of cores.
const BATCH_SIZE: usize = 256;
const WALKS_PER_BATCH: u64 = 32;
const MAX_FRONTIER: usize = 500_000;
/// How many schedules are tried for a finding that could not change the verdict.
const MAX_CONFIRM_TRIES: u32 = 3;

/// Searches the schedules of `design` until the bound is covered or the time limit is reached.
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
    let mut findings = BTreeSet::new();
    let mut restoring = match design::reads_transaction_ids(design) {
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
                findings,
            );
            let outcome = search.run(began);
            (search.report, outcome)
        });

        match outcome {
            Ok(ending) => report.ending = ending,
            Err(Error::Interrupted(_)) => report.ending = Ending::Interrupted,
            // A replayed call got another answer, so the SQL depends on something that no snapshot
            // holds. Start over by replay, and keep the confirmed findings.
            Err(_) if plan.memo.has_diverged() && restoring == Restoring::BySnapshot => {
                restoring = Restoring::ByReplay;
                findings = report.findings;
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
    /// For each visited state, the remaining budgets of those visits that no other visit covers.
    seen: HashMap<Digest, Vec<RemainingBudget>>,
    /// Ordered by budget used plus interruptions, and then by the order of discovery.
    frontier: BTreeMap<(u32, u64), Node>,
    estimator: Estimator,
    /// How many schedules have been tried for each finding that is not confirmed.
    tries: BTreeMap<Finding, u32>,
}

impl<'a, L: Listener> Search<'a, L> {
    fn new(
        plan: &'a Plan,
        pool: RunnerPool,
        listener: &'a mut L,
        findings: BTreeSet<Finding>,
    ) -> Self {
        let report = Report {
            horizons: plan.horizons.clone(),
            broken: findings.iter().map(|finding| finding.guarantee).collect(),
            findings,
            ..Report::new(plan.restoring)
        };

        Self {
            plan,
            pool,
            listener,
            report,
            seen: HashMap::new(),
            frontier: BTreeMap::new(),
            estimator: Estimator::default(),
            tries: BTreeMap::new(),
        }
    }

    fn run(&mut self, began: Instant) -> Result<Ending> {
        let time_limit = self.plan.options.time_limit;
        let deadline = began + time_limit;

        self.baseline(deadline)?;
        if self.report.failed_baseline.is_some() {
            return Ok(Ending::FirstFinding);
        }

        // The last quarter of the time is kept for random walks, which go deeper than the frontier.
        self.visit(Node::default());
        let ending = self.cover(began + time_limit * 3 / 4, deadline)?;
        if matches!(ending, Ending::Covered | Ending::FirstFinding) {
            return Ok(ending);
        }

        self.frontier.clear();
        while Instant::now() < deadline {
            let first = self.report.random_schedules;
            let walks = (first..first + WALKS_PER_BATCH)
                .map(SearchTask::Walk)
                .collect();
            self.report.random_schedules += self.run_batch(walks, deadline)? as u64;

            if self.should_stop() {
                return Ok(Ending::FirstFinding);
            }
        }
        Ok(ending)
    }

    fn baseline(&mut self, deadline: Instant) -> Result<()> {
        let Some(TaskResult::Baseline(baseline)) =
            self.pool.run(vec![SearchTask::Baseline], None)?.pop()
        else {
            unreachable!("one baseline task was sent")
        };
        self.report.jobs = baseline.jobs;
        self.report.reclaim = *self.plan.reclaim.get_or_init(|| baseline.reclaim);

        if let Some(failed) = &baseline.failed_baseline {
            let path = Path::default().then(baseline::lone_worker(self.plan));
            self.confirm(
                failed
                    .broken
                    .iter()
                    .map(|guarantee| (path.clone(), Finding::unblamed(*guarantee)))
                    .collect(),
                deadline,
            )?;
        }
        self.report.failed_baseline = baseline.failed_baseline;
        Ok(())
    }

    /// Expands the frontier until `soft_deadline`, or beyond it if the search is expected to finish
    /// before `deadline`.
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
            if self.run_batch(batch, deadline)? < asked {
                return Ok(Ending::OutOfTime);
            }

            self.report.frontier = self.frontier.len();
            self.estimator.note(
                Instant::now(),
                self.report.states - self.frontier.len() as u64,
                self.report.states,
            );
            self.report.work_left = self.estimator.work_left();

            if self.should_stop() {
                return Ok(Ending::FirstFinding);
            }
        }
        Ok(Ending::Covered)
    }

    fn next_batch(&mut self) -> Vec<SearchTask> {
        // A batch holds nodes of one rank only. Otherwise a short schedule with many faults could
        // be reported before a simpler one.
        let lowest_rank = self.frontier.keys().next().map(|(rank, _)| *rank);

        // Without pruning only depth-first order keeps the frontier small.
        let next = || match self.plan.options.prunes {
            true => self
                .frontier
                .first_entry()
                .filter(|entry| Some(entry.key().0) == lowest_rank)
                .map(|entry| entry.remove_entry()),
            false => self.frontier.pop_last(),
        };

        std::iter::from_fn(next)
            .take(BATCH_SIZE)
            .map(|(_, node)| SearchTask::Expand(node))
            .collect()
    }

    fn should_stop(&self) -> bool {
        let counts = |finding| !self.is_allowed(finding);
        self.listener.is_cancelled()
            || (self.plan.options.first_only && self.report.findings.iter().any(counts))
    }

    fn is_allowed(&self, finding: &Finding) -> bool {
        let design = &self.plan.scenario.design;
        finding.is_allowed(&design.allows, &design.waivers)
    }

    /// Whether confirming it would change what is said of its guarantee.
    fn would_change_verdict(&self, finding: &Finding) -> bool {
        !self.report.findings.iter().any(|known| {
            known.guarantee == finding.guarantee
                && (self.is_allowed(finding) || !self.is_allowed(known))
        })
    }

    fn is_worth_confirming(&self, finding: &Finding) -> bool {
        let tries = self.tries.get(finding).copied().unwrap_or(0);

        !self.report.findings.contains(finding)
            && (tries < MAX_CONFIRM_TRIES || self.would_change_verdict(finding))
    }

    /// Runs the tasks and merges their results. Returns how many were done before the deadline.
    fn run_batch(&mut self, tasks: Vec<SearchTask>, deadline: Instant) -> Result<usize> {
        let results = self.pool.run(tasks, Some(deadline))?;
        let done = results.len();

        let mut breaks = Vec::new();
        for result in results {
            let TaskResult::Expansion(expansion, found) = result else {
                continue;
            };
            self.report.tally.add(expansion.tally);
            breaks.extend(found);

            for child in expansion.children {
                self.visit(child);
            }
        }

        self.confirm(breaks, deadline)?;
        self.report.calls = self.plan.memo.asked();
        self.listener.progress(&self.report);
        Ok(done)
    }

    /// Adds a node to the frontier.
    ///
    /// State caching: the node is dropped if its state was already reached with at least as much
    /// budget left, because every continuation is then explored from that earlier visit.
    fn visit(&mut self, mut node: Node) {
        if self.plan.options.prunes {
            let earlier = self.seen.entry(node.fingerprint).or_default();
            let remaining_budget = node.remaining_budget();
            if earlier.iter().any(|known| known.covers(&remaining_budget)) {
                return self.report.tally.count_schedule(node.has_waited);
            }

            node.is_revisit = !earlier.is_empty();
            earlier.retain(|known| !remaining_budget.covers(known));
            earlier.push(remaining_budget);
        }

        self.report.states += 1;
        self.frontier.insert(
            (node.used.total() + node.interruptions, self.report.states),
            node,
        );
    }

    /// Tries the first schedule for each finding; where a fresh run does not confirm it, the next.
    fn confirm(&mut self, mut breaks: Vec<(Path, Finding)>, deadline: Instant) -> Result<()> {
        loop {
            breaks.retain(|(_, finding)| self.is_worth_confirming(finding));
            if breaks.is_empty() || self.should_stop() {
                return Ok(());
            }

            let mut tried = BTreeSet::new();
            let firsts = breaks.extract_if(.., |(_, finding)| tried.insert(finding.clone()));
            let tasks = firsts
                .map(|(path, finding)| SearchTask::Confirm(path, finding))
                .collect();
            for finding in tried {
                *self.tries.entry(finding).or_default() += 1;
            }

            for done in self.pool.run(tasks, None)? {
                if let TaskResult::Confirmation(Some(found)) = done
                    && self.report.findings.insert(found.finding.clone())
                {
                    self.tries.remove(&found.finding);
                    self.report.broken.insert(found.finding.guarantee);
                    self.listener.found(*found)?;
                }
            }

            self.report.unconfirmed = self
                .tries
                .keys()
                .filter(|finding| self.would_change_verdict(finding))
                .map(|finding| finding.guarantee)
                .collect();

            if Instant::now() >= deadline {
                return Ok(());
            }
        }
    }
}
