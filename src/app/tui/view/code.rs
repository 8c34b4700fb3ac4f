//! The code view: each actor's steps with a cursor, beside what PostgreSQL holds.
//!
//! On a large screen each step has its SQL beneath it. On a small one there is room for only one
//! statement, the selected actor's next, in a panel below.

use ratatui::prelude::*;

use super::layout::{ClickTarget, FrameLayout};
use super::listing::Listing;
use super::scene::Scene;
use super::widgets::{self, plain, span};
use super::{jobs, rules, sql};
use crate::app::tui::selection::Panel;
use crate::app::tui::theme::Theme;
use crate::format::trace::Condition;
use crate::model::{JobState, Millis};
use crate::render::history::{Code, Lane, LineKind, Phase};
use crate::util::text;

const DATABASE_WIDTH: u16 = 21;
const MIN_COLUMN_WIDTH: u16 = 18;
const MAX_COLUMN_WIDTH: u16 = 44;
/// The least room in which a column shows its steps' SQL.
const MIN_SQL_COLUMN: Size = Size::new(40, 22);
const MAX_ACTORS: usize = 8;
const MAX_JOBS: usize = 3;
/// The rows above a listing: one for the actor's name and job, and one for its state.
const HEADING_ROWS: u16 = 2;

pub struct CodeView<'a> {
    scene: &'a Scene<'a>,
    columns: Vec<Column<'a>>,
    selected: usize,
    /// How many columns there is room for, and how wide each is.
    visible: usize,
    column_width: u16,
    /// Whether the columns show their steps' SQL.
    pub has_sql: bool,
}

struct Column<'a> {
    lane: &'a Lane,
    code: Code,
    listing: Listing,
}

/// The statement at the selected actor's cursor.
#[derive(Default)]
pub struct NextStatement {
    pub title: String,
    sql: String,
    /// An explanation to show when the next step sends no SQL.
    words: String,
}

impl<'a> CodeView<'a> {
    /// Lays the view out. `most` is the largest size that it may take, which decides whether SQL is
    /// shown.
    pub fn new(scene: &'a Scene<'a>, most: Size) -> Self {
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
        let lanes: Vec<_> = lanes.into_iter().skip(first).take(MAX_ACTORS).collect();

        let room = most.width.saturating_sub(2 + DATABASE_WIDTH);
        let visible = lanes.len().min((room / MIN_COLUMN_WIDTH).into()).max(1);
        let share = room / visible as u16;
        let body = Size::new(
            share.saturating_sub(2),
            most.height.saturating_sub(1 + HEADING_ROWS),
        );
        let has_sql = body.width >= MIN_SQL_COLUMN.width && body.height >= MIN_SQL_COLUMN.height;

        let column = |lane| {
            let code = history.code(lane, moment);
            let listing = match has_sql {
                true => Listing::with_sql(&code, cursor_note(&code), body, scene.theme),
                false => Listing::of_steps(&code, scene.theme),
            };
            Column {
                lane,
                code,
                listing,
            }
        };
        Self {
            scene,
            columns: lanes.into_iter().map(column).collect(),
            selected: selected - first,
            visible,
            column_width: if has_sql {
                share
            } else {
                share.min(MAX_COLUMN_WIDTH)
            },
            has_sql,
        }
    }

    /// The rows that it needs, with its title.
    pub fn height(&self) -> u16 {
        let code = self
            .columns
            .iter()
            .map(|column| column.listing.lines.len() as u16 + HEADING_ROWS);
        1 + code
            .max()
            .unwrap_or(0)
            .max(self.database().len() as u16)
            .max(6)
    }

    pub fn draw(&self, buffer: &mut Buffer, area: Rect, layout: &mut FrameLayout) {
        let scene = self.scene;
        let count = self.visible;
        let first = (self.selected + 1).saturating_sub(count);

        let words = match scene.history.header.real_workers {
            true => "Code: ▸ marks the last statement that each program sent",
            false => "Code: ▸ marks the step that comes next",
        };
        let title = scene.design_tag() + scene.title(words, Panel::Workers);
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

        let width = Constraint::Length(self.column_width);
        let areas = Layout::horizontal(vec![width; count].into_iter().chain([Constraint::Fill(1)]))
            .split(inside);
        for (index, column) in self.columns.iter().enumerate().skip(first).take(count) {
            let area = areas[index - first];
            self.draw_column(column, index == self.selected, buffer, area);
            layout
                .targets
                .push((area, ClickTarget::Worker(column.lane.name.clone())));
        }
        widgets::paragraph(self.database(), areas[count], buffer);
    }

    fn draw_column(
        &self,
        Column { lane, listing, .. }: &Column,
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

        let top = listing
            .cursor
            .map_or(0, |cursor| (cursor + 1).saturating_sub(body.height.into()));
        widgets::paragraph(listing.lines.iter().skip(top).cloned(), body, buffer);
    }

    /// The most important fact about an actor's state, such as a lock that it waits for or a lease that
    /// has ended.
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
            _ if is_inside => "stopped mid-step".into(),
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

    /// The lines of the right-hand column: a few jobs as PostgreSQL holds them, and the design's rules.
    fn database(&self) -> Vec<Line<'static>> {
        let Scene {
            history,
            moment,
            now,
            theme,
            ..
        } = *self.scene;
        let mut lines = vec![Line::from("In PostgreSQL".bold())];

        let lanes: Vec<_> = self.columns.iter().map(|column| column.lane).collect();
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
                None if history.header.real_workers => span(" no effect yet", theme.quiet()).into(),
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
        let Some(Column { lane, code, .. }) = self.columns.get(self.selected) else {
            return NextStatement {
                title: "Next".into(),
                ..NextStatement::default()
            };
        };
        let name = &lane.name;
        let line = code.cursor.map(|cursor| &code.lines[cursor]);

        NextStatement {
            title: match line.map(|line| line.kind) {
                Some(LineKind::Step(op, _)) => format!("{name} sends next: {op}"),
                Some(LineKind::Sent(_)) => format!("{name} sent last"),
                _ => format!("{name} does next"),
            },
            sql: line.map(|line| line.sql.clone()).unwrap_or_default(),
            words: match line.map(|line| line.kind) {
                Some(LineKind::Step(..) | LineKind::Sent(_)) => String::new(),
                Some(LineKind::Work) => format!(
                    "{name} does the job's work. This step sends no SQL, so {name} learns nothing of what others have done meanwhile."
                ),
                _ => format!("{name} has nothing to run."),
            },
        }
    }
}

/// The note beside the cursor. A real program's next statement is not known, so its cursor marks the last
/// one that it sent.
fn cursor_note(code: &Code) -> &'static str {
    match code.cursor.map(|cursor| code.lines[cursor].kind) {
        Some(LineKind::Sent(_)) => "← sent last",
        Some(LineKind::Work) => "← next; sends no SQL",
        _ => "← next",
    }
}

impl NextStatement {
    pub fn draw(&self, theme: &Theme, buffer: &mut Buffer, area: Rect) {
        let mut lines = sql::fitted(&self.sql, area.width, area.height.into(), theme);
        lines.extend(widgets::wrap(&self.words, theme.quiet(), area.width));
        widgets::paragraph(lines, area, buffer);
    }
}
