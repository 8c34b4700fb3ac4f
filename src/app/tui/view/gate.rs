//! A card that explains why a write was blocked, or why it got through.
//!
//! A write's *gate* is the `WHERE` clause that should stop a worker which has lost its job. The card
//! lists each condition with its values and whether it held. If the clause could not be split into
//! conditions, it shows the statement and its result instead.
//!
//! `Screen::detail` shows the card while time stands still at an incident, and the inspector's page has
//! it too.

use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::sql;
use super::widgets::{self, plain, span};
use crate::app::tui::theme::Theme;
use crate::format::trace::{Gate, GateCondition};
use crate::render::history::{History, Incident};
use crate::render::sql::Density;
use crate::util::text;

/// The rows that a statement keeps on a short card, if its conditions could not be taken apart.
const MIN_SQL_ROWS: usize = 3;
const CAUSE: &str = "✗ the cause";

/// How much a line matters, least first. A card that is short of rows drops lines in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Importance {
    Head,
    Story,
    Detail,
    Result,
    Failure,
    Cause,
}

type RankedLine = (Importance, Line<'static>);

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

    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        widgets::paragraph(self.fitted(area.width, area.height.into()), area, buffer);
    }

    /// All of the card, with nothing cut.
    pub fn lines(&self, width: u16) -> Vec<Line<'static>> {
        self.fitted(width, usize::MAX)
    }

    /// If rows are short, the conditions that failed are the last lines to be dropped.
    fn fitted(&self, width: u16, height: usize) -> Vec<Line<'static>> {
        let step = self.incident.step;
        let facts = self.facts(width);
        let room = height.saturating_sub(facts.len());

        let mut lines = match &step.gate {
            Some(gate) => Some(self.conditions(gate, width, usize::MAX))
                .filter(|whole| whole.len() <= room)
                .unwrap_or_else(|| self.conditions(gate, width, 1)),
            None => {
                let rows = room.max(MIN_SQL_ROWS.min(height));
                let sql = sql::fitted(self.history.sql(step), width, rows, self.theme);
                sql.into_iter()
                    .map(|line| (Importance::Failure, line))
                    .collect()
            }
        };
        lines.extend(facts);

        while lines.len() > height {
            let least = (0..lines.len()).rev().min_by_key(|index| lines[*index].0);
            lines.remove(least.unwrap_or_default());
        }
        lines.into_iter().map(|(_, line)| line).collect()
    }

    /// The lines below the SQL: any error, and the story of the incident. If there is no table of
    /// conditions, they also give the bound values, the job's row and the result.
    fn facts(&self, width: u16) -> Vec<RankedLine> {
        let Incident {
            step, row, story, ..
        } = &self.incident;
        let mut lines = Vec::new();
        let mut add = |importance, words: &str, style| {
            let wrapped = widgets::wrap(words, style, width).into_iter();
            lines.extend(wrapped.map(|line| (importance, line)));
        };

        if step.gate.is_none() {
            if !step.values.is_empty() {
                add(
                    Importance::Detail,
                    &format!("with {}", step.values),
                    self.theme.quiet(),
                );
            }
            if let Some(row) = row {
                add(
                    Importance::Detail,
                    &format!("row before: {}", row.describe()),
                    Style::new(),
                );
            }
        }
        let result = format!("→ {}", step.result);
        if step.is_error() {
            add(Importance::Result, &result, self.theme.warning());
        } else if step.gate.is_none() {
            add(Importance::Detail, &result, Style::new().bold());
        }
        if !story.is_empty() {
            add(Importance::Story, story, self.theme.quiet());
        }
        lines
    }

    /// A table of the conditions, in which each may wrap to `rows_each` rows.
    fn conditions(&self, gate: &Gate, width: u16, rows_each: usize) -> Vec<RankedLine> {
        const LEAD: usize = "WHERE ".len();
        const GAP: usize = 2;

        let longest = |text: fn(&GateCondition) -> &String| {
            let widths = gate
                .conditions
                .iter()
                .map(|condition| text(condition).width());
            widths.max().unwrap_or(0)
        };
        let room = usize::from(width).saturating_sub(LEAD + 2 * GAP + CAUSE.width());
        let values_width = longest(|condition| &condition.values).min(room / 2);
        let sql_width = longest(|condition| &condition.sql).min(room - values_width);

        // A failed token check is named as the cause. After another worker's claim, conditions on the
        // job's state and lease may fail too, but whether they do depends on timing.
        let is_token =
            |condition: &GateCondition| !condition.holds && condition.sql.contains(":token");
        let has_cause = gate.conditions.iter().any(is_token);

        let head = match rows_each {
            1 => sql::fitted(&gate.head, width, 1, self.theme),
            _ => sql::lines(&gate.head, Density::Packed, width, self.theme),
        };
        let mut lines: Vec<_> = head
            .into_iter()
            .map(|line| (Importance::Head, line))
            .collect();

        for (index, condition) in gate.conditions.iter().enumerate() {
            let (importance, sign, style) = match condition.holds {
                true => (Importance::Detail, "✓", self.theme.quiet()),
                false if is_token(condition) => (Importance::Cause, CAUSE, self.theme.harm()),
                false if has_cause => (Importance::Detail, "✗", self.theme.quiet()),
                false => (Importance::Failure, "✗", self.theme.harm()),
            };
            let values = text::pad(&text::clip(&condition.values, values_width), values_width);
            let mut parts =
                sql::fitted(&condition.sql, sql_width as u16, rows_each, self.theme).into_iter();

            let first = parts.next().unwrap_or_default();
            let gap = (sql_width + GAP).saturating_sub(first.width());
            let mut line = sql::coloured(if index == 0 { "WHERE " } else { "  AND " }, self.theme);
            line.extend(first);
            line.push_span(span(format!("{:gap$}{values}{:GAP$}{sign}", "", ""), style));
            lines.push((importance, line));

            for mut part in parts {
                part.spans.insert(0, plain(" ".repeat(LEAD)));
                lines.push((importance, part));
            }
        }
        lines
    }
}
