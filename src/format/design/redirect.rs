//! Rewrites the SQL that would escape the lab's clock or make a run unrepeatable.
//!
//! Calls of `now()` and similar functions need no rewriting: the private server replaces them, and on
//! any other server the search path finds the lab's versions first. `Step::sql` applies the edits from
//! here for what remains:
//!
//! - Keywords such as `current_timestamp` become casts of `now()`.
//! - `pg_catalog.now()` loses its schema, which would bypass the search path.
//! - Random UUIDs and backend ids come from functions of the lab's, which give the same in every run.
//! - Strings such as `'today'` are handled by `relative_time.rs`, and timeouts by `timeout.rs`.
//!
//! An edit must not add or remove a line, because `Step::error_at` maps errors back by line number.

use super::lex::{self, Edit, Lexeme};
use super::mode::Mode;
use super::{relative_time, timeout};

/// The functions of `pg_catalog` that the lab has its own versions of, under the same names.
const SHADOWED: &[&str] = &[
    "now",
    "transaction_timestamp",
    "statement_timestamp",
    "clock_timestamp",
    "timeofday",
    "age",
    "random",
    "random_normal",
    "array_shuffle",
    "array_sample",
];

/// Functions that are renamed to the lab's own. Shadowing would not do for these, because extensions
/// define versions of them that the search path would find first.
const STAND_INS: &[(&str, &str)] = &[
    ("gen_random_uuid", "leaselab_uuid"),
    ("uuid_generate_v4", "leaselab_uuid"),
    ("uuid_generate_v1", "leaselab_uuid7"),
    ("uuid_generate_v1mc", "leaselab_uuid7"),
    ("uuidv4", "leaselab_uuid"),
    ("uuidv7", "leaselab_uuid7"),
    ("gen_random_bytes", "leaselab_bytes"),
];

pub fn edits(sql: &str, mode: Mode) -> Vec<Edit> {
    match mode {
        Mode::Free | Mode::Programs => Vec::new(),
        _ => edits_at_depth(sql, 0, mode),
    }
}

fn edits_at_depth(sql: &str, depth: u8, mode: Mode) -> Vec<Edit> {
    let mut edits = Vec::new();
    let escaped = lex::visit_code(sql, depth, &mut |code| {
        for index in 0..code.len() {
            let (before, rest) = code.split_at(index);
            edits.extend(timeout::edits(before, rest));
            if mode == Mode::Simulated {
                edits.extend(clock(before, rest));
                edits.extend(sessions(before, rest));
                edits.extend(relative_time::edit(before, rest));
            }
        }
    });

    // SQL in single quotes is edited as PostgreSQL will read it, and then quoted again.
    for (range, inner) in escaped {
        let inner_edits = edits_at_depth(&inner, depth + 1, mode);
        if !inner_edits.is_empty() {
            edits.push((range, lex::edited(&inner, inner_edits).replace('\'', "''")));
        }
    }
    edits
}

fn stand_in_for(function: &Lexeme) -> Option<&'static str> {
    let found = STAND_INS.iter().find(|(name, _)| function.names(name));
    found.map(|(_, stand_in)| *stand_in)
}

/// Redirects `pg_backend_pid()` and `pg_stat_activity` to the versions in `postgres/sql/sessions.sql`,
/// because the id of a backend differs from run to run.
fn sessions(before: &[Lexeme], rest: &[Lexeme]) -> Option<Edit> {
    let (before, start) = match before {
        [before @ .., schema, dot] if schema.names("pg_catalog") && dot.is(".") => {
            (before, schema.range.start)
        }
        _ => (before, rest[0].range.start),
    };
    let is_followed_by = |sign| rest.get(1).is_some_and(|next| next.is(sign));
    let is_table = before
        .last()
        .is_some_and(|word| word.is_any(&["from", "join", "using", ","]))
        && !is_followed_by(".");

    let stand_in = match rest[0].identifier()?.as_str() {
        "pg_backend_pid" if is_followed_by("(") => "leaselab_pid",
        "pg_stat_activity" if is_table => "pg_stat_activity()",
        _ => return None,
    };
    Some((start..rest[0].range.end, stand_in.into()))
}

fn clock(before: &[Lexeme], rest: &[Lexeme]) -> Option<Edit> {
    match rest {
        [schema, dot, function, ..]
            if schema.names("pg_catalog")
                && dot.is(".")
                && SHADOWED.iter().any(|name| function.names(name)) =>
        {
            Some((schema.range.start..dot.range.end, String::new()))
        }
        [function, open, ..]
            if open.is("(")
                && let Some(stand_in) = stand_in_for(function) =>
        {
            let (before, start) = match before {
                [before @ .., schema, dot] if dot.is(".") => (before, schema.range.start),
                _ => (before, function.range.start),
            };
            let is_call = !before
                .last()
                .is_some_and(|word| word.is_any(&["function", "exists"]));
            is_call.then(|| (start..function.range.end, stand_in.into()))
        }
        [keyword, after @ ..]
            if !before
                .last()
                .is_some_and(|word| word.is_any(&[".", ":", "as"])) =>
        {
            let to = match keyword.text.to_lowercase().as_str() {
                "current_timestamp" => "timestamptz",
                "localtimestamp" => "timestamp",
                "current_date" => "date",
                "current_time" => "timetz",
                "localtime" => "time",
                _ => return None,
            };
            Some(match after {
                [open, digits, close, ..] if open.is("(") && close.is(")") => (
                    keyword.range.start..close.range.end,
                    format!("CAST(now() AS {to}({}))", digits.text),
                ),
                _ => (keyword.range.clone(), format!("CAST(now() AS {to})")),
            })
        }
        _ => None,
    }
}
