//! Finds the intervals that are written in a design's SQL, such as `interval '5 minutes'`.
//!
//! A design may behave differently once such an interval has passed, so the search tries a jump of the
//! clock past each, and the end of a run waits for them. Only constants are read. An interval that
//! comes from a table or a variable is missed, and no jump is aimed at it.

use std::collections::BTreeSet;

use super::definition::Design;
use super::lex::{self, Kind, Lexeme};
use super::timeout;
use crate::model::Millis;

const SECOND: f64 = 1000.0;
const MINUTE: f64 = 60.0 * SECOND;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;
const MONTH: f64 = 30.0 * DAY;
const YEAR: f64 = 365.25 * DAY;

/// The parameters of `make_interval`, in order.
const PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

/// The design's intervals: sorted, distinct and without signs. Unreadable ones are left out.
pub fn intervals(design: &Design) -> Vec<Millis> {
    let spans = design.all_steps().flat_map(|step| intervals_in(&step.text));
    Vec::from_iter(BTreeSet::from_iter(spans))
}

/// The intervals that one piece of SQL states, without signs.
pub fn intervals_in(sql: &str) -> Vec<Millis> {
    let mut spans = Vec::new();
    lex::visit_pieces(sql, &mut |piece| {
        let found = piece
            .splits()
            .filter_map(|(before, rest)| span(before, rest));
        spans.extend(found.map(|ms| Millis(ms.abs().round() as i64)));
    });
    spans.retain(|span| Millis::ZERO < *span && *span < Millis::NEVER);
    spans
}

/// The length of the interval that `rest` starts with. All lengths in this file are in milliseconds.
fn span(before: &[Lexeme], rest: &[Lexeme]) -> Option<f64> {
    if rest[0].names("make_interval") {
        let after = &rest[1 + lex::closing(&rest[1..])? + 1..];
        return Some(make_interval(&lex::arguments(&rest[1..]))? * factor(before, after));
    }

    let (_, text) = rest[0].contents()?;
    if before.iter().rev().take(2).any(timeout::is_named_by) {
        return None;
    }

    // A string such as '5', with no unit, is an interval only if its type is stated.
    let (before, after, unit_of_number) = match (before, &rest[1..]) {
        ([before @ .., ty], after) if ty.is("interval") => {
            match after.first().and_then(|field| unit(field.text)) {
                Some(field) => (before, &after[1..], Some(field)),
                None => (before, after, Some(SECOND)),
            }
        }
        (_, [cast, ty, after @ ..]) if cast.is_any(&["::", "as"]) && ty.is("interval") => {
            (before, after, Some(SECOND))
        }
        (_, after) => (before, after, None),
    };

    Some(read(&text.to_lowercase(), unit_of_number)? * factor(before, after))
}

/// The constant that an interval is multiplied by, as in `2 * interval '1 day'`, or else 1. `before`
/// and `after` are the tokens on either side of the interval.
fn factor(before: &[Lexeme], after: &[Lexeme]) -> f64 {
    let left = match before {
        [.., number, times] if times.is("*") => number.number(),
        _ => None,
    };
    let right = match after {
        [times, number, ..] if times.is("*") => number.number(),
        _ => None,
    };

    left.unwrap_or(1.0) * right.unwrap_or(1.0)
}

fn make_interval(arguments: &[&[Lexeme]]) -> Option<f64> {
    let part = |(position, argument): (usize, &&[Lexeme])| match argument {
        [number] => Some(number.number()? * unit(PARTS.get(position)?)?),
        [name, _, _, number] if name.kind == Kind::Word => {
            Some(number.number()? * unit(name.text)?)
        }
        _ => None,
    };

    arguments.iter().enumerate().map(part).sum()
}

/// Reads `1 day 02:00:00`, `90min` or ISO 8601's `p1dt2h`.
fn read(text: &str, unit_of_number: Option<f64>) -> Option<f64> {
    let text = text.trim().trim_start_matches('@').trim_end_matches("ago");
    if let Some(iso) = text.strip_prefix('p') {
        let (date, time) = iso.split_once('t').unwrap_or((iso, ""));
        return read(&format!("{} {time}", date.replace('m', "mon")), None);
    }

    let mut total = 0.0;
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (number, after) = take(rest, |c| c.is_ascii_digit() || "+-.:".contains(c));
        if number.contains(':') {
            total += clock_time(number)?;
            rest = after;
            continue;
        }

        let (word, after) = take(after, |c| c.is_ascii_alphabetic());
        let length = match word {
            "" => unit_of_number?,
            word => unit(word)?,
        };
        total += number.parse::<f64>().ok()? * length;
        rest = after;
    }

    Some(total)
}

fn take(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    let (taken, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
    (taken, rest.trim_start())
}

fn clock_time(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let fields = text.trim_start_matches('-').split(':');

    fields
        .zip([HOUR, MINUTE, SECOND])
        .map(|(field, length)| Some(sign * field.parse::<f64>().ok()? * length))
        .sum()
}

fn unit(word: &str) -> Option<f64> {
    let word = word.to_lowercase();
    let singular = word.strip_suffix('s').filter(|stem| stem.len() > 1);

    Some(match singular.unwrap_or(&word) {
        "us" | "usec" | "microsecond" => 0.001,
        "ms" | "msec" | "millisecond" => 1.0,
        "s" | "sec" | "second" => SECOND,
        "m" | "min" | "minute" => MINUTE,
        "h" | "hr" | "hour" => HOUR,
        "d" | "day" => DAY,
        "w" | "week" => 7.0 * DAY,
        "mon" | "month" => MONTH,
        "y" | "yr" | "year" => YEAR,
        _ => return None,
    })
}
