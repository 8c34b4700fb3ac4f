//! A step: one statement of a design, and the text that PostgreSQL gets for it.
//!
//! A step keeps its SQL as written, with named parameters such as `:job`, for display and for errors.
//! `Step::sql` gives the text to send. The methods on transactions (`commits`,
//! `leaves_transaction_open`) go by the step's first word, and are the one place where the lab decides
//! whether a step commits.

use std::ops::Range;

use lean_string::LeanString;

use super::copy::CopyRows;
use super::lex::{self, Kind, Lexeme};
use super::mode::Mode;
use super::redirect;
use crate::format::source::Place;
use crate::util::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    Begin,
    Commit,
    Rollback,
    /// `SET`, `CALL` and others that behave differently inside a transaction or a savepoint.
    Utility,
    Query,
}

/// When a step that raised no error still counts as refused, as a fenced `UPDATE` that matches no row
/// does. An annotation on the statement chooses the guard.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Guard {
    /// Refused if it has result columns and returns no row.
    #[default]
    ReturnsRow,
    /// `-- optional`: never refused.
    Optional,
    /// `-- guard`: refused if it changes no row.
    ChangesRow,
    /// `-- guard: COLUMN`: refused unless this column is true or non-zero in some row.
    Column(LeanString),
}

#[derive(Debug, Clone)]
pub struct Step {
    /// Its name in scripts, as in `complete.write`. It comes from `-- step: NAME`, and is otherwise
    /// `begin`, `commit`, `rollback` or the step's number.
    pub label: LeanString,
    pub kind: StepKind,
    pub guard: Guard,
    /// The SQL as written, without its semicolon.
    pub text: String,
    /// What follows a `COPY ... FROM stdin`.
    pub rows: Option<CopyRows>,
    pub place: Place,
    /// The `:names` that it uses, in the order of their `$n`.
    pub params: Vec<LeanString>,
    /// Where each use stands in `text`, and which of `params` it is.
    uses: Vec<(Range<usize>, usize)>,
}

impl Step {
    /// Whether the query compares rows with each other: by an aggregate, a window or a self-join.
    pub fn compares_rows(&self) -> bool {
        let code = lex::code(&self.text);
        let starts = (1..code.len()).filter(|index| code[index - 1].is_any(&["from", "join", ","]));
        let is_table = |index: &usize| {
            let clause = code[..*index]
                .iter()
                .rfind(|word| word.is_any(&["select", "from", "where", "by"]));
            clause.is_some_and(|clause| clause.is("from"))
        };
        let name = |index: usize| match &code[index..] {
            [_, dot, table, ..] if dot.is(".") => table.identifier(),
            rest => rest[0].identifier(),
        };
        let tables: Vec<_> = starts.filter(is_table).filter_map(name).collect();

        lex::has_any(&code, &["count", "sum", "having", "over"])
            || (1..tables.len()).any(|index| tables[..index].contains(&tables[index]))
    }

    /// A statement in which `:name` is not a parameter, such as one of a schema or of a `sql` line.
    pub fn plain(text: &str, place: Place) -> Self {
        let (text, rows) = match CopyRows::split_off(text) {
            Some((sql, rows)) => (sql, Some(rows)),
            None => (text, None),
        };

        let kind = kind_of(&lex::code(text));
        let label = match kind {
            StepKind::Begin => "begin",
            StepKind::Commit => "commit",
            StepKind::Rollback => "rollback",
            StepKind::Utility | StepKind::Query => "1",
        };

        Self {
            label: label.into(),
            kind,
            guard: Guard::default(),
            text: text.into(),
            rows,
            place,
            params: Vec::new(),
            uses: Vec::new(),
        }
    }

    pub fn with_params(text: &str, place: Place) -> Result<Self> {
        let mut step = Self::plain(text, place);
        if step.rows.is_some() {
            return Err(step
                .place
                .error("`COPY ... FROM stdin` belongs in the `schema` or `setup` section"));
        }

        let code = lex::code(text);
        let mut open_brackets = 0;

        for (index, token) in code.iter().enumerate() {
            open_brackets += i32::from(token.is("[")) - i32::from(token.is("]"));

            if is_positional_param(token) {
                let message = format!(
                    "parameters go by name here: write `:job`, `:token` and so on, not `{}`",
                    token.text
                );
                return Err(step.place.plus(token.range.start).error(message));
            }

            if token.is(":")
                && let Some(name) = code.get(index + 1)
                && name.kind == Kind::Word
                && name.range.start == token.range.end
            {
                // The colon in `array[low:high]` starts no parameter.
                let is_slice = open_brackets > 0 && code[..index].last().is_some_and(ends_value);
                if !is_slice {
                    step.add_use(name.text, token.range.start..name.range.end);
                }
            }
        }

        Ok(step)
    }

    fn add_use(&mut self, name: &str, range: Range<usize>) {
        let name = LeanString::from(name.to_lowercase());
        let known = self.params.iter().position(|param| *param == name);
        let number = known.unwrap_or(self.params.len());

        if known.is_none() {
            self.params.push(name);
        }
        self.uses.push((range, number));
    }

