//! Splits SQL into tokens, and has the helpers that all scans of SQL share.
//!
//! Each token keeps its byte range, so an `Edit` can change a few tokens and leave the rest of the text
//! as it was. Use `code` for the tokens of one statement, and `visit_pieces` to look inside function
//! bodies and `EXECUTE` strings too.
//!
//! Many scans take a pair `(before, rest)`: the tokens before some position, and those from it on.
//! `rest[0]` is the token in question. Operators come as one token for each character, except `::` and
//! `||`.

use std::ops::Range;

use squawk_lexer::{LiteralKind, TokenKind};

/// A range of the SQL, and the text that takes its place.
pub type Edit = (Range<usize>, String);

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

    /// Whether this is an identifier for `name`, quoted or not.
    pub fn names(&self, name: &str) -> bool {
        match self.kind {
            Kind::Word => self.is(name),
            Kind::QuotedWord => self.text.trim_matches('"') == name,
            _ => false,
        }
    }

    pub fn number(&self) -> Option<f64> {
        self.text.parse().ok().filter(|_| self.kind == Kind::Other)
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

/// The tokens, without white space and block comments. Lexing stops at an unterminated string, name or
/// comment, whose offset and description are then returned too.
pub fn lex(sql: &str) -> (Vec<Lexeme<'_>>, Option<(usize, &'static str)>) {
    lex_until(sql, |_| false)
}

/// Like [`lex`], but stops once `is_enough` holds for the tokens so far, since what follows may not
/// be SQL.
pub fn lex_until(
    sql: &str,
    is_enough: impl Fn(&[Lexeme]) -> bool,
) -> (Vec<Lexeme<'_>>, Option<(usize, &'static str)>) {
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

        // The lexer gives each character of an operator as a token. `::` and `||` are joined again, the
        // first so that a cast is not taken for a `:name` parameter.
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
        if is_enough(&lexemes) {
            break;
        }
    }

    (lexemes, None)
}

/// Returns `None` for white space and block comments, and an error for an unterminated token.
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

/// The tokens without any comments.
pub fn code(sql: &str) -> Vec<Lexeme<'_>> {
    let mut lexemes = lex(sql).0;
    lexemes.retain(|lexeme| lexeme.kind != Kind::LineComment);
    lexemes
}

/// The lower-case words of any SQL, also those inside its strings.
pub fn words(sql: &str) -> impl Iterator<Item = String> {
    let words = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// `sql` with `edits` made. Of two that overlap, the one that starts first wins.
pub fn edited(sql: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    edits.dedup_by(|next, kept| next.0.start < kept.0.end);

    let mut out = String::with_capacity(sql.len());
    let mut copied = 0;
    for (range, replacement) in edits {
        out.push_str(&sql[copied..range.start]);
        out.push_str(&replacement);
        copied = range.end;
    }
    out + &sql[copied..]
}

/// Whether any token of `code` is one of `words`.
pub fn has_any(code: &[Lexeme], words: &[&str]) -> bool {
    code.iter().any(|token| token.is_any(words))
}

/// The indexes of `INSERT`, `UPDATE`, `DELETE` and `MERGE`, leaving out the `UPDATE` in `FOR UPDATE`
/// and `FOR NO KEY UPDATE`.
pub fn write_verbs(code: &[Lexeme]) -> impl Iterator<Item = usize> {
    (0..code.len()).filter(|&index| {
        let is_lock_clause = index > 0 && code[index - 1].is_any(&["for", "key"]);
        code[index].is_any(&["insert", "update", "delete", "merge"]) && !is_lock_clause
    })
}

/// Whether a statement can start after `before`, in SQL or in PL/pgSQL.
pub fn starts_statement(before: &[Lexeme]) -> bool {
    before
        .last()
        .is_none_or(|token| token.is_any(&[";", "begin", "then", "else", "loop"]))
}

/// The part of `before` since the last semicolon.
pub fn statement<'t, 'a>(before: &'t [Lexeme<'a>]) -> &'t [Lexeme<'a>] {
    before.rsplit(|end| end.is(";")).next().unwrap_or_default()
}

/// The tokens on one line, with a space wherever there was any gap between two.
pub fn one_line(code: &[Lexeme]) -> String {
    let mut line = String::new();
    for (index, token) in code.iter().enumerate() {
        if index > 0 && code[index - 1].range.end < token.range.start {
            line.push(' ');
        }
        line += token.text;
    }
    line
}

/// `sql` without its line comments, including those in a dollar-quoted body.
pub fn without_comments(sql: &str) -> String {
    let edit = |token: Lexeme| match (token.kind, token.contents()) {
        (Kind::LineComment, _) => {
            let start = sql[..token.range.start].trim_end().len();
            Some((
                start..token.range.start + token.text.trim_end().len(),
                String::new(),
            ))
        }
        (_, Some((start, body))) if token.text.starts_with('$') => {
            Some((start..start + body.len(), without_comments(body)))
        }
        _ => None,
    };
    edited(sql, lex(sql).0.into_iter().filter_map(edit).collect())
}

