//! Refuses SQL that would escape from the lab, before any of it is run.
//!
//! `postgres/schema.rs` checks each statement of a design before it installs the design. Three things
//! are refused:
//!
//! - On the user's own server, anything that reaches outside the scratch schema, which is the temporary
//!   schema that a run works in. `schema_escape.rs` has more of these cases.
//! - On the simulated clock, anything that would read the real time or reset the clock's settings.
//! - A timeout value that PostgreSQL would refuse. It never sees the value, as `timeout.rs` explains.
//!
//! This only scans the SQL text. `postgres/escape.rs` adds a check of what a transaction really did.

use super::hidden_state;
use super::lex::{self, Lexeme};
use super::step::Step;
use super::{default_schema, dump, relative_time, schema_escape, timeout};
use crate::util::error::Result;

#[derive(Debug, Clone, Default)]
pub struct Confinement {
    pub simulated_clock: bool,
    /// The schemas that already exist on the user's server. `None` on the private server that the lab
    /// starts for itself, where there is nothing to protect.
    pub foreign_schemas: Option<Vec<String>>,
}

const PRIVATE: &str = "this runs on the private server only, so leave out --database-url";

/// The words after `CREATE`, `ALTER`, `DROP` or `REASSIGN` that name something outside any one schema.
const SERVER_WIDE: &[&str] = &[
    "schema",
    "database",
    "role",
    "user",
    "system",
    "tablespace",
    "extension",
    "event",
    "publication",
    "subscription",
    "owned",
    "default",
    "cast",
    "server",
    "foreign",
    "access",
    "transform",
    "group",
    "large",
];

impl Confinement {
    pub fn check(&self, step: &Step) -> Result<()> {
        // `EXECUTE` is refused on the user's server, but the lab's own migrations need it to name their
        // schema, and are known to be safe.
        if self.foreign_schemas.is_some() && step.starts_with("do") && default_schema::has(step) {
            return Ok(());
        }

        let mut found = None;
        lex::visit_pieces(&step.text, &mut |piece| {
            let violation = |(before, rest): (&[Lexeme], &[Lexeme])| {
                let message = timeout::refusal(before, rest)
                    .or_else(|| self.violation(before, rest))
                    .or_else(|| self.acting_outside(before, rest, piece.is_quoted))?;
                Some((piece.offset_of(&rest[0]), message))
            };
            found = found.take().or_else(|| piece.splits().find_map(violation));
        });

        found.map_or(Ok(()), |(offset, message)| {
            Err(step.place.plus(offset).error(message))
        })
    }

    fn acting_outside(
        &self,
        before: &[Lexeme],
        rest: &[Lexeme],
        is_quoted: bool,
    ) -> Option<String> {
        self.foreign_schemas.as_ref()?;
        let what = schema_escape::acting_outside(before, rest, is_quoted)?;
        Some(format!(
            "{what} could act outside the scratch schema; {PRIVATE}"
        ))
    }

    fn violation(&self, before: &[Lexeme], rest: &[Lexeme]) -> Option<String> {
        if self.foreign_schemas.is_some() {
            if dump::starts_dump(rest) {
                return Some(format!(
                    "the output of pg_dump names its own schemas, which are outside the scratch schema; {PRIVATE}"
                ));
            }
            if sets_search_path(before, rest) || hidden_state::resets_all(before, rest) {
                return Some("changing `search_path` would leave the scratch schema; qualify the names instead".into());
            }
        }
        if self.simulated_clock && hidden_state::resets_all(before, rest) {
            return Some("this would also reset the settings that the simulated clock keeps; reset yours by name, or use --clock real".into());
        }
        if self.simulated_clock
            && let Some(why) = relative_time::refusal(before, rest)
        {
            return Some(why);
        }

        let schemas = self.foreign_schemas.as_ref()?;
        match rest {
            [verb, what, ..]
                if verb.is_any(&["create", "alter", "drop", "reassign"])
                    && what.is_any(SERVER_WIDE) =>
            {
                let alters_column = what.is("default") && verb.is("drop");
                let words = format!("{} {}", verb.text, what.text).to_uppercase();
                (!alters_column)
                    .then(|| format!("`{words}` reaches outside the scratch schema; {PRIVATE}"))
            }
            // The unqualified name resolves to the lab's wrapper, which checks the sequence's
            // schema first.
            [schema, dot, function, ..]
                if schema.names("pg_catalog")
                    && dot.is(".")
                    && (function.names("setval") || function.names("nextval")) =>
            {
                Some(format!(
                    "`pg_catalog.{0}` could move a sequence outside the scratch schema; write `{0}`, or leave out --database-url",
                    function.text
                ))
            }
            [on, what, ..]
                if on.is("on")
                    && what.is_any(&["database", "tablespace", "language", "parameter"])
                    && lex::has_any(
                        lex::statement(before),
                        &["grant", "revoke", "comment", "security"],
                    ) =>
            {
                Some(format!(
                    "`ON {}` reaches outside the scratch schema; {PRIVATE}",
                    what.text.to_uppercase()
                ))
            }
            [function, open, name, ..]
                if function.is_any(&["nextval", "setval"]) && open.is("(") =>
            {
                let (_, name) = name.contents()?;
                let schema = lex::code(name)
                    .first()?
                    .identifier()
                    .filter(|schema| name.contains('.') && schemas.contains(schema))?;
                Some(format!(
                    "schema `{schema}` is outside the scratch schema; {PRIVATE}"
                ))
            }
            [function, ..] if function.is_any(&["pg_terminate_backend", "pg_cancel_backend"]) => {
                Some(format!(
                    "`{}` could end other people's connections; {PRIVATE}",
                    function.text
                ))
            }
            [name, dot, ..] | [dot, name, ..]
                if dot.is(".") && name.range.start < dot.range.start || dot.is("schema") =>
            {
                let schema = name.identifier().filter(|name| schemas.contains(name))?;
                Some(format!(
                    "schema `{schema}` is outside the scratch schema; {PRIVATE}"
                ))
            }
            _ => None,
        }
    }
}

fn sets_search_path(before: &[Lexeme], rest: &[Lexeme]) -> bool {
    let starts_statement = before.last().is_none_or(|token| token.is(";"));
    match (before, rest) {
        // `SET search_path FROM CURRENT` keeps the lab's own path.
        (_, [_, from, ..]) if from.is("from") => false,
        ([.., verb], [name, ..]) if name.identifier().is_some_and(|name| name == "search_path") => {
            verb.is_any(&["set", "local", "session", "reset"])
        }
        ([.., function, _], [name, ..]) if name.is("'search_path'") => function.is("set_config"),
        (_, [verb, what, ..]) if starts_statement => verb.is("set") && what.is("schema"),
        _ => false,
    }
}
