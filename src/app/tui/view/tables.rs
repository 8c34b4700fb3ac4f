//! Draws database rows in columns.
//!
//! `draw` is the tables panel. It shows the queue's tables, marks the rows of the last commit, and
//! highlights the cells that changed. Rows and columns that do not fit are counted in each table's title.
//! `result_lines` lays out the rows that a statement returned, for the pages that scroll.

use std::iter::once;

use ratatui::prelude::*;
use ratatui::widgets::{Row, Table};
use unicode_width::UnicodeWidthStr;

use super::widgets::{self, clip, plain, span};
use crate::app::tui::tables::Tables;
use crate::app::tui::theme::Theme;
use crate::format::trace::ResultRows;
use crate::postgres::TableRows;
use crate::util::text;

const MAX_CELL_WIDTH: usize = 24;
/// Column names are cut to this width if the columns do not all fit.
const MAX_NAME_WIDTH: usize = 13;

/// `absence` says why there are no rows to show, if there are none.
pub fn draw(
    tables: &Tables,
    absence: Option<&str>,
    theme: &Theme,
    buffer: &mut Buffer,
    area: Rect,
) {
    if let Some(why) = absence {
        return widgets::paragraph([span(why, theme.quiet())], area, buffer);
    }

    let mut rest = area;
    for (index, table) in tables.now.iter().enumerate() {
        let later = (tables.now.len() - index - 1) as u16;
        if rest.height < 3 && rest.height <= later {
            let names = text::list(tables.now[index..].iter().map(|table| &table.name));
            let note = span(format!("not shown: {names}"), theme.quiet());
            return widgets::paragraph([note], rest, buffer);
        }

        // This table leaves one line for each later table, and two more so that the next can show a row.
        let share = rest
            .height
            .saturating_sub(later + if later > 0 { 2 } else { 0 })
            .max(3)
            .min(rest.height - later.min(1));
        let rows = table.rows.as_ref().map_or(0, |result| result.rows.len());
        let height = match rows.min(share.saturating_sub(2).into()) as u16 {
            0 => 1,
            rows => rows + 2,
        };

        let [own, below] =
            Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(rest);
        draw_table(tables, table, theme, buffer, own);
        rest = below;
    }
}

fn draw_table(tables: &Tables, table: &TableRows, theme: &Theme, buffer: &mut Buffer, area: Rect) {
    let Rect { width, height, .. } = area;
    let name = plain(&table.name).bold();
    let Some(result) = &table.rows else {
        let note = span(
            "  its rows cannot be read while the table is locked",
            theme.warning(),
        );
        return widgets::paragraph([name + note], area, buffer);
    };

    let shown = &result.rows[..result.rows.len().min(height.saturating_sub(2).into())];
    let has_changed = |row: &[String], column: usize| {
        tables
            .earlier(table, row)
            .is_some_and(|old| old.get(column) != row.get(column))
    };

    // The first column, and those that have just changed, get their room first. Empty ones come last.
    let mut wanted: Vec<usize> = (0..result.columns.len()).collect();
    wanted.sort_by_key(|&column| {
        let is_empty = shown
            .iter()
            .all(|row| ["null", "{}"].contains(&row[column].as_str()));
        (
            column > 0,
            !shown.iter().any(|row| has_changed(row, column)),
            is_empty,
        )
    });
    let fit = |name| fitting(result, shown, wanted.clone(), width.saturating_sub(2), name);
    let columns = Some(fit(MAX_CELL_WIDTH))
        .filter(|columns| columns.len() == wanted.len())
        .unwrap_or_else(|| fit(MAX_NAME_WIDTH));

    let mut facts = vec![text::count(result.count, "row")];
    if let hidden @ 1.. = result.count as usize - shown.len() {
        facts[0] += &format!(" ({hidden} not shown)");
    }
    if let hidden @ 1.. = wanted.len() - columns.len()
        && !shown.is_empty()
    {
        facts.push(format!("{} not shown", text::count(hidden, "column")));
    }

    let title = name + span(format!("  {}", text::list(facts)), theme.quiet());
    let header = cells(&result.columns, &columns, |_| theme.quiet());
    let rows = shown.iter().enumerate().map(|(index, row)| {
        let sign = if tables.is_newest(table, index) {
            "▸"
        } else {
            ""
        };
        let style = |column| match has_changed(row, column) {
            true => theme.warning().bold().underlined(),
            false => Style::new(),
        };
        let sign = span(sign, theme.warning().bold()).into();
        Row::new(once(sign).chain(cells(row, &columns, style)))
    });

    let widths = once(1).chain(columns.iter().map(|(_, width)| *width as u16));
    let widget = Table::new(rows, widths)
        .header(Row::new(once(Line::default()).chain(header)))
        .block(widgets::titled(title, "", width));
    Widget::render(widget, area, buffer);
}

/// Lays out every row of a result. If the columns do not fit side by side, each row becomes a wrapped
/// list of `name=value`.
pub fn result_lines(result: &ResultRows, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let all: Vec<usize> = (0..result.columns.len()).collect();
    let columns = fitting(result, &result.rows, all.clone(), width, MAX_CELL_WIDTH);
    let is_cut = result
        .rows
        .iter()
        .flatten()
        .any(|cell| cell.width() > MAX_CELL_WIDTH);
    let mut lines = Vec::new();

    if columns.len() == all.len() && !is_cut {
        // These rows scroll with the text around them, so they are lines and not a `Table`.
        let line = |row: &[String], style| {
            let padded = row
                .iter()
                .zip(&columns)
                .map(|(cell, &(_, width))| text::pad(&text::clip(cell, width), width));
            Line::from(span(padded.collect::<Vec<_>>().join(" "), style))
        };
        lines.push(line(&result.columns, Style::new().bold()));
        lines.extend(result.rows.iter().map(|row| line(row, Style::new())));
    } else {
        for (number, row) in (1..).zip(&result.rows) {
            let pairs = result
                .columns
                .iter()
                .zip(row)
                .map(|(name, cell)| format!("{name}={cell}"));
            let words = format!("{number}. {}", text::list(pairs));
            lines.extend(widgets::wrap(&words, Style::new(), width));
        }
    }

    if let more @ 1.. = result.count.saturating_sub(result.rows.len() as u64) {
        lines.push(span(format!("and {more} more"), theme.quiet()).into());
    }
    lines
}

/// Takes the columns that fit, trying them in the order of `wanted`. Returns the index and width of each,
/// in the table's own order.
fn fitting(
    result: &ResultRows,
    rows: &[Vec<String>],
    wanted: Vec<usize>,
    width: u16,
    widest_name: usize,
) -> Vec<(usize, usize)> {
    let mut room = usize::from(width) + 1;
    let mut columns = Vec::new();

    for column in wanted {
        let cells = rows.iter().filter_map(|row| row.get(column));
        let longest = cells
            .map(|cell| cell.width().min(MAX_CELL_WIDTH))
            .max()
            .unwrap_or(0);
        let width = longest.max(result.columns[column].width().min(widest_name));

        if let Some(rest) = room.checked_sub(width + 1) {
            room = rest;
            columns.push((column, width));
        }
    }
    columns.sort_unstable();
    columns
}

fn cells(
    row: &[String],
    columns: &[(usize, usize)],
    style: impl Fn(usize) -> Style,
) -> Vec<Line<'static>> {
    let cell = |&(column, width): &(usize, usize)| {
        clip(
            span(row.get(column).map_or("", String::as_str), style(column)),
            width,
        )
    };
    columns.iter().map(cell).collect()
}
