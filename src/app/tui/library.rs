//! Opening something else to play: a lesson, an item of a playlist, or a past run.

use std::path::Path;

use super::app::App;
use super::challenges;
use super::keys::Direction;
use super::link::Run;
use super::protocol::Request;
use super::settings::View;
use crate::app::playlist::Content;
use crate::format::builtin;
use crate::format::scenario::Scenario;
use crate::model::ActorName;
use crate::render::history::History;
use crate::util::error::Result;

/// A built-in lesson, or with no name the playground.
pub fn open_lesson(app: &mut App, name: Option<&str>) -> Result<()> {
    let scenario = name.map_or_else(Scenario::playground, Scenario::open)?;

    open_run(app, Run::new(scenario, name.is_some()));
    Ok(())
}

fn open_run(app: &mut App, run: Run) {
    if app.attempt.take().is_some() {
        app.settings.view = View::Timeline;
    }
    app.selection.worker = ActorName::nth(0);
    app.open(run, None);
}

/// The next item of the playlist, the next challenge, or the next lesson.
pub fn open_next(app: &mut App) -> Result<()> {
    if app.presentation.is_some() {
        return step_playlist(app, Direction::Forward);
    }
    if let Some(name) = app
        .attempt
        .as_ref()
        .map(|attempt| attempt.challenge.name.clone())
    {
        return challenges::open_next(app, &name);
    }
    if app.refuses_lessons() {
        return Ok(());
    }

    let lessons = builtin::SCENARIOS.names();
    let current = app.link.run.as_ref().map(|run| run.home.name.as_str());
    let place = lessons.iter().position(|name| Some(*name) == current);

    match lessons.get(place.map_or(0, |place| place + 1)) {
        Some(next) => return open_lesson(app, Some(next)),
        None => app
            .notices
            .warn("That was the last lesson. Press o for the list, or for the playground."),
    }
    Ok(())
}

pub fn step_playlist(app: &mut App, direction: Direction) -> Result<()> {
    let Some(presentation) = &mut app.presentation else {
        return Ok(());
    };

    match presentation.place.checked_add_signed(direction.sign()) {
        Some(place) if place < presentation.playlist.items.len() => {
            presentation.place = place;
            return open_item(app, direction);
        }
        Some(_) => app
            .notices
            .inform("That was the end of the playlist. Press q to quit."),
        None => app.notices.inform("This is the start of the playlist."),
    }
    Ok(())
}

/// The item at which the playlist stands. Going back, a lesson opens at its end, where it was left.
pub fn open_item(app: &mut App, direction: Direction) -> Result<()> {
    let Some(presentation) = &app.presentation else {
        return Ok(());
    };

    app.settings.view = View::Timeline;
    match presentation.item().content.clone() {
        Content::Slide(_) => {
            app.replay(History::default());
            Ok(())
        }
        Content::Playground => open_lesson(app, None),
        Content::Challenge(challenge) => challenges::open(app, challenge),
        Content::Lesson { scenario, compared } => {
            let run = Run::new(Scenario::clone(&scenario), true);
            open_run(app, Run { compared, ..run });
            if direction == Direction::Back {
                app.link.request(Request::Drain);
            }
            Ok(())
        }
    }
}

pub fn open_trace(app: &mut App, path: &Path) -> Result<()> {
    let (history, reading) = History::open(path)?;

    app.replay(history);
    if let Some(warning) = reading.warnings.last() {
        app.notices.warn(format!(
            "Warning: line {}: {}",
            warning.line, warning.message
        ));
    }
    Ok(())
}
