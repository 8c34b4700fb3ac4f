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
        let (key, value) = body.split_once(':').map_or((body, None), |(key, value)| (key.trim(), Some(value.trim())));
        let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        is_word.then(|| Self { key: key.to_lowercase(), value, offset: comment.range.start })
    }

    fn starts_section(&self) -> bool {
        self.key == "name" && self.value.is_some_and(|name| !name.contains(' '))
    }
}

/// With `annotated`, a section's start also ends a statement that lacks its semicolon.
pub fn split(source: &Arc<Source>, annotated: bool) -> Result<Vec<Piece<'_>>> {
    let (lexemes, mistake) = lex(&source.text);
    if let Some((offset, message)) = mistake {
        return Err(source.at(offset).error(message));
    }
    let mut pieces = Vec::new();
    let mut open: Option<Range<usize>> = None;
    // Semicolons inside parentheses and `BEGIN ATOMIC ... END` belong to the statement.
    let (mut parentheses, mut blocks) = (0_u32, 0_u32);
    let mut skip_until = 0;
    let mut inner_notes = Vec::new();
    for (index, lexeme) in lexemes.iter().enumerate() {
        if lexeme.range.start < skip_until {
            continue;
        }
        if lexeme.kind == Kind::LineComment {
            match Note::parse(lexeme).filter(|_| annotated) {
                Some(note) if note.starts_section() || open.is_none() => {
                    pieces.extend(open.take().map(Piece::Statement));
                    pieces.append(&mut inner_notes);
                    pieces.push(Piece::Note(note));
                    (parentheses, blocks) = (0, 0);
                }
                Some(note) if note.key == "step" && note.value.is_some() && starts_line(source, note.offset) => {
                    return Err(source.at(note.offset).error("the statement before this step lacks its `;`"));
                }
                Some(note) if note.key == "include" => inner_notes.push(Piece::Note(note)),
                _ => {}
            }
        } else if lexeme.is("\\") && open.is_none() {
            // Install scripts often start with a psql command such as `\echo`.
            let rest = &source.text[lexeme.range.start..];
            if ["\\i ", "\\ir ", "\\include"].iter().any(|command| rest.starts_with(command)) {
                return Err(source
                    .at(lexeme.range.start)
                    .error("psql's `\\i` does not run here; use `-- include: PATH`"));
            }
            skip_until = lexeme.range.start + rest.find('\n').unwrap_or(rest.len());
        } else if lexeme.is(";") && parentheses == 0 && blocks == 0 {
            pieces.extend(open.take().map(Piece::Statement));
            pieces.append(&mut inner_notes);
        } else {
            match lexeme.text {
                "(" => parentheses += 1,
                ")" => parentheses = parentheses.saturating_sub(1),
                _ if lexeme.is("atomic") && index > 0 && lexemes[index - 1].is("begin") => blocks += 1,
                _ if blocks > 0 && lexeme.is("case") => blocks += 1,
                _ if blocks > 0 && lexeme.is("end") => blocks -= 1,
                _ => {}
            }
            open.get_or_insert(lexeme.range.clone()).end = lexeme.range.end;
        }
    }
    pieces.extend(open.map(Piece::Statement));
    pieces.append(&mut inner_notes);
    Ok(pieces)
}

pub fn starts_line(source: &Source, offset: usize) -> bool {
    source.text[..offset].trim_end_matches([' ', '\t']).bytes().next_back().is_none_or(|byte| byte == b'\n')
}
