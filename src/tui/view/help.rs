//! The text behind `?`: keys, signs and script lines.

use ratatui_core::style::Style;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Piece, piece};
use super::strip;
use crate::scenario::USAGE;
use crate::text;
use crate::tui::keys::BINDINGS;
use crate::tui::theme::Theme;

const SIGN_WIDTH: usize = 10;
const COLUMN_WIDTH: usize = 37;

pub fn lines(theme: &Theme, width: u16) -> Vec<Vec<Piece>> {
    let keys: Vec<_> = BINDINGS
        .iter()
        .map(|binding| entry(piece(binding.label, Style::new().bold()), binding.help))
        .collect();

    let mut signs = Vec::new();
    for (_, glyph, words) in strip::GLYPHS {
        let stretch = glyph.to_string().repeat(4);
        signs.push(entry(piece(stretch, Style::new()), words));
    }
    signs.push(entry(piece("┥", Style::new()), "the lease ends"));
    for (mark, words) in strip::MARKS {
        signs.push(entry(strip::sign(mark, theme), words));
    }

    let usage = USAGE
        .iter()
        .map(|(_, usage)| vec![piece(format!(":{usage}"), Style::new())])
        .collect();

    let columns = (usize::from(width) / COLUMN_WIDTH).max(1);
    let blank_line = Vec::new();
    [
        in_columns(&keys, columns),
        in_columns(&signs, columns),
        usage,
    ]
    .join(&blank_line)
}

fn entry((sign, style): Piece, words: &str) -> Vec<Piece> {
    let gap = " ".repeat(SIGN_WIDTH.saturating_sub(sign.width()));
    let words = text::pad(
        &format!("{gap}{words}"),
        COLUMN_WIDTH - SIGN_WIDTH + gap.len(),
    );
    vec![piece(sign, style), piece(words, Style::new())]
}

/// Fills each column from the top before the next.
fn in_columns(entries: &[Vec<Piece>], columns: usize) -> Vec<Vec<Piece>> {
    let rows = entries.len().div_ceil(columns);
    let mut lines = vec![Vec::new(); rows];
    for (index, entry) in entries.iter().enumerate() {
        lines[index % rows].extend_from_slice(entry);
    }
    lines
}
