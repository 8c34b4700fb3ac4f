//! Draws a playlist's slide: a title, some SQL with one line marked, and text.
//!
//! A slide replaces the header and all the panels. It does not scroll, so if it is too tall, its last row
//! says how many lines are missing.

use ratatui::prelude::*;
use ratatui::widgets::{Block, BorderType};

use super::sql;
use super::widgets::{self, plain, span};
use crate::app::playlist::Slide;
use crate::app::tui::theme::Theme;
use crate::util::text;

const MAX_WIDTH: u16 = 84;

pub fn draw(slide: &Slide, position: &str, theme: &Theme, buffer: &mut Buffer, area: Rect) {
    let [header, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    (" leaselab ".bold().reversed() + span(format!(" {position}"), theme.quiet()))
        .render(header, buffer);

    let frame = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(theme.quiet());
    let inside = frame.inner(body).inner(Margin::new(2, 0));
    frame.render(body, buffer);

    let width = inside.width.min(MAX_WIDTH);
    let mut lines = widgets::wrap(&slide.title, Style::new().bold().underlined(), width);
    if !slide.sql.is_empty() {
        lines.push(Line::default());
    }
    for (number, line) in (1..).zip(slide.sql.lines()) {
        lines.push(match slide.mark == Some(number) {
            true => plain("▸ ").bold() + plain(line).bold().reversed(),
            false => Line::from_iter([plain("  ")].into_iter().chain(sql::coloured(line, theme))),
        });
    }

    lines.push(Line::default());
    for line in slide.text.lines() {
        // An indented line is a picture or a table, whose spaces matter.
        match line.is_empty() || line.starts_with(' ') {
            true => lines.push(plain(line).into()),
            false => lines.extend(widgets::wrap(line, Style::new(), width)),
        }
    }

    if lines.len() > inside.height.into() {
        let hidden = lines
            .split_off(usize::from(inside.height).saturating_sub(1))
            .len();
        let note = format!(
            "Enlarge the window to see another {}.",
            text::count(hidden, "line")
        );
        lines.push(span(note, theme.warning()).into());
    }
    let area = inside.centered(width.into(), (lines.len() as u16).into());
    widgets::paragraph(lines, area, buffer);
}
