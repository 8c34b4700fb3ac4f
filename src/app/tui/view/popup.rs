//! The boxes that open over the screen: menus, and pages of text that scroll.

use ratatui::prelude::*;
use ratatui::widgets::{
    BorderType, Borders, Clear, Padding, Row, Scrollbar, ScrollbarOrientation, ScrollbarState,
    Table,
};
use unicode_width::UnicodeWidthStr;

use super::layout::ClickTarget;
use super::widgets::{self, clip, plain, span};
use crate::app::tui::menu::Menu;
use crate::app::tui::theme::Theme;

const MAX_WIDTH: u16 = 110;

/// A box in the middle of `screen`.
pub struct Popup<'a> {
    pub screen: Rect,
    pub theme: &'a Theme,
}

impl Popup<'_> {
    pub fn menu(&self, menu: &Menu, buffer: &mut Buffer) -> Vec<(Rect, ClickTarget)> {
        let quiet = self.theme.quiet();
        let longest = menu.items.iter().map(|item| item.label.width()).max();
        let label_width = longest.unwrap_or(0).min(60) as u16 + 4;

        // Where the details would not fit beside the labels, the selected one goes underneath.
        let is_beside = label_width * 2 < self.width();
        let (label_width, detail_rows) = match is_beside {
            true => (label_width, 0),
            false => (self.text_width(), 2),
        };
        let detail_width = self.text_width() - label_width;

        // The height ignores the filter, so that the box does not move as the person types.
        let area = self.area(menu.items.len().max(1) + detail_rows);
        let rows = usize::from(area.height - 2).saturating_sub(detail_rows);
        let items = menu.shown();
        let last_top = items.len().saturating_sub(rows);
        let top = menu.selected.saturating_sub(rows / 2).min(last_top);

        let title = match menu.filter.as_deref() {
            None | Some("") => menu.title.clone(),
            Some(filter) => format!("{}: {filter}▏", menu.title),
        };
        let position = format!(" {}/{} ", menu.selected + 1, items.len());
        let position = (last_top > 0).then(|| span(position, quiet));
        let inside = self.open(&title, menu.footer, position, area, buffer);
        scrollbar(top, last_top, area, buffer);

        let visible = items.iter().enumerate().skip(top).take(rows);
        let table_rows = visible.clone().map(|(index, item)| {
            let label = match index == menu.selected {
                true => plain(format!("▸ {} ", item.label)).bold().reversed(),
                false => plain(format!("  {} ", item.label)),
            };
            let detail = span(&item.detail, quiet);
            Row::new([clip(label, label_width), clip(detail, detail_width)])
        });
        let table = Table::new(table_rows, [label_width, detail_width]).column_spacing(0);
        Widget::render(table, inside, buffer);

        match items.get(menu.selected) {
            None => span("  nothing matches", quiet).render(inside, buffer),
            Some(item) if !is_beside => {
                let last_row = inside.rows().next_back().unwrap_or_default();
                widgets::paragraph([span(&item.detail, quiet)], last_row, buffer);
            }
            Some(_) => {}
        }

        let targets = visible.map(|(index, _)| ClickTarget::Item(index));
        inside.rows().zip(targets).collect()
    }

    /// Shows `lines` from the one at index `top`, and returns the highest useful value of `top`.
    pub fn page(
        &self,
        title: &str,
        footer: &str,
        lines: Vec<Line>,
        top: usize,
        buffer: &mut Buffer,
    ) -> usize {
        let area = self.area(lines.len());
        let last_top = lines.len().saturating_sub(usize::from(area.height - 2));
        let top = top.min(last_top);

        let more = (top < last_top).then(|| " ↓ more ".bold());
        let inside = self.open(title, footer, more, area, buffer);
        widgets::paragraph(lines.into_iter().skip(top), inside, buffer);
        scrollbar(top, last_top, area, buffer);
        last_top
    }

    /// Draws the empty box, and returns the area inside it.
    fn open(
        &self,
        title: &str,
        footer: &str,
        note: Option<Span>,
        area: Rect,
        buffer: &mut Buffer,
    ) -> Rect {
        let block = widgets::titled(plain(format!(" {title} ")).bold(), "", area.width - 2)
            .title_bottom(span(format!(" {footer} "), self.theme.quiet()))
            .title_bottom(Line::from_iter(note).right_aligned())
            .borders(Borders::ALL)
            .border_type(BorderType::Rounded)
            .padding(Padding::horizontal(1));

        // One more column is cleared on each side, so that the border cuts no wide character in half.
        Clear.render(area.outer(Margin::new(1, 0)), buffer);
        (&block).render(area, buffer);
        block.inner(area)
    }

    fn area(&self, lines: usize) -> Rect {
        let height = (lines.min(1000) as u16 + 2).min(self.screen.height - 2);
        let above_footer = self
            .screen
            .resize(Size::new(self.screen.width, self.screen.height - 1));
        above_footer.centered(self.width().into(), height.into())
    }

    fn width(&self) -> u16 {
        (self.screen.width - 2).min(MAX_WIDTH)
    }

    pub fn text_width(&self) -> u16 {
        self.width() - 4
    }
}

/// Draws on the right border of `popup`, if its content scrolls.
fn scrollbar(top: usize, last_top: usize, popup: Rect, buffer: &mut Buffer) {
    if last_top > 0 {
        let mut state = ScrollbarState::new(last_top + 1).position(top);
        Scrollbar::new(ScrollbarOrientation::VerticalRight)
            .begin_symbol(None)
            .end_symbol(None)
            .track_symbol(None)
            .render(popup.inner(Margin::new(0, 1)), buffer, &mut state);
    }
}
