//! The search of SQL as a `Backend` of the main loop.
//!
//! `explore` starts with the cheapest way of getting back to a state, which is to restore a snapshot of the
//! rows and repeat the calls made since. If a repeated call gets a different answer, the SQL depends on
//! something that the snapshot lacks. The search then starts over with snapshots that keep the rows' order
//! on disk. If that fails too, it plays every schedule from its start and remembers no answers. SQL that
//! reads transaction ids is searched that way from the outset.

use crate::explore::cell::StatementId;
use crate::explore::tried::Statement;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::node::{Node, RemainingBudget};
use super::plan::Plan;
use super::runner::{RawExpansion, Runner};
use super::{baseline, shrink};
use crate::engine::script::Playable;
use crate::explore::backend::{Backend, Expansion, Outcome, Rank, Task};
use crate::explore::bound::MAX_TASKS;
use crate::explore::options::Options;
use crate::explore::report::{Listener, Report, Restoring};
use crate::explore::search::search;
use crate::explore::tally::Tally;
use crate::format::design::{self, Design, Mode, Step};
use crate::format::scenario::{Scenario, Settings};
use crate::postgres::{Host, Lab, Target};
use crate::util::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::signals;

/// If the user named no limit, every schedule up to this weight is tried (see `Used::weight`). The search
/// goes on to each further weight if it expects to stay within `MAX_STATES`, which take about a quarter of
/// a minute. This does leave schedules out, so the report gives the last weight covered.
const MIN_WEIGHT: u32 = 3;
const MAX_STATES: u64 = 25_000;
/// A search that judges a challenge ends one short of `MIN_WEIGHT` if it expects to need more calls to
/// PostgreSQL than this. They take about half a minute on two cores.
const MAX_AWAITED_CALLS: u64 = 60_000;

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
    let mut report = Report::default();
    let mut restoring = match design::reads_server_state(design) {
        true => Restoring::Replay,
        false => Restoring::Snapshot,
    };

    loop {
        let plan = Arc::new(Plan::new(design, options, restoring));
        match search(&plan, target, listener, began, &mut report) {
            // A repeated call got a different answer, so the SQL depends on something that the snapshots
            // lack. Start over with the next slower way of restoring. Confirmed findings stand, because
            // their fresh runs used no snapshot.
            Err(_) if plan.memo.has_diverged() && restoring != Restoring::Replay => {
                restoring = match restoring {
                    Restoring::Snapshot => Restoring::OrderedSnapshot,
                    _ => Restoring::Replay,
                };
                report = Report {
                    findings: report.findings,
                    ..Report::default()
                };
            }
            outcome => return outcome.map(|()| report),
        }
    }
}

/// What `--setup` installs in the database, as SQL read back from the catalog. Empty without `--setup`.
pub fn installed(design: &Arc<Design>, target: &Target) -> Result<Vec<Step>> {
    if target.programs.setup.is_none() {
        return Ok(Vec::new());
    }
    let scenario = Scenario::new(
        &design.name,
        design.clone(),
        Settings::default(),
        Vec::new(),
    );
    signals::block_on(signals::or_interrupted(async {
        let host = Rc::new(Host::start(target, Mode::Simulated).await?);
        Lab::install(host, &scenario).await?.installed().await
    }))
}

impl Backend for Arc<Plan> {
    type Node = Node;
    type Runner = Runner;
    /// For each state, the remaining budgets of those visits that no other visit covers.
    type Visited = HashMap<Digest, Vec<RemainingBudget>>;

    const BATCH_SIZE: usize = 256;
    const NODES_TO_DEFER: u64 = 4000;
    const HAS_WALKS: bool = true;

    fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    fn statement(&self, id: StatementId) -> Statement {
        let StatementId::Step(op, index) = id else {
            unreachable!("a design's statements are its steps")
        };
        let design = &self.scenario.design;
        let step = &design.steps(op)[index.min(design.steps(op).len() - 1)];
        Statement {
            text: format!("{op}: {}", step.summary()),
            source: Some(step.place.clone()),
            order: (
                design
                    .operations()
                    .position(|other| other == op)
                    .unwrap_or(0),
                index,
            ),
        }
    }

