//! Writes the step view (a row for each statement) for the `html` and `svg` exports.
//!
//! `render::steps` lays the table out as lines of monospaced text, as for a terminal. This file escapes
//! them, and wraps each piece in an element whose CSS class is its tone.

use std::fmt::Write;

use super::escape::xml;
use crate::render::steps::{self, StepLine, StepTable};

const COLUMNS: usize = 130;
const LINE_HEIGHT: f64 = 18.0;
/// Rows beyond these are counted, not drawn.
const MAX_ROWS_IN_PAGE: usize = 5000;
const MAX_ROWS_IN_PICTURE: usize = 100;

pub fn html(table: &StepTable) -> String {
    let (heading, lines, rest) = first_lines(table, MAX_ROWS_IN_PAGE);
    let mut out = format!("<b>{heading}</b>\n");

    for line in &lines {
        _ = write!(
            out,
            "<div data-at=\"{}\">{}</div>",
            line.end.0,
            pieces(line, "span")
        );
    }
    out + &rest
}

/// Draws the table downwards from `y`. Returns the SVG, and the `y` of its last line.
pub fn svg(table: &StepTable, mut y: f64) -> (String, f64) {
    let (heading, lines, rest) = first_lines(table, MAX_ROWS_IN_PICTURE);
    let lines = lines.iter().map(|line| pieces(line, "tspan"));
    let mut out = String::new();

    for line in [heading]
        .into_iter()
        .chain(lines)
        .chain([rest])
        .filter(|line| !line.is_empty())
    {
        y += LINE_HEIGHT;
        _ = writeln!(
            out,
            "<text x=\"20\" y=\"{y}\" class=\"step\" xml:space=\"preserve\">{line}</text>"
        );
    }
    (out, y)
}

/// Returns the heading, the lines, and a note on how many rows are left out.
fn first_lines(table: &StepTable, most: usize) -> (String, Vec<StepLine>, String) {
    let (shown, hidden) = table.rows.split_at(table.rows.len().min(most));
    let rest = match hidden.len() {
        0 => String::new(),
        count => format!("and {count} more; --job shows one job's"),
    };

    (
        xml(&steps::heading(table, shown, COLUMNS)),
        steps::lines(None, shown, COLUMNS),
        rest,
    )
}

fn pieces(line: &StepLine, element: &str) -> String {
    let piece = |(text, tone): &(String, _)| {
        format!("<{element} class=\"{tone}\">{}</{element}>", xml(text))
    };
    line.pieces.iter().map(piece).collect()
}
