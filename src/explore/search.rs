//! The main loop, which both back ends share. It goes through these stages:
//!
//! 1. Play the baseline, and stop if one healthy worker cannot do a job.
//! 2. Take the lowest-ranked nodes from the frontier, have the pool expand them, and add their children.
//!    Repeat until the frontier is empty or a limit is met. Simple schedules rank lowest, so the first
//!    schedule to show a finding is usually the easiest to read.
//! 3. After each batch, have each new break shrunk and confirmed by a fresh run. Only then is it a finding
//!    that the listener hears of.
//! 4. For SQL, if the bound cannot be covered, spend the remaining time on random schedules, called
//!    *walks*.
//!
//! A finding *counts* if the design does not allow it. Once one does, the verdict is settled, and a shorter
//! time limit applies. A break that no fresh run confirms is not forgotten: if it could change the verdict,
//! it goes into `Report::unconfirmed`, which prevents a pass.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::backend::{Backend, Expansion, Outcome, Rank, Task};
use super::estimate::{Estimator, WorkLeft};
use super::path::Path;
use super::pool::RunnerPool;
use super::report::{Ending, Listener, Report};
use crate::check::Finding;
use crate::postgres::Target;
use crate::util::error::{Error, Result};

const WALKS_PER_BATCH: u64 = 32;
const MAX_FRONTIER: usize = 500_000;
/// How many schedules are tried for a finding that could not change the verdict.
const MAX_CONFIRM_TRIES: u32 = 3;
/// How many schedules are tried for a finding that turned into another one when it was shrunk.
const MAX_TRIES_IF_EXPLAINED: u32 = 50;

/// Searches, and fills in `report`. The time limit counts from `began`. Findings that the report
/// already holds stand, and so do those that are confirmed before an error.
pub fn search<B: Backend>(
    backend: &B,
    target: &Target,
    listener: &mut impl Listener,
    began: Instant,
    report: &mut Report,
) -> Result<()> {
    report.broken = report
        .findings
        .iter()
        .map(|finding| finding.guarantee)
        .collect();

    let ending = std::thread::scope(|scope| {
        Search {
            backend,
            pool: RunnerPool::new(scope, backend, target),
            listener,
            report,
            began,
            time_limit: backend.options().time_limit,
            visited: B::Visited::default(),
            frontier: BTreeMap::new(),
            estimator: Estimator::default(),
            tries: BTreeMap::new(),
            explained: BTreeSet::new(),
            deferred: Vec::new(),
            has_unjudged_schedule: false,
            schedules_at_finding: None,
        }
        .run()
    });

    backend.describe(report);
    report.ending = match ending {
        Err(Error::Interrupted(_)) => Ending::Interrupted,
        Err(Error::OutOfTime) => Ending::OutOfTime,
        ending => ending?,
    };
    Ok(())
}

struct Search<'a, 'scope, 'env, B: Backend, L> {
    backend: &'env B,
    pool: RunnerPool<'scope, 'env, B>,
    listener: &'a mut L,
    report: &'a mut Report,
    began: Instant,
    /// The options' time limit, and their overtime once that has been granted.
    time_limit: Duration,
    visited: B::Visited,
    /// Ordered by rank, and then by the order of discovery.
    frontier: BTreeMap<(Rank, u64), B::Node>,
    estimator: Estimator,
    /// How many schedules have been tried for each finding that is not confirmed.
    tries: BTreeMap<Finding, u32>,
    /// The findings in `tries` that are accounted for: a fresh run confirmed them, possibly with the blame
    /// moved to another step by shrinking. They are not reported as unconfirmed.
    explained: BTreeSet<Finding>,
    /// Breaks that `defer_rare` holds back, each with the count of expanded nodes at which it is released.
    deferred: Vec<(u64, Path, Finding)>,
    /// Some schedule could not be played or judged, so no greater depth can count as covered.
    has_unjudged_schedule: bool,
    /// How many schedules had been played when the first finding that counts came.
    schedules_at_finding: Option<u64>,
}

