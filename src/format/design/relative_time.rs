//! Handles strings such as `'now'` and `'today'`, which PostgreSQL reads from the real clock when they
//! are used as times.
//!
//! Whether such a string is a time depends on its context: it is in `due < 'now'`, but not in
//! `status = 'now'`. If the context gives its type, or an expression of the same type, `edit` rewrites
//! the string to use the lab's clock. If the context does not tell, `refusal` asks the user to be
//! explicit. The functions that the edits call are in `postgres/sql/clock.sql`.

use super::lex::{self, Edit, Lexeme};

const WORDS: &[&str] = &["now", "today", "tomorrow", "yesterday"];
const TIME_TYPES: &[&str] = &["timestamptz", "timestamp", "date", "timetz", "time"];
const TEXT_TYPES: &[&str] = &[
    "text",
    "varchar",
    "character",
    "char",
    "bpchar",
    "name",
    "json",
    "jsonb",
];

/// What can stand before a whole operand of a comparison or an assignment.
const OPERAND_STARTS: &[&str] = &[
    "where", "and", "or", "not", "when", "if", "elsif", "while", "on", "set", "select", "having",
    "return", ",", "(",
];

const SIGNS: &[&str] = &[
    "<", ">", "=", "!", ":", "-", "+", "*", "/", "@", "&", "~", "?", "#", "||",
];

/// What a string turns out to be, in its context.
enum LiteralType {
    /// Not a time, so it is left alone.
    Text,
    /// A time, because of a cast around it, as in `'now'::date`.
    Cast,
    /// A time of this type, as in `date 'now'`. The text to replace starts at this offset.
    Typed(String, usize),
    /// Of the same type as this expression. `leaselab_like` is overloaded, so PostgreSQL itself decides
    /// whether that is a time.
    Like(String),
    Unknown,
}

pub fn edit(before: &[Lexeme], rest: &[Lexeme]) -> Option<Edit> {
    let Lexeme { text, range, .. } = &rest[0];

    match reading(before, rest) {
        LiteralType::Text | LiteralType::Unknown => None,
        LiteralType::Cast => Some((range.clone(), format!(" leaselab_time_text({text})"))),
        LiteralType::Typed(ty, start) => Some((
            start..range.end,
            format!(" CAST(leaselab_time_text({text}) AS {ty})"),
        )),
        LiteralType::Like(other) => {
            Some((range.clone(), format!(" leaselab_like({other}, {text})")))
        }
    }
}

pub fn refusal(before: &[Lexeme], rest: &[Lexeme]) -> Option<String> {
    matches!(reading(before, rest), LiteralType::Unknown).then(|| {
        let text = crate::util::text::clip(rest[0].text, 40);
        format!(
            "if {text} is a time here, it would escape the simulated clock; \
             write now() or current_date for a time, and {text}::text for text"
        )
    })
}

fn reading(before: &[Lexeme], rest: &[Lexeme]) -> LiteralType {
    let Some((_, text)) = rest[0].contents() else {
        return LiteralType::Text;
    };
    let text = text.trim().to_lowercase();
    let words = || {
        text.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
    };
    if !words().any(|word| WORDS.contains(&word)) {
        return LiteralType::Text;
    }

    let reading = stated_type(before, rest).unwrap_or_else(|| {
        // Neither "try again tomorrow" nor `{"now": 1}` is a time.
        let has_zone_name = text.contains('/') && words().next().is_some_and(is_part_of_time);
        if (has_zone_name || words().all(is_part_of_time)) && !text.contains("\":") {
            implied_type(before, rest)
        } else {
            LiteralType::Text
        }
    });

    // A time inside a range or an array cannot be rewritten, so it is refused.
    match reading {
        LiteralType::Like(_) if text.starts_with(['[', '(', '{']) => LiteralType::Unknown,
        reading => reading,
    }
}

fn is_part_of_time(word: &str) -> bool {
    let is_zone =
        (3..=4).contains(&word.len()) && ["st", "dt", "et"].iter().any(|end| word.ends_with(end));

    WORDS.contains(&word)
        || is_zone
        || word.starts_with(|c: char| c.is_ascii_digit())
        || ["at", "am", "pm", "z", "utc", "gmt", "allballs", "infinity"].contains(&word)
}

