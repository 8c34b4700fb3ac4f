//! The step view: the latest rows up to the moment on screen.

use ratatui::style::Style;

use super::canvas::{Canvas, piece, row, skip};
use super::layout::{ClickTarget, Layout, Rows};
use super::scene::Scene;
use crate::app::tui::selection::{Filter, Panel};
use crate::render::steps::{self, StepTable};

/// How many events to look back over. In a longer run, the rows go without numbers.
const LOOK_BACK: usize = 1500;

/// Takes `room` rows besides its title.
pub fn draw(
    scene: &Scene,
    canvas: &mut Canvas,
    rows: &mut Rows,
    room: u16,
    is_main: bool,
    layout: &mut Layout,
) {
    let theme = scene.theme;
    let corners = if is_main {
        ['╭', '╮']
    } else {
        ['├', '┤']
    };
    let titles = canvas.rule(rows.take(1), corners, theme.quiet());
    let title = scene.title(
        "Steps: in the order that PostgreSQL saw them",
        Panel::Workers,
    );
    let titles = canvas.line(titles, &[scene.design_tag(), title]);

    let area = rows.inside(room);
    let width = usize::from(area.width.saturating_sub(1));
    let (table, is_whole) = table(scene);
    let (hidden, shown) = table.rows.split_at(
        table
            .rows
            .len()
            .saturating_sub(usize::from(room.max(2)) - 1),
    );

    let note = match hidden.len() {
        _ if !is_whole => " earlier rows not shown ".into(),
        0 => String::new(),
        count => format!(" {count} above "),
    };
    let selected = format!(" keys act on {} ", scene.selection.worker);
    let titles = canvas.right(titles, &[piece(note, theme.warning())]);
    if is_main && usize::from(titles.width) > selected.len() && !scene.history.is_finished() {
        canvas.right(titles, &[piece(selected, theme.quiet())]);
    }

    let heading = steps::heading(&table, shown, width);
    canvas.put(skip(row(area, 0), 1), &heading, Style::new().bold());

    for (index, line) in (1..).zip(steps::lines(hidden.last(), shown, width)) {
        let place = row(area, index);
        let cursor = if usize::from(index) == shown.len() {
            "▸"
        } else {
            " "
        };
        let rest = canvas.put(place, cursor, Style::new().bold());

        let pieces: Vec<_> = line
            .pieces
            .into_iter()
            .map(|(text, tone)| (text, theme.tone(tone)))
            .collect();
        canvas.line(rest, &pieces);
        if is_main {
            layout.targets.push((place, ClickTarget::Event(line.end)));
        }
    }
}

/// Also says whether it starts where the run does.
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
