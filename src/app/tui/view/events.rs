//! The log: the latest events up to the moment on screen.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, piece, row};
use super::layout::ClickTarget;
use crate::app::tui::playback::Playhead;
use crate::app::tui::selection::Selection;
use crate::app::tui::theme::Theme;
use crate::format::trace::Event;
use crate::format::trace::narrate::{self, Tone};
use crate::render::history::{History, Moment};
use crate::util::text;

pub struct EventLog<'a> {
    pub history: &'a History,
    pub playhead: Playhead,
    pub selection: &'a Selection,
    pub theme: &'a Theme,
}

impl EventLog<'_> {
    pub fn draw(&self, canvas: &mut Canvas, area: Rect) -> Vec<(Rect, ClickTarget)> {
        let lines = self.latest(area.height.into());
        let stamp_width = lines
            .last()
            .map_or(0, |(_, event, _)| event.t.stamp().len());

        let mut targets = Vec::new();
        for (index, &(at, event, tone)) in (0..).zip(&lines) {
            let is_cursor = self.playhead.in_past && usize::from(index) + 1 == lines.len();
            let stamp = format!("{:>stamp_width$} ", event.t.stamp());
            let pieces = [
                piece(if is_cursor { "▸" } else { " " }, Style::new().bold()),
                piece(stamp, self.theme.quiet()),
                piece(describe(event, tone), self.theme.tone(tone)),
            ];

            canvas.line(row(area, index), &pieces);
            targets.push((row(area, index), ClickTarget::Event(at)));
        }
        targets
    }

    /// Oldest first. Captions have their own place on the screen.
    fn latest(&self, most: usize) -> Vec<(Moment, &Event, Tone)> {
        let mut lines: Vec<_> = self
            .history
            .events_until(self.playhead.moment)
            .rev()
            .filter(|(_, event)| self.selection.admits(event))
            .filter_map(|(at, event)| Some((at, event, narrate::tone(&event.kind)?)))
            .filter(|(.., tone)| *tone != Tone::Caption)
            .take(most)
            .collect();
        lines.reverse();
        lines
    }
}

fn describe(event: &Event, tone: Tone) -> String {
    let sign = match tone.sign() {
        ' ' => String::new(),
        sign => format!("{sign} "),
    };
    let who = match event.kind.worker() {
        Some(worker) if tone != Tone::Command => format!("{worker} "),
        _ => String::new(),
    };
    format!("{sign}{who}{}", text::clip(&narrate::phrase(event), 300))
}
