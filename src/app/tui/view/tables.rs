//! Rows in columns: those of the queue's tables, and those that a `sql` line returned.

use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Piece, piece, row};
use crate::app::tui::tables::Tables;
use crate::app::tui::theme::Theme;
use crate::format::trace::ResultRows;
use crate::postgres::TableRows;
use crate::util::text;

const WIDEST: usize = 24;
/// A longer name is cut where the columns do not all fit.
const WIDEST_NAME: usize = 13;

/// `absence` says why there are no rows to show, if there are none.
pub fn draw(
    tables: &Tables,
    absence: Option<&str>,
    theme: &Theme,
    canvas: &mut Canvas,
    area: Rect,
) {
    if let Some(why) = absence {
        canvas.put(area, why, theme.quiet());
        return;
    }

    let mut lines = Vec::new();
    for (index, table) in tables.now.iter().enumerate() {
        let room = usize::from(area.height).saturating_sub(lines.len());
        let later = tables.now.len() - index - 1;
        if room < 3 && room <= later {
            let names = text::list(tables.now[index..].iter().map(|table| &table.name));
            lines.push(vec![piece(format!("not shown: {names}"), theme.quiet())]);
            break;
        }

        // Each later table is left a line, and the next one room for a row.
        let share = room
            .saturating_sub(later + if later > 0 { 2 } else { 0 })
            .max(3)
            .min(room - later.min(1));
        lines.extend(table_lines(tables, table, share, area.width, theme));
    }

    for (index, line) in (0..area.height).zip(&lines) {
        canvas.line(row(area, index), line);
    }
}

fn table_lines(
    tables: &Tables,
    table: &TableRows,
    room: usize,
    width: u16,
    theme: &Theme,
) -> Vec<Vec<Piece>> {
    let name = piece(&table.name, Style::new().bold());
    let Some(result) = &table.rows else {
        return vec![vec![
            name,
            piece("  a table lock hides its rows", theme.warning()),
        ]];
    };

    let shown = &result.rows[..result.rows.len().min(room.saturating_sub(2))];
    let has_changed = |row: &[String], column: usize| {
        tables
            .earlier(table, row)
            .is_some_and(|old| old.get(column) != row.get(column))
    };

    // What tells the rows apart, or has just changed, gets its room first.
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
    let columns = Some(fit(WIDEST))
        .filter(|columns| columns.len() == wanted.len())
        .unwrap_or_else(|| fit(WIDEST_NAME));

    let mut facts = vec![text::count(result.count, "row")];
    if let hidden @ 1.. = result.count as usize - shown.len() {
        facts[0] += &format!(" ({hidden} not shown)");
    }
    if let hidden @ 1.. = wanted.len() - columns.len()
        && !shown.is_empty()
    {
        facts.push(format!("{} not shown", text::count(hidden, "column")));
    }

    let mut lines = vec![vec![
        name,
        piece(format!("  {}", text::list(facts)), theme.quiet()),
    ]];
    if !shown.is_empty() {
        let names = cells(&result.columns, &columns, |_| theme.quiet());
        lines.push([vec![piece("  ", Style::new())], names].concat());
    }
    for (index, row) in shown.iter().enumerate() {
        let sign = if tables.is_newest(table, index) {
            "▸ "
        } else {
            "  "
        };
        let style = |column| match has_changed(row, column) {
            true => theme.warning().bold().underlined(),
            false => Style::new(),
        };
        lines.push(
            [
                vec![piece(sign, theme.warning().bold())],
                cells(row, &columns, style),
            ]
            .concat(),
        );
    }
    lines
}

/// Every row. If its columns do not fit side by side, each has a line of its own.
pub fn result_lines(result: &ResultRows, width: u16, theme: &Theme) -> Vec<Vec<Piece>> {
    let all: Vec<usize> = (0..result.columns.len()).collect();
    let columns = fitting(result, &result.rows, all.clone(), width, WIDEST);
    let is_cut = result
        .rows
        .iter()
        .flatten()
        .any(|cell| cell.width() > WIDEST);
    let mut lines = Vec::new();

    if columns.len() == all.len() && !is_cut {
        lines.push(cells(&result.columns, &columns, |_| Style::new().bold()));
        lines.extend(
            result
                .rows
                .iter()
                .map(|row| cells(row, &columns, |_| Style::new())),
        );
    } else {
        for (number, row) in (1..).zip(&result.rows) {
            let pairs = result
                .columns
                .iter()
                .zip(row)
                .map(|(name, cell)| format!("{name}={cell}"));
            let words = format!("{number}. {}", text::list(pairs));
            let wrapped = text::wrap(&text::printable(&words), width.into()).into_iter();
            lines.extend(wrapped.map(|line| vec![piece(line, Style::new())]));
        }
    }

    if let more @ 1.. = result.count.saturating_sub(result.rows.len() as u64) {
        lines.push(vec![piece(format!("and {more} more"), theme.quiet())]);
    }
    lines
}

/// Those of `wanted` that fit, in the table's order, each with its width.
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
            .map(|cell| cell.width().min(WIDEST))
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

fn cells(row: &[String], columns: &[(usize, usize)], style: impl Fn(usize) -> Style) -> Vec<Piece> {
    let cell = |&(column, width): &(usize, usize)| {
        let text = text::printable(row.get(column).map_or("", String::as_str));
        let text = text::clip(&text, width);
        let gap = " ".repeat((width + 1).saturating_sub(text.width()));
        [piece(text, style(column)), piece(gap, Style::new())]
    };
    columns.iter().flat_map(cell).collect()
}
