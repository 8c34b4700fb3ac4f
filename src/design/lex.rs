//! SQL as a row of tokens with byte ranges, so that the text itself is never reprinted.

use std::ops::Range;

use squawk_lexer::{LiteralKind, TokenKind};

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
pub fn lex(sql: &str) -> (Vec<Lexeme<'_>>, Option<(usize, &'static str)>) {
    let mut lexemes: Vec<Lexeme> = Vec::new();
    let mut end = 0;

    for token in squawk_lexer::tokenize(sql) {
        let mut range = end..end + token.len as usize;
        end = range.end;

        let kind = match classify(token.kind) {
            Ok(Some(kind)) => kind,
            Ok(None) => continue,
            Err(mistake) => return (lexemes, Some((range.start, mistake))),
        };

        // The lexer gives each sign by itself, but `::` must not be taken for the start of a parameter.
        let is_doubled = |last: &mut Lexeme| {
            last.range.end == range.start
                && last.is_any(&[":", "|"])
                && last.is(&sql[range.clone()])
        };
        if let Some(first) = lexemes.pop_if(is_doubled) {
            range.start = first.range.start;
        }

        lexemes.push(Lexeme {
            kind,
            text: &sql[range.clone()],
            range,
        });
    }

    (lexemes, None)
}

/// Nothing for a token that has no meaning.
fn classify(token: TokenKind) -> Result<Option<Kind>, &'static str> {
    use LiteralKind::*;

    let closed = |terminated, kind, mistake| if terminated { Ok(kind) } else { Err(mistake) };
    match token {
        TokenKind::Whitespace | TokenKind::Eof => Ok(None),
        TokenKind::LineComment => Ok(Some(Kind::LineComment)),
        TokenKind::Ident => Ok(Some(Kind::Word)),
        TokenKind::BlockComment { terminated } => closed(terminated, None, "unterminated comment"),
        TokenKind::QuotedIdent { terminated, .. } => closed(
            terminated,
            Some(Kind::QuotedWord),
            "unterminated quoted name",
        ),
        TokenKind::Literal { kind } => match kind {
            Str { terminated } | EscStr { terminated } | DollarQuotedString { terminated } => {
                closed(terminated, Some(Kind::Text), "unterminated string")
            }
            NationalStr { terminated }
            | ByteStr { terminated }
            | BitStr { terminated }
            | UnicodeEscStr { terminated } => {
                closed(terminated, Some(Kind::Other), "unterminated string")
            }
            Int { .. } | Numeric { .. } => Ok(Some(Kind::Other)),
        },
        _ => Ok(Some(Kind::Other)),
    }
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
