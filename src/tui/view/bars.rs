//! The single lines: the header, the guarantees, and the hints or the prompt.

use ratatui_core::layout::{Position, Rect};
use ratatui_core::style::Style;

use super::Scene;
use super::canvas::{self, Canvas, Piece, piece, skip};
use crate::history::Standing;
use crate::model::{Guarantee, Millis};
use crate::tui::app::App;
use crate::tui::keys::{BINDINGS, Hint};
use crate::tui::overlay::Overlay;

pub fn header(app: &App, canvas: &mut Canvas, area: Rect) {
    let (header, theme) = (&app.history.header, &app.theme);
    let speed = if app.speed < 0 {
        format!("1/{}×", 1 << -app.speed)
    } else {
        format!("{}×", 1_u64 << app.speed)
    };
    let is_still = app.at_caption() || app.cursor.map_or(app.frozen, |cursor| !cursor.is_playing);
    let pace = match app.cursor {
        None if !app.is_live() => piece("", Style::new()),
        _ if app.status.is_running_line => piece("running  ", theme.warning().bold()),
        _ if is_still => piece("frozen  ", theme.warning().bold()),
        _ => piece(format!("{speed}  "), Style::new()),
    };
    let state = match (&app.run, app.cursor) {
        (None, _) => piece("replay", Style::new().bold()),
        (_, Some(_)) => piece("← the past", theme.warning().bold()),
        _ if app.failure.is_some() => piece("stopped", theme.harm()),
        _ if app.history.is_finished() => piece("finished", Style::new().bold()),
        _ => piece("● recording", theme.quiet()),
    };
    let chaos = piece(
        if app.chaos { "chaos  " } else { "" },
        theme.warning().bold(),
    );
    let clock = piece(format!("  {}  ", app.now().stamp()), Style::new().bold());
    let area = canvas.right(area, &[clock, pace, chaos, state, piece(" ", Style::new())]);
    let area = canvas.put(area, " leaselab ", Style::new().bold().reversed());

    let title = app
        .run
        .as_ref()
        .filter(|_| header.title.is_empty())
        .map_or(&header.title, |run| &run.scenario.title);
    let title = piece(format!(" {title}"), Style::new().bold());
    let mut facts = Vec::new();
    if !header.design_name.is_empty() {
        facts.extend([
            piece("  design ", theme.quiet()),
            piece(&header.design_name, Style::new()),
        ]);
    }
    let lease = [
        piece("  lease ", theme.quiet()),
        piece(header.lease_ms.to_string(), Style::new()),
    ];
    if header.lease_ms > Millis::ZERO
        && canvas::width(&facts)
            + canvas::width(&lease)
            + canvas::width(std::slice::from_ref(&title))
            <= area.width
    {
        facts.extend(lease);
    }
    let room = Rect {
        width: area
            .width
            .saturating_sub(canvas::width(&facts))
            .max(area.width / 3),
        ..area
    };
    let used = room.width - canvas.line(room, &[title]).width;
    canvas.line(skip(area, used), &facts);
}

impl Scene<'_> {
    /// Broken guarantees come first, so that a narrow screen never hides one.
    pub fn guarantees(&self, canvas: &mut Canvas, area: Rect) {
        let theme = &self.app.theme;
        let is_compared = self.app.second.is_some();
        let blocked = self.history.blocked.count(self.moment);
        let blocked = piece(
            format!(" ⊘ {}{blocked} ", if is_compared { "" } else { "blocked " }),
            if blocked > 0 {
                theme.good().bold()
            } else {
                theme.quiet()
            },
        );
        let area = canvas.right(area, &[blocked]);
        let mut area = canvas.line(area, &[self.design_tag()]);
        if is_compared && self.history.violations.count(self.moment) == 0 {
            canvas.put(area, " ✓ nothing broken ", theme.good());
            return;
        }
        let mut standings = Guarantee::ALL
            .map(|guarantee| (guarantee, self.history.standing(guarantee, self.moment)));
        standings.sort_by_key(|(_, standing)| {
            [Standing::Broken, Standing::Allowed, Standing::Held]
                .iter()
                .position(|first| first == standing)
                .unwrap_or(3)
        });
        for (guarantee, standing) in standings {
            let style = match standing {
                Standing::Broken => theme.harm().reversed(),
                Standing::Allowed => theme.warning(),
                Standing::Held => theme.good(),
                Standing::Unknown => theme.quiet(),
            };
            let label = [piece(
                format!(" {} {} ", standing.sign(), guarantee.words()),
                style,
            )];
            if canvas::width(&label) > area.width && standing != Standing::Broken {
                break;
            }
            area = canvas.line(area, &label);
        }
    }
}

/// Returns where the text cursor goes while the prompt is open.
pub fn footer(app: &App, canvas: &mut Canvas, area: Rect) -> Option<Position> {
    if let Some(Overlay::Prompt(prompt)) = &app.overlay {
        let field = canvas.put(area, ":", Style::new().bold());
        let scroll = prompt
            .input
            .visual_scroll(usize::from(field.width.saturating_sub(2)));
        let mut hidden = 0;
        let visible: String = prompt
            .input
            .value()
            .chars()
            .skip_while(|c| {
                hidden += unicode_width::UnicodeWidthChar::width(*c).unwrap_or(0);
                scroll > 0 && hidden <= scroll
            })
            .collect();
        canvas.put(field, &visible, Style::new());
        return Some(Position::new(
            field.x
                + prompt
                    .input
                    .visual_cursor()
                    .saturating_sub(scroll)
                    .min(field.width.into()) as u16,
            field.y,
        ));
    }
    let (is_past, is_moving) = (
        app.cursor.is_some() || app.run.is_none(),
        app.cursor
            .map_or(app.is_live() && !app.frozen, |cursor| cursor.is_playing),
    );
    let hint = |binding: &crate::tui::keys::Binding| -> Option<[Piece; 2]> {
        let words = match binding.hint {
            Hint::Always("freeze") if !is_moving || app.at_caption() => "run",
            Hint::Always("rewind") if is_past => "step",
            Hint::Always(words) => words,
            Hint::Live(words) if !is_past => words,
            Hint::Past(words) if is_past => words,
            _ => return None,
        };
        Some([
            piece(
                format!(
                    " {}",
                    binding
                        .label
                        .replace(' ', if binding.label.len() > 7 { "/" } else { "" })
                ),
                Style::new().bold(),
            ),
            piece(format!(" {words} "), app.theme.quiet()),
        ])
    };
    let hints: Vec<[Piece; 2]> = BINDINGS.iter().filter_map(hint).collect();
    let (optional, always) = hints.split_at(hints.len().saturating_sub(2));
    let mut area = canvas.right(area, &always.concat());
    for hint in optional {
        if canvas::width(hint) > area.width {
            break;
        }
        area = canvas.line(area, hint);
    }
    None
}
