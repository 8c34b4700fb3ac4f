//! Takes the server's timeouts away from PostgreSQL, so that the lab's scheduler can apply them.
//!
//! PostgreSQL counts timeouts in real time, so they would fire unpredictably in a run. `edits`
//! therefore turns `SET lock_timeout = '1s'` into `SET leaselab.lock_timeout = '1s'`, a custom setting
//! that only the scheduler reads. PostgreSQL accepts any text there, so `read_timeout` and `refusal`
//! must parse and refuse values exactly as it would.

use super::lex::{self, Edit, Kind, Lexeme};
use crate::model::Millis;

/// The settings that the scheduler applies itself. A design's value is stored in `leaselab.NAME`.
pub const TIMEOUTS: [&str; 4] = [
    "idle_in_transaction_session_timeout",
    "lock_timeout",
    "statement_timeout",
    "transaction_timeout",
];

/// Each unit's length in milliseconds, and the length that PostgreSQL rounds a fraction of it to.
const UNITS: [(&str, f64, Option<f64>); 7] = [
    ("d", 86_400_000.0, Some(3_600_000.0)),
    ("h", 3_600_000.0, Some(60_000.0)),
    ("min", 60_000.0, Some(1000.0)),
    ("s", 1000.0, Some(1.0)),
    ("ms", 1.0, Some(0.001)),
    ("us", 0.001, None),
    ("", 1.0, None),
];

/// Reads a value as PostgreSQL's `parse_int` does. Zero means off.
pub fn read_timeout(text: &str) -> Result<Millis, String> {
    let refusal = || {
        format!(
            "PostgreSQL refuses `{}` as a timeout; write a number with us, ms, s, min, h or d, from 0 to 24d",
            crate::util::text::clip(text, 40)
        )
    };

    let (number, unit) = leading_number(text.trim()).ok_or_else(refusal)?;
    let known = UNITS.iter().find(|(name, ..)| *name == unit.trim_start());
    let (_, length, grain) = known.ok_or_else(refusal)?;

    let exact = number * length;
    let ms = grain
        .map_or(exact, |grain| (exact / grain).round_ties_even() * grain)
        .round_ties_even();
    if !(0.0..=f64::from(i32::MAX)).contains(&ms) {
        return Err(refusal());
    }

    Ok(Millis(ms as i64))
}

/// An integer as C writes it, so `0x10` is 16 and `010` is 8; or else a decimal fraction.
fn leading_number(text: &str) -> Option<(f64, &str)> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };

    let rest = digits.trim_start_matches(|c: char| c.is_digit(radix));
    if rest.starts_with(['.', 'e', 'E']) {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || "+-.eE".contains(c));
        return Some((text[..text.len() - rest.len()].parse().ok()?, rest));
    }

    let whole = u64::from_str_radix(&digits[..digits.len() - rest.len()], radix).ok()?;
    Some((sign * whole as f64, rest))
}

/// Whether `token` is a timeout's name, bare or in quotes of either kind.
pub fn is_named_by(token: &Lexeme) -> bool {
    let name = unquoted(token);
    TIMEOUTS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

pub(super) fn unquoted<'a>(token: &Lexeme<'a>) -> &'a str {
    token
        .contents()
        .map_or(token.text.trim_matches('"'), |(_, text)| text)
}

/// The offset at which to insert `leaselab.`, if `token` names a timeout and is used as a setting.
fn setting_start(before: &[Lexeme], token: &Lexeme) -> Option<usize> {
    if !is_named_by(token) {
        return None;
    }

    match before {
        [.., function, _] if function.names("set_config") || function.names("current_setting") => {
            Some(token.contents()?.0)
        }
        [.., verb] if verb.is_any(&["set", "local", "session", "reset", "show"]) => {
            // `UPDATE queues SET lock_timeout = ...` names a column.
            let is_column = !lex::starts_statement(&before[..before.len() - 1])
                && verb.is("set")
                && lex::statement(before).iter().any(|word| word.is("update"));
            (!is_column).then_some(token.range.start)
        }
        _ => None,
    }
}

/// The edits that redirect the timeout which `rest` starts with to the lab's `leaselab.*` setting.
pub fn edits(before: &[Lexeme], rest: &[Lexeme]) -> Vec<Edit> {
    let insert = |at: usize, text: String| (at..at, text);
    let mut edits = Vec::new();

    if let Some(start) = setting_start(before, &rest[0]) {
        if is_routine_clause(before) {
            return without_effect(before, rest);
        }
        edits.push(insert(start, "leaselab.".into()));
    }

    // The lab's setting accepts any text. So that PostgreSQL still validates a computed value, it
    // is first given to a real timeout, which is reset at once. `lock_timeout` is used in place of
    // `transaction_timeout`, which older servers lack.
    if rest[0].names("set_config")
        && let [[name], value @ [first, ..], _] = lex::arguments(&rest[1..])[..]
        && is_named_by(name)
        && (value.len() > 1 || first.kind != Kind::Text)
    {
        let real = match unquoted(name).to_lowercase().as_str() {
            "transaction_timeout" => "set_config('lock_timeout', ".to_owned(),
            name => format!("set_config('{name}', "),
        };
        edits.push(insert(first.range.start, real.clone()));
        edits.push(insert(
            value[value.len() - 1].range.end,
            format!(", true) || left({real}'0', true), 0)"),
        ));
    }

    edits
}

/// Whether a setting after `before` is a routine's own, as in `CREATE FUNCTION ... SET lock_timeout`.
fn is_routine_clause(before: &[Lexeme]) -> bool {
    let statement = lex::statement(before);
    let defines = |pair: &[Lexeme]| {
        pair[0].is_any(&["create", "replace", "alter"])
            && pair[1].is_any(&["function", "procedure", "routine"])
    };

    statement.windows(2).any(defines) && !statement.iter().any(|word| word.is("atomic"))
}

/// Disables a timeout in a routine's `SET` clause. The real setting would count real time, and only a
/// superuser may put the lab's setting there. So the clause is made to set `client_min_messages` to the
/// value that it already has. The scheduler gets the timeout from `routine_timeout.rs` instead.
fn without_effect(before: &[Lexeme], rest: &[Lexeme]) -> Vec<Edit> {
    let mut edits = vec![(rest[0].range.clone(), "client_min_messages".to_owned())];

    if let [_, to, value, ..] = rest
        && to.is_any(&["=", "to"])
        && before.last().is_some_and(|verb| verb.is("set"))
    {
        edits.push((value.range.clone(), "error".into()));
    }
    edits
}

/// Why PostgreSQL would refuse the value written for the setting that `rest` starts with.
pub fn refusal(before: &[Lexeme], rest: &[Lexeme]) -> Option<String> {
    setting_start(before, &rest[0])?;

    let value = match &rest[1..] {
        [comma, value, end, ..] if comma.is(",") && end.is(",") => value.contents()?.1.to_owned(),
        [to, value @ ..] if to.is_any(&["=", "to"]) => match value {
            [minus, number, ..] if minus.is("-") => format!("-{}", number.text),
            [value, ..] if value.is("default") => return None,
            [value, ..] if value.kind == Kind::Other => value.number()?.to_string(),
            [value, ..] => unquoted(value).to_owned(),
            [] => return None,
        },
        _ => return None,
    };

    // A value with a `%` is a template for `format`, and cannot be checked yet.
    if value.contains('%') {
        return None;
    }
    read_timeout(&value).err()
}
