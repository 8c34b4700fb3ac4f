//! Shows a few lines of a source file, around the statement that a search points at.
//!
//! The file is a design's SQL, or the code of a real worker. `search_detail` puts `lines` in its own
//! panel, and `Screen::draw` calls `draw_beside` while one of the search's schedules is being played.

use crate::util::text;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect, Size};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{BorderType, Borders, Widget};

use super::sql;
use super::widgets::{self, plain, span};
use crate::app::tui::theme::Theme;
use crate::format::source::Place;

/// From this width on, the source stands beside a run and not under it.
pub const WIDE_SCREEN: u16 = 130;
const ROWS_UNDER_RUN: u16 = 5;
/// The least height that leaves a run enough rows above the source.
const MIN_HEIGHT: u16 = 21;

pub fn lines(place: &Place, Size { width, height }: Size, theme: &Theme) -> Vec<Line<'static>> {
    let marked = place.line_number();
    // A statement goes on after its first line, so more is shown below that than above.
    let first = marked.saturating_sub(usize::from(height / 4)).max(1);
    let shown: Vec<_> = place
        .source
        .text
        .lines()
        .skip(first - 1)
        .take(height.into())
        .map(|line| line.replace('\t', "  "))
        .collect();
    let indents = shown
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.len() - line.trim_start_matches(' ').len());
    let indent = indents.min().unwrap_or(0);
    let is_sql = place
        .source
        .path
        .as_ref()
        .is_none_or(|path| path.extension().is_some_and(|ending| ending == "sql"));

    let line = |(number, text): (usize, &String)| {
        let text = text.get(indent..).unwrap_or_default();
        let is_marked = number == marked;
        let mut gutter = match is_marked {
            true => span(format!("▸{number:>4}  "), theme.warning().bold()),
            false => span(format!(" {number:>4}  "), theme.quiet()),
        };

        // The marked line is shown whole, since the mistake is often at its end.
        let parts = match is_marked {
            true => text::wrap(
                text,
                usize::from(width).saturating_sub(gutter.width()).max(1),
            ),
            false => vec![text.to_owned()],
        };
        let line = |part: String| {
            let code = match (is_sql, is_marked) {
                (true, _) => sql::coloured(&part, theme),
                (false, true) => plain(part).bold().into(),
                (false, false) => plain(part).into(),
            };
            let blank = plain(" ".repeat(gutter.width()));
            Line::from_iter(
                [std::mem::replace(&mut gutter, blank)]
                    .into_iter()
                    .chain(code),
            )
        };
        Vec::from_iter(parts.into_iter().map(line))
    };
    (first..).zip(&shown).flat_map(line).collect()
}

/// Draws the source beside or under the run, if `body` is large enough. Returns the area left for the
/// run.
pub fn draw_beside(place: &Place, theme: &Theme, buffer: &mut Buffer, body: Rect) -> Rect {
    let [rest, area] = match (body.width, body.height) {
        (WIDE_SCREEN.., _) => {
            Layout::horizontal([Constraint::Fill(5), Constraint::Fill(3)]).areas(body)
        }
        (_, MIN_HEIGHT..) => {
            Layout::vertical([Constraint::Fill(1), Constraint::Length(ROWS_UNDER_RUN)]).areas(body)
        }
        _ => return body,
    };

    let title = plain(format!(" {place} ")).bold();
    let block = widgets::titled(title, "", area.width - 2)
        .borders(Borders::ALL)
        .border_type(BorderType::Rounded);
    block.border_style(theme.quiet()).render(area, buffer);
    let inside = area.inner(Margin::new(1, 1));
    widgets::paragraph(lines(place, inside.as_size(), theme), inside, buffer);
    rest
}
