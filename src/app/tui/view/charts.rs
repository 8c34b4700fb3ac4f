//! The strip of charts: jobs a second, queue depth and blocked writes, over the visible time.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, first_columns, piece, row, skip};
use super::scene::Scene;
use crate::model::Millis;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Clone, Copy)]
enum Chart {
    Rate,
    Depth,
    Blocked,
}

/// With three rows each chart has one, on the lanes' axis. With fewer they share the first.
pub fn draw(scene: &Scene, canvas: &mut Canvas, area: Rect) {
    let Scene { axis, theme, .. } = *scene;
    let end = scene.now + Millis::ONE;
    let charts = [
        (Chart::Rate, "jobs/s", Style::new()),
        (Chart::Depth, "depth", theme.quiet()),
        (Chart::Blocked, "blocked", theme.good()),
    ];

    for (index, (chart, name, style)) in (0..).zip(charts) {
        let figure = piece(chart.figure(scene), Style::new().bold());

        let (plot, step) = if area.height >= 3 {
            let name = piece(name, theme.quiet());
            let plot = scene.margin(canvas, row(area, index), None, name, figure);
            (plot, axis.step)
        } else {
            let width = area.width / 3;
            let third = first_columns(skip(row(area, 0), width * index), width);
            canvas.line(third, &[piece(format!(" {name} "), theme.quiet()), figure]);

            let plot = skip(third, 14);
            let step = (end - axis.start) / i64::from(plot.width.max(1)) + Millis::ONE;
            (plot, step)
        };

        let values: Vec<f64> = (0..plot.width)
            .map(|column| axis.start + step * i64::from(column))
            .take_while(|from| *from < end)
            .map(|from| chart.value(scene, from, (from + step).min(end)))
            .collect();
        canvas.put(plot, &bars(&values), style);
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
                // A rate over one column would only flicker between nothing and a lot.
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

fn bars(values: &[f64]) -> String {
    let peak = values.iter().copied().fold(1.0, f64::max);
    let bar = |value: &f64| BARS[((value / peak * 6.0).ceil() as usize).min(7)];
    values.iter().map(bar).collect()
}
