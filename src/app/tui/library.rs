//! Replaces what is on screen with a lesson, the playground, a playlist item or a past run.
//!
//! `input` calls these functions for keys and menu choices, and `tui::run` for the first screen. Opening
//! a run or a trace ends any search or challenge that was open. This module also records which lessons
//! the person has finished.

use super::search_keys;
use std::path::Path;

use super::app::App;
use super::challenges;
use super::keys::Direction;
use super::link::Run;
use super::overlay::Overlay;
use super::pickers;
use super::protocol::Request;
use super::settings::View;
use super::start::{Destination, StartMenu};
use crate::app::challenge::Challenge;
use crate::app::course;
use crate::app::playlist::Content;
use crate::app::progress::Progress;
use crate::format::builtin;
use crate::format::scenario::Scenario;
use crate::model::ActorName;
use crate::render::history::History;
use crate::util::error::Result;

pub fn open_start_menu(app: &mut App) -> Result<()> {
    let menu = StartMenu::new(&app.progress(), &Challenge::built_in()?);
    app.overlay = Some(Overlay::Start(menu.into()));
    Ok(())
}

pub fn go_to(app: &mut App, destination: Destination) -> Result<()> {
    match destination {
        // The playground is running behind the menu, so it only has to be uncovered.
        Destination::Playground if app.is_playground() => search_keys::close(app),
        Destination::Search => app.overlay = Some(Overlay::SearchGuide(0)),
        _ if app.refuses_lessons() => {}
        Destination::Playground => open_lesson(app, None)?,
        Destination::FirstLesson => {
            app.settings.view = View::Timeline;
            open_lesson(app, builtin::SCENARIOS.names().first().copied())?
        }
        Destination::Lessons => choose_lesson(app)?,
        Destination::Challenges => challenges::choose(app)?,
    }
    Ok(())
}

pub fn choose_lesson(app: &mut App) -> Result<()> {
    let progress = app.progress();
    let here = &app.history.header.scenario_name;

    let menu = pickers::lessons(&course::chapters()?, &progress, here);
    app.overlay = Some(Overlay::Menu(menu));
    Ok(())
}

/// Saves a built-in lesson as done once it has reached its last caption, or its end.
pub fn note_lesson_done(app: &mut App) {
    let is_lesson = app.attempt.is_none() && !app.link.is_launching;
    let Some(run) = app.link.run.as_ref().filter(|run| is_lesson && run.drains) else {
        return;
    };
    let Scenario { name, script, .. } = &*run.home;

    let captions = script.iter().filter(|line| line.command.is_caption());
    let seen = app.history.captions.count(app.history.end());
    let is_done = app.history.is_finished() || seen >= captions.count().max(1);

    if is_done && app.lesson_saved.as_ref() != Some(name) && builtin::SCENARIOS.get(name).is_some()
    {
        app.lesson_saved = Some(name.clone());
        // A notice would cover the lesson's last caption, which matters more than the tally.
        if let Err(error) = Progress::record_lesson(name) {
            tracing::warn!("{}", error.headline());
        }
    }
}

/// Opens the named lesson, or the playground for `None`.
pub fn open_lesson(app: &mut App, name: Option<&str>) -> Result<()> {
    let scenario = name.map_or_else(Scenario::playground, Scenario::open)?;

    open_run(app, Run::new(scenario, name.is_some()));
    Ok(())
}

fn open_run(app: &mut App, run: Run) {
    search_keys::close(app);
    if app.attempt.take().is_some() {
        app.settings.view = View::Timeline;
    }
    app.selection.worker = ActorName::nth(0);
    app.open(run, None);
}

/// Opens the next playlist item, challenge or lesson, according to which of those is on screen.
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

/// Opens the playlist's current item. When the person goes back, a lesson opens at its end, where they
/// left it.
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

    search_keys::close(app);
    app.replay(history);
    if let Some(warning) = reading.warnings.last() {
        app.notices.warn(format!(
            "Warning: line {}: {}",
            warning.line, warning.message
        ));
    }
    Ok(())
}
