//! Draws the search screen: a table of what was tried, the progress, and the selected finding or cell.
//!
//! The table has a row for each statement, and a column for each thing that can go wrong there. A cell is
//! `✗` if that broke a guarantee, `✓` if it showed nothing new, and `·` if it was not tried. The state is
//! in `tui/search.rs`, and `search_detail` draws the lower panel.

use crate::format::source::Place;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::symbols::border;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};
use unicode_width::UnicodeWidthStr;

use super::search_detail;
use super::widgets::{self, clip, plain, span};
use crate::app::tui::notice::Notice;
use crate::app::tui::search::Search;
use crate::app::tui::theme::Theme;
use crate::explore::{Conclusion, Deviation, TriedRow};
use crate::util::text;

const BAR_WIDTH: usize = 16;
const MAX_PLACE_WIDTH: usize = 26;

pub struct SearchView<'a> {
    pub search: &'a Search,
    pub notice: Option<&'a Notice>,
    pub theme: &'a Theme,
}

impl SearchView<'_> {
    pub fn draw(&self, buffer: &mut Buffer, header: Rect, body: Rect) {
        self.draw_header(buffer, header);
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(self.theme.quiet())
            .render(body, buffer);

        let status = self.status(body.width - 4);
        let rows = (self.search.rows().len() as u16)
            .clamp(1, (body.height * 2 / 5).saturating_sub(2).max(3));
        let [table, status_area, detail, _] = Layout::vertical([
            Constraint::Length(rows + 1),
            Constraint::Length(status.len() as u16),
            Constraint::Fill(1),
            Constraint::Length(1),
        ])
        .areas(body);

        self.draw_table(buffer, table);
        widgets::paragraph(status, status_area.inner(Margin::new(2, 0)), buffer);
        search_detail::draw(self.search, self.theme, buffer, detail);
    }

    fn draw_header(&self, buffer: &mut Buffer, area: Rect) {
        let (design, progress) = (&self.search.request.design, &self.search.progress);
        let file = design.path.as_deref().and_then(|path| path.file_name());
        let name = file.map_or(design.name.clone(), |file| file.display().to_string());
        let counts = plain(format!(
            " {} s · {} ",
            progress.elapsed.as_secs(),
            text::count(progress.schedules, "schedule")
        ));

        let title = " leaselab ".bold().reversed()
            + plain(format!(" Search  {name}")).bold()
            + span(format!("  {}", design.title), self.theme.quiet());
        let room = usize::from(area.width).saturating_sub(counts.width());
        widgets::titled(clip(title, room), counts, area.width).render(area, buffer);
    }

    fn draw_table(&self, buffer: &mut Buffer, area: Rect) {
        let (rows, cursor) = (self.search.rows(), self.search.cursor());
        let height = usize::from(area.height.saturating_sub(1));
        let top = cursor
            .map_or(0, |(row, _)| row.saturating_sub(height / 2))
            .min(rows.len().saturating_sub(height));

        let title = match rows.len() > height {
            true => format!(
                " What was tried ({}-{} of {}) ",
                top + 1,
                top + height,
                rows.len()
            ),
            false => " What was tried ".into(),
        };
        let headings = Deviation::ALL
            .map(|deviation| format!(" {} ", deviation.heading()))
            .concat();
        let inside = widgets::panel(
            (title.bold(), plain(&headings)),
            border::ROUNDED,
            self.theme,
            area,
            buffer,
        );

        let place_width = rows.iter().map(|row| place(row).width()).max().unwrap_or(0);
        let label_width = usize::from(inside.width).saturating_sub(headings.len());
        let lines = rows.iter().enumerate().skip(top).map(|(index, row)| {
            let column = cursor
                .filter(|(own, _)| *own == index)
                .map(|(_, column)| column);
            let marker = plain(if column.is_some() { "▸" } else { " " }).bold();
            let place = span(
                text::pad(&place(row), place_width) + " ",
                self.theme.quiet(),
            );
            let room = label_width.saturating_sub(1 + place.width());
            let statement = plain(text::pad(
                &text::clip(&text::printable(&row.statement.text), room),
                room,
            ));
            Line::from_iter(
                [marker, place, statement]
                    .into_iter()
                    .chain(self.cells(row, column)),
            )
        });
        widgets::paragraph(lines, inside, buffer);
    }

    fn cells(
        &self,
        row: &TriedRow,
        cursor: Option<usize>,
    ) -> [Span<'static>; Deviation::ALL.len()] {
        Deviation::ALL.map(|deviation| {
            let (sign, style) = match &row.cells[deviation as usize] {
                Some(tried) if tried.finding.is_some() => ("✗", self.theme.harm()),
                Some(_) => ("✓", self.theme.good()),
                None => ("·", self.theme.quiet()),
            };
            let (sign, style) = match cursor == Some(deviation as usize) {
                true => (format!("[{sign}]"), style.bold()),
                false => (sign.into(), style),
            };
            span(format!("{sign:^0$}", deviation.heading().len() + 2), style)
        })
    }

    /// A notice or the result of the last edit, and then how far the search has got or how it ended.
    fn status(&self, width: u16) -> Vec<Line<'static>> {
        let (search, theme) = (self.search, self.theme);
        let mut lines = match (self.notice, &search.rechecked) {
            (Some(notice), _) => widgets::wrap(&notice.text, theme.tone(notice.tone).bold(), width),
            (None, Some((true, sentence))) => {
                widgets::wrap(&format!("✓ {sentence}"), theme.good(), width)
            }
            (None, Some((false, sentence))) => {
                widgets::wrap(&format!("✗ {sentence}"), theme.harm(), width)
            }
            (None, None) => Vec::new(),
        };

        lines.extend(match &search.conclusion {
            Some(Conclusion::Pass(sentence)) => {
                widgets::wrap(&format!("✓ {sentence}"), theme.good().bold(), width)
            }
            Some(Conclusion::Broken(sentence)) => {
                widgets::wrap(&format!("✗ {sentence}"), theme.harm(), width)
            }
            Some(Conclusion::CannotTell(sentence)) => {
                widgets::wrap(&format!("? {sentence}"), theme.warning(), width)
            }
            None => vec![self.progress()],
        });
        lines
    }

    fn progress(&self) -> Line<'static> {
        let progress = &self.search.progress;
        let done = ((progress.share_done * BAR_WIDTH as f64) as usize).min(BAR_WIDTH);
        let words = match progress.covered_depth {
            _ if progress.schedules == 0 && progress.table.rows.is_empty() => {
                "Starting, with a run that has no faults…".into()
            }
            Some(depth @ 1..) => format!(
                "Searching. All with up to {} are tried.",
                text::count(depth, "deviation")
            ),
            _ => "Searching, with one stall or fault at a time.".into(),
        };
        plain("█".repeat(done))
            + span("░".repeat(BAR_WIDTH - done), self.theme.quiet())
            + span(format!("  {words}"), Style::new())
    }
}

/// "worker.js:41", or nothing where the line is not known.
fn place(row: &TriedRow) -> String {
    let place = row
        .statement
        .source
        .as_ref()
        .map(Place::without_folder)
        .unwrap_or_default();
    text::clip(&place, MAX_PLACE_WIDTH).into()
}
