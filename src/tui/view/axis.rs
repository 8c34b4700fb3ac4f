//! The one time axis that every lane shares.

use ratatui_core::layout::Rect;

use super::canvas::{Canvas, skip};
use crate::model::Millis;
use crate::tui::app::App;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Axis {
    pub start: Millis,
    /// The time that one column covers.
    pub step: Millis,
    pub columns: u16,
}

impl Axis {
    /// A short run is shown whole. A long or endless one scrolls, with room ahead for leases to come.
    pub fn of(app: &App, columns: u16) -> Self {
        let (now, end) = (app.now(), app.status.now);
        let lease = Some(app.history.header.lease_ms)
            .filter(|lease| *lease > Millis::ZERO)
            .unwrap_or(end / 3)
            .clamp(Millis(4), Millis::NEVER);
        let is_endless = app.run.as_ref().is_some_and(|run| !run.drains);
        // It grows in a few large steps, since each one redraws the past.
        let whole = [4, 6, 8, 12, 16]
            .map(|leases| lease * leases)
            .into_iter()
            .find(|span| end + *span / 5 <= *span);
        let span = whole
            .filter(|_| !is_endless)
            .unwrap_or(lease * i64::from(columns / 24).clamp(4, 8));
        let step = (span.0 as f64 * 2_f64.powi(-app.zoom) / f64::from(columns.max(1)))
            .ceil()
            .clamp(1.0, 1e14);
        let step = Millis(step as i64);
        let behind = step * (i64::from(columns) * 3 / 4);
        let fits = !is_endless && end < step * i64::from(columns);
        // On a multiple of the step, so that a column covers the same time from frame to frame.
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

    /// When a column begins.
    pub fn time(&self, column: u16) -> Millis {
        self.start + self.step * i64::from(column)
    }

    pub fn column(&self, t: Millis) -> Option<u16> {
        u16::try_from((t - self.start).0.div_euclid(self.step.0))
            .ok()
            .filter(|column| *column < self.columns)
    }

    pub fn draw(&self, app: &App, canvas: &mut Canvas, area: Rect) {
        let every = (self.step * 9).round_up();
        let mut tick = (self.start - Millis::ONE).next_tick(every);
        while let Some(column) = self.column(tick) {
            let label = if tick < Millis::secs(1000) {
                format!("▏{}s", tick.as_secs_f64())
            } else {
                format!("▏{}", tick.stamp())
            };
            if usize::from(column) + label.chars().count() <= self.columns.into() {
                canvas.put(skip(area, column), &label, app.theme.quiet());
            }
            tick += every;
        }
        for crash in app
            .history
            .crashes
            .between(app.moment(), self.start, self.time(self.columns))
        {
            self.column(crash.t).map(|column| {
                canvas.put(
                    skip(area, column),
                    "! crash ",
                    app.theme.warning().bold().reversed(),
                )
            });
        }
    }
}
