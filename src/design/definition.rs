//! A design, and what can be told of it without a database.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::section::Section;
use super::start_time::StartTime;
use super::step::Step;
use crate::model::{Guarantees, Millis, Op};

/// The statements of one section, shared with the operations that are running them.
pub type Steps = Arc<Vec<Step>>;

/// A design with all that it inherits and includes.
#[derive(Debug, Clone, Default)]
pub struct Design {
    /// A built-in's name, or a file's without its folder and ending.
    pub name: String,
    pub path: Option<PathBuf>,
    pub title: String,
    pub allows: Guarantees,
    pub lease: Option<Millis>,
    pub starts: Option<StartTime>,
    pub(super) sections: BTreeMap<Section, Steps>,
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

    /// Whether `connect` does more than `SET`.
    pub fn connect_may_write(&self) -> bool {
        let is_set = |step: &Step| {
            super::lex::code(&step.text)
                .first()
                .is_some_and(|word| word.is("set"))
        };
        !self.steps(Section::Connect).iter().all(is_set)
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.sections.values().flat_map(|steps| steps.iter())
    }

    pub fn uses_param(&self, name: &str) -> bool {
        self.all_steps()
            .any(|step| step.params.iter().any(|param| param == name))
    }

    /// Whether any statement contains one of these lower-case phrases. This only ever turns a
    /// shortcut off; no verdict depends on it.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        self.all_steps().any(|step| mentions(step, phrases))
    }

    /// Whether `op`, or anything in the schema that it could set off, reads the time of its `BEGIN`.
    pub fn may_read_transaction_time(&self, op: Op) -> bool {
        const WORDS: &[&str] = &[
            "now",
            "transaction_timestamp",
            "current_time",
            "current_date",
            "localtime",
        ];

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

    pub fn takes_session_locks(&self) -> bool {
        self.mentions(&["advisory_lock"])
    }

    /// The step of `op` that `label` names. `commit` stands in for the last one where there is no `COMMIT`.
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

pub fn mentions(step: &Step, phrases: &[&str]) -> bool {
    let words = step
        .text
        .to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    phrases.iter().any(|phrase| words.contains(phrase))
}
