//! A step's SQL, values and result; a job's row and ledger; and how the design differs from `fenced`.

use std::sync::LazyLock;

use ratatui::prelude::*;
use ratatui::widgets::{Block, Padding};
use similar::{ChangeTag, TextDiff};

use super::widgets::{self, plain, span};
use super::{guarantees, rules, sql, tables};
use crate::app::tui::theme::Theme;
use crate::format::builtin;
use crate::format::design::{Design, Section};
use crate::format::trace::{Condition, EventKind, StepRecord};
use crate::model::{ActorName, JobId, Millis};
use crate::render::history::{History, Moment};
use crate::util::text;

static REFERENCE: LazyLock<Option<std::sync::Arc<Design>>> =
    LazyLock::new(|| Design::open(builtin::DEFAULT_DESIGN).ok());

const OUTPUT_LINES: usize = 200;

pub struct Inspector<'a> {
    pub history: &'a History,
    pub moment: Moment,
    pub now: Millis,
    /// Whose last step is shown, unless a job is selected.
    pub actor: &'a ActorName,
    pub job: Option<&'a JobId>,
    /// A challenge hides the difference from `fenced`, which would give the answer away.
    pub is_challenge: bool,
    pub theme: &'a Theme,
}

impl Inspector<'_> {
    pub fn title(&self) -> String {
        match (self.job, self.step()) {
            (Some(job), _) => format!("Job {job}"),
            (None, Some(step)) => step.title(),
            (None, None) => self.actor.to_string(),
        }
    }

    /// The panel beside the log. Short of room, it keeps the result and the SQL's conditions.
    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        let area = Block::new().padding(Padding::left(1)).inner(area);
        let mut lines = match self.job {
            Some(job) => wrapped(self.job_lines(job), area.width),
            None => self.outcome(),
        };

        if self.job.is_none() {
            lines.extend(self.output_lines(1));
        }
        let room = usize::from(area.height).saturating_sub(lines.len());
        let sql = self
            .step()
            .map_or_else(Vec::new, |step| self.sql_excerpt(step, room));
        if self.job.is_none() && self.step().is_none() {
            lines.extend(self.operation_lines());
        }
        if lines.is_empty() {
            lines.push(span("no step on record", self.theme.quiet()));
        }

        let lines = lines.into_iter().map(Line::from);
        widgets::paragraph(sql.into_iter().chain(lines), area, buffer);
    }

    /// Everything, for the overlay.
    pub fn page(&self, width: u16) -> Vec<Line<'static>> {
        let in_colour = |text: &str| {
            let lines = wrapped(text.lines().map(plain).collect(), width).into_iter();
            lines.map(|line| sql::coloured(&line.content, self.theme))
        };

        let step = self.step();
        let mut lines: Vec<_> = in_colour(step.map_or("", |step| self.history.sql(step))).collect();
        if let Some(rows) = step.and_then(|step| step.returned.as_ref()) {
            lines.extend(tables::result_lines(rows, width, self.theme));
        }
        lines.extend(wrapped(self.facts(), width).into_iter().map(Line::from));

        if let Some(design) = self.history.design().filter(|_| self.is_challenge) {
            for op in design.operations() {
                let section = Section::Op(op);
                lines.extend(in_colour(&format!(
                    "-- name: {section}\n{}\n",
                    design.section_text(section)
                )));
            }
        }
        lines
    }

    fn facts(&self) -> Vec<Span<'static>> {
        let heading = |text: String| plain(text).bold().underlined();
        let mut lines = Vec::new();

        let step = self.step();
        if step.is_some() {
            lines.extend(self.outcome());
            lines.push(plain(""));
        }

        let output = self.output_lines(OUTPUT_LINES);
        if self.job.is_none() && !output.is_empty() {
            lines.push(heading(format!("What {} printed", self.actor)));
            lines.extend(output);
            lines.push(plain(""));
        }

        if let Some(job) = self.job.or(step.and_then(|step| step.job_id.as_ref())) {
            lines.push(heading(format!("Job {job} at {}", self.now.stamp())));
            lines.extend(self.job_lines(job));
            lines.push(plain(""));
        }

        let operation = self.operation_lines();
        if self.job.is_none() && !operation.is_empty() {
            lines.push(heading(format!("What {} runs", self.actor)));
            lines.extend(operation);
            lines.push(plain(""));
        }

        let rules = self.rule_lines();
        if !rules.is_empty() {
            lines.push(heading(format!("Rules at {}", self.now.stamp())));
            lines.extend(rules);
        }

        if let Some(design) = self.history.design()
            && let Some(reference) = REFERENCE.as_ref().filter(|_| !self.is_challenge)
        {
            lines.push(heading(format!("Design {}: {}", design.name, design.title)));
            lines.extend(difference(self.theme, design, reference));
        }

        lines
    }

    /// The last lines that a real worker has printed.
    fn output_lines(&self, most: usize) -> Vec<Span<'static>> {
        let Some(lane) = self.history.lane(self.actor) else {
            return Vec::new();
        };
        let entries = lane.output.until(self.moment);

        entries[entries.len().saturating_sub(most)..]
            .iter()
            .filter_map(|entry| match &self.history.event(entry.at)?.kind {
                EventKind::WorkerOutput { text, .. } => {
                    Some(span(format!("> {text}"), self.theme.quiet()))
                }
                _ => None,
            })
            .collect()
    }

    /// The SQL of a producer's or a task's one operation.
    fn operation_lines(&self) -> Vec<Span<'static>> {
        let op = self
            .history
            .lane(self.actor)
            .and_then(|lane| lane.phase(self.moment)?.runs);
        op.map_or_else(Vec::new, |op| self.section_lines(op.into()))
    }

    /// Each rule's standing, query and rows.
    fn rule_lines(&self) -> Vec<Span<'static>> {
        let Self {
            history,
            moment,
            theme,
            ..
        } = *self;
        let mut lines = Vec::new();

        for rule in history
            .design()
            .into_iter()
            .flat_map(|design| design.rules())
        {
            let standing = history.standing(rule.guarantee(), moment);
            let name = format!("{} {}", standing.sign(), Section::Rule(rule));
            let Span {
                content: rows,
                style,
            } = rules::result(history, rule.guarantee(), moment, theme);

            lines.push(span(name, guarantees::style(standing, theme)));
            lines.extend(self.section_lines(rule.into()));
            lines.push(span(format!("→ {rows}"), style));
            lines.push(plain(""));
        }
        lines
    }

    fn section_lines(&self, section: Section) -> Vec<Span<'static>> {
        let steps = self
            .history
            .design()
            .map_or(&[][..], |design| design.steps(section));
        let lines = steps.iter().flat_map(|step| step.text.lines());
        lines.map(plain).collect()
    }

    /// The actor's last step, unless a job is shown in its place.
    fn step(&self) -> Option<&StepRecord> {
        if self.job.is_some() {
            return None;
        }

        let entry = self.history.lane(self.actor)?.steps.latest(self.moment)?;
        match &self.history.event(entry.at)?.kind {
            EventKind::Step(step) => Some(step),
            _ => None,
        }
    }

    /// At most `room` lines of the statement. Those of a write start as near its conditions as they can.
    fn sql_excerpt(&self, step: &StepRecord, room: usize) -> Vec<Line<'static>> {
        let sql: Vec<_> = self
            .history
            .sql(step)
            .lines()
            .filter(|line| step.sql.is_none() || !line.trim().is_empty())
            .collect();
        let conditions = sql
            .iter()
            .position(|line| line.to_lowercase().contains("where"));
        let first = match conditions {
            Some(line) if !step.op.is_claim() => line.min(sql.len().saturating_sub(room)),
            _ => 0,
        };
        let shown = &sql[first..sql.len().min(first + room)];

        let indent_of = |line: &&str| line.len() - line.trim_start_matches(' ').len();
        let indent = shown.iter().map(indent_of).min().unwrap_or(0);
        shown
            .iter()
            .map(|line| sql::coloured(&line[indent..], self.theme))
            .collect()
    }

    /// The bound values, the result, and where a stopped worker now stands.
    fn outcome(&self) -> Vec<Span<'static>> {
        let mut lines = Vec::new();

        if let Some(step) = self.step() {
            if !step.values.is_empty() && !step.is_operators() {
                lines.push(span(format!("with {}", step.values), self.theme.quiet()));
            }
            lines.push(if step.refused {
                span(
                    format!("→ {}: refused", step.result),
                    self.theme.warning().bold(),
                )
            } else {
                span(format!("→ {}", step.result), Style::new().bold())
            });
        }

        if let Some(lane) = self.history.lane(self.actor)
            && let Some(phase) = lane.phase(self.moment)
            // A running real worker does not report its position, so the recorded one is out of date.
            && !(self.history.header.real_workers && phase.condition == Condition::Healthy)
            && let Some(detail) = &phase.detail
            && let Some(at) = &detail.at
        {
            lines.push(span(format!("now stands at {at}"), self.theme.warning()));
        }
        lines
    }

    fn job_lines(&self, job: &JobId) -> Vec<Span<'static>> {
        let life = self.history.job_life(job, self.moment);
        let mut lines = Vec::new();

        if let Some(row) = life.row {
            lines.push(span(format!("row: {}", row.describe()), Style::new()));
            if life.effects.is_empty() {
                lines.push(span("ledger: no row", self.theme.quiet()));
            }
        }

        let style = if life.effects.len() > 1 {
            self.theme.harm()
        } else {
            Style::new()
        };
        for effect in life.effects.iter().take(50) {
            let words = match (&effect.by.worker, effect.by.epoch) {
                (Some(worker), Some(epoch)) => {
                    format!("ledger: a row by {worker}, in epoch {epoch}")
                }
                (Some(worker), None) => format!("ledger: a row by {worker}"),
                (None, _) => "ledger: a row".into(),
            };
            lines.push(span(words, style));
        }
        lines
    }
}

