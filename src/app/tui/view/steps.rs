//! The step view: the latest rows up to the moment on screen.

use ratatui::prelude::*;

use super::layout::{ClickTarget, FrameLayout};
use super::scene::Scene;
use super::widgets::{self, plain, span};
use crate::app::tui::selection::{Filter, Panel};
use crate::render::steps::{self, StepTable};

/// How many events to look back over. In a longer run, the rows go without numbers.
const LOOK_BACK: usize = 1500;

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
    if scene.is_main {
        let targets = lines.iter().map(|line| ClickTarget::Event(line.end));
        layout.targets.extend(body.rows().zip(targets));
    }

    let items = lines.into_iter().map(|line| {
        let pieces = line.pieces.into_iter();
        pieces
            .map(|(text, tone)| span(text, theme.tone(tone)))
            .collect()
    });
    widgets::list(items, shown.len().checked_sub(1), body, buffer);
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
