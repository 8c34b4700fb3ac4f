//! Redirects the SQL that would escape the lab's clock.
//!
//! `now()` and its kin are shadowed by the search path. Keywords and qualified names are not looked
//! up there, and server timeouts count real time, so those few are respelled before they are sent.

use std::ops::Range;

use super::lex::{self, Kind, Lexeme};
use super::mode::Mode;

/// The settings that the scheduler applies itself. A design's value lands in `leaselab.NAME`.
pub const TIMEOUTS: [&str; 3] = [
    "idle_in_transaction_session_timeout",
    "lock_timeout",
    "statement_timeout",
];

const SHADOWED: &[&str] = &[
    "now",
    "transaction_timestamp",
    "statement_timestamp",
    "clock_timestamp",
    "timeofday",
    "random",
];

/// Extensions bring their own of these, which the search path would find first.
const UUID_MAKERS: &[&str] = &["gen_random_uuid", "uuid_generate_v4", "uuidv4"];

pub fn edits(sql: &str, mode: Mode) -> Vec<(Range<usize>, String)> {
    let mut edits = Vec::new();
    if mode != Mode::Free {
        lex::visit_code(sql, &mut |code| {
            for index in 0..code.len() {
                let (before, rest) = code.split_at(index);
                edits.extend(timeout(before, &rest[0]));
                edits.extend(clock(before, rest).filter(|_| mode == Mode::Simulated));
            }
        });
    }
    edits
}

fn timeout(before: &[Lexeme], token: &Lexeme) -> Option<(Range<usize>, String)> {
    let (start, name) = match before {
        [.., verb] if verb.is_any(&["set", "local", "session", "reset", "show"]) => {
            (token.range.start, token.text)
        }
        [.., function, _] if function.is_any(&["set_config", "current_setting"]) => {
            token.contents()?
        }
        _ => return None,
    };
    // `UPDATE queues SET lock_timeout = ...` names a column.
    let statement = before
        .rsplit(|token| token.is(";"))
        .next()
        .unwrap_or_default();
    let is_column = token.kind == Kind::Word && statement.iter().any(|word| word.is("update"));
    let is_timeout = TIMEOUTS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name));
    (is_timeout && !is_column).then(|| (start..start, "leaselab.".into()))
}

fn clock(before: &[Lexeme], rest: &[Lexeme]) -> Option<(Range<usize>, String)> {
    match rest {
        [schema, dot, function, ..]
            if schema.is("pg_catalog") && dot.is(".") && function.is_any(SHADOWED) =>
        {
            Some((schema.range.start..dot.range.end, String::new()))
        }
        [text, cast, to, ..]
            if text.is("'now'") && cast.is("::") && to.is_any(&["timestamp", "timestamptz"]) =>
        {
            Some((text.range.clone(), "now()".into()))
        }
        [ty, text, ..] if text.is("'now'") && ty.is_any(&["timestamp", "timestamptz"]) => Some((
            ty.range.start..text.range.end,
            format!("CAST(now() AS {})", ty.text),
        )),
        [function, open, ..] if function.is_any(UUID_MAKERS) && open.is("(") => {
            let (before, start) = match before {
                [before @ .., schema, dot] if dot.is(".") => (before, schema.range.start),
                _ => (before, function.range.start),
            };
            let is_call = !before
                .last()
                .is_some_and(|word| word.is_any(&["function", "exists"]));
            is_call.then(|| (start..function.range.end, "leaselab_uuid".into()))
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
