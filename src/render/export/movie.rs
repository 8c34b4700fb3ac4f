//! Writes a recording of the screen as an animated SVG, which a README can show without a player.
//!
//! Each frame is cut into *pieces*: runs of cells in one row that share a style. Most pieces are the same
//! in many frames, so each distinct piece is written once, with an `<animate>` element that shows and
//! hides it at the right times.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

use super::escape::xml;
use crate::render::frames::{Frames, SIZE};

const CELL_WIDTH: u16 = 9;
const CELL_HEIGHT: u16 = 19;
const BACKGROUND: &str = "#14171c";
const FOREGROUND: &str = "#dde1e6";
const END_PAUSE: Duration = Duration::from_secs(3);

pub fn render(title: &str, frames: &Frames) -> String {
    let title = xml(title);
    let poster = frames.poster.unwrap_or(frames.end());
    let length = (frames.end() + END_PAUSE).as_secs_f64();

    // For each piece, the times at which it appears and disappears, alternately. An odd number of times
    // so far means that it is visible.
    let mut pieces: BTreeMap<String, Vec<Duration>> = BTreeMap::new();
    for (at, screen) in frames.all() {
        let shown = self::pieces(screen);
        for piece in &shown {
            pieces.entry(piece.clone()).or_default();
        }
        for (piece, switches) in &mut pieces {
            if shown.contains(piece) != (switches.len() % 2 == 1) {
                switches.push(*at);
            }
        }
    }

    let width = SIZE.width * CELL_WIDTH + 24;
    let height = SIZE.height * CELL_HEIGHT + 24;
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"-12 -12 {width} {height}\" width=\"{width}\" height=\"{height}\" role=\"img\" xml:space=\"preserve\" \
         font-family=\"Menlo,'DejaVu Sans Mono',Consolas,monospace\" font-size=\"15\">\n<title>{title}</title>\
         <style>text{{white-space:pre}}path{{fill:none}}</style><rect x=\"-12\" y=\"-12\" width=\"100%\" height=\"100%\" rx=\"8\" fill=\"{BACKGROUND}\"/>\n"
    );

    for (piece, switches) in pieces {
        if switches == [Duration::ZERO] {
            _ = writeln!(out, "{piece}");
            continue;
        }

        let state = |switched: usize| {
            if switched % 2 == 1 {
                "visible"
            } else {
                "hidden"
            }
        };
        let values: Vec<_> = (0..=switches.len()).map(state).collect();
        let times: String = switches
            .iter()
            .map(|at| format!(";{:.4}", at.as_secs_f64() / length))
            .collect();

        // The static `visibility` is what a viewer without animation shows, so it is set as in the poster
        // frame.
        _ = writeln!(
            out,
            "<g visibility=\"{}\"><animate attributeName=\"visibility\" calcMode=\"discrete\" dur=\"{length}s\" repeatCount=\"indefinite\" values=\"{}\" keyTimes=\"0{times}\"/>{piece}</g>",
            state(switches.partition_point(|at| *at <= poster)),
            values.join(";")
        );
    }
    out + "</svg>\n"
}

/// One piece of SVG for each run of cells in one style.
fn pieces(screen: &Buffer) -> std::collections::BTreeSet<String> {
    let mut pieces = std::collections::BTreeSet::new();
    for (y, row) in (0..).zip(screen.content.chunks(screen.area.width.into())) {
        let mut x = 0;
        let is_plain = |cell: &Cell| cell.symbol().is_ascii();
        for run in row.chunk_by(|a, b| {
            a.style() == b.style() && (a.symbol() == b.symbol() || is_plain(a) && is_plain(b))
        }) {
            pieces.extend(piece(run, x * CELL_WIDTH, y * CELL_HEIGHT));
            x += run.len() as u16;
        }
    }
    pieces
}

fn piece(run: &[Cell], x: u16, y: u16) -> Option<String> {
    let text: String = run.iter().map(Cell::symbol).collect();
    let cell = &run[0];
    let colour = colour(cell.fg);
    let width = run.len() as u16 * CELL_WIDTH;

    let mut out = String::new();
    let mut ink = colour.as_str();
    if cell.modifier.contains(Modifier::REVERSED) {
        _ = write!(
            out,
            "<rect x=\"{x}\" y=\"{}\" width=\"{width}\" height=\"{}\" fill=\"{colour}\"/>",
            y + 1,
            CELL_HEIGHT - 2
        );
        ink = BACKGROUND;
    }

    if let Some(path) = line_drawing(cell.symbol(), x, y, width) {
        _ = write!(out, "<path {path} stroke=\"{ink}\"/>");
    } else if !text.trim().is_empty() {
        let weight = if cell.modifier.contains(Modifier::BOLD) {
            " font-weight=\"700\""
        } else {
            ""
        };
        let indent = text.len() - text.trim_start_matches(' ').len();
        let x = x + indent as u16 * CELL_WIDTH;
        let text = text.trim_matches(' ');
        _ = write!(
            out,
            "<text x=\"{x}\" y=\"{}\" textLength=\"{}\" fill=\"{ink}\"{weight}>{}</text>",
            y + 14,
            text.width() as u16 * CELL_WIDTH,
            xml(text)
        );
    }
    (!out.is_empty()).then_some(out)
}

/// Fonts leave gaps between box-drawing characters at this line height, so those are drawn as lines.
fn line_drawing(symbol: &str, x: u16, y: u16, width: u16) -> Option<String> {
    let middle = f32::from(y) + 9.5;
    let centre = f32::from(x) + 4.5;
    let bottom = y + CELL_HEIGHT;
    let right = x + width;

    let (path, extra) = match symbol {
        "─" => (format!("M{x} {middle}H{right}"), ""),
        "━" => (format!("M{x} {middle}H{right}"), " stroke-width=\"3\""),
        "╍" => (
            format!("M{x} {middle}H{right}"),
            " stroke-width=\"3\" stroke-dasharray=\"3 1.5\"",
        ),
        "│" => (format!("M{centre} {y}V{bottom}"), ""),
        "├" => (
            format!("M{centre} {y}V{bottom}M{centre} {middle}H{right}"),
            "",
        ),
        "┤" => (format!("M{centre} {y}V{bottom}M{x} {middle}H{centre}"), ""),
        "┬" => (
            format!("M{x} {middle}H{right}M{centre} {middle}V{bottom}"),
            "",
        ),
        "┴" => (format!("M{x} {middle}H{right}M{centre} {middle}V{y}"), ""),
        "╭" => (format!("M{right} {middle}H{centre}V{bottom}"), ""),
        "╮" => (format!("M{x} {middle}H{centre}V{bottom}"), ""),
        "╰" => (format!("M{right} {middle}H{centre}V{y}"), ""),
        "╯" => (format!("M{x} {middle}H{centre}V{y}"), ""),
        _ => return None,
    };
    Some(format!("d=\"{path}\"{extra}"))
}

/// Converts a colour of the 256-colour terminal palette to hex. Entries 16 to 231 are a 6×6×6 colour
/// cube, and those above are greys. Any other colour becomes the default foreground.
fn colour(colour: Color) -> String {
    let level = |n: u8| if n == 0 { 0 } else { 55 + 40 * n };
    let [r, g, b] = match colour {
        Color::Indexed(grey @ 232..) => [8 + 10 * (grey - 232); 3],
        Color::Indexed(n @ 16..) => [(n - 16) / 36, (n - 16) / 6 % 6, (n - 16) % 6].map(level),
        _ => return FOREGROUND.into(),
    };
    format!("#{r:02x}{g:02x}{b:02x}")
}
