//! The timeline's time axis, which maps clock times to columns and draws the tick labels.
//!
//! `Screen::scenes` makes one `Axis` for each frame, and all lanes share it, so a column is the same time
//! in each of them. The scale is chosen in lease lengths. It stays fixed while a run is under way, so
//! that what is already drawn scrolls but does not shrink.

use ratatui::prelude::*;
use ratatui::widgets::Clear;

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

/// How much is known of the length of the run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extent {
    /// The playground, which runs until it is closed.
    Endless,
    /// A lesson or a challenge that is being played.
    Growing,
    /// A lesson or a challenge that has ended.
    Ended,
    /// A trace, whose length is known from its first frame.
    Recorded,
}

/// How many leases the axis of a lesson shows. Nearly every lesson is over by then.
const LESSON_LEASES: i64 = 4;
/// A run of more leases than this is not squeezed onto the screen, since its lanes would be unreadable.
const MAX_WHOLE_LEASES: i64 = 13;
/// The columns that are kept free after the end of a run, for the words beside its last marks.
const LABEL_COLUMNS: u16 = 16;

impl Axis {
    /// While a run goes on, its axis keeps one scale, and scrolls once the present nears the right edge.
    /// A run that has ended is shown whole, on the same scale if it fits.
    pub fn new(playhead: Playhead, lease: Millis, extent: Extent, zoom: i32, columns: u16) -> Self {
        let Playhead { now, present, .. } = playhead;
        let width = i64::from(columns.max(1));

        // A log imported from another program does not give the lease length, so a third of the run
        // stands in for it.
        let lease = match lease > Millis::ZERO {
            true => lease,
            false => present / 3,
        };
        let lease = lease.clamp(Millis(4), Millis::NEVER);

        // The columns to the right of the present show the leases that are still to end.
        let (live_span, past_columns) = match extent {
            Extent::Endless => (lease * (width / 24).clamp(4, 8), width * 3 / 4),
            _ => (lease * LESSON_LEASES, width * 7 / 8),
        };
        let can_be_whole = present > Millis::ZERO && present <= lease * MAX_WHOLE_LEASES;
        let is_whole = match extent {
            Extent::Endless | Extent::Growing => false,
            Extent::Ended => can_be_whole && present > live_span / width * past_columns,
            Extent::Recorded => can_be_whole,
        };
        let span = match is_whole {
            true => {
                let run_columns = columns.max(2 * LABEL_COLUMNS) - LABEL_COLUMNS;
                present + present * i64::from(LABEL_COLUMNS) / i64::from(run_columns)
            }
            false => live_span,
        };

        let step = span.0 as f64 * 2_f64.powi(-zoom) / width as f64;
        let step = Millis(step.ceil().clamp(1.0, 1e14) as i64);

        // The start is a multiple of the step, so that a column covers the same time in every frame.
        let past = step * past_columns;
        let start = match now < past || is_whole && present < step * width {
            true => Millis::ZERO,
            false => (now - past).next_tick(step),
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

    /// Writes `sign` in the column of `t`, with `words` after it, or before it if they would be cut off.
    pub fn draw_event(&self, t: Millis, sign: char, words: &Span, buffer: &mut Buffer, area: Rect) {
        let Some(column) = self.column(t) else { return };
        let length = words.width() as u16 + 2;
        let (text, start) = match column + length < self.columns {
            true => (format!("{sign} {words} "), column),
            false => (format!(" {words} {sign}"), column.saturating_sub(length)),
        };

        // A tick's label that is partly covered would read as another time.
        let is_blank = |x: &u16| buffer[(*x, area.y)].symbol() == " ";
        let (left, right) = (
            area.x + start,
            area.right().min(area.x + start + length + 1),
        );
        let from = (area.x..left).rfind(is_blank).unwrap_or(area.x);
        let to = (right..area.right()).find(is_blank).unwrap_or(area.right());
        Clear.render(Rect::new(from, area.y, to - from, 1), buffer);

        overwrite(&span(text, words.style), start, area, buffer);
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
