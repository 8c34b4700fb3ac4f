//! The interface between the main loop and the two ways of running schedules, `sql` and `programs`.
//!
//! The loop first has a `Task::Baseline` performed, and then asks for the `roots`. Every node, root or
//! child, passes through `admit`, which drops it or gives it a place in the *frontier*: the queue of nodes
//! still to be expanded. Expanding a node returns its children and the breaks that it showed.
//!
//! `start` and `perform` run on the pool's threads. The other methods run on the main loop's thread, in an
//! order that does not depend on which thread finished first.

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

/// A way to run schedules. One value is shared by all the threads of a search.
pub trait Backend: Sync {
    /// A piece of work: for SQL a state whose choices are to be tried, and for programs a whole schedule.
    type Node: Send + Sync;
    /// One thread's server, and what runs on it.
    type Runner;
    /// What `admit` remembers of earlier nodes, in order to recognise a repeat.
    type Visited: Default;

    /// The number of nodes expanded together. It is the same on every machine, so that the result
    /// does not depend on the number of cores.
    const BATCH_SIZE: usize;
    /// A break that needs a rare fault is held back while this many more nodes are expanded, in case a
    /// simpler schedule shows the same finding.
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

    /// Gives the node its place in the frontier. Returns `None` if an earlier node makes it redundant, or
    /// if it is kept back for `reserve`.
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

    /// Whether the search should end now that `level` is covered. `expanded` nodes have been expanded so
    /// far, and the next level is expected to raise that total to `expected`.
    fn is_enough(&self, _level: u32, _expanded: u64, _expected: u64) -> bool {
        false
    }

    /// Describes a statement for its row in the table of what was tried.
    fn statement(&self, id: StatementId) -> Statement;

    /// Adds to the report what only this back end knows.
    fn describe(&self, report: &mut Report);
}

/// A node's place in the frontier. The lowest rank goes first, comparing the fields in order.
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
    Expansion(Box<Expansion<Node>>),
    /// `None` if a fresh run did not break the guarantee.
    Confirmation(Option<Box<Counterexample>>),
    /// The deadline came first.
    CutShort,
}

pub struct Expansion<Node> {
    pub children: Vec<Node>,
    /// Each finding that the expansion showed, with the path that leads there. None is confirmed yet.
    pub breaks: Vec<(Path, Finding)>,
    /// The schedules that were played, for the table of what was tried.
    pub played: Vec<Path>,
    pub tally: Tally,
}
