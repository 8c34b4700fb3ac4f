//! The step view: a table of the latest steps, in the order that PostgreSQL saw them.
//!
//! It replaces the timeline, which cannot tell apart steps that share one instant. `render::steps` builds
//! and lays out the rows. This file shows as many as fit, up to the moment on screen, and fills any spare
//! lines with the statements' SQL, starting from the latest.

use ratatui::prelude::*;

use super::layout::{ClickTarget, FrameLayout};
use super::scene::Scene;
use super::sql;
use super::widgets::{self, plain, span};
use crate::app::tui::selection::{Filter, Panel};
use crate::format::trace::{EventKind, StepRecord};
use crate::render::sql::{Density, has_detail, sharing};
use crate::render::steps::{self, Row, SpaceBelow, StepTable};

/// How many of the latest events the table is built from, which bounds the cost of a frame. In a longer
/// run the rows have no numbers, because the earlier rows were not counted.
const LOOK_BACK: usize = 1500;
/// SQL is not shown in a narrower space than this.
const MIN_SQL_WIDTH: usize = 30;

pub fn draw(scene: &Scene, buffer: &mut Buffer, area: Rect, layout: &mut FrameLayout) {
    let theme = scene.theme;
    let (table, is_whole) = table(scene);
    let (hidden, shown) = table.rows.split_at(
        table
            .rows
            .len()
            .saturating_sub(usize::from(area.height.max(3)) - 2),
    );

    let note = match hidden.len() {
        _ if !is_whole => " earlier rows not shown ".into(),
        0 => String::new(),
        count => format!(" {count} above "),
    };
    let selected = format!(" keys act on {} ", scene.selection.worker);
    let title = scene.design_tag()
        + scene.title(
            "Steps: in the order that PostgreSQL saw them",
            Panel::Workers,
        );
    let mut notes = Line::from(span(note, theme.warning()));
    let fits = title.width() + notes.width() + selected.len() + 2 < area.width.into();
    if scene.is_main && fits && !scene.history.is_finished() {
        notes.spans.insert(0, span(selected, theme.quiet()));
    }

    let inside = widgets::panel((title, notes), scene.corners(), theme, area, buffer);
    let [top, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inside);
    let width = usize::from(inside.width.saturating_sub(1));
    let heading = plain(steps::heading(&table, shown, width)).bold();
    widgets::paragraph([plain(" ") + heading], top, buffer);

    let lines = steps::lines(hidden.last(), shown, width);
    let spare = usize::from(body.height).saturating_sub(shown.len());
    let (mut items, mut targets, mut cursor) = (Vec::new(), Vec::new(), None);

    for (line, sql) in lines
        .into_iter()
        .zip(statements(scene, shown, width, spare))
    {
        let pieces = line.pieces.into_iter();
        cursor = Some(items.len());
        items.push(
            pieces
                .map(|(text, tone)| span(text, theme.tone(tone)))
                .collect(),
        );
        items.extend(sql);
        targets.resize(items.len(), ClickTarget::Event(line.end));
    }

    if scene.is_main {
        layout.targets.extend(body.rows().zip(targets));
    }
    widgets::list(items.into_iter(), cursor, body, buffer);
}

/// A row's statement, and the space below that row.
struct Statement<'a> {
    row: usize,
    sql: &'a str,
    space: SpaceBelow,
}

/// The SQL to show below each of `rows`, in `spare` lines in all. A statement that a later row
/// already shows gets only the lines that all the others leave.
fn statements(
    scene: &Scene,
    rows: &[Row],
    width: usize,
    mut spare: usize,
) -> Vec<Vec<Line<'static>>> {
    let (mut distinct, mut repeats) = (Vec::<Statement>::new(), Vec::new());
    for (index, row) in rows.iter().enumerate().rev().filter(|_| spare > 0) {
        // The text of a `sql` line is already in its row.
        let step = step_of(scene, row).filter(|step| !step.is_operators());
        let statement = Statement {
            row: index,
            sql: step.map_or("", |step| scene.history.sql(step)),
            space: steps::space_below(row, rows, width),
        };

        if has_detail(statement.sql) && statement.space.width >= MIN_SQL_WIDTH {
            match distinct.iter().any(|later| later.sql == statement.sql) {
                true => repeats.push(statement),
                false => distinct.push(statement),
            }
        }
    }

    let mut below = vec![Vec::new(); rows.len()];
    for group in [distinct, repeats] {
        let texts: Vec<_> = group
            .iter()
            .map(|each| (each.sql, each.space.width))
            .collect();
        for (statement, lines) in group.iter().zip(sharing(&texts, Density::Packed, spare)) {
            spare -= lines.len();
            let lines = sql::styled(lines, scene.theme).into_iter();
            below[statement.row] = lines.map(|line| placed(line, &statement.space)).collect();
        }
    }
    below
}

fn step_of<'a>(scene: &Scene<'a>, row: &Row) -> Option<&'a StepRecord> {
    match &scene.history.event(row.statement?)?.kind {
        EventKind::Step(step) => Some(step),
        _ => None,
    }
}

fn placed(mut line: Line<'static>, space: &SpaceBelow) -> Line<'static> {
    let gap = space.width.saturating_sub(line.width());
    line.spans.insert(0, plain(&space.left));
    line + plain(format!("{:gap$}{}", "", space.right))
}

/// Returns the rows, and whether they go back to the start of the run.
fn table(scene: &Scene) -> (StepTable, bool) {
    let Scene {
        history,
        moment,
        selection,
        ..
    } = *scene;
    if let Some(Filter::Job(job)) = &selection.filter {
        return (StepTable::of(history, history.story_of(job, moment)), true);
    }

    let events = history.events_until(moment);
    let skipped = events.len().saturating_sub(LOOK_BACK);
    let recent = events
        .skip(skipped)
        .filter(|(_, event)| selection.admits(event));

    let mut table = StepTable::of(history, recent);
    if skipped > 0 {
        table.rows.iter_mut().for_each(|row| row.number = None);
    }
    (table, skipped == 0)
}