    /// The step's text on one line, starting at its first write if it has one.
    pub fn summary(&self) -> String {
        let code = lex::code(&self.text);
        let is_write = |index: &usize| {
            code[*index].is_any(&["insert", "update", "delete", "merge"])
                && code[..*index]
                    .last()
                    .is_none_or(|last| last.is_any(&["(", ")"]))
        };

        lex::one_line(&code[(0..code.len()).find(is_write).unwrap_or(0)..])
    }

    /// The size of its text and its `COPY` rows, in bytes.
    pub fn size(&self) -> usize {
        self.text.len() + self.rows.as_ref().map_or(0, |rows| rows.text.len())
    }

    /// For display: the SQL as written, with each parameter replaced by its value if `value_of` knows
    /// it.
    pub fn with_values(&self, value_of: impl Fn(&str) -> Option<String>) -> String {
        let mut text = self.text.clone();
        for (range, param) in self.uses.iter().rev() {
            if let Some(value) = value_of(&self.params[*param]) {
                text.replace_range(range.clone(), &value);
            }
        }
        text
    }

    pub fn uses_param(&self, name: &str) -> bool {
        self.params.iter().any(|param| param == name)
    }

    pub fn starts_with(&self, keyword: &str) -> bool {
        lex::code(&self.text)
            .first()
            .is_some_and(|first| first.is(keyword))
    }

    pub fn is_call(&self) -> bool {
        self.kind == StepKind::Utility && self.starts_with("call")
    }

    /// Whether it defines a procedure that ends transactions, and so cannot be called inside one.
    pub fn is_committing_procedure(&self) -> bool {
        let has = |words| lex::any_piece(&self.text, |piece| lex::has_any(piece.code, words));
        has(&["procedure"]) && has(&["commit", "rollback"])
    }

    /// Whether it is DDL such as `CREATE INDEX CONCURRENTLY`, which cannot run in a transaction.
    pub fn is_concurrent_ddl(&self) -> bool {
        let code = lex::code(&self.text);

        code.first()
            .is_some_and(|verb| verb.is_any(&["create", "drop", "reindex", "alter"]))
            && code.iter().any(|token| token.is("concurrently"))
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(self.kind, StepKind::Commit | StepKind::Rollback)
    }

    /// Whether it is anything but `BEGIN`, `COMMIT` or `ROLLBACK`.
    pub fn does_work(&self) -> bool {
        matches!(self.kind, StepKind::Query | StepKind::Utility)
    }

    /// Whether its success is a commit, given whether a transaction was open when it was sent.
    pub fn commits(&self, in_transaction: bool) -> bool {
        if in_transaction {
            self.kind == StepKind::Commit
        } else {
            self.does_work()
        }
    }

    /// Whether a transaction is open after it, given whether one was open before.
    pub fn leaves_transaction_open(&self, in_transaction: bool) -> bool {
        self.kind == StepKind::Begin || (in_transaction && !self.ends_transaction())
    }

    /// The text to send, with `$n` in place of each `:name`, and with the edits of `redirect.rs`.
    pub fn sql(&self, mode: Mode) -> String {
        let mut edits = redirect::edits(&self.text, mode);
        edits.extend(
            self.uses
                .iter()
                .map(|(range, n)| (range.clone(), format!("${}", n + 1))),
        );

        lex::edited(&self.text, edits)
    }

    /// An error at the line of the design file that PostgreSQL complained about. `position` is the one
    /// in its error: a character of [`Step::sql`], counted from 1.
    pub fn error_at(
        &self,
        position: Option<u32>,
        mode: Mode,
        message: impl std::fmt::Display,
    ) -> Error {
        let sql = self.sql(mode);
        let before = sql
            .chars()
            .take(position.unwrap_or(1).saturating_sub(1) as usize);

        // No edit adds or removes a line, so the line is all that needs mapping back.
        let lines = before.filter(|c| *c == '\n').count();
        let offset = self
            .text
            .split_inclusive('\n')
            .take(lines)
            .map(str::len)
            .sum();

        self.place.plus(offset).error(message)
    }

    pub fn place_of(&self, param: usize) -> Place {
        let first = self.uses.iter().find(|(_, n)| *n == param);
        self.place.plus(first.map_or(0, |(range, _)| range.start))
    }
}

fn is_positional_param(token: &Lexeme) -> bool {
    let digits = token.text.strip_prefix('$');
    token.kind == Kind::Other && digits.is_some_and(|digits| digits.parse::<u32>().is_ok())
}

fn ends_value(token: &Lexeme) -> bool {
    token.kind == Kind::Word
        || token.is_any(&[")", "]"])
        || token.text.starts_with(|c: char| c.is_ascii_digit())
}

fn kind_of(code: &[Lexeme]) -> StepKind {
    let Some(first) = code.first() else {
        return StepKind::Query;
    };

    match first.text.to_lowercase().as_str() {
        "begin" | "start" => StepKind::Begin,
        "commit" | "end" => StepKind::Commit,
        "rollback" | "abort" if !code.iter().any(|word| word.is("to")) => StepKind::Rollback,
        "set" | "reset" | "call" | "vacuum" | "savepoint" | "release" | "rollback" => {
            StepKind::Utility
        }
        _ => StepKind::Query,
    }
}
