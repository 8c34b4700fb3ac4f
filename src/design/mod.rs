//! Design files: the SQL of one queue, in named sections.

mod confine;
mod lex;
mod parse;
mod redirect;
mod split;
mod step;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use confine::Confinement;
pub use parse::statements;
pub use redirect::TIMEOUTS;
pub use step::{Guard, Mode, Step, StepKind};

use crate::error::Result;
use crate::model::{Guarantees, Millis, Op};
use crate::source::Source;
use crate::{builtin, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Schema,
    Setup,
    Connect,
    Op(Op),
    Jobs,
    Effects,
}

impl Section {
    pub const ALL: [Self; 12] = [
        Self::Schema,
        Self::Setup,
        Self::Connect,
        Self::Op(Op::Enqueue),
        Self::Op(Op::Claim),
        Self::Op(Op::ClaimById),
        Self::Op(Op::Renew),
        Self::Op(Op::Complete),
        Self::Op(Op::Fail),
        Self::Op(Op::Reap),
        Self::Jobs,
        Self::Effects,
    ];
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Schema => "schema",
            Self::Setup => "setup",
            Self::Connect => "connect",
            Self::Op(op) => op.as_ref(),
            Self::Jobs => "jobs",
            Self::Effects => "effects",
        })
    }
}

impl From<Op> for Section {
    fn from(op: Op) -> Self {
        Self::Op(op)
    }
}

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
    sections: BTreeMap<Section, Steps>,
}

impl Design {
    /// A built-in, or a path from the current folder.
    pub fn open(name: &str) -> Result<Arc<Self>> {
        Self::parse(&builtin::DESIGNS.open(name, Some(Path::new("")))?)
    }

    pub fn parse(source: &Arc<Source>) -> Result<Arc<Self>> {
        parse::parse(source).map(Arc::new)
    }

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

    /// Whether an operation can leave something on its connection that outlasts the transaction.
    pub fn keeps_session_state(&self) -> bool {
        let mut steps = self
            .sections
            .iter()
            .filter(|(section, _)| matches!(section, Section::Op(_)))
            .flat_map(|(_, steps)| steps.iter());
        self.mentions(&["temp table", "temporary table"])
            || steps.any(|step| match &lex::code(&step.text)[..] {
                [set, scope, ..] if set.is("set") => {
                    !scope.is_any(&["local", "transaction", "constraints"])
                }
                code => {
                    code.iter().any(|word| word.is("set_config"))
                        && code.iter().any(|word| word.is("false"))
                }
            })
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
        let numbered = || {
            label
                .parse::<usize>()
                .ok()?
                .checked_sub(1)
                .filter(|index| *index < steps.len())
        };
        named.or_else(numbered).or_else(|| {
            steps
                .len()
                .checked_sub(1)
                .filter(|_| label.eq_ignore_ascii_case("commit"))
        })
    }

    /// One section as a file would hold it.
    pub fn section_text(&self, section: Section) -> String {
        let mut out = String::new();
        for step in self.steps(section) {
            let is_default = step.label.parse::<u32>().is_ok()
                || Step::plain(&step.text, step.place.clone()).label == step.label;
            if !is_default {
                _ = writeln!(out, "-- step: {}", step.label);
            }
            _ = match &step.guard {
                Guard::ReturnsRow => Ok(()),
                Guard::Optional => writeln!(out, "-- optional"),
                Guard::ChangesRow => writeln!(out, "-- guard"),
                Guard::Column(column) => writeln!(out, "-- guard: {column}"),
            };
            _ = writeln!(out, "{};", parse::without_annotations(&step.text));
        }
        out
    }

    /// Changes when the design does. FNV-1a, because it must be the same in every build.
    pub fn digest(&self) -> String {
        let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        format!(
            "{:016x}",
            self.flatten().bytes().fold(0xcbf2_9ce4_8422_2325, mix)
        )
    }

    /// The whole design as one file that needs no other.
    pub fn flatten(&self) -> String {
        let mut out = format!("-- title: {}\n", self.title);
        if !self.allows.is_empty() {
            _ = writeln!(out, "-- allows: {}", text::list(&self.allows));
        }
        if let Some(lease) = self.lease {
            _ = writeln!(out, "-- lease: {lease}");
        }
        for section in self.sections.keys() {
            _ = write!(out, "\n-- name: {section}\n{}", self.section_text(*section));
        }
        out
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
