//! `COPY ... FROM stdin`, whose rows follow it in the file and are not SQL.
//!
//! A dump from `pg_dump` holds its data in this form. The rows must be kept away from the lexer, since
//! a quote or a semicolon in them means nothing. `split.rs` uses `awaits_rows` and `rows_length` to
//! step over them, and `Step::plain` then separates them from the statement with `CopyRows::split_off`.

use super::lex::{self, Kind, Lexeme};

const END_OF_ROWS: &str = "\\.";

/// The rows that follow a `COPY`.
#[derive(Debug, Clone)]
pub struct CopyRows {
    /// Whole lines, without the `\.` that ends them.
    pub text: String,
    /// The byte offset of the rows from the statement's start.
    pub offset: usize,
}

impl CopyRows {
    /// Splits a statement into its SQL and its rows, if it is a `COPY` that has rows.
    pub(super) fn split_off(statement: &str) -> Option<(&str, Self)> {
        let lines = statement.strip_suffix(END_OF_ROWS)?;
        let (head, _) = lex::lex_until(lines, awaits_rows);
        let semicolon = head.last().filter(|_| awaits_rows(&head))?.range.start;
        let last = head.iter().rev().skip(1).find(|token| is_code(token))?;

        let offset = semicolon + lines[semicolon..].find('\n')? + 1;
        let text = lines[offset..].into();
        Some((&lines[..last.range.end], Self { text, offset }))
    }

    /// The offset of a row from the statement's start. PostgreSQL numbers the rows from 1.
    pub fn offset_of_line(&self, line: usize) -> usize {
        let before = self.text.split_inclusive('\n').take(line.saturating_sub(1));
        self.offset + before.map(str::len).sum::<usize>()
    }
}

/// Formats the rows as a file holds them.
impl std::fmt::Display for CopyRows {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{END_OF_ROWS}", self.text)
    }
}

fn is_code(token: &Lexeme) -> bool {
    token.kind != Kind::LineComment
}

/// Whether `tokens` end with the semicolon of a `COPY ... FROM stdin`.
pub(super) fn awaits_rows(tokens: &[Lexeme]) -> bool {
    let Some((_, before)) = tokens.split_last().filter(|(last, _)| last.is(";")) else {
        return false;
    };
    let statement = lex::statement(before);
    let first = statement.iter().find(|token| is_code(token));
    let reads_stdin = |(index, pair): (usize, &[Lexeme])| {
        pair[0].is("from") && pair[1].is("stdin") && lex::depth(&statement[..index]) == 0
    };

    first.is_some_and(|verb| verb.is("copy")) && statement.windows(2).enumerate().any(reads_stdin)
}

/// The length of the rows and their `\.`, in the text that follows a `COPY`'s semicolon.
pub(super) fn rows_length(text: &str) -> Result<usize, &'static str> {
    let mut lines = text.split_inclusive('\n');
    let rest_of_line = lines.next().unwrap_or_default();
    if !lex::code(rest_of_line).is_empty() {
        return Err("the rows of `COPY ... FROM stdin` start on the line after it");
    }

    let mut length = rest_of_line.len();
    for line in lines {
        if line.trim_end_matches('\n') == END_OF_ROWS {
            return Ok(length + END_OF_ROWS.len());
        }
        length += line.len();
    }
    Err("the rows of this `COPY` never end; a line with only `\\.` must follow them")
}