    fn options(&self) -> &Options {
        &self.options
    }

    async fn start(&self, target: &Target) -> Result<Runner> {
        let host = Rc::new(Host::start(target, Mode::Simulated).await?);
        let lab = Lab::install(host, &self.scenario).await?;
        Runner::start(self.clone(), lab).await
    }

    async fn perform(
        &self,
        mut runner: Runner,
        task: &Task<Node>,
        _: Option<Instant>,
    ) -> Result<(Runner, Outcome<Node>)> {
        let (lab, outcome) = match task {
            Task::Expand(node) => {
                let found = runner.expand(node).await?;
                return identify(runner, found).await;
            }
            Task::Walk(number) => {
                let found = runner.walk(*number).await?;
                return identify(runner, found).await;
            }
            Task::Baseline => {
                let (lab, baseline) = baseline::baseline(runner).await?;
                (lab, Outcome::Baseline(baseline))
            }
            Task::Confirm(path, finding) => {
                let (lab, found) = shrink::confirm(runner, path.commands(), finding).await?;
                (lab, Outcome::Confirmation(found.map(Box::new)))
            }
        };

        // A fresh run needs the whole server, so those tasks end with a new runner.
        Ok((Runner::start(self.clone(), lab).await?, outcome))
    }

    fn roots(&self) -> Vec<Node> {
        vec![Node::default()]
    }

    /// State caching: the node is dropped if its state was already reached with at least as much
    /// budget left, because every continuation is then explored from that earlier visit.
    fn admit(
        &self,
        visited: &mut Self::Visited,
        node: &mut Node,
        tally: &mut Tally,
    ) -> Option<Rank> {
        if self.options.prunes {
            let earlier = visited.entry(node.fingerprint).or_default();
            let remaining_budget = node.remaining_budget(&self.bound);
            if earlier.iter().any(|known| known.covers(&remaining_budget)) {
                tally.count_schedule(node.has_waited);
                return None;
            }

            node.is_revisit = !earlier.is_empty();
            earlier.retain(|known| !remaining_budget.covers(known));
            earlier.push(remaining_budget);
        }

        Some(Rank {
            level: node.weight(),
            tiebreak: node.used.total(),
            deviations: node.used.deviations() + node.interruptions,
        })
    }

    fn is_enough(&self, level: u32, expanded: u64, expected: u64) -> bool {
        let is_too_large = match level {
            MIN_WEIGHT.. => expected > MAX_STATES,
            _ => {
                self.bound.is_for_challenge
                    && level + 1 == MIN_WEIGHT
                    && self.memo.asked() * expected / expanded > MAX_AWAITED_CALLS
            }
        };
        self.bound.has_weight_limit && self.options.prunes && is_too_large
    }

    fn describe(&self, report: &mut Report) {
        report.restoring = self.restoring;
        report.horizons.clone_from(&self.horizons);
        report.reclaim = self.reclaim.get().copied().unwrap_or_default();
        report.calls = self.memo.asked();
    }
}

/// Turns each break into findings. Blame needs the events of the whole run, so the break's path is
/// replayed.
async fn identify(mut runner: Runner, found: RawExpansion) -> Result<(Runner, Outcome<Node>)> {
    let mut breaks = Vec::new();
    for unconfirmed in found.breaks {
        runner.rewind();
        runner
            .sim
            .run_quietly(&unconfirmed.path().commands())
            .await?;
        breaks.extend(unconfirmed.identify(runner.sim.take_events()));
    }

    let expansion = Expansion {
        played: found
            .children
            .iter()
            .map(|child| child.path.clone())
            .collect(),
        children: found.children,
        breaks,
        tally: found.tally,
    };
    Ok((runner, Outcome::Expansion(expansion.into())))
}
