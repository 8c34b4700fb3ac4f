//! The strip of charts: jobs a second, queue depth and blocked writes, over the visible time.

use ratatui_core::layout::Rect;
use ratatui_core::style::Style;

use super::Scene;
use super::canvas::{Canvas, piece, row, skip};
use crate::history::Track;
use crate::model::Millis;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

type Series<'a> = (&'static str, Style, Box<dyn Fn(Millis, Millis) -> f64 + 'a>);

impl Scene<'_> {
    /// With three rows each chart has one, on the lanes' axis. With fewer they share the first.
    pub fn charts(&self, canvas: &mut Canvas, area: Rect) {
        let (history, moment, theme) = (self.history, self.moment, &self.app.theme);
        let count = move |track: &Track<()>, from, to| track.between(moment, from, to).len() as f64;
        // A rate over one column would only flicker between nothing and a lot.
        let window = self.axis.step * i64::from(self.axis.columns / 5).max(1);
        let rate = move |_, to: Millis| {
            count(&history.completions, to - window, to)
                / window.min(to).max(Millis::ONE).as_secs_f64()
        };
        let depth = move |_, to| {
            history
                .depth
                .as_of(moment, to - Millis::ONE)
                .map_or(0.0, |entry| entry.value.into())
        };
        let series: [Series; 3] = [
            ("jobs/s", Style::new(), Box::new(rate)),
            ("depth", theme.quiet(), Box::new(depth)),
            (
                "blocked",
                theme.good(),
                Box::new(move |from, to| count(&history.blocked, from, to)),
            ),
        ];
        let end = self.now + Millis::ONE;
        for (index, (name, style, value)) in (0..).zip(series) {
            let latest = if index == 2 {
                history.blocked.count(moment) as f64
            } else {
                value(Millis::ZERO, end)
            };
            let figure = piece(
                format!("{latest:.*}", usize::from(index == 0 && latest < 100.0)),
                Style::new().bold(),
            );
            let (plot, step) = if area.height >= 3 {
                (
                    self.margin(
                        canvas,
                        row(area, index),
                        None,
                        piece(name, theme.quiet()),
                        figure,
                    ),
                    self.axis.step,
                )
            } else {
                let third = Rect {
                    width: area.width / 3,
                    ..skip(row(area, 0), area.width / 3 * index)
                };
                canvas.line(third, &[piece(format!(" {name} "), theme.quiet()), figure]);
                let plot = skip(third, 14);
                (
                    plot,
                    (end - self.axis.start) / i64::from(plot.width.max(1)) + Millis::ONE,
                )
            };
            let starts = (0..plot.width)
                .map(|column| self.axis.start + step * i64::from(column))
                .take_while(|from| *from < end);
            let values: Vec<f64> = starts
                .map(|from| value(from, (from + step).min(end)))
                .collect();
            let peak = values.iter().copied().fold(1.0, f64::max);
            let bar = |value: &f64| {
                if *value > 0.0 {
                    BARS[((value / peak * 6.0).ceil() as usize).min(7)]
                } else {
                    BARS[0]
                }
            };
            canvas.put(plot, &values.iter().map(bar).collect::<String>(), style);
        }
    }
}
