//! Drawing that cannot leave its area, and cannot pass an escape sequence on.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::util::text;

/// A piece of text in one style.
pub type Piece = (String, Style);

pub fn piece(text: impl Into<String>, style: Style) -> Piece {
    (text.into(), style)
}

pub fn width(pieces: &[Piece]) -> u16 {
    pieces
        .iter()
        .map(|(text, _)| text::printable(text).width())
        .sum::<usize>()
        .min(10_000) as u16
}

/// Row `index` of `area`; empty if there is no such row.
pub fn row(area: Rect, index: u16) -> Rect {
    Rect {
        y: area.y.saturating_add(index),
        height: 1,
        ..area
    }
    .intersection(area)
}

/// `area` without its first `columns`.
pub fn skip(area: Rect, columns: u16) -> Rect {
    let columns = columns.min(area.width);
    Rect {
        x: area.x + columns,
        width: area.width - columns,
        ..area
    }
}

/// `width` columns from the left edge of `area`.
pub fn first_columns(area: Rect, width: u16) -> Rect {
    Rect { width, ..area }
}

pub struct Canvas<'a>(pub &'a mut Buffer);

impl Canvas<'_> {
    /// Writes from the left of `area`, and returns the rest of it.
    pub fn put(&mut self, area: Rect, text: &str, style: Style) -> Rect {
        let area = area.intersection(self.0.area);
        if area.is_empty() {
            return area;
        }
        let text = text::printable(text);
        let (end, _) = self.0.set_stringn(
            area.x,
            area.y,
            text::clip(&text, area.width.into()),
            area.width.into(),
            Style::reset().patch(style),
        );
        skip(area, end - area.x)
    }

    pub fn line(&mut self, area: Rect, pieces: &[Piece]) -> Rect {
        pieces
            .iter()
            .fold(area, |rest, (text, style)| self.put(rest, text, *style))
    }

    /// Writes against the right of `area`, and returns what is left of it.
    pub fn right(&mut self, area: Rect, pieces: &[Piece]) -> Rect {
        let before = area.width.saturating_sub(width(pieces));
        self.line(skip(area, before), pieces);
        Rect {
            width: before,
            ..area
        }
    }

    pub fn fill(&mut self, area: Rect, symbol: char, style: Style) {
        for position in area.intersection(self.0.area).positions() {
            self.0[position].reset();
            self.0[position].set_char(symbol).set_style(style);
        }
    }

    /// A horizontal border with the given ends. Returns the room on it for titles.
    pub fn rule(&mut self, area: Rect, [left, right]: [char; 2], style: Style) -> Rect {
        self.fill(area, '─', style);
        self.fill(Rect { width: 1, ..area }, left, style);
        self.fill(skip(area, area.width.saturating_sub(1)), right, style);
        skip(
            Rect {
                width: area.width.saturating_sub(1),
                ..area
            },
            1,
        )
    }

    /// An empty box. Returns the room on its top, inside it, and on its bottom.
    pub fn frame(&mut self, area: Rect, style: Style) -> [Rect; 3] {
        let inside = area.inner(ratatui::layout::Margin::new(1, 1));
        self.fill(area, '│', style);
        self.fill(inside, ' ', Style::new());
        [
            self.rule(row(area, 0), ['╭', '╮'], style),
            inside,
            self.rule(row(area, area.height.saturating_sub(1)), ['╰', '╯'], style),
        ]
    }
}

pub fn column_at(area: Rect, x: u16) -> Rect {
    Rect {
        x,
        width: 1,
        ..area
    }
}
