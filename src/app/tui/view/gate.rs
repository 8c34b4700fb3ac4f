//! The gate, explained: a write's conditions, each with its values and its truth.

use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Piece, piece, row, width};
use super::sql;
use crate::app::tui::theme::Theme;
use crate::format::trace::{Gate, GateCondition};
use crate::render::history::{History, Incident};
use crate::util::text;

/// Of a statement that could not be taken apart.
const SQL_LINES: usize = 6;

pub struct GateCard<'a> {
    pub history: &'a History,
    pub incident: Incident<'a>,
    pub theme: &'a Theme,
}

impl GateCard<'_> {
    pub fn title(&self) -> Piece {
        let Incident { title, tone, .. } = &self.incident;
        piece(
            format!(" {} {title} ", tone.sign()),
            self.theme.tone(*tone).bold(),
        )
    }

    /// Short of room, the conditions that failed are the last to go.
    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let mut lines = self.ranked_lines(area.width);
        while lines.len() > area.height.into() {
            let least = (0..lines.len()).rev().min_by_key(|index| lines[*index].0);
            lines.remove(least.unwrap_or_default());
        }

        for (index, (_, line)) in (0..).zip(&lines) {
            canvas.line(row(area, index), line);
        }
    }

    pub fn lines(&self, width: u16) -> Vec<Vec<Piece>> {
        self.ranked_lines(width)
            .into_iter()
            .map(|(_, line)| line)
            .collect()
    }

    fn ranked_lines(&self, width: u16) -> Vec<(u8, Vec<Piece>)> {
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
                lines.push((
                    2,
                    vec![piece(format!("with {}", step.values), self.theme.quiet())],
                ));
                let row = self.incident.row.iter();
                lines.extend(row.map(|row| {
                    (
                        2,
                        vec![piece(
                            format!("row before: {}", row.describe()),
                            Style::new(),
                        )],
                    )
                }));
            }
        }
        if step.is_error() {
            lines.push((
                3,
                vec![piece(format!("→ {}", step.result), self.theme.warning())],
            ));
        }

        let story = text::wrap(&text::printable(&self.incident.story), width.into());
        lines.extend(
            story
                .into_iter()
                .map(|line| (1, vec![piece(line, self.theme.quiet())])),
        );
        lines
    }

    fn conditions(&self, gate: &Gate, room: u16) -> Vec<(u8, Vec<Piece>)> {
        let longest = |text: fn(&GateCondition) -> &String| {
            let widths = gate
                .conditions
                .iter()
                .map(|condition| text(condition).width());
            widths.max().unwrap_or(0)
        };
        let room = usize::from(room).saturating_sub("WHERE ".len() + 6);
        let values_width = longest(|condition| &condition.values).min(room / 2);
        let sql_width = longest(|condition| &condition.sql).min(room - values_width);

        let mut lines = vec![(0, sql::coloured(&gate.head, self.theme))];
        for (index, condition) in gate.conditions.iter().enumerate() {
            let lead = if index == 0 { "WHERE" } else { "  AND" };
            let sql = format!("{lead} {}", text::clip(&condition.sql, sql_width));
            let mut line = sql::coloured(&sql, self.theme);
            let gap = (sql_width + 9).saturating_sub(width(&line).into());

            let values = text::pad(&text::clip(&condition.values, values_width), values_width);
            let (rank, sign, style) = match condition.holds {
                true => (2, "✓", self.theme.quiet()),
                false => (4, "✗", self.theme.harm()),
            };
            line.push(piece(format!("{:gap$}{values}  {sign}", ""), style));
            lines.push((rank, line));
        }
        lines
    }
}