/// Wraps lines and marks each continuation, so that the end of a comment is not read as SQL.
fn wrapped(lines: Vec<Span<'static>>, width: u16) -> Vec<Span<'static>> {
    const CONTINUATION: &str = "  … ";
    let wrap = |Span {
                    content: line,
                    style,
                }| {
        let first = text::wrap(&line, width.into()).swap_remove(0);
        let rest = text::wrap(
            line[first.len()..].trim(),
            usize::from(width).saturating_sub(CONTINUATION.chars().count()),
        );
        let rest = rest
            .into_iter()
            .filter(|part| !part.is_empty())
            .map(|part| format!("{CONTINUATION}{part}"));
        [first]
            .into_iter()
            .chain(rest)
            .map(move |part| span(part, style))
    };
    lines.into_iter().flat_map(wrap).collect()
}

fn difference(theme: &Theme, design: &Design, reference: &Design) -> Vec<Span<'static>> {
    if design.section_text(Section::Schema) != reference.section_text(Section::Schema) {
        return vec![span("It has its own tables.", theme.quiet())];
    }

    let mut lines = Vec::new();
    for section in design.sections() {
        let old = reference.section_text(section);
        let new = design.section_text(section);
        if old == new {
            continue;
        }

        lines.push(span(
            format!("-- name: {section}  (against {})", reference.name),
            Style::new().bold(),
        ));
        lines.extend(
            TextDiff::from_lines(&old, &new)
                .iter_all_changes()
                .map(|change| match (change.tag(), change.value().trim_end()) {
                    (ChangeTag::Delete, line) => span(format!("- {line}"), theme.harm().not_bold()),
                    (ChangeTag::Insert, line) => span(format!("+ {line}"), theme.good()),
                    (ChangeTag::Equal, line) => span(format!("  {line}"), theme.quiet()),
                }),
        );
    }
    lines
}
