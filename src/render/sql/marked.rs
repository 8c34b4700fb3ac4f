//! Annotates SQL for display: the role of each byte, for highlighting, and the places where a line may be
//! broken, for `wrap.rs`.
//!
//! It works from the lexer's tokens and from lists of words, without parsing, so it accepts any text. A
//! wrong guess costs only a colour or an awkward line break.

use std::ops::Range;

use crate::format::design::lex::{self, Kind, Lexeme};

#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "all", "and", "any", "as", "asc", "begin", "between", "by", "call", "case", "commit", "conflict",
    "create", "cross", "declare", "default", "delete", "desc", "distinct", "do", "else", "end", "except",
    "exists", "false", "for", "from", "group", "having", "if", "in", "inner", "insert", "intersect",
    "interval", "into", "is", "isolation", "join", "key", "lateral", "left", "level", "like", "limit",
    "lock", "locked", "no", "not", "nothing", "nowait", "null", "offset", "on", "or", "order", "return",
    "returning", "rollback", "savepoint", "select", "set", "share", "skip", "table", "then", "true",
    "union", "update", "using", "values", "when", "where", "with",
];

/// The words that begin a clause.
#[rustfmt::skip]
const CLAUSES: &[&str] = &[
    "cross", "delete", "except", "for", "from", "group", "having", "inner", "insert", "intersect", "join",
    "left", "limit", "order", "returning", "select", "set", "union", "update", "values", "where",
];

/// After one of these, a word of [`CLAUSES`] is part of a phrase: `FOR UPDATE`, `DELETE FROM`.
#[rustfmt::skip]
const PHRASE_STARTS: &[&str] = &[
    ".", ":", "cross", "default", "delete", "distinct", "do", "for", "inner", "key", "left", "outer",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Keyword,
    /// `:job` or `$1`.
    Parameter,
    Literal,
    Comment,
}

pub type SqlLine = Vec<(String, Role)>;

/// What the line after a break would begin with. The variants are in order of preference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    Comment,
    Clause,
    Or,
    And,
    /// Whatever follows a comma.
    Item,
}

/// A good place to begin a new line.
#[derive(Debug, Clone, Copy)]
pub struct Break {
    pub offset: usize,
    pub start: Start,
    /// How many brackets are open there.
    pub depth: i32,
}

pub struct Marked<'a> {
    pub sql: &'a str,
    /// The role of each byte of `sql`.
    roles: Vec<Role>,
    /// In the order of the text.
    pub breaks: Vec<Break>,
}

impl<'a> Marked<'a> {
    pub fn of(sql: &'a str) -> Self {
        let (tokens, _) = lex::lex(sql);
        let mut roles = vec![Role::Plain; sql.len()];
        let mut breaks = Vec::new();
        let (mut depth, mut is_in_between) = (0, false);

        for (index, token) in tokens.iter().enumerate() {
            let (previous, next) = (tokens[..index].last(), tokens.get(index + 1));
            roles[token.range.clone()].fill(role(previous, token, next));

            // The `AND` of `BETWEEN 1 AND 2` starts no condition.
            let ends_between = token.is("and") && std::mem::take(&mut is_in_between);
            is_in_between |= token.is("between");
            if let Some(start) = start(previous, token, next).filter(|_| !ends_between) {
                breaks.push(Break {
                    offset: token.range.start,
                    start,
                    depth,
                });
            }
            depth += lex::nesting(token);
        }
        Self { sql, roles, breaks }
    }

    /// The text of `range`, cut wherever its role changes.
    pub fn pieces(&self, range: Range<usize>) -> SqlLine {
        let mut end = range.start;
        let piece = |run: &[Role]| {
            end += run.len();
            (self.sql[end - run.len()..end].into(), run[0])
        };
        self.roles[range]
            .chunk_by(|a, b| a == b)
            .map(piece)
            .collect()
    }
}

fn role(previous: Option<&Lexeme>, token: &Lexeme, next: Option<&Lexeme>) -> Role {
    let is_parameter = |colon: Option<&Lexeme>, name: Option<&Lexeme>| {
        colon.zip(name).is_some_and(|(colon, name)| {
            colon.is(":") && name.kind == Kind::Word && colon.range.end == name.range.start
        })
    };

    match token.kind {
        _ if is_parameter(previous, Some(token)) || is_parameter(Some(token), next) => {
            Role::Parameter
        }
        Kind::Other if token.text.starts_with('$') => Role::Parameter,
        Kind::Other if token.number().is_some() => Role::Literal,
        Kind::Word if token.is_any(KEYWORDS) => Role::Keyword,
        Kind::Text => Role::Literal,
        Kind::LineComment => Role::Comment,
        _ => Role::Plain,
    }
}

fn start(previous: Option<&Lexeme>, token: &Lexeme, next: Option<&Lexeme>) -> Option<Start> {
    let previous = previous?;
    let is_before = |word| next.is_some_and(|next| next.is(word));
    let is_clause = token.is_any(CLAUSES) && !previous.is_any(PHRASE_STARTS)
        || token.is("on") && is_before("conflict")
        || previous.is(";");

    match token.kind {
        Kind::LineComment => Some(Start::Comment),
        _ if is_clause && !(token.is("left") && is_before("(")) => Some(Start::Clause),
        _ if token.is("or") => Some(Start::Or),
        _ if token.is("and") => Some(Start::And),
        _ if previous.is(",") => Some(Start::Item),
        _ => None,
    }
}
