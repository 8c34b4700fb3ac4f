//! What a trace records of one statement: who sent it, with which values, and what came back.
//!
//! A `StepRecord` is the content of a `step` event, for simulated and real workers alike. Values are
//! kept twice: in words for people (`values`, `result`), and typed for programs (`params`, `rows`).

use lean_string::LeanString;
use serde::{Deserialize, Serialize};

use super::fields::Fields;
use crate::format::design::lex;
use crate::model::{ActorName, JobId, Op, Token, TransactionNumber};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    pub worker: ActorName,
    pub op: Op,
    pub step: LeanString,
    /// The step's position in its operation, from 1.
    pub number: u32,
    /// The number of steps in the operation.
    pub of: u32,
    pub job_id: Option<JobId>,
    /// The bound values: "job = 1, token = 2".
    pub values: String,
    /// The same values with their types. Older traces have none.
    #[serde(default)]
    pub params: Fields,
    /// What a real program sent. A design's own SQL is in the header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<Box<str>>,
    /// Which transaction of a real program this belongs to. A program may have several connections, so
    /// its transactions can interleave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transaction: Option<TransactionNumber>,
    /// What came back, in words: "1 row: job = 1", "ok" or "error 23505: …".
    pub result: String,
    /// The first rows that came back, with their types. Older traces have none.
    #[serde(default)]
    pub rows: Vec<Fields>,
    /// How many rows it returned or changed. Absent after an error, and for `COMMIT` and the like.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_count: Option<u64>,
    /// The statement raised an error, or its result failed the step's `Guard`.
    pub refused: bool,
    /// The evaluated conditions of a write that was refused, or that a stale worker sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Box<Gate>>,
    /// What a `sql` line returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned: Option<Box<ResultRows>>,
}

/// The `WHERE` clause of a write, with each condition evaluated against the job's row. It shows which
/// condition blocked a stale write, or that none did.
#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct Gate {
    /// The statement from its verb up to the `WHERE`.
    pub head: String,
    pub conditions: Vec<GateCondition>,
}

#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct GateCondition {
    pub sql: String,
    /// The comparison with both sides evaluated, such as "2 = 1". Empty for any other condition.
    pub values: String,
    pub holds: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ResultRows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The total number of rows, which may be more than are kept.
    pub count: u64,
}

impl Gate {
    pub fn is_open(&self) -> bool {
        self.conditions.iter().all(|condition| condition.holds)
    }
}

impl StepRecord {
    /// Whether `token` may be among the bound values. This is true if no values were recorded.
    pub fn may_have_sent(&self, token: &Token) -> bool {
        let mut values = self
            .values
            .split([',', ';'])
            .filter_map(|pair| pair.trim().split_once(" = "));
        let token = token.to_string();

        // A long token is shown cut short.
        let is_token = |value: &str| match token.strip_suffix('…') {
            Some(start) => value.starts_with(start),
            None => value == token,
        };

        self.values.is_empty()
            || values
                .any(|(name, value)| name != "job" && is_token(value.trim_matches(['\'', '"'])))
    }

    /// Whether this is a script's `sql` line, whose text is in `values`. A real worker's
    /// unclassified statements also have the op `Sql`, but they have `sql` set.
    pub fn is_operators(&self) -> bool {
        self.op == Op::Sql && self.sql.is_none()
    }

    /// "complete.write", or "claim" where the operation has one step.
    pub fn name(&self) -> String {
        match self.of {
            1 => self.op.to_string(),
            _ => format!("{}.{}", self.op, self.step),
        }
    }

    /// What to call the statement in a sentence. The author of a real program would not know the lab's
    /// name for it, so there it is called by its verb and its table: "UPDATE jobs".
    pub fn in_words(&self) -> String {
        self.sql
            .as_deref()
            .map_or_else(|| self.name(), verb_and_table)
    }

    /// Whether PostgreSQL raised an error, which `result` then holds.
    pub fn is_error(&self) -> bool {
        self.refused && self.result.starts_with("error ")
    }

    /// "A: complete.write, step 2 of 3".
    pub fn title(&self) -> String {
        let Self {
            worker,
            op,
            step,
            number,
            of,
            ..
        } = self;
        if *of > 1 {
            format!("{worker}: {op}.{step}, step {number} of {of}")
        } else {
            format!("{worker}: {op}")
        }
    }
}

/// The verb of a statement's first write, or else its first word, followed by its table or function.
fn verb_and_table(sql: &str) -> String {
    let code = lex::code(sql);
    let start = lex::write_verbs(&code).next().unwrap_or(0);
    let Some((verb, rest)) = code[start..].split_first() else {
        return String::new();
    };

    let object = match rest
        .iter()
        .position(|token| token.is_any(&["from", "into"]))
    {
        Some(place) if !verb.is("update") => &rest[place + 1..],
        _ => rest,
    };
    let name = match object {
        [_, dot, name, ..] if dot.is(".") => name.identifier(),
        [name, ..] => name.identifier(),
        [] => None,
    };
    let verb = if verb.is("with") { "SELECT" } else { verb.text };
    format!("{} {}", verb.to_uppercase(), name.unwrap_or_default())
        .trim_end()
        .into()
}
