//! Cuts a file into statements and the `-- key: value` comments between them.

use std::ops::Range;
use std::sync::Arc;

use super::lex::{Kind, Lexeme, lex};
use crate::error::Result;
use crate::source::Source;

pub enum Piece<'a> {
    Note(Note<'a>),
    Statement(Range<usize>),
}

/// A comment that has the shape of an annotation. Whether it is one depends on its key.
pub struct Note<'a> {
    pub key: String,
    /// Absent when there is no colon, as in `-- guard`.
    pub value: Option<&'a str>,
    pub offset: usize,
}

impl<'a> Note<'a> {
    pub fn parse(comment: &Lexeme<'a>) -> Option<Self> {
        let body = comment.text.trim_start_matches('-').trim();
        let (key, value) = body.split_once(':').map_or((body, None), |(key, value)| {
            (key.trim(), Some(value.trim()))
        });
        let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        is_word.then(|| Self {
            key: key.to_lowercase(),
            value,
            offset: comment.range.start,
        })
    }

    fn starts_section(&self) -> bool {
        self.key == "name" && self.value.is_some_and(|name| !name.contains(' '))
    }
}

/// With `annotated`, a section's start also ends a statement that lacks its semicolon.
pub fn split(source: &Arc<Source>, annotated: bool) -> Result<Vec<Piece<'_>>> {
    let lexemes = without_psql_commands(source)?;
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
        if lexeme.kind == Kind::LineComment {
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

/// Install scripts often have a line such as `\echo`. It is no SQL, so reading starts afresh after it.
fn without_psql_commands(source: &Arc<Source>) -> Result<Vec<Lexeme<'_>>> {
    const MOST_COMMANDS: usize = 100;
    let (mut all, mut start) = (Vec::new(), 0);
    for _ in 0..=MOST_COMMANDS {
        let (mut lexemes, mistake) = lex(&source.text[start..]);
        lexemes
            .iter_mut()
            .for_each(|lexeme| lexeme.range = lexeme.range.start + start..lexeme.range.end + start);
        let Some(command) = lexemes.iter().position(|lexeme| lexeme.is("\\")) else {
            all.extend(lexemes);
            return mistake.map_or(Ok(all), |(offset, message)| {
                Err(source.at(start + offset).error(message))
            });
        };
        start = lexemes[command].range.start;
        if !starts_line(source, start) {
            return Err(source
                .at(start)
                .error("psql's `\\` commands do not run here; end the statement with `;`"));
        }
        let line = source.text[start..].lines().next().unwrap_or_default();
        if ["\\i ", "\\ir ", "\\include"]
            .iter()
            .any(|name| line.starts_with(name))
        {
            return Err(source
                .at(start)
                .error("psql's `\\i` does not run here; use `-- include: PATH`"));
        }
        all.extend(lexemes.drain(..command));
        start += line.len();
    }
    Err(source.at(start).error(format!(
        "this is more than the limit of {MOST_COMMANDS} psql commands in a file"
    )))
}

pub fn starts_line(source: &Source, offset: usize) -> bool {
    source.text[..offset]
        .trim_end_matches([' ', '\t'])
        .bytes()
        .next_back()
        .is_none_or(|byte| byte == b'\n')
}
