//! Explains a write's gate, the `WHERE` clause that should stop a stale write: each condition, its
//! values, and whether it held.

use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::sql;
use super::widgets::{self, plain, span};
use crate::app::tui::theme::Theme;
use crate::format::trace::{Gate, GateCondition};
use crate::render::history::{History, Incident};
use crate::util::text;

/// How many lines to show of a statement whose conditions could not be parsed.
const SQL_LINES: usize = 6;

pub struct GateCard<'a> {
    pub history: &'a History,
    pub incident: Incident<'a>,
    pub theme: &'a Theme,
}

impl GateCard<'_> {
    pub fn title(&self) -> Span<'static> {
        let Incident { title, tone, .. } = &self.incident;
        span(
            format!(" {} {title} ", tone.sign()),
            self.theme.tone(*tone).bold(),
        )
    }

    /// If rows are short, the conditions that failed are the last lines to be dropped.
    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        let mut lines = self.ranked_lines(area.width);
        while lines.len() > area.height.into() {
            let least = (0..lines.len()).rev().min_by_key(|index| lines[*index].0);
            lines.remove(least.unwrap_or_default());
        }

        widgets::paragraph(lines.into_iter().map(|(_, line)| line), area, buffer);
    }

    pub fn lines(&self, width: u16) -> Vec<Line<'static>> {
        self.ranked_lines(width)
            .into_iter()
            .map(|(_, line)| line)
            .collect()
    }

    /// Each line with its importance. `draw` drops the lowest first.
    fn ranked_lines(&self, width: u16) -> Vec<(u8, Line<'static>)> {
        let step = self.incident.step;
        let mut lines = Vec::new();

        match &step.gate {
            Some(gate) => lines.extend(self.conditions(gate, width)),
            None => {
                let sql = self
                    .history
                    .sql(step)
                    .lines()
                    .filter(|line| !line.trim().is_empty());
                lines.extend(
                    sql.take(SQL_LINES)
                        .map(|line| (1, sql::coloured(line, self.theme))),
                );
                let values = span(format!("with {}", step.values), self.theme.quiet());
                lines.push((2, values.into()));
                if let Some(row) = &self.incident.row {
                    lines.push((2, plain(format!("row before: {}", row.describe())).into()));
                }
            }
        }
        if step.is_error() {
            let error = span(format!("→ {}", step.result), self.theme.warning());
            lines.push((3, error.into()));
        }

        let story = widgets::wrap(&self.incident.story, self.theme.quiet(), width);
        lines.extend(story.into_iter().map(|line| (1, line)));
        lines
    }

    fn conditions(&self, gate: &Gate, room: u16) -> Vec<(u8, Line<'static>)> {
        let longest = |text: fn(&GateCondition) -> &String| {
            let widths = gate
                .conditions
                .iter()
                .map(|condition| text(condition).width());
            widths.max().unwrap_or(0)
        };
        let room = usize::from(room).saturating_sub("WHERE ".len() + " the cause".len() + 6);
        let values_width = longest(|condition| &condition.values).min(room / 2);
        let sql_width = longest(|condition| &condition.sql).min(room - values_width);

        // After a takeover, the job's state and lease may fail too, but only as a matter of timing.
        let is_token =
            |condition: &GateCondition| !condition.holds && condition.sql.contains(":token");
        let has_cause = gate.conditions.iter().any(is_token);

        let mut lines = vec![(0, sql::coloured(&gate.head, self.theme))];
        for (index, condition) in gate.conditions.iter().enumerate() {
            let lead = if index == 0 { "WHERE" } else { "  AND" };
            let sql = format!("{lead} {}", text::clip(&condition.sql, sql_width));
            let mut line = sql::coloured(&sql, self.theme);
            let gap = (sql_width + 9).saturating_sub(line.width());

            let values = text::pad(&text::clip(&condition.values, values_width), values_width);
            let (rank, sign, style) = match condition.holds {
                true => (2, "✓", self.theme.quiet()),
                false if is_token(condition) => (5, "✗ the cause", self.theme.harm()),
                false if has_cause => (2, "✗", self.theme.quiet()),
                false => (4, "✗", self.theme.harm()),
            };
            line.push_span(span(format!("{:gap$}{values}  {sign}", ""), style));
            lines.push((rank, line));
        }
        lines
    }
}
