//! The boxes that open in the middle of the screen: menus, and pages of text that scroll.
//!
//! `overlay` supplies the content. A box is as tall as its content, up to the height of the screen.
//! `menu` returns its clickable rows and `page` its scroll limit, for the caller to keep in
//! `FrameLayout`.

use ratatui::prelude::*;
use ratatui::widgets::{
    BorderType, Borders, Clear, Padding, Scrollbar, ScrollbarOrientation, ScrollbarState,
};
use unicode_width::UnicodeWidthStr;

use super::layout::ClickTarget;
use super::widgets::{self, clip, plain, span};
use crate::app::tui::menu::{Item, Menu};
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
            false => (self.text_width(), 3),
        };
        let detail_width = self.text_width() - label_width;

        // The height ignores the filter, so that the box does not move as the person types.
        let all_rows = menu_rows(&menu.items.iter().collect::<Vec<_>>()).len();
        let area = self.area(all_rows.max(1) + usize::from(detail_rows));
        let height = usize::from((area.height - 2).saturating_sub(detail_rows));
        let items = menu.shown();
        let rows = menu_rows(&items);
        let cursor = rows
            .iter()
            .position(|row| matches!(row, MenuRow::Item(index, _) if *index == menu.selected));
        let last_top = rows.len().saturating_sub(height);
        let top = cursor.unwrap_or(0).saturating_sub(height / 2).min(last_top);

        let title = match menu.filter.as_deref() {
            None | Some("") => menu.title.clone(),
            Some(filter) => format!("{}: {filter}▏", menu.title),
        };
        let more = (top < last_top).then(|| " ↓ more ".bold());
        let inside = self.open(&title, menu.footer, more, area, buffer);
        scrollbar(top, last_top, area, buffer);
        let [list, below] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(detail_rows)]).areas(inside);

        let mut targets = Vec::new();
        for (row, area) in rows.iter().skip(top).zip(list.rows()) {
            match *row {
                MenuRow::Heading(words) => {
                    clip(span(words, self.theme.keyword().bold()), area.width).render(area, buffer)
                }
                MenuRow::Item(index, item) => {
                    let label = match index == menu.selected {
                        true => plain(format!("▸ {} ", item.label)).bold().reversed(),
                        false => plain(format!("  {} ", item.label)),
                    };
                    let [left, right] = Layout::horizontal([label_width, detail_width]).areas(area);
                    clip(label, label_width).render(left, buffer);
                    clip(span(&item.detail, quiet), detail_width).render(right, buffer);
                    targets.push((area, ClickTarget::Item(index)));
                }
            }
        }

        match items.get(menu.selected) {
            None => span("  nothing matches", quiet).render(inside, buffer),
            Some(item) => {
                // A blank row sets the detail apart, unless the detail needs that row too.
                let mut lines = widgets::wrap(&item.detail, quiet, below.width);
                if lines.len() < below.height.into() {
                    lines.insert(0, Line::default());
                }
                widgets::paragraph(lines, below, buffer);
            }
        }
        targets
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

enum MenuRow<'a> {
    Heading(&'a str),
    /// An item, with its index among those that pass the filter.
    Item(usize, &'a Item),
}

/// The items, with a heading wherever a new group begins.
fn menu_rows<'a>(items: &[&'a Item]) -> Vec<MenuRow<'a>> {
    let mut rows = Vec::new();
    let mut group = None;

    for (index, item) in items.iter().enumerate() {
        let heading = item.heading.as_deref();
        if heading != group {
            rows.extend(heading.map(MenuRow::Heading));
            group = heading;
        }
        rows.push(MenuRow::Item(index, item));
    }
    rows
}
