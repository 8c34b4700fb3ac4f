//! Cuts a file into statements and the `-- key: value` comments between them.
//!
//! This is the first stage of reading a design; `parse.rs` gives the comments their meaning. Files that
//! were written for psql must work unedited, so psql's backslash commands are skipped and the rows
//! after a `COPY` stay with their statement.

use std::ops::Range;
use std::sync::Arc;

use super::lex::{Kind, Lexeme, lex_until};
use super::section::Section;
use super::step::Step;
use super::{copy, dump};
use crate::format::source::Source;
use crate::util::error::Result;

pub enum Piece<'a> {
    Note(Note<'a>),
    Statement(Range<usize>),
}

/// A comment that has the shape of an annotation. Whether it is one depends on its key.
pub struct Note<'a> {
    pub key: String,
    /// `None` when there is no colon, as in `-- guard`.
    pub value: Option<&'a str>,
    pub offset: usize,
}

impl<'a> Note<'a> {
    pub fn parse(comment: &Lexeme<'a>) -> Option<Self> {
        let body = comment.text.trim_start_matches('-').trim();
        let (key, value) = body.split_once(':').map_or((body, None), |(key, value)| {
            (key.trim(), Some(value.trim()))
        });
        let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
            || key.eq_ignore_ascii_case("idempotency-key");
        (is_word && !dump::is_heading(body)).then(|| Self {
            key: key.to_lowercase(),
            value,
            offset: comment.range.start,
        })
    }

    fn starts_section(&self) -> bool {
        self.key == "name"
            && self
                .value
                .is_some_and(|name| !name.contains(' ') || name.parse::<Section>().is_ok())
    }
}

/// Cuts `source` into pieces, in order. Notes are returned only if the file is `annotated`, that is, a
/// design. There the start of a section also ends a statement that lacks its semicolon.
pub fn split(source: &Arc<Source>, annotated: bool) -> Result<Vec<Piece<'_>>> {
    let lexemes = sql_tokens(source)?;
    let mut pieces = Vec::new();
    let mut open: Option<Range<usize>> = None;
    // Semicolons inside parentheses and `BEGIN ATOMIC ... END` belong to the statement.
    let (mut parentheses, mut blocks) = (0_u32, 0_u32);

    let mut inner_notes = Vec::new();
    let ended = |open: Option<Range<usize>>, depth: u32| match open {
        Some(range) if depth > 0 => Err(source
            .at(range.start)
            .error("this statement never closes a `(` or a `BEGIN ATOMIC`")),
        open => Ok(open.map(Piece::Statement)),
    };
    for (index, lexeme) in lexemes.iter().enumerate() {
        if open.is_none() && lexeme.text.trim_end_matches([';', ' ']) == dump::END_COMMENT {
            let start = lexeme.range.start;
            pieces.push(Piece::Statement(start..start + dump::END_COMMENT.len()));
        } else if lexeme.kind == Kind::LineComment {
            match Note::parse(lexeme).filter(|_| annotated) {
                Some(note) if note.starts_section() || open.is_none() => {
                    pieces.extend(ended(open.take(), parentheses + blocks)?);
                    pieces.append(&mut inner_notes);
                    pieces.push(Piece::Note(note));
                }
                Some(note)
                    if note.key == "step"
                        && note.value.is_some()
                        && starts_line(source, note.offset) =>
                {
                    return Err(source
                        .at(note.offset)
                        .error("the statement before this step lacks its `;`"));
                }
                Some(note) if note.key == "include" => inner_notes.push(Piece::Note(note)),
                _ => {}
            }
        } else if lexeme.is(";") && parentheses == 0 && blocks == 0 {
            pieces.extend(open.take().map(Piece::Statement));
            pieces.append(&mut inner_notes);
        } else {
            match lexeme.text {
                "(" => parentheses += 1,
                ")" => parentheses = parentheses.saturating_sub(1),
                _ if lexeme.is("atomic") && index > 0 && lexemes[index - 1].is("begin") => {
                    blocks += 1
                }
                _ if blocks > 0 && lexeme.is("case") => blocks += 1,
                _ if blocks > 0 && lexeme.is("end") => blocks -= 1,
                _ => {}
            }
            open.get_or_insert(lexeme.range.clone()).end = lexeme.range.end;
        }
    }
    pieces.extend(ended(open, parentheses + blocks)?);
    pieces.append(&mut inner_notes);
    Ok(pieces)
}

/// The statements of a plain SQL file, in which all comments are prose.
pub fn statements(source: &Arc<Source>) -> Result<Vec<Step>> {
    let step = |piece| match piece {
        Piece::Statement(range) => Some(Step::plain(
            &source.text[range.clone()],
            source.at(range.start),
        )),
        Piece::Note(_) => None,
    };
    Ok(split(source, false)?.into_iter().filter_map(step).collect())
}

/// The tokens of a file that may have been written for psql. A line such as `\echo` and the rows after
/// a `COPY` are not SQL, so the lexer is stopped before them and started again after them.
fn sql_tokens(source: &Arc<Source>) -> Result<Vec<Lexeme<'_>>> {
    const MAX_COMMANDS: usize = 100;
    let is_command = |tokens: &[Lexeme]| tokens.last().is_some_and(|last| last.is("\\"));
    let (mut all, mut start, mut commands) = (Vec::new(), 0, 0);

    loop {
        let (mut lexemes, mistake) = lex_until(&source.text[start..], |tokens| {
            is_command(tokens) || copy::awaits_rows(tokens)
        });
        if let Some((offset, message)) = mistake {
            return Err(source.at(start + offset).error(message));
        }
        for lexeme in &mut lexemes {
            lexeme.range = lexeme.range.start + start..lexeme.range.end + start;
        }

        let (has_command, has_rows) = (is_command(&lexemes), copy::awaits_rows(&lexemes));
        all.append(&mut lexemes);
        let Some(last) = all.pop_if(|_| has_command || has_rows) else {
            return Ok(all);
        };
        let place = source.at(last.range.start);

        if has_rows {
            let length = copy::rows_length(&source.text[last.range.end..]);
            start = last.range.end + length.map_err(|why| place.error(why))?;

            // The rows become the statement's last token.
            let range = last.range.start..start;
            all.push(Lexeme {
                kind: Kind::Other,
                text: &source.text[range.clone()],
                range,
            });
            all.push(last);
        } else {
            start = end_of_command(source, last.range.start)?;
            commands += 1;
            if commands > MAX_COMMANDS {
                return Err(place.error(format!(
                    "this is more than the limit of {MAX_COMMANDS} psql commands in a file"
                )));
            }
        }
    }
}

/// Where the psql command at `start` ends, if it is one that can be skipped.
fn end_of_command(source: &Arc<Source>, start: usize) -> Result<usize> {
    let place = source.at(start);
    if !starts_line(source, start) {
        return Err(place.error("psql's `\\` commands do not run here; end the statement with `;`"));
    }

    let line = source.text[start..].lines().next().unwrap_or_default();
    if ["\\i ", "\\ir ", "\\include"]
        .iter()
        .any(|name| line.starts_with(name))
    {
        return Err(place.error("psql's `\\i` does not run here; use `-- include: PATH`"));
    }
    Ok(start + line.len())
}

pub fn starts_line(source: &Source, offset: usize) -> bool {
    source.text[..offset]
        .trim_end_matches([' ', '\t'])
        .bytes()
        .next_back()
        .is_none_or(|byte| byte == b'\n')
}
