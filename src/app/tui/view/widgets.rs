//! Helpers that the panels share, on top of ratatui's widgets.
//!
//! They provide text that is safe to print, an ellipsis where a line is cut, and borders that join the
//! panel above. A typical panel calls `panel` for its border, builds lines with `span` and `plain`, and
//! draws them with `paragraph`.

use ratatui::prelude::*;
use ratatui::symbols::{border, line};
use ratatui::widgets::{Block, Borders, HighlightSpacing, List, ListState, Paragraph};

use crate::app::tui::theme::Theme;
use crate::util::text;

/// The border of a panel that has another above it.
pub const JOINED: border::Set = border::Set {
    top_left: line::VERTICAL_RIGHT,
    top_right: line::VERTICAL_LEFT,
    ..border::ROUNDED
};

/// Makes a span that is safe to print. Text from a trace, a design or a database may hold escape
/// sequences, so all such text must pass through here before it reaches the terminal.
pub fn span(words: impl Into<String>, style: Style) -> Span<'static> {
    let words = words.into();
    match text::printable(&words) {
        std::borrow::Cow::Owned(cleaned) => Span::styled(cleaned, style),
        std::borrow::Cow::Borrowed(_) => Span::styled(words, style),
    }
}

pub fn plain(words: impl Into<String>) -> Span<'static> {
    span(words, Style::new())
}

/// Cuts a line to `width` columns. ratatui would cut it too, but with no ellipsis to show it.
pub fn clip<'a>(line: impl Into<Line<'a>>, width: impl Into<usize>) -> Line<'a> {
    let mut line = line.into();
    let mut room = width.into();

    for span in &mut line.spans {
        if span.width() > room {
            span.content = text::clip(&span.content, room).into_owned().into();
        }
        room = room.saturating_sub(span.width());
    }
    line
}

/// Breaks `words` into lines, for a caller that must count them before it draws.
pub fn wrap(words: &str, style: Style, width: u16) -> Vec<Line<'static>> {
    let lines = text::wrap(&text::printable(words), width.into()).into_iter();
    lines.map(|line| span(line, style).into()).collect()
}

/// Draws as many of `lines` as fit, and builds no more than that.
pub fn paragraph<'a>(
    lines: impl IntoIterator<Item = impl Into<Line<'a>>>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let visible = lines.into_iter().take(area.height.into());
    let text = Text::from_iter(visible.map(|line| clip(line, area.width)));
    Paragraph::new(text).render(area, buffer);
}

/// Draws a list, with the cursor on the line at index `cursor`.
pub fn list<'a>(
    lines: impl Iterator<Item = Line<'a>>,
    cursor: Option<usize>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let list = List::new(lines.map(|line| clip(line, area.width.saturating_sub(1))))
        .highlight_symbol("▸".bold())
        .highlight_spacing(HighlightSpacing::Always);
    let mut state = ListState::default().with_selected(cursor);
    StatefulWidget::render(list, area, buffer, &mut state);
}

/// A block with a title at each end of `width` columns. If both do not fit, the right one is cut first.
pub fn titled<'a>(left: impl Into<Line<'a>>, right: impl Into<Line<'a>>, width: u16) -> Block<'a> {
    let left = clip(left, width);
    let right = clip(right, usize::from(width).saturating_sub(left.width()));

    // Without the reset, titles would take the colour of the border under them.
    Block::new()
        .title_style(Style::reset())
        .title(left)
        .title(right.right_aligned())
}

/// Draws a panel's top and sides, and returns the area inside. The next panel's top closes it.
pub fn panel<'a>(
    (left, right): (impl Into<Line<'a>>, impl Into<Line<'a>>),
    corners: border::Set<'a>,
    theme: &Theme,
    area: Rect,
    buffer: &mut Buffer,
) -> Rect {
    let block = titled(left, right, area.width.saturating_sub(2))
        .borders(Borders::TOP | Borders::LEFT | Borders::RIGHT)
        .border_set(corners)
        .border_style(theme.quiet());

    (&block).render(area, buffer);
    block.inner(area)
}

/// Writes over the cells of a one-row area from `column` on. The lanes and their axis draw this way.
pub fn overwrite(span: &Span, column: u16, row: Rect, buffer: &mut Buffer) {
    if column < row.width && row.height > 0 {
        let room = usize::from(row.width - column);
        let words = text::clip(&span.content, room);
        let style = Style::reset().patch(span.style);
        buffer.set_stringn(row.x + column, row.y, words, room, style);
    }
}
