//! A parsed design, and the simple facts that can be learned from it without a database.
//!
//! A design is one of three kinds. It can be a whole queue, whose `claim` and `complete` are run by
//! simulated workers (`has_queue`). It can describe only the tables of a queue whose workers are real
//! programs (`is_for_programs`). Or it can consist of tasks and rules alone, with no workers.
//!
//! The checks that are built on `mentions` are plain substring searches, which match inside comments
//! and strings too. They may answer yes wrongly, so use them only where a wrong yes is harmless.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::lex;
use super::section::{Rule, Section};
use super::start_time::StartTime;
use super::step::Step;
use crate::model::{FaultKinds, Guarantee, Guarantees, Millis, Op, Route, Waiver};
use crate::util::error::{Error, Result};

/// The statements of one section, shared with the operations that are running them.
pub type Steps = Arc<Vec<Step>>;

/// Which parts of the schema some SQL can reach. `reach.rs` computes it.
#[derive(Debug, Clone, Default)]
pub struct Reach {
    /// The sorted names of the tables, views, routines and sequences that are defined but never
    /// reached.
    pub unreached: Vec<String>,
    /// Every word of the SQL that can run. Empty means unknown: the SQL could reach anything.
    pub words: Vec<String>,
}

/// A design with all that it inherits and includes.
#[derive(Debug, Clone, Default)]
pub struct Design {
    /// Set for runs with `--worker`. This does not come from the file.
    pub(super) has_real_workers: bool,
    /// The name of a built-in, or the file name without its folder and extension.
    pub name: String,
    pub path: Option<PathBuf>,
    pub title: String,
    /// The guarantees that may break in any step. `waivers` allow that in one operation or step.
    pub allows: Guarantees,
    pub waivers: Vec<Waiver>,
    /// The guarantees of `Guarantee::ON_REQUEST` that the design asks to be judged by.
    pub promises: Guarantees,
    /// The kinds of fault that the author rules out, and that a search therefore does not try.
    pub without: FaultKinds,
    /// The length of a lease, if the SQL fixes it instead of using `:lease`.
    pub lease: Option<Millis>,
    pub starts: Option<StartTime>,
    /// The only requests that count for `single_delivery`, if the design names them.
    pub deliveries: Option<Vec<Route>>,
    /// The header, or the field of the body, that holds a request's idempotency key.
    pub idempotency_key: Option<String>,
    pub(super) sections: BTreeMap<Section, Steps>,
    pub(super) copies: BTreeMap<Op, u8>,
    /// Set by `for_search`: the design as it was written, and what its SQL reaches.
    pub(super) analysed: Option<Arc<(Self, Reach)>>,
}

impl Design {
    pub fn steps(&self, section: impl Into<Section>) -> &[Step] {
        self.sections
            .get(&section.into())
            .map_or(&[], |steps| steps)
    }

    pub fn shared_steps(&self, op: Op) -> Steps {
        self.sections.get(&op.into()).cloned().unwrap_or_default()
    }

    pub fn has(&self, op: Op) -> bool {
        !self.steps(op).is_empty()
    }

    /// The operations that it has steps for.
    pub fn operations(&self) -> impl Iterator<Item = Op> {
        self.sections
            .iter()
            .filter_map(|(section, steps)| match section {
                Section::Op(op) if !steps.is_empty() => Some(*op),
                _ => None,
            })
    }

    /// The sections that are not empty, in the order in which `flatten` writes them.
    pub fn sections(&self) -> impl Iterator<Item = Section> + Clone {
        self.sections
            .iter()
            .filter(|(_, steps)| !steps.is_empty())
            .map(|(section, _)| *section)
    }

