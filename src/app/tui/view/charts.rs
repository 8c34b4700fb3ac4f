//! Three small charts: jobs completed each second, the queue's depth, and blocked stale writes.
//!
//! They cover the same span of time as the timeline's axis, and each is scaled to its own highest value
//! in view. `Screen::has_charts` decides whether they are shown.

use ratatui::prelude::*;
use ratatui::widgets::Sparkline;

use super::scene::Scene;
use super::widgets::{self, JOINED, span};
use crate::model::Millis;

#[derive(Clone, Copy)]
enum Chart {
    Rate,
    Depth,
    Blocked,
}

/// Given three rows, each chart gets one, aligned with the lanes. Given fewer, they stand side by side.
pub fn draw(scene: &Scene, buffer: &mut Buffer, area: Rect) {
    let Scene { axis, theme, .. } = *scene;
    let end = scene.now + Millis::ONE;
    let charts = [
        (Chart::Rate, "jobs/s", Style::new()),
        (Chart::Depth, "depth", theme.quiet()),
        (Chart::Blocked, "blocked", theme.good()),
    ];

    let area = widgets::panel(("", ""), JOINED, theme, area, buffer);
    let is_stacked = area.height >= 3;
    let areas: [Rect; 3] = match is_stacked {
        true => Layout::vertical([1; 3]).areas(area),
        false => Layout::horizontal([area.width / 3; 3]).areas(area),
    };

    for (area, (chart, name, style)) in areas.into_iter().zip(charts) {
        let figure = span(chart.figure(scene), Style::new().bold());

        let (plot, step) = if is_stacked {
            let name = span(name, theme.quiet());
            let plot = scene.margin(buffer, area, None, name, figure);
            (plot, axis.step)
        } else {
            let [label, plot] =
                Layout::horizontal([Constraint::Length(14), Constraint::Fill(1)]).areas(area);
            (span(format!(" {name} "), theme.quiet()) + figure).render(label, buffer);

            let step = (end - axis.start) / i64::from(plot.width.max(1)) + Millis::ONE;
            (plot, step)
        };

        let values: Vec<f64> = (0..plot.width)
            .map(|column| axis.start + step * i64::from(column))
            .take_while(|from| *from < end)
            .map(|from| chart.value(scene, from, (from + step).min(end)))
            .collect();
        sparkline(&values).style(style).render(plot, buffer);
    }
}

impl Chart {
    fn value(self, scene: &Scene, from: Millis, to: Millis) -> f64 {
        let Scene {
            history,
            moment,
            axis,
            ..
        } = *scene;

        match self {
            Self::Rate => {
                // The rate is averaged over a fifth of the axis. Over one column it would jump between
                // zero and a peak.
                let window = axis.step * i64::from(axis.columns / 5).max(1);
                let completed = history.completions.between(moment, to - window, to).len();
                completed as f64 / window.min(to).max(Millis::ONE).as_secs_f64()
            }
            Self::Depth => {
                let depth = history.depth.as_of(moment, to - Millis::ONE);
                depth.map_or(0.0, |entry| entry.value.into())
            }
            Self::Blocked => history.blocked.between(moment, from, to).len() as f64,
        }
    }

    /// The number beside the chart.
    fn figure(self, scene: &Scene) -> String {
        let latest = self.value(scene, Millis::ZERO, scene.now + Millis::ONE);

        match self {
            Self::Blocked => scene.history.blocked.count(scene.moment).to_string(),
            Self::Rate if latest < 100.0 => format!("{latest:.1}"),
            Self::Rate | Self::Depth => format!("{latest:.0}"),
        }
    }
}

/// Bars are from one to seven eighths high, so that zero shows as a baseline and rows do not touch.
fn sparkline(values: &[f64]) -> Sparkline<'static> {
    let peak = values.iter().copied().fold(1.0, f64::max);
    let eighths = values
        .iter()
        .map(|value| 1 + (value / peak * 6.0).ceil() as u64);
    Sparkline::default().data(eighths).max(8)
}
