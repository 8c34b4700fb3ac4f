//! What the search needs of a way to run schedules.

use super::cell::StatementId;
use super::tried::Statement;
use std::time::Instant;

use super::baseline::Baseline;
use super::counterexample::Counterexample;
use super::options::Options;
use super::path::Path;
use super::report::Report;
use super::tally::Tally;
use crate::check::Finding;
use crate::format::scenario::Scenario;
use crate::postgres::Target;
use crate::util::error::Result;

/// It is shared by all the threads of a search.
pub trait Backend: Sync {
    /// A piece of work: for SQL a state whose choices are to be tried, and for programs a whole schedule.
    type Node: Send + Sync;
    /// One thread's server, and what runs on it.
    type Runner;
    /// What is remembered of the nodes so far.
    type Visited: Default;

    /// The number of nodes expanded together. It is the same on every machine, so that the result
    /// does not depend on the number of cores.
    const BATCH_SIZE: usize;
    /// For how many nodes a break that needs a rare fault waits for a plainer schedule.
    const NODES_TO_DEFER: u64;
    /// Whether it can do a [`Task::Walk`].
    const HAS_WALKS: bool;

    /// The design and the settings that every schedule runs under.
    fn scenario(&self) -> &Scenario;

    fn options(&self) -> &Options;

    async fn start(&self, target: &Target) -> Result<Self::Runner>;

    async fn perform(
        &self,
        runner: Self::Runner,
        task: &Task<Self::Node>,
        deadline: Option<Instant>,
    ) -> Result<(Self::Runner, Outcome<Self::Node>)>;

    /// The nodes with which the search begins, once the baseline is known.
    fn roots(&self) -> Vec<Self::Node>;

    /// Returns `None` if an earlier node covers this one.
    fn admit(
        &self,
        visited: &mut Self::Visited,
        node: &mut Self::Node,
        tally: &mut Tally,
    ) -> Option<Rank>;

    /// The nodes to go on with once the frontier is empty. [`Self::admit`] may have kept them back.
    fn reserve(&self, _visited: &mut Self::Visited) -> Vec<(Rank, Self::Node)> {
        Vec::new()
    }

    /// Whether the bound ends with this level, given how many nodes the next is expected to bring the total to.
    fn is_enough(&self, _level: u32, _expanded: u64, _expected: u64) -> bool {
        false
    }

    fn statement(&self, id: StatementId) -> Statement;

    /// Adds to the report what only this back end knows.
    fn describe(&self, report: &mut Report);
}

/// Nodes are expanded in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// All nodes of one level are expanded before any of the next.
    pub level: u32,
    pub tiebreak: u32,
    pub deviations: u32,
}

pub enum Task<Node> {
    Baseline,
    Expand(Node),
    /// The seeded random schedule of this number.
    Walk(u64),
    Confirm(Path, Finding),
}

pub enum Outcome<Node> {
    Baseline(Baseline),
    Expansion(Expansion<Node>),
    /// `None` if a fresh run did not break the guarantee.
    Confirmation(Option<Box<Counterexample>>),
    /// The deadline came first.
    CutShort,
}

pub struct Expansion<Node> {
    pub children: Vec<Node>,
    /// Each finding that it showed, with the path that leads there.
    pub breaks: Vec<(Path, Finding)>,
    /// The schedules that it has tried.
    pub played: Vec<Path>,
    pub tally: Tally,
}