    /// Whether a transaction is open after the first `steps` steps of `op` have succeeded.
    pub fn is_in_transaction_after(&self, op: Op, steps: usize) -> bool {
        // A claim may leave its transaction open for the operation that ends the job.
        let claim = match op {
            Op::Complete | Op::Fail => self.steps(Op::Claim),
            _ => &[],
        };
        let done = claim.iter().chain(self.steps(op).iter().take(steps));

        done.fold(false, |open, step| step.leaves_transaction_open(open))
    }

    /// Whether it has workers that claim jobs. If not, it is tasks and rules alone.
    pub fn has_queue(&self) -> bool {
        self.has(Op::Claim)
    }

    /// Whether the design only describes the tables of a queue whose workers are real programs.
    pub fn is_for_programs(&self) -> bool {
        let has_queries = [Section::Jobs, Section::Effects]
            .iter()
            .all(|section| !self.steps(*section).is_empty());

        let is_helpers = |op| matches!(op, Op::Enqueue | Op::Reap | Op::Task(_));

        has_queries && self.operations().all(is_helpers)
    }

    /// Whether its runs have workers, and so are judged by the standard guarantees.
    pub fn has_workers(&self) -> bool {
        self.has_queue() || self.has_real_workers
    }

    pub fn has_real_workers(&self) -> bool {
        self.has_real_workers
    }

    /// The same design, for runs with `--worker`.
    pub fn with_real_workers(&self) -> Result<Arc<Self>> {
        for section in [Section::Jobs, Section::Effects] {
            if self.steps(section).is_empty() {
                return Err(Error::input(format!(
                    "--worker needs a `-- name: {section}` section in the design, since the verdict is read from it"
                )));
            }
        }
        Ok(Arc::new(Self {
            has_real_workers: true,
            ..self.clone()
        }))
    }

    /// For a run without `--worker`: fails if the design has nothing to run without a real program.
    pub fn check_has_workers(&self) -> Result<()> {
        let has_judged_tasks = self.tasks().next().is_some() && !self.guarantees().is_empty();
        match self.steps(Section::Jobs).first().filter(|_| self.is_for_programs() && !has_judged_tasks) {
            Some(jobs) => Err(jobs.place.error("the design has no `-- name: claim` section; add it and `complete`, or name a real program with --worker CMD")),
            None => Ok(()),
        }
    }

    pub fn tasks(&self) -> impl Iterator<Item = Op> {
        self.operations().filter(|op| op.is_task())
    }

    /// How many actors may run a task, or the reaper's pass, at once.
    pub fn copies(&self, op: Op) -> u8 {
        self.copies.get(&op).copied().unwrap_or(1)
    }

    /// Whether a task must be told which job to act on: it uses `:job` before any of its steps could
    /// have returned a column of that name.
    pub fn needs_job(&self, op: Op) -> bool {
        let first_use = self
            .steps(op)
            .iter()
            .position(|step| step.uses_param("job"));
        let names_job = |step: &Step| {
            let code = lex::code(&step.text);
            code.windows(2)
                .any(|pair| !pair[0].is(":") && pair[1].names("job"))
        };

        first_use.is_some_and(|index| !self.steps(op)[..index].iter().any(names_job))
    }

    pub fn rules(&self) -> impl Iterator<Item = Rule> + Clone {
        self.sections().filter_map(|section| match section {
            Section::Rule(rule) => Some(rule),
            _ => None,
        })
    }

    /// The routes that have a `reply` section. Those with fewer `*` come first, so that the first match
    /// is the closest.
    pub fn replies(&self) -> Vec<Route> {
        let route = |section| match section {
            Section::Reply(route) => Some(route),
            _ => None,
        };
        let mut routes: Vec<_> = self.sections().filter_map(route).collect();
        routes.sort_by_key(|route| route.path().matches('*').count());
        routes
    }

    /// Whether `schema` and `setup` are both empty, which says that the programs create all the tables.
    /// A design that has no `schema` section gets the default schema, so it does not count.
    pub fn leaves_tables_to_programs(&self) -> bool {
        self.steps(Section::Schema).is_empty() && self.steps(Section::Setup).is_empty()
    }

