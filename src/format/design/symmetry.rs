//! Decides whether workers are interchangeable, which lets the search use symmetry reduction.
//!
//! If swapping the names A and B changes nothing else, a schedule in which B moves first mirrors one in
//! which A does, and only one of them needs to be tried. That holds if the SQL only stores names and
//! compares them for equality. It fails for SQL such as `ORDER BY lease_owner` or `hashtext(:worker)`.
//!
//! The name is followed from `:worker` into each column or variable that it is stored in or compared
//! with. Those are its *carriers*. Any use of a carrier that is not understood turns the reduction off,
//! so a doubt costs time and loses no schedule.

use std::collections::BTreeSet;

use super::definition::Design;
use super::lex::{self, Lexeme};
use super::section::Section;

/// A carrier is a whole operand, and not part of a larger expression, only if one of these tokens comes
/// before it and one of `AFTER_OPERAND` comes after it.
const BEFORE_OPERAND: &[&str] = &[",", "(", "set", "where", "and", "or", "not", "on", "when"];
const AFTER_OPERAND: &[&str] = &[
    ",",
    ")",
    ";",
    "and",
    "or",
    "where",
    "from",
    "returning",
    "order",
    "limit",
    "for",
    "then",
];

enum Use {
    Harmless,
    /// The name can be in this column or parameter too.
    Spreads(String),
    Unclear,
}

/// Whether swapping two workers' names changes nothing but the names.
pub fn treats_names_alike(design: &Design) -> bool {
    if !design.uses_param("worker") {
        return true;
    }

    let mut carriers = BTreeSet::from(["worker".to_owned()]);
    loop {
        let known = carriers.clone();
        let mut is_clear = true;

        for (section, steps) in &design.sections {
            for step in steps.iter() {
                lex::visit_pieces(&step.text, &mut |piece| {
                    is_clear &= follow(piece.code, *section, &known, &mut carriers);
                });
            }
        }
        if !is_clear || carriers == known {
            return is_clear;
        }
    }
}

/// Adds to `carriers` whatever the `known` carriers spread to in `code`. Returns whether every use of
/// them is understood.
fn follow(
    code: &[Lexeme],
    section: Section,
    known: &BTreeSet<String>,
    carriers: &mut BTreeSet<String>,
) -> bool {
    let mut is_clear = !hides_columns(code);

    for place in 0..code.len() {
        let quoted = code[place].contents().map(|(_, text)| text);
        is_clear &= !quoted.is_some_and(|text| known.contains(text));

        if code[place]
            .identifier()
            .is_some_and(|name| known.contains(&name))
        {
            match use_at(code, place, section) {
                Use::Harmless => {}
                Use::Spreads(name) => _ = carriers.insert(name),
                Use::Unclear => is_clear = false,
            }
        }
    }
    is_clear
}

/// Whether `code` could copy or sort a carrier without naming it, as `INSERT ... SELECT *` and
/// `ORDER BY 2` do.
fn hides_columns(code: &[Lexeme]) -> bool {
    let has_star = code
        .windows(2)
        .any(|pair| pair[0].is_any(&["select", ".", "returning", ","]) && pair[1].is("*"));
    let sorts_by_place = code
        .windows(2)
        .any(|pair| pair[0].is("by") && pair[1].number().is_some());

    sorts_by_place || has_star && code.iter().any(|token| token.is("insert"))
}

fn use_at(code: &[Lexeme], place: usize, section: Section) -> Use {
    let before = without_qualifier(&code[..place]);
    let after = &code[place + 1..];
    let starts_operand = |before: &[Lexeme]| {
        before
            .last()
            .is_some_and(|token| token.is_any(BEFORE_OPERAND))
    };
    let ends_operand = |after: &[Lexeme]| {
        after
            .first()
            .is_none_or(|token| token.is_any(AFTER_OPERAND))
    };

    if let Some(sign) = equality_sign(after)
        && let Some((other, rest)) = first_operand(&after[sign..])
        && starts_operand(before)
        && ends_operand(rest)
    {
        return spread_to(other);
    }

    for sign in [2, 1] {
        if let Some(start) = before.len().checked_sub(sign)
            && equality_sign(&before[start..]) == Some(sign)
            && let Some((other, earlier)) = before[..start].split_last()
            && starts_operand(without_qualifier(earlier))
            && ends_operand(after)
        {
            return spread_to(other);
        }
    }

    match after {
        [is, next, ..] if is.is("is") && next.is("null") => Use::Harmless,
        [is, not, next, ..] if is.is("is") && not.is("not") && next.is("null") => Use::Harmless,
        [word, ..] if word.is("as") && section == Section::Jobs => Use::Harmless,
        [kind, ..]
            if kind.is_any(&["text", "varchar", "character"]) && is_plain_column(code, after) =>
        {
            Use::Harmless
        }
        _ if ends_operand(after) => use_in_insert(code, before.len()).unwrap_or(Use::Unclear),
        _ => Use::Unclear,
    }
}

