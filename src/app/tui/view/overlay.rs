//! The boxes that open over the screen.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Piece, piece, row, skip};
use super::layout::ClickTarget;
use super::{help, tables};
use crate::app::tui::menu::Menu;
use crate::app::tui::theme::Theme;
use crate::format::trace::ResultRows;
use crate::model::Guarantee;
use crate::util::text;

const WIDEST: u16 = 110;

/// A box in the middle of `screen`. The methods that draw text return how far it can scroll.
pub struct Popup<'a> {
    pub screen: Rect,
    pub theme: &'a Theme,
}

impl Popup<'_> {
    pub fn help(&self, canvas: &mut Canvas, guarantees: &[Guarantee], top: usize) -> usize {
        let lines = help::lines(self.theme, guarantees, self.text_width());
        let title = "Keys, signs, guarantees and script lines";
        self.page(canvas, title, "↑↓ scroll  Esc close", &lines, top)
    }

    pub fn inspector(
        &self,
        canvas: &mut Canvas,
        title: &str,
        lines: &[Vec<Piece>],
        top: usize,
    ) -> usize {
        let footer = "↑↓ scroll  ←→ rewind  s step  Esc close";
        self.page(canvas, title, footer, lines, top)
    }

    pub fn rows(&self, canvas: &mut Canvas, rows: &ResultRows, top: usize) -> usize {
        let lines = tables::result_lines(rows, self.text_width(), self.theme);
        let title = text::count(rows.count, "row");
        self.page(canvas, &title, "↑↓ scroll  Esc close", &lines, top)
    }

    pub fn consent(&self, canvas: &mut Canvas, design: &str) -> usize {
        let words = format!(
            "Going on from here runs the SQL that is stored in this trace: the design `{design}` and any `sql` lines. Agree only if you trust where it came from."
        );
        let lines: Vec<_> = text::wrap(&text::printable(&words), self.text_width().into())
            .into_iter()
            .map(|line| vec![piece(line, Style::new())])
            .collect();

        let title = "Run this trace's SQL?";
        self.page(canvas, title, "y yes  any other key no", &lines, 0)
    }

    pub fn menu(&self, canvas: &mut Canvas, menu: &Menu) -> Vec<(Rect, ClickTarget)> {
        let quiet = self.theme.quiet();
        let longest = menu.items.iter().map(|item| item.label.width()).max();
        let label_width = longest.unwrap_or(0).min(60) as u16 + 4;

        // Where the details would not fit beside the labels, the selected one goes underneath.
        let is_beside = label_width * 2 < self.width();
        let detail_rows = if is_beside { 0 } else { 2 };
        let title = match menu.filter.as_deref() {
            None | Some("") => menu.title.clone(),
            Some(filter) => format!("{}: {filter}▏", menu.title),
        };
        // As high as with no filter, so that the box stays put.
        let area = self.open(
            canvas,
            menu.items.len().max(1) + detail_rows,
            &title,
            menu.footer,
        );
        let items = menu.shown();
        if items.is_empty() {
            canvas.put(area, "  nothing matches", quiet);
        }

        let rows = usize::from(area.height).saturating_sub(detail_rows);
        let centred = menu.selected.saturating_sub(rows / 2);
        let first = centred.min(items.len().saturating_sub(rows));

        let mut targets = Vec::new();
        for (index, item) in items.iter().enumerate().skip(first).take(rows) {
            let line = row(area, (index - first) as u16);
            let is_selected = index == menu.selected;
            if is_selected {
                canvas.put(
                    line,
                    &format!("▸ {} ", item.label),
                    Style::new().bold().reversed(),
                );
            } else {
                canvas.put(line, &format!("  {} ", item.label), Style::new());
            }

            if is_beside {
                canvas.put(skip(line, label_width), &item.detail, quiet);
            } else if is_selected {
                canvas.put(
                    row(area, area.height.saturating_sub(1)),
                    &item.detail,
                    quiet,
                );
            }
            targets.push((line, ClickTarget::Item(index)));
        }

        if rows < items.len() {
            let place = format!(" {}/{} ", menu.selected + 1, items.len());
            canvas.right(row_below(area), &[piece(place, quiet)]);
        }
        targets
    }

    fn page(
        &self,
        canvas: &mut Canvas,
        title: &str,
        footer: &str,
        lines: &[Vec<Piece>],
        top: usize,
    ) -> usize {
        let area = self.open(canvas, lines.len(), title, footer);
        let most = lines.len().saturating_sub(area.height.into());

        for (index, line) in (0..area.height).zip(&lines[top.min(most)..]) {
            canvas.line(row(area, index), line);
        }
        if top < most {
            canvas.right(row_below(area), &[piece(" ↓ more ", Style::new().bold())]);
        }
        most
    }

    /// Draws a box for so many lines, and returns the room inside it.
    fn open(&self, canvas: &mut Canvas, lines: usize, title: &str, footer: &str) -> Rect {
        let screen = self.screen;
        let width = self.width();
        let height = (lines.min(1000) as u16 + 2).min(screen.height.saturating_sub(2));
        let x = screen.x + (screen.width - width) / 2;
        let y = screen.y + (screen.height - height) / 2;
        let area = Rect::new(x, y, width, height);

        // A margin, so that no wide character outside is cut in half by the border.
        canvas.fill(area.outer(Margin::new(1, 0)), ' ', Style::new());
        let [top, inside, bottom] = canvas.frame(area, Style::new());
        canvas.put(top, &format!(" {title} "), Style::new().bold());
        canvas.put(bottom, &format!(" {footer} "), self.theme.quiet());

        inside.inner(Margin::new(1, 0))
    }

    fn width(&self) -> u16 {
        self.screen.width.saturating_sub(2).min(WIDEST)
    }

    pub fn text_width(&self) -> u16 {
        self.width().saturating_sub(4)
    }
}

fn row_below(area: Rect) -> Rect {
    Rect {
        y: area.bottom(),
        height: 1,
        ..area
    }
}
