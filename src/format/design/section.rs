//! The named parts of a design file, each of which starts with a line such as `-- name: claim`.
//!
//! Some sections prepare the database, some are operations that actors run, and some are queries from
//! which the lab judges a run. A section must print as a name that parses back. The order of the
//! variants is the order in which a design is written out, so changing it changes `Design::digest`.

use std::fmt;
use std::str::FromStr;

use crate::model::{ActorName, Guarantee, Name, Op, Route};
use crate::util::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Creates the tables and routines.
    Schema,
    /// Runs once after the schema.
    Setup,
    /// Runs on each new connection of an actor.
    Connect,
    Op(Op),
    /// The query that lists each job and its state.
    Jobs,
    /// The query that returns a row for each effect of a job, such as a payment.
    Effects,
    Rule(Rule),
    /// What the outside service answers on this route.
    Reply(Route),
}

/// A guarantee that the design defines itself: a query that returns a row for each violation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rule {
    pub kind: RuleKind,
    pub name: Name,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum RuleKind {
    /// Judged after every commit.
    Invariant,
    /// Judged once, at the end of the run, when the queue has had time to finish its jobs.
    Finally,
}

impl Rule {
    /// Whether it is judged only once the queue has drained.
    pub fn is_final(self) -> bool {
        self.kind != RuleKind::Invariant
    }

    pub fn guarantee(self) -> Guarantee {
        Guarantee::Rule(self.name)
    }
}

impl Section {
    /// The sections whose names are fixed, unlike those of tasks and rules.
    fn fixed() -> impl Iterator<Item = Self> {
        let before = [Self::Schema, Self::Setup, Self::Connect];
        before
            .into_iter()
            .chain(Op::BUILT_IN.map(Self::Op))
            .chain([Self::Jobs, Self::Effects])
    }
}

impl FromStr for Section {
    type Err = String;

    fn from_str(words: &str) -> Result<Self, String> {
        let (first, rest) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
        let (kind, name) = (first.to_lowercase(), rest.trim());

        match kind.as_str() {
            "task" | "invariant" | "finally" if name.is_empty() => {
                Err(format!("give it a name, as in `-- name: {kind} my_name`"))
            }
            "task" => task(name),
            "reply" => name.parse().map(Self::Reply),
            "invariant" => rule(RuleKind::Invariant, name),
            "finally" => rule(RuleKind::Finally, name),
            _ => {
                let plain = words.to_lowercase().replace('-', "_");
                let named = ["task", "invariant", "finally"]
                    .map(|kind| format!("{kind} {}", if name.is_empty() { "NAME" } else { name }));
                let known = Self::fixed()
                    .map(|section| section.to_string())
                    .chain(named);

                Self::fixed()
                    .find(|section| section.to_string() == plain)
                    .ok_or_else(|| text::unknown("section", words, known))
            }
        }
    }
}

/// A task's name is also the name of its actor and of its points in scripts, so it must not be a word
/// that already has a meaning there.
fn task(name: &str) -> Result<Section, String> {
    let op: Op = Name::parse(name)?.as_str().parse()?;
    let is_taken = !op.is_task()
        || ActorName::from(op.as_str()).is_reserved()
        || ["work", "send", "done"].contains(&op.as_str());

    match is_taken {
        true => Err(format!(
            "the name `{op}` is reserved; give the task another"
        )),
        false => Ok(Section::Op(op)),
    }
}

fn rule(kind: RuleKind, name: &str) -> Result<Section, String> {
    match Guarantee::from(Name::parse(name)?) {
        Guarantee::Rule(name) => Ok(Section::Rule(Rule { kind, name })),
        taken => Err(format!(
            "`{taken}` is a built-in guarantee; give the rule another name"
        )),
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Schema => "schema",
            Self::Setup => "setup",
            Self::Connect => "connect",
            Self::Op(Op::Task(name)) => return write!(f, "task {name}"),
            Self::Op(Op::OnStop) => "stop",
            Self::Op(op) => op.as_str(),
            Self::Reply(route) => return write!(f, "reply {route}"),
            Self::Jobs => "jobs",
            Self::Effects => "effects",
            Self::Rule(Rule { kind, name }) => return write!(f, "{kind} {name}"),
        })
    }
}

impl From<Op> for Section {
    fn from(op: Op) -> Self {
        Self::Op(op)
    }
}

impl From<Rule> for Section {
    fn from(rule: Rule) -> Self {
        Self::Rule(rule)
    }
}
