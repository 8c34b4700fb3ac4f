//! The inspector, which shows the details of the selected actor's last step, or of the selected job.
//!
//! For a step, those are its SQL, bound values and result. For a job, they are its row and its entries in
//! the *ledger*, the table that gets a row each time that a job's effect is committed.
//!
//! `draw` makes the small panel beside the event log. `page` makes the full text that Enter opens, which
//! adds the design's rules, and how the design differs from the default one, `fenced`.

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
use crate::render::sql::Density;
use crate::util::text;

static REFERENCE: LazyLock<Option<std::sync::Arc<Design>>> =
    LazyLock::new(|| Design::open(builtin::DEFAULT_DESIGN).ok());

const OUTPUT_LINES: usize = 200;

pub struct Inspector<'a> {
    pub history: &'a History,
    pub moment: Moment,
    pub now: Millis,
    /// The actor whose last step is shown, unless a job is selected.
    pub actor: &'a ActorName,
    pub job: Option<&'a JobId>,
    /// A challenge hides the difference from `fenced`, which would give the answer away.
    pub is_challenge: bool,
    /// False where the code view above already shows the statement.
    pub shows_sql: bool,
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

    /// Draws the panel beside the log. If rows are short, it keeps the result and the SQL's conditions.
    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        let area = Block::new().padding(Padding::left(1)).inner(area);
        let mut facts = match self.job {
            Some(job) => self.job_lines(job),
            None => self.outcome(),
        };
        let text = match self.step() {
            _ if !self.shows_sql => String::new(),
            Some(step) => self.history.sql(step).into(),
            None if self.job.is_none() => self.operation_sql(),
            None => String::new(),
        };
        if facts.is_empty() && text.is_empty() {
            facts.push(span("no step on record", self.theme.quiet()));
        }

        // A long result is wrapped if that still leaves the SQL the rows that it needs.
        let height = usize::from(area.height);
        let sql_rows = sql::lines(&text, Density::Packed, area.width, self.theme).len();
        let mut lines = wrapped(facts.clone(), area.width);
        if self.job.is_none() {
            if lines.len() + sql_rows > height {
                lines = facts.into_iter().map(Line::from).collect();
            }
            lines.extend(self.output_lines(1).into_iter().map(Line::from));
        }

        let sql = sql::fitted(
            &text,
            area.width,
            height.saturating_sub(lines.len()),
            self.theme,
        );
        widgets::paragraph(sql.into_iter().chain(lines), area, buffer);
    }

    /// The full text, with nothing cut, for the overlay that scrolls.
    pub fn page(&self, width: u16) -> Vec<Line<'static>> {
        let mut lines = Vec::new();

        if let Some(step) = self.step() {
            lines.extend(self.sql_lines(self.history.sql(step), width));
            if let Some(rows) = &step.returned {
                lines.extend(tables::result_lines(rows, width, self.theme));
            }
            lines.extend(wrapped(self.outcome(), width));
            lines.push(Line::default());
        }
        lines.extend(self.facts(width));

        if let Some(design) = self.history.design().filter(|_| self.is_challenge) {
            for op in design.operations() {
                let section = Section::Op(op);
                let text = format!("-- name: {section}\n{}", design.section_text(section));
                lines.extend(self.sql_lines(&text, width));
                lines.push(Line::default());
            }
        }
        lines
    }

    fn sql_lines(&self, text: &str, width: u16) -> Vec<Line<'static>> {
        sql::lines(text, Density::AsWritten, width, self.theme)
    }

    fn facts(&self, width: u16) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        let mut add = |heading: String, body: Vec<Line<'static>>| {
            if !body.is_empty() {
                lines.extend(wrapped(vec![plain(heading).bold().underlined()], width));
                lines.extend(body);
                lines.push(Line::default());
            }
        };
        let (actor, now) = (self.actor, self.now.stamp());

        if self.job.is_none() {
            let output = self.output_lines(OUTPUT_LINES);
            add(format!("What {actor} printed"), wrapped(output, width));
        }
        if let Some(job) = self
            .job
            .or(self.step().and_then(|step| step.job_id.as_ref()))
        {
            add(
                format!("Job {job} at {now}"),
                wrapped(self.job_lines(job), width),
            );
        }
        if self.job.is_none() {
            add(
                format!("What {actor} runs"),
                self.sql_lines(&self.operation_sql(), width),
            );
        }
        add(format!("Rules at {now}"), self.rule_lines(width));

        if let Some(design) = self.history.design()
            && let Some(reference) = REFERENCE.as_ref().filter(|_| !self.is_challenge)
        {
            let changes = wrapped(difference(self.theme, design, reference), width);
            add(format!("Design {}: {}", design.name, design.title), changes);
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
    fn operation_sql(&self) -> String {
        let op = self
            .history
            .lane(self.actor)
            .and_then(|lane| lane.phase(self.moment)?.runs);
        op.map_or_else(String::new, |op| self.section_sql(op.into()))
    }

    /// Each rule's standing, query and rows.
    fn rule_lines(&self, width: u16) -> Vec<Line<'static>> {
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

            if !lines.is_empty() {
                lines.push(Line::default());
            }
            lines.push(span(name, guarantees::style(standing, theme)).into());
            lines.extend(self.sql_lines(&self.section_sql(rule.into()), width));
            lines.extend(wrapped(vec![span(format!("→ {rows}"), style)], width));
        }
        lines
    }

    fn section_sql(&self, section: Section) -> String {
        let steps = self
            .history
            .design()
            .map_or(&[][..], |design| design.steps(section));
        let texts: Vec<_> = steps.iter().map(|step| step.text.as_str()).collect();
        texts.join(";\n")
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

/// Wraps lines and marks each continuation, so that it is not read as a line of its own.
fn wrapped(lines: Vec<Span<'static>>, width: u16) -> Vec<Line<'static>> {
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
            .map(move |part| span(part, style).into())
    };
    lines.into_iter().flat_map(wrap).collect()
}

/// A line diff from `reference` to `design`, for each section that differs.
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
            format!(
                "-- name: {section}  (- as in {}, + as in this design)",
                reference.name
            ),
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
    if lines.is_empty() {
        lines.push(span(
            "The other designs are shown by how they differ from this SQL.",
            theme.quiet(),
        ));
    }
    lines
}
