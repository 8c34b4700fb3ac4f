//! The log: the latest events up to the moment on screen.

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;

use super::ClickTarget;
use super::canvas::{Canvas, piece, row};
use crate::text;
use crate::trace::narrate::{self, Tone};
use crate::tui::app::App;

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) -> Vec<(Rect, ClickTarget)> {
    let is_logged = |tone: &Tone| *tone != Tone::Caption;
    let shown = app
        .history
        .events_until(app.moment())
        .rev()
        .filter(|(_, event)| app.shows(event));
    let mut lines: Vec<_> = shown
        .filter_map(|(at, event)| Some((at, event, narrate::tone(&event.kind).filter(is_logged)?)))
        .take(area.height.into())
        .collect();
    lines.reverse();
    let stamp_width = lines
        .last()
        .map_or(0, |(_, event, _)| event.t.stamp().len());
    let mut targets = Vec::new();
    for (index, (at, event, tone)) in (0..).zip(&lines) {
        let is_cursor = app.cursor.is_some() && usize::from(index) + 1 == lines.len();
        let who = event
            .kind
            .worker()
            .filter(|_| *tone != Tone::Command)
            .map_or_else(String::new, |worker| format!("{worker} "));
        let sign = if tone.sign() == ' ' {
            String::new()
        } else {
            format!("{} ", tone.sign())
        };
        let pieces = [
            piece(if is_cursor { "▸" } else { " " }, Style::new().bold()),
            piece(
                format!("{:>stamp_width$} ", event.t.stamp()),
                app.theme.quiet(),
            ),
            piece(
                format!("{sign}{who}{}", text::clip(&narrate::phrase(event), 300)),
                app.theme.tone(*tone),
            ),
        ];
        canvas.line(row(area, index), &pieces);
        targets.push((row(area, index), ClickTarget::Event(*at)));
    }
    targets
}