/// How the token changes the number of open brackets.
pub fn nesting(token: &Lexeme) -> i32 {
    i32::from(token.is_any(&["(", "["])) - i32::from(token.is_any(&[")", "]"]))
}

/// How many brackets are open after `before`.
pub fn depth(before: &[Lexeme]) -> i32 {
    before.iter().map(nesting).sum()
}

/// The index of the `)` that closes the `(` which `tokens` start with.
pub fn closing(tokens: &[Lexeme]) -> Option<usize> {
    tokens.first().filter(|open| open.is("("))?;

    let mut depth = 0;
    tokens.iter().position(|token| {
        depth += nesting(token);
        depth == 0
    })
}

/// The items of the list in parentheses that `tokens` start with.
pub fn arguments<'t, 'a>(tokens: &'t [Lexeme<'a>]) -> Vec<&'t [Lexeme<'a>]> {
    let Some(close) = closing(tokens) else {
        return Vec::new();
    };

    let mut depth = 0;
    let ends_item = |token: &Lexeme| {
        depth += nesting(token);
        depth == 0 && token.is(",")
    };
    tokens[1..close].split(ends_item).collect()
}

/// A statement, or some SQL that is quoted inside one.
pub struct Piece<'t> {
    pub code: &'t [Lexeme<'t>],
    pub is_quoted: bool,
    /// The offset of the enclosing string, if this piece is an unescaped copy of it. The tokens'
    /// ranges then refer to the copy.
    copied_from: Option<usize>,
}

impl<'t> Piece<'t> {
    /// The pair `(before, rest)` for each token in turn. `rest` starts with that token, so is never
    /// empty.
    pub fn splits(&self) -> impl Iterator<Item = (&'t [Lexeme<'t>], &'t [Lexeme<'t>])> + use<'t> {
        let code = self.code;
        (0..code.len()).map(move |index| code.split_at(index))
    }

    /// The byte offset in the whole statement at which to report an error about `token`.
    pub fn offset_of(&self, token: &Lexeme) -> usize {
        self.copied_from.unwrap_or(token.range.start)
    }
}

/// Calls `visit` with a statement's tokens, then with those of each piece of SQL quoted inside it:
/// function bodies, and the statements that those build.
pub fn visit_pieces(sql: &str, visit: &mut dyn FnMut(&Piece)) {
    visit_copy(sql, 0, None, visit);
}

pub fn any_piece(sql: &str, test: impl Fn(&Piece) -> bool) -> bool {
    let mut found = false;
    visit_pieces(sql, &mut |piece| found = found || test(piece));
    found
}

fn visit_copy(sql: &str, depth: u8, copied_from: Option<usize>, visit: &mut dyn FnMut(&Piece)) {
    let mut is_quoted = depth > 0;
    let escaped = visit_code(sql, depth, &mut |code| {
        visit(&Piece {
            code,
            is_quoted,
            copied_from,
        });
        is_quoted = true;
    });

    for (range, inner) in escaped {
        visit_copy(&inner, depth + 1, copied_from.or(Some(range.start)), visit);
    }
}

/// Calls `visit` with the tokens of `sql`, and of each piece of SQL quoted inside it. `depth` is the
/// number of strings that `sql` itself is nested in, and ranges count from the start of `sql`.
///
/// A string with doubled quotes (`''`) cannot be lexed in place. It is not visited, but returned with
/// its range and an unescaped copy, for the caller to handle.
pub fn visit_code<'a>(
    sql: &'a str,
    depth: u8,
    visit: &mut impl FnMut(&[Lexeme<'a>]),
) -> Vec<(Range<usize>, String)> {
    let mut escaped = Vec::new();
    descend(sql, 0, depth, visit, &mut escaped);
    escaped
}

fn descend<'a>(
    sql: &'a str,
    offset: usize,
    depth: u8,
    visit: &mut impl FnMut(&[Lexeme<'a>]),
    escaped: &mut Vec<(Range<usize>, String)>,
) {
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
            if !lexeme.text.starts_with('$') && inner.contains("''") {
                escaped.push((start..start + inner.len(), inner.replace("''", "'")));
            } else {
                descend(inner, start, depth + 1, visit, escaped);
            }
        }
    }
}

/// Whether a string inside a routine's body could be run by `EXECUTE`. Any string could, unless it is
/// part of a `RAISE`, or is a single word in a statement that does not build SQL.
fn may_be_sql(before: &[Lexeme], text: &str) -> bool {
    let statement = || before.iter().rev().take_while(|token| !token.is(";"));
    let is_assembled = || statement().any(|token| token.is_any(&["execute", "format", "||"]));
    !statement().any(|token| token.is("raise"))
        && (text.trim().contains([' ', '(']) || is_assembled())
}
