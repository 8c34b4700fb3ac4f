//! The one time axis that every lane shares.

use ratatui::prelude::*;

use super::widgets::{overwrite, span};
use crate::app::tui::playback::Playhead;
use crate::app::tui::theme::Theme;
use crate::model::Millis;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Axis {
    pub start: Millis,
    /// The time that one column covers.
    pub step: Millis,
    pub columns: u16,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extent {
    Endless,
    Growing,
    Ended,
}

impl Axis {
    /// A short run is shown whole. A long or endless one scrolls, with room ahead for leases to come.
    pub fn new(playhead: Playhead, lease: Millis, extent: Extent, zoom: i32, columns: u16) -> Self {
        let now = playhead.now;
        let end = playhead.present;

        // Another program's log does not say how long its leases are.
        let lease = if lease > Millis::ZERO { lease } else { end / 3 };
        let lease = lease.clamp(Millis(4), Millis::NEVER);

        // The span grows in a few large steps, because each change moves everything already drawn.
        let spans = [2, 3, 4, 6, 8, 12, 16].map(|leases| lease * leases);
        let is_endless = extent == Extent::Endless;
        let span = match spans.into_iter().find(|span| end + *span / 5 <= *span) {
            // The extra time leaves room for the labels beside the last marks.
            Some(_) if extent == Extent::Ended && end > Millis::ZERO => {
                end + end * 16 / i64::from(columns.max(32) - 16)
            }
            Some(whole) if !is_endless => whole,
            _ => lease * i64::from(columns / 24).clamp(4, 8),
        };

        let step = span.0 as f64 * 2_f64.powi(-zoom) / f64::from(columns.max(1));
        let step = Millis(step.ceil().clamp(1.0, 1e14) as i64);

        let behind = step * (i64::from(columns) * 3 / 4);
        let fits = !is_endless && end < step * i64::from(columns);
        // The start is a multiple of the step, so that a column covers the same time in every frame.
        let start = if fits || now < behind {
            Millis::ZERO
        } else {
            (now - behind).next_tick(step)
        };
        Self {
            start,
            step,
            columns,
        }
    }

    /// Shows the time from `from` to `to`, with room on the right for the words beside the last marks.
    pub fn around(from: Millis, to: Millis, columns: u16) -> Self {
        let room = i64::from(columns) * 3 / 5;
        let step = Millis((to - from).0 / room.max(1) + 1);
        Self {
            start: (from - step * 2).max(Millis::ZERO),
            step,
            columns,
        }
    }

    /// When a column begins.
    pub fn time(&self, column: u16) -> Millis {
        self.start + self.step * i64::from(column)
    }

    pub fn end(&self) -> Millis {
        self.time(self.columns)
    }

    pub fn column(&self, t: Millis) -> Option<u16> {
        u16::try_from((t - self.start).0.div_euclid(self.step.0))
            .ok()
            .filter(|column| *column < self.columns)
    }

    pub fn draw_ticks(&self, theme: &Theme, buffer: &mut Buffer, area: Rect) {
        let every = (self.step * 9).round_up();
        let mut tick = (self.start - Millis::ONE).next_tick(every);
        while let Some(column) = self.column(tick) {
            let label = match self.end() < Millis::secs(1000) {
                true => format!("▏{}s", tick.as_secs_f64()),
                false => format!("▏{}", tick.on_clock()),
            };
            if usize::from(column) + label.chars().count() <= self.columns.into() {
                overwrite(&span(label, theme.quiet()), column, area, buffer);
            }
            tick += every;
        }
    }
}