    /// The guarantees that the design is judged by, in the order in which they are shown.
    pub fn guarantees(&self) -> Vec<Guarantee> {
        let standard = Guarantee::STANDARD
            .into_iter()
            .filter(|_| self.has_workers());
        standard
            .chain(self.promises.iter().copied())
            .chain(self.rules().map(Rule::guarantee))
            .collect()
    }

    /// The built-in guarantee, or the rule of its own, that a person means by `name`.
    pub fn guarantee(&self, name: &str) -> Result<Guarantee, String> {
        Guarantee::parse(
            name,
            Guarantee::built_in().chain(self.rules().map(Rule::guarantee)),
        )
    }

    /// Whether `connect` does more than `SET`.
    pub fn connect_may_write(&self) -> bool {
        !self
            .steps(Section::Connect)
            .iter()
            .all(|step| step.starts_with("set"))
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.sections.values().flat_map(|steps| steps.iter())
    }

    pub fn claim_limits_attempts(&self) -> bool {
        self.steps(Op::Claim)
            .iter()
            .any(|step| step.uses_param("max_attempts"))
    }

    pub fn uses_param(&self, name: &str) -> bool {
        self.all_steps().any(|step| step.uses_param(name))
    }

    /// Whether any statement contains one of these lower-case phrases. This is used only to turn
    /// optimisations off, so a false match costs time and changes no verdict.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        self.all_steps().any(|step| mentions(step, phrases))
    }

    /// Whether `op`, or a trigger, default or routine that it could run, may read the time at which its
    /// transaction began, as `now()` does.
    pub fn may_read_transaction_time(&self, op: Op) -> bool {
        const WORDS: &[&str] = &[
            "now",
            "transaction_timestamp",
            "current_time",
            "current_date",
            "localtime",
            "today",
            "tomorrow",
            "yesterday",
            "age(",
            "age (",
        ];

        // This timeout counts from the `BEGIN`, wherever it was set.
        if self.mentions(&["transaction_timeout"]) {
            return true;
        }

        // A claim's transaction may go on into the operations after it.
        let later = if op.is_claim() {
            &[Op::Complete, Op::Fail][..]
        } else {
            &[]
        };
        let sections = [Section::Schema, Section::Setup, op.into()]
            .into_iter()
            .chain(later.iter().map(|op| (*op).into()));
        sections
            .flat_map(|section| self.steps(section))
            .any(|step| mentions(step, WORDS))
    }

    /// Whether the SQL may depend on the clock.
    pub fn may_read_clock(&self) -> bool {
        const WORDS: &[&str] = &[
            "now",
            "time",
            "current_date",
            "today",
            "tomorrow",
            "yesterday",
            "age(",
            "age (",
            "uuidv7",
            "extension",
        ];
        self.mentions(WORDS)
    }

    pub fn takes_session_locks(&self) -> bool {
        self.mentions(&["advisory_lock"])
    }

    /// The index of the step of `op` that `label` names, by its label or by its number from 1. If no
    /// step is labelled `commit`, that word means the last step, which then commits by itself.
    pub fn find_step(&self, op: Op, label: &str) -> Option<usize> {
        let steps = self.steps(op);
        let named = steps
            .iter()
            .rposition(|step| step.label.eq_ignore_ascii_case(label));
        if named.is_some() {
            return named;
        }

        match label.parse::<usize>() {
            Ok(number) if (1..=steps.len()).contains(&number) => Some(number - 1),
            _ if label.eq_ignore_ascii_case("commit") => steps.len().checked_sub(1),
            _ => None,
        }
    }
}

/// Whether the step's text contains one of these lower-case phrases, ignoring case and spacing.
pub fn mentions(step: &Step, phrases: &[&str]) -> bool {
    let words = step
        .text
        .to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    phrases.iter().any(|phrase| words.contains(phrase))
}
