//! The boxes that open over the screen.

use ratatui_core::layout::{Margin, Rect};
use ratatui_core::style::Style;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Piece, piece, row, skip};
use super::{ClickTarget, inspector, strip};
use crate::scenario::USAGE;
use crate::text;
use crate::tui::app::App;
use crate::tui::keys::BINDINGS;
use crate::tui::menu::Menu;
use crate::tui::overlay::Overlay;

const WIDEST: u16 = 110;
const HELP_COLUMN: u16 = 37;

/// Returns the spots that can be clicked, and how far the text can scroll.
pub fn draw(app: &App, canvas: &mut Canvas, screen: Rect) -> (Vec<(Rect, ClickTarget)>, usize) {
    let width = screen.width.saturating_sub(2).min(WIDEST);
    let inner = width.saturating_sub(4);
    let (title, footer, lines, top) = match &app.overlay {
        None | Some(Overlay::Prompt(_)) => return (Vec::new(), 0),
        Some(Overlay::Menu(menu)) => return (self::menu(app, canvas, screen, width, menu), 0),
        Some(Overlay::Help(top)) => (
            "Keys, signs and script lines".into(),
            "↑↓ scroll  Esc close",
            help(app, inner),
            *top,
        ),
        Some(Overlay::Inspector(top)) => {
            let lines = inspector::page(app, inner)
                .into_iter()
                .map(|line| vec![line])
                .collect();
            (
                inspector::title(app),
                "↑↓ scroll  ←→ rewind  s step  Esc close",
                lines,
                *top,
            )
        }
        Some(Overlay::Consent(_)) => {
            let words = format!(
                "Going on from here runs the SQL that is stored in this trace: the design `{}` and any `sql` lines. Agree only if you trust where it came from.",
                app.history.header.design_name
            );
            let lines = text::wrap(&text::printable(&words), inner.into())
                .into_iter()
                .map(|line| vec![piece(line, Style::new())])
                .collect();
            (
                "Run this trace's SQL?".into(),
                "y yes  any other key no",
                lines,
                0,
            )
        }
    };
    let area = open(app, canvas, screen, (width, lines.len()), &title, footer);
    let most = lines.len().saturating_sub(area.height.into());
    (0..area.height)
        .zip(&lines[top.min(most)..])
        .for_each(|(index, line)| _ = canvas.line(row(area, index), line));
    if top < most {
        canvas.right(
            Rect {
                y: area.bottom(),
                height: 1,
                ..area
            },
            &[piece(" ↓ more ", Style::new().bold())],
        );
    }
    (Vec::new(), most)
}

/// Draws a box for so many columns and lines, and returns the room inside it.
fn open(
    app: &App,
    canvas: &mut Canvas,
    screen: Rect,
    (width, lines): (u16, usize),
    title: &str,
    footer: &str,
) -> Rect {
    let height = (lines.min(1000) as u16 + 2).min(screen.height.saturating_sub(2));
    let area = Rect::new(
        screen.x + (screen.width - width) / 2,
        screen.y + (screen.height - height) / 2,
        width,
        height,
    );
    // A margin, so that no wide character outside is cut in half by the border.
    canvas.fill(area.outer(Margin::new(1, 0)), ' ', Style::new());
    let [top, inside, bottom] = canvas.frame(area, Style::new());
    canvas.put(top, &format!(" {title} "), Style::new().bold());
    canvas.put(bottom, &format!(" {footer} "), app.theme.quiet());
    inside.inner(Margin::new(1, 0))
}

fn menu(
    app: &App,
    canvas: &mut Canvas,
    screen: Rect,
    width: u16,
    menu: &Menu,
) -> Vec<(Rect, ClickTarget)> {
    let label_width = menu
        .items
        .iter()
        .map(|item| item.label.width())
        .max()
        .unwrap_or(0)
        .min(60) as u16
        + 4;
    // Where the details would not fit beside the labels, the selected one goes underneath.
    let is_beside = label_width * 2 < width;
    let area = open(
        app,
        canvas,
        screen,
        (width, menu.items.len() + if is_beside { 0 } else { 2 }),
        &menu.title,
        menu.footer,
    );
    let rows = usize::from(area.height.saturating_sub(if is_beside { 0 } else { 2 }));
    let first = menu
        .selected
        .saturating_sub(rows / 2)
        .min(menu.items.len().saturating_sub(rows));
    let mut targets = Vec::new();
    for (line, (index, item)) in (0..)
        .map(|line| row(area, line))
        .zip(menu.items.iter().enumerate().skip(first).take(rows))
    {
        let is_selected = index == menu.selected;
        let label = format!("{} {} ", if is_selected { '▸' } else { ' ' }, item.label);
        canvas.put(
            line,
            &label,
            if is_selected {
                Style::new().bold().reversed()
            } else {
                Style::new()
            },
        );
        if is_beside {
            canvas.put(skip(line, label_width), &item.detail, app.theme.quiet());
        } else if is_selected {
            canvas.put(
                row(area, area.height.saturating_sub(1)),
                &item.detail,
                app.theme.quiet(),
            );
        }
        targets.push((line, ClickTarget::Item(index)));
    }
    if rows < menu.items.len() {
        canvas.right(
            Rect {
                y: area.bottom(),
                height: 1,
                ..area
            },
            &[piece(
                format!(" {}/{} ", menu.selected + 1, menu.items.len()),
                app.theme.quiet(),
            )],
        );
    }
    targets
}

fn help(app: &App, width: u16) -> Vec<Vec<Piece>> {
    let entry = |(sign, style): Piece, words: &str| {
        let gap = " ".repeat(10_usize.saturating_sub(sign.width()));
        vec![
            piece(sign, style),
            piece(
                text::pad(
                    &format!("{gap}{words}"),
                    usize::from(HELP_COLUMN) - 10 + gap.len(),
                ),
                Style::new(),
            ),
        ]
    };
    let keys: Vec<_> = BINDINGS
        .iter()
        .map(|binding| entry(piece(binding.label, Style::new().bold()), binding.help))
        .collect();
    let glyphs = strip::GLYPHS
        .iter()
        .map(|(_, glyph, words)| entry(piece(glyph.to_string().repeat(4), Style::new()), words));
    let marks = strip::MARKS
        .iter()
        .map(|(mark, words)| entry(strip::sign(*mark, &app.theme), words));
    let signs: Vec<_> = glyphs
        .chain([entry(piece("┥", Style::new()), "the lease ends")])
        .chain(marks)
        .collect();
    let columns = usize::from(width / HELP_COLUMN).max(1);
    let in_columns = |entries: Vec<Vec<Piece>>| {
        let rows = entries.len().div_ceil(columns);
        (0..rows)
            .map(|line| {
                entries
                    .iter()
                    .skip(line)
                    .step_by(rows)
                    .flatten()
                    .cloned()
                    .collect()
            })
            .collect::<Vec<Vec<Piece>>>()
    };
    let lines = USAGE
        .iter()
        .map(|(_, usage)| vec![piece(format!(":{usage}"), Style::new())])
        .collect();
    [in_columns(keys), in_columns(signs), lines].join(&Vec::new())
}