/// The string's type, if a cast in any of its forms states it.
fn stated_type(before: &[Lexeme], rest: &[Lexeme]) -> Option<LiteralType> {
    let prefixed = (before.len().saturating_sub(9)..before.len())
        .find(|start| time_type(&before[*start..]) == Some(before.len() - start));
    // The type stands before the string, as in `timestamp 'now'`. `AT TIME ZONE 'x'` does not match,
    // because `TIME ZONE` is not a whole type.
    if let Some(start) = prefixed {
        let ty = spelled(&before[start..], " ");
        return Some(LiteralType::Typed(ty, before[start].range.start));
    }

    // Follow the casts outwards, as in `('now'::text)::date`.
    let (mut before, mut after) = (before, &rest[1..]);
    let mut is_text = before.last().is_some_and(|ty| ty.is_any(TEXT_TYPES));
    // The result if a cast to a time follows. It becomes `Unknown` after a cast such as `varchar(5)`,
    // which would cut off the full timestamp that replaces the word.
    let mut time = LiteralType::Cast;
    loop {
        let is_in_cast = matches!(before, [.., cast, open] if cast.is("cast") && open.is("("));
        match (before, after) {
            (_, [cast, ty @ ..]) if cast.is("::") || (cast.is("as") && is_in_cast) => {
                let name = type_name(ty);
                let is_array = ty.get(name.len()).is_some_and(|open| open.is("["));

                if time_type(ty).is_some() && !is_array {
                    return Some(time);
                }
                if !name.last()?.is_any(TEXT_TYPES) {
                    return Some(LiteralType::Like(format!("NULL::{}", spelled(name, ""))));
                }

                is_text = true;
                after = &ty[name.len()..];
                if after.first().is_some_and(|word| word.is("varying")) {
                    after = &after[1..];
                }
                if let Some(close) = lex::closing(after) {
                    after = &after[close + 1..];
                    time = LiteralType::Unknown;
                }
            }
            ([outer @ .., open], [close, later @ ..]) if open.is("(") && close.is(")") => {
                before = match outer {
                    [.., function] if TIME_TYPES.iter().any(|ty| function.names(ty)) => {
                        return Some(time);
                    }
                    [outer @ .., _] if is_in_cast => outer,
                    // The parentheses of a call: a cast after them is of its result.
                    [.., word] if word.identifier().is_some() && !is_keyword(word) => break,
                    _ => outer,
                };
                after = later;
            }
            _ => break,
        }
    }

    is_text.then_some(LiteralType::Text)
}

fn is_keyword(word: &Lexeme) -> bool {
    word.is_any(OPERAND_STARTS) || word.is_any(&["default", "then", "else", "between"])
}

/// The first word of a type, with its schema.
fn type_name<'t, 'a>(tokens: &'t [Lexeme<'a>]) -> &'t [Lexeme<'a>] {
    match tokens {
        [_, dot, _, ..] if dot.is(".") => &tokens[..3],
        _ => &tokens[..tokens.len().min(1)],
    }
}

/// The length of the time type that `tokens` start with, as in `timestamp(3) with time zone`.
fn time_type(tokens: &[Lexeme]) -> Option<usize> {
    let name = type_name(tokens);
    let last = name.last()?;
    if !TIME_TYPES.iter().any(|ty| last.names(ty)) {
        return None;
    }

    let mut length = name.len();
    length += lex::closing(&tokens[length..]).map_or(0, |close| close + 1);
    if matches!(&tokens[length..], [with, _, zone, ..] if with.is_any(&["with", "without"]) && zone.is("zone"))
    {
        length += 3;
    }
    Some(length)
}

/// The type of a string without a cast, inferred from its context.
fn implied_type(before: &[Lexeme], rest: &[Lexeme]) -> LiteralType {
    let after = &rest[1..];
    if is_plainly_text(before, after) {
        return LiteralType::Text;
    }

    declared_type(before, &rest[0])
        .or_else(|| other_operand(before, after).map(|name| LiteralType::Like(spelled(name, ""))))
        .unwrap_or(LiteralType::Unknown)
}

fn is_plainly_text(before: &[Lexeme], after: &[Lexeme]) -> bool {
    let statement = lex::statement(before);
    let starts_with = |verbs| {
        (0..statement.len())
            .any(|at| statement[at].is_any(verbs) && lex::starts_statement(&statement[..at]))
    };
    let operator = spelled(&before[before.len() - signs_ending(before)..], "");
    let owner = list_start(before).and_then(|open| before[..open].last());
    let takes_text = |name: String| {
        name.starts_with("json") || ["enum", "concat", "concat_ws"].contains(&name.as_str())
    };

    let is_setting = starts_with(&["set"])
        && matches!(before, [.., dot, name, _] if dot.is(".") || name.is("application_name"));

    starts_with(&["raise", "comment", "notify"])
        || is_setting
        || matches!(statement, [alter, ty, ..] if alter.is("alter") && ty.is("type"))
        || ["->", "->>", "#>", "#>>", "?", "||", "~", "~*"].contains(&operator.as_str())
        || before
            .last()
            .is_some_and(|op| op.is_any(&["like", "ilike"]))
        || after.first().is_some_and(|op| op.is("||"))
        || owner.and_then(Lexeme::identifier).is_some_and(takes_text)
}