impl<B: Backend, L: Listener> Search<'_, '_, '_, B, L> {
    fn run(&mut self) -> Result<Ending> {
        self.baseline()?;
        if self.report.failed_baseline.is_some() {
            return Ok(Ending::FirstFinding);
        }

        self.backend
            .roots()
            .into_iter()
            .for_each(|root| self.visit(root));
        let ending = self.cover()?;
        let deferred = self
            .deferred
            .drain(..)
            .map(|(_, path, finding)| (path, finding))
            .collect();
        self.confirm(deferred)?;
        if !B::HAS_WALKS || !matches!(ending, Ending::OutOfTime | Ending::OutOfRoom) {
            return Ok(ending);
        }

        self.frontier.clear();
        while Instant::now() < self.deadline() {
            let first = self.report.random_schedules;
            let walks = (first..first + WALKS_PER_BATCH).map(Task::Walk).collect();
            self.report.random_schedules += self.run_batch(walks)? as u64;

            if self.should_stop() {
                return Ok(Ending::FirstFinding);
            }
        }
        Ok(ending)
    }

    fn deadline(&self) -> Instant {
        let options = self.backend.options();
        match self.has_counting_finding() {
            true => self.began + options.time_limit_after_finding,
            false => self.began + self.time_limit,
        }
    }

    fn out_of_time(&self) -> Ending {
        match self.deadline() < self.began + self.time_limit {
            true => Ending::EnoughFound,
            false => Ending::OutOfTime,
        }
    }

    fn baseline(&mut self) -> Result<()> {
        let Some(Outcome::Baseline(baseline)) =
            self.pool.run(vec![Task::Baseline], None, |_| true)?.pop()
        else {
            unreachable!("one baseline task was sent")
        };
        self.report.jobs = baseline.jobs;

        if let Some(failed) = &baseline.failed_baseline {
            let path = Path::default().then(baseline.script);
            let findings = failed.broken.iter().copied().map(Finding::unblamed);
            self.confirm(findings.map(|finding| (path.clone(), finding)).collect())?;
        }
        self.report.failed_baseline = baseline.failed_baseline;
        Ok(())
    }

    /// Expands the frontier until it is empty or a limit is met.
    fn cover(&mut self) -> Result<Ending> {
        // The last quarter of the time is kept for random walks, which go deeper than the frontier,
        // unless the search expects to finish.
        let last_quarter = self.began + self.backend.options().time_limit * 3 / 4;

        let mut expanded_before = 1;
        while let Some(depth) = self.next_depth() {
            let now = Instant::now();
            let is_end_near = matches!(self.report.work_left, Some(WorkLeft::About(left)) if now + left < self.deadline());
            if B::HAS_WALKS && now >= last_quarter && !is_end_near {
                return Ok(Ending::OutOfTime);
            }
            if now >= last_quarter {
                self.time_limit = self.time_limit.max(
                    self.backend
                        .options()
                        .time_allowed(now - self.began, self.report.work_left),
                );
            }
            if self.frontier.len() > MAX_FRONTIER {
                return Ok(Ending::OutOfRoom);
            }

            let level = self.lowest_level();
            let batch = self.next_batch();
            let asked = batch.len();
            if self.run_batch(batch)? < asked {
                return Ok(self.out_of_time());
            }
            self.note_progress(depth);

            if self.should_stop() {
                return Ok(Ending::FirstFinding);
            }
            if self.has_looked_enough_for_more() && self.next_depth().is_some() {
                return Ok(Ending::EnoughFound);
            }

            if let Some(level) = level.filter(|level| self.lowest_level() > Some(*level)) {
                let expanded = self.report.states - self.frontier.len() as u64;
                let expected =
                    expanded * expanded / std::mem::replace(&mut expanded_before, expanded);
                tracing::debug!("weight {level} is covered, in {expanded} states");
                // Ending early serves only to give a pass in good time. After a finding that counts, the
                // shorter time limit ends the search instead.
                if self.backend.is_enough(level, expanded, expected) && !self.has_counting_finding()
                {
                    (self.report.last_level, self.report.states) = (Some(level), expanded);
                    break;
                }
            }
        }
        Ok(Ending::Covered)
    }

    /// Whether a finding that counts has been followed by as many schedules as the options allow.
    fn has_looked_enough_for_more(&mut self) -> bool {
        let schedules = self.report.tally.schedules;
        let more = self.backend.options().schedules_after_finding;

        self.has_counting_finding()
            && more.is_some_and(|more| {
                schedules >= *self.schedules_at_finding.get_or_insert(schedules) + more
            })
    }

    fn lowest_level(&self) -> Option<u32> {
        self.frontier.keys().next().map(|(rank, _)| rank.level)
    }

    fn fewest_deviations(&self) -> Option<u32> {
        let next_rank = |rank: &Rank| {
            self.frontier
                .range((*rank, u64::MAX)..)
                .next()
                .map(|((rank, _), _)| *rank)
        };
        let first = self.frontier.keys().next().map(|(rank, _)| *rank);
        std::iter::successors(first, next_rank)
            .map(|rank| rank.deviations)
            .min()
    }

    /// Updates the covered depth and the estimate, after a batch whose nodes had at least `depth`
    /// deviations.
    fn note_progress(&mut self, depth: u32) {
        let covered = self
            .fewest_deviations()
            .map_or(Some(depth), |next| next.checked_sub(1));
        let report = &mut *self.report;
        self.has_unjudged_schedule |= report.tally.unrepeated + report.tally.abandoned > 0;
        if !self.has_unjudged_schedule {
            report.covered_depth = report.covered_depth.max(covered);
        }

        let expanded = report.states - report.frontier as u64;
        self.estimator.note(Instant::now(), expanded, report.states);
        report.work_left = self.estimator.work_left();
    }

    fn next_batch(&mut self) -> Vec<Task<B::Node>> {
        // A batch holds nodes of one rank only. Otherwise a short schedule with many faults could
        // be reported before a simpler one.
        let lowest_rank = self.frontier.keys().next().map(|(rank, _)| *rank);

        // Without pruning only depth-first order keeps the frontier small.
        let next = || match self.backend.options().prunes || !B::HAS_WALKS {
            true => self
                .frontier
                .first_entry()
                .filter(|entry| Some(entry.key().0) == lowest_rank)
                .map(|entry| entry.remove_entry()),
            false => self.frontier.pop_last(),
        };

        let nodes = std::iter::from_fn(next).take(B::BATCH_SIZE);
        nodes.map(|(_, node)| Task::Expand(node)).collect()
    }

    fn should_stop(&self) -> bool {
        self.listener.is_cancelled()
            || self.backend.options().first_only && self.has_counting_finding()
    }

    fn has_counting_finding(&self) -> bool {
        self.report
            .findings
            .iter()
            .any(|finding| !self.is_allowed(finding))
    }

    fn is_allowed(&self, finding: &Finding) -> bool {
        let design = &self.backend.scenario().design;
        finding.is_allowed(&design.allows, &design.waivers)
    }

    /// Whether confirming it would change what is said of its guarantee.
    fn would_change_verdict(&self, finding: &Finding) -> bool {
        !self.report.findings.iter().any(|known| {
            known.guarantee == finding.guarantee
                && (self.is_allowed(finding) || !self.is_allowed(known))
        })
    }

    /// Whether this finding, or one that stands for it, has been reported already.
    ///
    /// Some guarantees, such as `progress`, break long after their cause, and different schedules then
    /// blame different steps of the same operation. Only the first of those is reported, since it comes
    /// from the simplest schedule. This never changes the verdict, because the known finding counts and has
    /// the same guarantee.
    fn is_known(&self, finding: &Finding) -> bool {
        let op = |finding: &Finding| finding.step.as_ref().map(|step| step.op);
        let stands_for_it = |known: &Finding| {
            known.guarantee == finding.guarantee
                && finding.guarantee.shows_later()
                && !self.is_allowed(known)
                && (op(known) == op(finding) || finding.step.is_none())
        };
        self.report.findings.contains(finding) || self.report.findings.iter().any(stands_for_it)
    }

    fn is_worth_confirming(&self, finding: &Finding) -> bool {
        let tries = self.tries.get(finding).copied().unwrap_or(0);
        let is_settled = self.explained.contains(finding) && tries >= MAX_TRIES_IF_EXPLAINED;

        !self.is_known(finding)
            && (tries < MAX_CONFIRM_TRIES || self.would_change_verdict(finding) && !is_settled)
    }

    /// Runs the tasks and merges their outcomes. Returns how many were done before the deadline.
    fn run_batch(&mut self, tasks: Vec<Task<B::Node>>) -> Result<usize> {
        let (deadline, waiting) = (self.deadline(), self.frontier.len() + tasks.len());
        let outcomes = self.pool.run(tasks, Some(deadline), |done| {
            self.report.frontier = waiting - done;
            self.listener.progress(self.report);
            !self.listener.is_cancelled()
        })?;
        let done = outcomes.len();

        let mut breaks = Vec::new();
        for outcome in outcomes {
            if let Outcome::Expansion(expansion) = outcome {
                self.add_to_table(&expansion);
                self.report.tally.add(expansion.tally);
                breaks.extend(expansion.breaks);
                expansion
                    .children
                    .into_iter()
                    .for_each(|child| self.visit(child));
            }
        }

        let breaks = self.defer_rare(breaks);
        self.confirm(breaks)?;
        self.report.frontier = self.frontier.len();
        self.listener.progress(self.report);
        Ok(done)
    }

    fn add_to_table(&mut self, expansion: &Expansion<B::Node>) {
        if !self.listener.shows_table() {
            return;
        }
        let counted = expansion
            .breaks
            .iter()
            .filter(|(_, finding)| !self.is_allowed(finding));
        let breaks: Vec<_> = counted
            .map(|(path, finding)| (path, Some(finding)))
            .collect();
        for (path, finding) in expansion
            .played
            .iter()
            .map(|path| (path, None))
            .chain(breaks)
        {
            self.report
                .table
                .add(self.backend.scenario(), path, finding, |id| {
                    self.backend.statement(id)
                });
        }
    }

    /// Holds back breaks that need a rare fault, and returns those that are to be confirmed now.
    ///
    /// A lost reply or a crash is one deviation, while a stall past the lease may be two, so the rare fault
    /// is found first. But the stall is likelier in production and easier to follow, so it gets a chance to
    /// show the same finding. A few schedules are kept for each finding, and they are tried later if it is
    /// still unknown.
    fn defer_rare(&mut self, mut breaks: Vec<(Path, Finding)>) -> Vec<(Path, Finding)> {
        let expanded = self.report.states - self.frontier.len() as u64;
        let may_be_plainer = self.fewest_deviations().is_some_and(|depth| depth <= 2);

        for (path, finding) in
            breaks.extract_if(.., |(path, _)| may_be_plainer && path.has_rare_fault())
        {
            let waiting = self.deferred.iter().filter(|(.., known)| *known == finding);
            if waiting.count() < MAX_CONFIRM_TRIES as usize {
                self.deferred
                    .push((expanded + B::NODES_TO_DEFER, path, finding));
            }
        }
        let due = self
            .deferred
            .extract_if(.., |(until, ..)| !may_be_plainer || *until <= expanded);
        breaks.extend(due.map(|(_, path, finding)| (path, finding)));
        breaks
    }

    fn visit(&mut self, mut node: B::Node) {
        let tally = &mut self.report.tally;
        if let Some(rank) = self.backend.admit(&mut self.visited, &mut node, tally) {
            self.add_to_frontier(rank, node);
        }
    }

    fn add_to_frontier(&mut self, rank: Rank, node: B::Node) {
        self.report.states += 1;
        self.frontier.insert((rank, self.report.states), node);
    }

    /// The fewest deviations of any node that is still to be expanded, if there is one.
    fn next_depth(&mut self) -> Option<u32> {
        if self.frontier.is_empty() {
            for (rank, node) in self.backend.reserve(&mut self.visited) {
                self.add_to_frontier(rank, node);
            }
        }
        self.fewest_deviations()
    }

    /// Confirms breaks by fresh runs. For each finding it tries the first schedule, and the next only if
    /// that fails.
    fn confirm(&mut self, mut breaks: Vec<(Path, Finding)>) -> Result<()> {
        loop {
            breaks.retain(|(_, finding)| self.is_worth_confirming(finding));
            if breaks.is_empty() || self.should_stop() {
                return Ok(());
            }

            // Of two findings with one cause, only the first is explained in full. So put first the one
            // that users would notice, such as a double effect before the stale write that caused it.
            breaks.sort_by_key(|(_, finding)| finding.guarantee.is_only_a_precaution());

            let mut tried = BTreeSet::new();
            let firsts = breaks.extract_if(.., |(_, finding)| tried.insert(finding.clone()));
            let (sought, tasks): (Vec<_>, Vec<_>) = firsts
                .map(|(path, finding)| (finding.clone(), Task::Confirm(path, finding)))
                .unzip();

            for finding in &sought {
                *self.tries.entry(finding.clone()).or_default() += 1;
            }
            let outcomes = self.pool.run(tasks, None, |_| true);
            let outcomes = outcomes.inspect_err(|_| self.note_unconfirmed())?;

            for (sought, outcome) in sought.into_iter().zip(outcomes) {
                let Outcome::Confirmation(Some(found)) = outcome else {
                    continue;
                };
                self.explained.extend(found.is_as_sought.then_some(sought));

                if !self.is_known(&found.finding) {
                    self.report.findings.insert(found.finding.clone());
                    self.report.broken.insert(found.finding.guarantee);
                    self.listener.found(*found)?;
                }
            }

            self.note_unconfirmed();

            if Instant::now() >= self.began + self.time_limit {
                return Ok(());
            }
        }
    }

    fn note_unconfirmed(&mut self) {
        let is_open = |finding: &&Finding| {
            self.would_change_verdict(finding) && !self.explained.contains(finding)
        };
        let open = self.tries.keys().filter(is_open);
        self.report.unconfirmed = open.map(|finding| finding.guarantee).collect();
    }
}