/// `before` without the `:` or the `table.` that it ends with.
fn without_qualifier<'t, 'a>(before: &'t [Lexeme<'a>]) -> &'t [Lexeme<'a>] {
    match before {
        [rest @ .., colon] if colon.is(":") => rest,
        [rest @ .., _, dot] if dot.is(".") => rest,
        _ => before,
    }
}

/// The length of the `=`, `<>` or `!=` that `tokens` start with.
fn equality_sign(tokens: &[Lexeme]) -> Option<usize> {
    match tokens {
        [a, b, ..] if a.is("<") && b.is(">") || a.is("!") && b.is("=") => Some(2),
        [a, ..] if a.is("=") => Some(1),
        _ => None,
    }
}

/// The last word of the column or parameter that `tokens` start with, and what follows it.
fn first_operand<'t, 'a>(tokens: &'t [Lexeme<'a>]) -> Option<(&'t Lexeme<'a>, &'t [Lexeme<'a>])> {
    match tokens {
        [colon, rest @ ..] if colon.is(":") => rest.split_first(),
        [_, dot, rest @ ..] if dot.is(".") => rest.split_first(),
        _ => tokens.split_first(),
    }
}

fn spread_to(other: &Lexeme) -> Use {
    match other.identifier() {
        _ if other.is("null") => Use::Harmless,
        Some(name) => Use::Spreads(name),
        None => Use::Unclear,
    }
}

/// Whether `definition` defines a table's column that is neither a primary key nor unique. An index on
/// the names would give them an order.
fn is_plain_column(code: &[Lexeme], definition: &[Lexeme]) -> bool {
    let mut own = definition.iter().take_while(|token| !token.is(","));

    code.iter().take(3).any(|token| token.is("table"))
        && !own.any(|token| token.is_any(&["primary", "unique"]))
}

/// Classifies an operand at `place` that is a whole item in the column list or the values of an
/// `INSERT`. A value spreads to the column at the same position.
fn use_in_insert(code: &[Lexeme], place: usize) -> Option<Use> {
    let insert = code[..place].iter().rposition(|token| token.is("insert"))?;
    let open = insert
        + code[insert..place]
            .iter()
            .position(|token| token.is_any(&["(", "values", "select"]))?;
    let close = open + lex::closing(&code[open..])?;
    if place < close {
        return Some(Use::Harmless);
    }

    let items = match &code[close + 1..place] {
        [values, open, items @ ..] if values.is("values") && open.is("(") => items,
        [select, items @ ..] if select.is("select") => items,
        _ => return None,
    };
    let outer = |at: &usize| lex::depth(&items[..*at]) == 0;
    let leaves_list = (0..items.len())
        .filter(outer)
        .any(|at| items[at].is_any(&[")", "from", "order", "distinct", ";"]));
    if leaves_list || !outer(&items.len()) || items.last().is_some_and(|last| !last.is(",")) {
        return None;
    }

    let number = (0..items.len())
        .filter(outer)
        .filter(|at| items[*at].is(","))
        .count();
    Some(spread_to(
        lex::arguments(&code[open..]).get(number)?.first()?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::source::Source;

    fn is_alike(reap: &str) -> bool {
        let text = format!("-- extends: fenced\n-- name: reap\n{reap};");
        treats_names_alike(&Design::parse(&Source::embedded("test", &text)).unwrap())
    }

    #[test]
    fn names_may_be_stored_and_compared_for_equality() {
        for sql in [
            "UPDATE jobs SET lease_owner = NULL WHERE lease_owner <> :worker",
            "DELETE FROM jobs j WHERE :worker = j.lease_owner AND lease_owner IS NOT NULL",
            "INSERT INTO log (at, who) VALUES (now(), :worker)",
        ] {
            assert!(is_alike(sql), "{sql}");
        }
    }

    #[test]
    fn any_other_use_of_a_name_may_order_it() {
        for sql in [
            "DELETE FROM jobs WHERE lease_owner > :worker",
            "DELETE FROM jobs WHERE lease_owner <= :worker",
            "DELETE FROM jobs WHERE lease_owner = 'A'",
            "DELETE FROM jobs WHERE lease_owner = :worker || 'x'",
            "SELECT id FROM jobs ORDER BY id, lease_owner",
            "SELECT min(worker) FROM ledger",
            "SELECT hashtext(:worker)",
            "SELECT elect(1, :worker)",
            "INSERT INTO log (at, who) VALUES (now(), :worker); SELECT max(who) FROM log",
            "UPDATE jobs SET last_error = lease_owner; SELECT FROM jobs ORDER BY last_error",
            "INSERT INTO log SELECT * FROM jobs",
        ] {
            assert!(!is_alike(sql), "{sql}");
        }
    }
}
