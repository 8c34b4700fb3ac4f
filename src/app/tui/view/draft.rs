//! Draws the SQL that a player has written for a mending challenge, with line numbers.
//!
//! It takes the run's place until there is a run of that SQL to show. The text scrolls to keep the
//! cursor's line in view, and the line that an error points at is marked with `✗`.

use ratatui::prelude::*;
use ratatui::symbols::border;

use super::sql;
use super::widgets::{self, plain, span};
use crate::app::tui::draft::Draft;
use crate::app::tui::theme::Theme;
use crate::render::sql::file_line;

const GUTTER_WIDTH: u16 = 6;

pub fn draw(draft: &Draft, theme: &Theme, buffer: &mut Buffer, area: Rect) {
    let title = " Your SQL ".bold();
    let inside = widgets::panel((title, ""), border::ROUNDED, theme, area, buffer);
    let width = usize::from(inside.width.saturating_sub(GUTTER_WIDTH + 1)).max(1);

    let mut rows = Vec::new();
    let mut cursor_row = 0;
    for (index, line) in draft.lines.iter().enumerate() {
        let number = index + 1;
        let mut gutter = match (draft.faulty_line == Some(index), draft.cursor == index) {
            (true, _) => span(format!("✗{number:>3}  "), theme.harm()),
            (_, true) => plain(format!("▸{number:>3}  ")).bold(),
            _ => span(format!(" {number:>3}  "), theme.quiet()),
        };
        if draft.cursor == index {
            cursor_row = rows.len();
        }

        for part in sql::styled(file_line(line, width), theme) {
            let gutter = std::mem::replace(&mut gutter, plain(" ".repeat(GUTTER_WIDTH.into())));
            rows.push(Line::from_iter([gutter].into_iter().chain(part)));
        }
    }

    let height = usize::from(inside.height);
    let top = cursor_row
        .saturating_sub(height / 2)
        .min(rows.len().saturating_sub(height));
    widgets::paragraph(rows.into_iter().skip(top), inside, buffer);
}
