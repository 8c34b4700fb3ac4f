//! One actor's column in the code view: its steps, and on a large screen the SQL of each.
//!
//! `CodeView` builds a `Listing` for each actor before it draws, to learn how many rows it needs. Every
//! step gets a line, and the rows that remain go to SQL, starting with the statement at the cursor.

use std::cmp::Reverse;

use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::sql;
use super::widgets::{plain, span};
use crate::app::tui::theme::Theme;
use crate::render::history::{Code, CodeLine, LineKind};
use crate::render::sql::{Density, SqlLine, fitted, has_detail, sharing};
use crate::util::text;

/// The bar beside the statement at the cursor, and the margin beside the others.
const BAR: &str = "│   ";
const MARGIN: &str = "    ";

/// The rows for the start of a statement that there is no room to show whole.
const EXCERPT_ROWS: usize = 2;

pub struct Listing {
    pub lines: Vec<Line<'static>>,
    /// The index of the line with the cursor.
    pub cursor: Option<usize>,
}

/// The SQL under each line of a [`Code`].
type Statements = Vec<Vec<Line<'static>>>;

impl Listing {
    /// A line for each step.
    pub fn of_steps(code: &Code, theme: &Theme) -> Self {
        Self::new(code, vec![Vec::new(); code.lines.len()], "", theme)
    }

    /// The steps with their SQL, in `room`. `note` goes beside the cursor.
    pub fn with_sql(code: &Code, note: &str, room: Size, theme: &Theme) -> Self {
        let width = usize::from(room.width).saturating_sub(MARGIN.len());
        let spare = usize::from(room.height).saturating_sub(code.lines.len());

        // The statements nearest to the cursor get rows first. At equal distance, the later one does.
        let mut order: Vec<usize> = (0..code.lines.len()).collect();
        order.retain(|index| has_detail(&code.lines[*index].sql));
        order.sort_by_key(|index| (index.abs_diff(code.cursor.unwrap_or(0)), Reverse(*index)));
        let texts: Vec<_> = order
            .iter()
            .map(|index| (code.lines[*index].sql.as_str(), width))
            .collect();

        let mut statements = vec![Vec::new(); code.lines.len()];
        for (index, lines) in order.into_iter().zip(whole_or_cut(&texts, spare)) {
            statements[index] = sql::styled(lines, theme);
        }
        Self::new(code, statements, note, theme)
    }

    fn new(code: &Code, statements: Statements, note: &str, theme: &Theme) -> Self {
        let label = |(line, statement): (&CodeLine, &Vec<Line>)| match &line.point {
            Some(point) if !statement.is_empty() => point.clone(),
            _ => line.label.clone(),
        };
        let labels: Vec<_> = code.lines.iter().zip(&statements).map(label).collect();
        let label_width = labels.iter().map(|label| label.width()).max().unwrap_or(0);
        let mut listing = Self {
            lines: Vec::new(),
            cursor: None,
        };

        for (index, (line, statement)) in code.lines.iter().zip(statements).enumerate() {
            let is_at_cursor = code.cursor == Some(index);
            let label = text::pad(&labels[index], label_width);
            let mut heading = Line::from(match line.kind {
                _ if is_at_cursor => plain(format!("▸ {label} ")).bold(),
                LineKind::Heading => span(format!("  {label} "), theme.quiet()),
                _ if !statement.is_empty() => plain(format!("  {label} ")).bold(),
                _ => plain(format!("  {label} ")),
            });
            if let Some((tone, words)) = &line.result {
                heading.push_span(span(format!("{words} "), theme.tone(*tone)));
            }
            if is_at_cursor {
                heading.push_span(span(note, theme.quiet()));
                listing.cursor = Some(listing.lines.len());
            }

            let margin = plain(if is_at_cursor { BAR } else { MARGIN }).bold();
            let indented = |line| Line::from_iter([margin.clone()].into_iter().chain(line));
            listing.lines.push(heading);
            listing.lines.extend(statement.into_iter().map(indented));
        }
        listing
    }
}

/// Lays out `statements`, each with its width, in `height` rows in all. If they do not all fit with a
/// line for each clause, the earlier ones stay readable and the later ones are run together or cut.
fn whole_or_cut(statements: &[(&str, usize)], height: usize) -> Vec<Vec<SqlLine>> {
    let whole = sharing(statements, Density::Packed, height);
    if !whole.iter().any(Vec::is_empty) {
        return whole;
    }

    // The first statement may take every row that is not needed for excerpts of the others, and at least
    // half of the rows.
    let (first, others) = (statements[0], &statements[1..]);
    let room = height
        .saturating_sub(EXCERPT_ROWS * others.len())
        .max(height / 2);
    let mut shown = vec![fitted(first.0, first.1, room)];
    let mut free = height - shown[0].len();

    for (index, (sql, width)) in others.iter().enumerate() {
        let room = free.saturating_sub(EXCERPT_ROWS * (others.len() - index - 1));
        let lines = fitted(sql, *width, room.max(EXCERPT_ROWS).min(free));
        free -= lines.len();
        shown.push(lines);
    }
    shown
}
