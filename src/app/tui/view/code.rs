//! The code view: each actor's steps with a cursor, beside what PostgreSQL holds.

use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::layout::{ClickTarget, FrameLayout};
use super::scene::Scene;
use super::widgets::{self, plain, span};
use super::{jobs, rules, sql};
use crate::app::tui::selection::Panel;
use crate::app::tui::theme::Theme;
use crate::format::design::lex;
use crate::format::trace::{Condition, EventKind};
use crate::model::{JobState, Millis};
use crate::render::history::{Code, Lane, LineKind, Phase};
use crate::util::text;

const DATABASE_WIDTH: u16 = 21;
const MIN_COLUMN_WIDTH: u16 = 18;
const MAX_COLUMN_WIDTH: u16 = 44;
const MAX_ACTORS: usize = 8;
const MAX_JOBS: usize = 3;
/// An actor's name, and what it believes.
const HEADING_ROWS: u16 = 2;

pub struct CodeView<'a> {
    scene: &'a Scene<'a>,
    columns: Vec<(&'a Lane, Code)>,
    selected: usize,
}

/// The statement at the selected actor's cursor.
pub struct NextStatement {
    pub title: String,
    sql: String,
    /// Said in place of SQL.
    words: String,
}

impl<'a> CodeView<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        let Scene {
            history,
            moment,
            selection,
            ..
        } = *scene;
        let lanes = selection.lanes(history, moment, scene.now);
        let selected = lanes
            .iter()
            .position(|lane| lane.name == selection.worker)
            .unwrap_or(0);

        let first = (selected + 1).saturating_sub(MAX_ACTORS);
        let columns = lanes.into_iter().skip(first).take(MAX_ACTORS);
        Self {
            scene,
            columns: columns
                .map(|lane| (lane, history.code(lane, moment)))
                .collect(),
            selected: selected - first,
        }
    }

    /// The rows that it needs, with its title.
    pub fn height(&self) -> u16 {
        let code = self
            .columns
            .iter()
            .map(|(_, code)| code.lines.len() as u16 + HEADING_ROWS);
        1 + code
            .max()
            .unwrap_or(0)
            .max(self.database().len() as u16)
            .max(6)
    }

    pub fn draw(&self, buffer: &mut Buffer, area: Rect, layout: &mut FrameLayout) {
        let scene = self.scene;
        let room = area.width.saturating_sub(2 + DATABASE_WIDTH);
        let count = self
            .columns
            .len()
            .min((room / MIN_COLUMN_WIDTH).into())
            .max(1);
        let first = (self.selected + 1).saturating_sub(count);

        let title =
            scene.design_tag() + scene.title("Code: ▸ marks each one's next step", Panel::Workers);
        let note = match self.columns.len().saturating_sub(count) {
            0 => String::new(),
            hidden => format!(" {hidden} more: ↑ ↓ "),
        };
        let inside = widgets::panel(
            (title, span(note, scene.theme.warning())),
            scene.corners(),
            scene.theme,
            area,
            buffer,
        );

        let width = Constraint::Length((room / count as u16).min(MAX_COLUMN_WIDTH));
        let areas = Layout::horizontal(vec![width; count].into_iter().chain([Constraint::Fill(1)]))
            .split(inside);
        for (index, (lane, code)) in self.columns.iter().enumerate().skip(first).take(count) {
            let area = areas[index - first];
            self.draw_column(lane, code, index == self.selected, buffer, area);
            layout
                .targets
                .push((area, ClickTarget::Worker(lane.name.clone())));
        }
        widgets::paragraph(self.database(), areas[count], buffer);
    }

    fn draw_column(
        &self,
        lane: &Lane,
        code: &Code,
        is_selected: bool,
        buffer: &mut Buffer,
        area: Rect,
    ) {
        let Scene { theme, moment, .. } = *self.scene;
        let [heading, body] =
            Layout::vertical([Constraint::Length(HEADING_ROWS), Constraint::Fill(1)])
                .areas(area.inner(Margin::new(1, 0)));
        let phase = lane.phase(moment);

        let name = match is_selected {
            true => plain(format!("[{}]", lane.title())).bold().reversed(),
            false => plain(format!(" {}", lane.title())).bold(),
        };
        let lease = phase.and_then(|phase| phase.lease.as_deref());
        let holds = lease.map(|lease| {
            let token = lease
                .token
                .as_ref()
                .map(|token| format!(" · token {token}"));
            span(
                format!(" job {}{}", lease.job_id, token.unwrap_or_default()),
                theme.epoch(lease),
            )
        });
        let state = phase.map(|phase| self.state(phase)).unwrap_or_default();
        widgets::paragraph(
            [name + holds.unwrap_or_default(), plain(" ") + state],
            heading,
            buffer,
        );

        let label_width = code
            .lines
            .iter()
            .map(|line| line.label.width())
            .max()
            .unwrap_or(0);
        let top = code
            .cursor
            .map_or(0, |cursor| (cursor + 1).saturating_sub(body.height.into()));
        let lines = code
            .lines
            .iter()
            .enumerate()
            .skip(top)
            .map(|(index, line)| {
                let label = text::pad(&line.label, label_width);
                let label = match line.kind {
                    _ if code.cursor == Some(index) => plain(format!("▸ {label} ")).bold(),
                    LineKind::Heading => span(format!("  {label} "), theme.quiet()),
                    _ => plain(format!("  {label} ")),
                };
                let result = line
                    .result
                    .as_ref()
                    .map(|(tone, words)| span(words, theme.tone(*tone)));
                label + result.unwrap_or_default()
            });
        widgets::paragraph(lines, body, buffer);
    }

    /// What matters most about an actor, apart from its place.
    fn state(&self, phase: &Phase) -> Span<'static> {
        let Scene { theme, now, .. } = *self.scene;
        let detail = phase.detail.as_deref();
        let is_inside = detail
            .and_then(|detail| detail.at.as_ref())
            .is_some_and(|at| at.contains('@'));

        let words = match (phase.condition, phase.expires()) {
            (Condition::Dead, _) => "dead".into(),
            (Condition::Left, _) => return span("finished", theme.quiet()),
            _ if let Some(holder) = detail.and_then(|detail| detail.blocked_by.as_ref()) => {
                format!("waits for {holder}'s lock")
            }
            _ if is_inside => "stopped inside it".into(),
            (_, Some(end)) if end < now => "its lease has ended".into(),
            (_, Some(end)) if end < Millis::NEVER => {
                return span(format!("lease until {}", end.stamp()), theme.quiet());
            }
            _ if phase.lease.is_none() && phase.runs.is_none() => {
                return span("holds no job", theme.quiet());
            }
            _ => String::new(),
        };
        span(words, theme.warning())
    }

    fn database(&self) -> Vec<Line<'static>> {
        let Scene {
            history,
            moment,
            now,
            theme,
            ..
        } = *self.scene;
        let mut lines = vec![Line::from("In PostgreSQL".bold())];

        let lanes: Vec<_> = self.columns.iter().map(|(lane, _)| *lane).collect();
        for job in jobs::choose(self.scene, &lanes, MAX_JOBS) {
            let life = history.job_life(job, moment);
            let Some(row) = life.row else { continue };
            lines.push(plain(format!("job {job}: {}", row.state)).into());

            let facts = [
                row.owner.as_ref().map(|owner| format!("owner {owner}")),
                row.token.as_ref().map(|token| format!("token {token}")),
            ];
            let facts = text::list(facts.into_iter().flatten());
            lines.extend((!facts.is_empty()).then(|| plain(format!(" {facts}")).into()));
            lines.extend(
                row.expires_ms
                    .filter(|_| row.state == JobState::Running)
                    .map(|end| match end < now {
                        true => span(" lease has ended", theme.warning()).into(),
                        false => {
                            span(format!(" lease until {}", end.stamp()), theme.quiet()).into()
                        }
                    }),
            );
            lines.push(match life.outcome() {
                Some(outcome) if life.effects.len() > 1 => {
                    span(format!(" {outcome}"), theme.harm()).into()
                }
                Some(outcome) => plain(format!(" {outcome}")).into(),
                None => span(" not paid", theme.quiet()).into(),
            });
        }

        for rule in history.rules() {
            let Span { content, style } = rules::result(history, rule, moment, theme);
            lines.push(plain(format!("rule {rule}:")).into());
            lines.extend(widgets::wrap(&content, style, DATABASE_WIDTH));
        }
        lines
    }

    pub fn next_statement(&self) -> NextStatement {
        let Scene {
            history, moment, ..
        } = *self.scene;
        let mut next = NextStatement {
            title: "Next".into(),
            sql: String::new(),
            words: String::new(),
        };
        let Some((lane, code)) = self.columns.get(self.selected) else {
            return next;
        };
        let name = &lane.name;
        next.title = format!("{name} does next");

        match (
            code.cursor.map(|cursor| code.lines[cursor].kind),
            history.design(),
        ) {
            (Some(LineKind::Step(op, index)), Some(design)) => {
                let lease = lane.phase(moment).and_then(|phase| phase.lease.as_deref());
                let sql = design.steps(op)[index].with_values(|param| match param {
                    "job" => lease.map(|lease| lease.job_id.to_string()),
                    "token" => lease?.token.as_ref().map(ToString::to_string),
                    "worker" => Some(format!(
                        "'{}'",
                        lane.alias.as_deref().unwrap_or(&name.worker())
                    )),
                    "lease" => Some(format!("interval '{}'", history.header.lease_ms)),
                    _ => None,
                });
                next.sql = lex::without_comments(&sql);
                next.title = format!("{name} sends next: {op}");
            }
            (Some(LineKind::Sent(at)), _) => {
                if let Some(EventKind::Step(step)) = history.event(at).map(|event| &event.kind) {
                    next.sql = history.sql(step).into();
                }
                next.title = format!("{name} sent last");
            }
            (Some(LineKind::Work), _) => {
                next.words = format!(
                    "{name} does the job's work. This step sends no SQL, so {name} learns nothing of what others have done meanwhile."
                );
            }
            _ => next.words = format!("{name} has nothing to run."),
        }
        next
    }
}

impl NextStatement {
    /// SQL that is too tall for its own line breaks is run together, so that all of it shows.
    pub fn draw(&self, theme: &Theme, buffer: &mut Buffer, area: Rect) {
        let mut lines: Vec<String> = self
            .sql
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(Into::into)
            .collect();
        if lines.len() > area.height.into()
            || lines.iter().any(|line| line.width() > area.width.into())
        {
            lines = text::wrap(
                &self.sql.split_whitespace().collect::<Vec<_>>().join(" "),
                area.width.into(),
            );
        }
        if lines.len() > area.height.into() {
            let rest = lines.split_off(usize::from(area.height).saturating_sub(1));
            lines.push(rest.join(" "));
        }

        let sql = lines.iter().map(|line| sql::coloured(line, theme));
        widgets::paragraph(
            sql.chain(widgets::wrap(&self.words, theme.quiet(), area.width)),
            area,
            buffer,
        );
    }
}