/// The type in `name type DEFAULT 'now'`, or in a variable's `name type := 'now'`.
fn declared_type(before: &[Lexeme], literal: &Lexeme) -> Option<LiteralType> {
    let head = match before {
        [.., set, default] if set.is("set") && default.is("default") => return None,
        [head @ .., default] if default.is("default") => head,
        [head @ .., colon, equals] if colon.is(":") && equals.is("=") => head,
        _ => return None,
    };

    // Back to the start of this column or variable, whose first word is its name.
    let mut depth = 0;
    let start = head.iter().rposition(|token| {
        depth += lex::nesting(token);
        depth > 0
            || lex::starts_statement(std::slice::from_ref(token))
            || (depth == 0 && token.is_any(&[",", "declare", "add", "column", "exists", "domain"]))
    });
    let definition = head.get(start.map_or(0, |start| start + 1) + 1..)?;
    let ty = match definition {
        [word, ty @ ..] if word.is_any(&["constant", "as"]) => ty,
        ty => ty,
    };

    let name = type_name(ty);
    let is_borrowed = ty.iter().any(|token| token.is("%"));
    Some(match time_type(ty) {
        Some(length) => LiteralType::Typed(spelled(&ty[..length], " "), literal.range.start),
        None if name.last()?.is_any(TEXT_TYPES) => LiteralType::Text,
        None if is_borrowed || name[0].identifier().is_none() => return None,
        None => LiteralType::Like(format!("NULL::{}", spelled(name, ""))),
    })
}

/// The column or variable that the string is compared with or assigned to, if it is just that.
fn other_operand<'t, 'a>(
    before: &'t [Lexeme<'a>],
    after: &'t [Lexeme<'a>],
) -> Option<&'t [Lexeme<'a>]> {
    let is_comparison = |signs: &[Lexeme]| {
        ["=", "<", ">", "<=", ">=", "<>", "!=", ":="].contains(&spelled(signs, "").as_str())
    };
    let goes_on = |after: &[Lexeme]| {
        let next = after.first();
        next.is_some_and(|next| next.is_any(SIGNS) || next.is_any(&["::", "(", "[", ".", "at"]))
    };

    // 'now' > x
    let signs = after.iter().take_while(|sign| sign.is_any(SIGNS)).count();
    if signs > 0 {
        let name = type_name(&after[signs..]);
        let is_whole = starts_operand(before) && !goes_on(&after[signs + name.len()..]);
        return (is_comparison(&after[..signs]) && is_whole && is_name(name)).then_some(name);
    }

    // x < 'now', or x IN ('now', 'later')
    let (head, operator) = before.split_at(before.len() - signs_ending(before));
    let head = match &before[..list_start(before).unwrap_or(0)] {
        _ if is_comparison(operator) && !goes_on(after) => head,
        [head @ .., not, word] if not.is("not") && word.is("in") => head,
        [head @ .., word] if word.is("in") => head,
        _ => return None,
    };
    let length = match head {
        [.., _, dot, _] if dot.is(".") => 3,
        _ => 1,
    };
    let (lead, name) = head.split_at(head.len().checked_sub(length)?);

    // Two names cannot be used as an expression: that of an argument, as in `f(due := 'now')`, and an
    // unqualified column in `ON CONFLICT`, which could belong to either row.
    let is_argument = operator.len() == 2 && operator[0].is(":") && !lex::starts_statement(lead);
    let is_ambiguous = length == 1 && lex::statement(lead).iter().any(|word| word.is("conflict"));
    (starts_operand(lead) && is_name(name) && !is_argument && !is_ambiguous).then_some(name)
}

fn starts_operand(before: &[Lexeme]) -> bool {
    lex::starts_statement(before) || before[before.len() - 1].is_any(OPERAND_STARTS)
}

fn is_name(tokens: &[Lexeme]) -> bool {
    let is_name = |last: &Lexeme| {
        last.identifier().is_some()
            && !last.is_any(&["case", "any", "all", "localtime", "localtimestamp"])
            && !last.text.to_lowercase().starts_with("current_")
    };
    tokens.last().is_some_and(is_name)
}

/// The number of operator characters at the end of `before`.
fn signs_ending(before: &[Lexeme]) -> usize {
    let signs = before.iter().rev().take_while(|sign| sign.is_any(SIGNS));
    signs.count()
}

/// The open parenthesis of the list whose next item starts after `before`.
fn list_start(before: &[Lexeme]) -> Option<usize> {
    before.last().filter(|last| last.is_any(&["(", ","]))?;

    let mut depth = 0;
    before.iter().rposition(|token| {
        depth += lex::nesting(token);
        depth > 0
    })
}

fn spelled(tokens: &[Lexeme], gap: &str) -> String {
    let texts: Vec<_> = tokens.iter().map(|token| token.text).collect();
    texts.join(gap)
}
