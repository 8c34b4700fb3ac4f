//! The event log: one line for each of the latest events, up to the moment on screen.
//!
//! It is the left half of `Detail::Log`. It has no scroll position of its own: it always ends at the
//! moment on screen, and a click on a line rewinds to that event.

use ratatui::prelude::*;

use super::layout::ClickTarget;
use super::widgets::{self, span};
use crate::app::tui::playback::Playhead;
use crate::app::tui::selection::Selection;
use crate::app::tui::theme::Theme;
use crate::format::trace::narrate::{self, Tone};
use crate::format::trace::{Event, EventKind};
use crate::render::history::{History, Moment};
use crate::util::text;

pub struct EventLog<'a> {
    pub history: &'a History,
    pub playhead: Playhead,
    pub selection: &'a Selection,
    pub theme: &'a Theme,
}

impl EventLog<'_> {
    pub fn draw(&self, buffer: &mut Buffer, area: Rect) -> Vec<(Rect, ClickTarget)> {
        let lines = self.latest(area.height.into());
        let stamp_width = lines
            .last()
            .map_or(0, |(_, event, _)| event.t.stamp().len());

        let items = lines.iter().map(|&(_, event, tone)| {
            let stamp = format!("{:>stamp_width$} ", event.t.stamp());
            span(stamp, self.theme.quiet()) + span(describe(event, tone), self.theme.tone(tone))
        });
        let cursor = lines.len().checked_sub(1).filter(|_| self.playhead.in_past);
        widgets::list(items, cursor, area, buffer);

        let targets = lines.iter().map(|(at, ..)| ClickTarget::Event(*at));
        area.rows().zip(targets).collect()
    }

    /// The last `most` events that have a line, oldest first. Captions are left out, as they have their
    /// own panel.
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
        // The log is narrow, so a broken guarantee starts with what went wrong, and not with its name.
        _ if let EventKind::GuaranteeBroken { detail, .. } = &event.kind => {
            return format!("{sign}{}", text::clip(detail, 300));
        }
        Some(worker) if matches!(event.kind, EventKind::StaleWriteBlocked(_)) => {
            format!("{worker}'s ")
        }
        Some(worker) if tone != Tone::Command => format!("{worker} "),
        _ => String::new(),
    };
    format!("{sign}{who}{}", text::clip(&narrate::phrase(event), 300))
}
