//! SQL as a row of tokens with byte ranges, so that the text itself is never reprinted.

use std::ops::Range;

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer, Whitespace};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedWord,
    /// `'...'`, `E'...'` or `$tag$...$tag$`.
    Text,
    LineComment,
    Other,
}

#[derive(Debug, Clone)]
pub struct Lexeme<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub range: Range<usize>,
}

impl<'a> Lexeme<'a> {
    /// Whether this is the given keyword or punctuation.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// The name that an identifier stands for.
    pub fn identifier(&self) -> Option<String> {
        match self.kind {
            Kind::Word => Some(self.text.to_lowercase()),
            Kind::QuotedWord => Some(self.text.trim_matches('"').to_owned()),
            _ => None,
        }
    }

    /// What stands between a string's quotes, and where it starts.
    pub fn contents(&self) -> Option<(usize, &'a str)> {
        let (open, close) = match self.kind {
            Kind::Text if self.text.starts_with('$') => {
                let tag = self.text[1..].find('$')? + 2;
                (tag, tag)
            }
            Kind::Text => (self.text.find('\'')? + 1, 1),
            _ => return None,
        };
        Some((
            self.range.start + open,
            self.text.get(open..self.text.len().checked_sub(close)?)?,
        ))
    }
}

/// The tokens up to the first mistake, without white space and block comments; then that mistake.
pub fn lex(sql: &str) -> (Vec<Lexeme<'_>>, Option<(usize, String)>) {
    let mut tokens = Vec::new();
    let result = Tokenizer::new(&PostgreSqlDialect {}, sql)
        .with_unescape(false)
        .tokenize_with_location_into_buf(&mut tokens);
    let mut cursor = Cursor {
        rest: sql.chars(),
        at: Location::new(1, 1),
        length: sql.len(),
    };
    let mut lexemes = Vec::new();
    let mut end = 0;
    for token in tokens {
        let range = cursor.seek(token.span.start)..cursor.seek(token.span.end);
        end = range.end;
        let kind = match token.token {
            Token::Whitespace(Whitespace::SingleLineComment { .. }) => Kind::LineComment,
            Token::Whitespace(_) => continue,
            Token::Word(word) if word.quote_style.is_some() => Kind::QuotedWord,
            Token::Word(_) => Kind::Word,
            Token::SingleQuotedString(_)
            | Token::EscapedStringLiteral(_)
            | Token::DollarQuotedString(_) => Kind::Text,
            _ => Kind::Other,
        };
        lexemes.push(Lexeme {
            kind,
            text: &sql[range.clone()],
            range,
        });
    }
    (
        lexemes,
        result
            .err()
            .map(|error| (end, error.message.to_lowercase())),
    )
}

/// The tokens that PostgreSQL would act on.
pub fn code(sql: &str) -> Vec<Lexeme<'_>> {
    let mut lexemes = lex(sql).0;
    lexemes.retain(|lexeme| lexeme.kind != Kind::LineComment);
    lexemes
}

/// Calls `visit` with a statement's tokens, then with those of each piece of SQL quoted inside it:
/// function bodies, and the statements that those build. Ranges count from the start of `sql`.
pub fn visit_code<'a>(sql: &'a str, visit: &mut impl FnMut(&[Lexeme<'a>])) {
    descend(sql, 0, 0, visit);
}

fn descend<'a>(sql: &'a str, offset: usize, depth: u8, visit: &mut impl FnMut(&[Lexeme<'a>])) {
    let mut lexemes = code(sql);
    for lexeme in &mut lexemes {
        lexeme.range = lexeme.range.start + offset..lexeme.range.end + offset;
    }
    visit(&lexemes);
    let is_routine = lexemes.first().is_some_and(|first| first.is("do"))
        || lexemes
            .iter()
            .take(4)
            .any(|word| word.is_any(&["function", "procedure"]));
    for (index, lexeme) in lexemes.iter().enumerate().skip(1) {
        let is_body = is_routine && (lexemes[index - 1].is("as") || lexemes[0].is("do"));
        let is_code = |(_, inner): &(usize, &str)| {
            is_body || (depth > 0 && may_be_sql(&lexemes[..index], inner))
        };
        if let Some((start, inner)) = lexeme.contents().filter(|text| depth < 4 && is_code(text)) {
            descend(inner, start, depth + 1, visit);
        }
    }
}

/// Inside a function, any string may end up in `EXECUTE`, unless it is a message or a lone word of data.
fn may_be_sql(before: &[Lexeme], text: &str) -> bool {
    let statement = || before.iter().rev().take_while(|token| !token.is(";"));
    let is_assembled = || statement().any(|token| token.is_any(&["execute", "format", "||"]));
    !statement().any(|token| token.is("raise"))
        && (text.trim().contains([' ', '(']) || is_assembled())
}

/// Turns the tokenizer's lines and columns into byte offsets, moving only forwards.
struct Cursor<'a> {
    rest: std::str::Chars<'a>,
    at: Location,
    length: usize,
}

impl Cursor<'_> {
    fn seek(&mut self, to: Location) -> usize {
        while self.at < to {
            match self.rest.next() {
                Some('\n') => self.at = Location::new(self.at.line + 1, 1),
                Some(_) => self.at.column += 1,
                None => break,
            }
        }
        self.length - self.rest.as_str().len()
    }
}
