//! The keys of the search screen, and the cycle that they drive: search, play a finding, edit, search
//! again.
//!
//! While a search is open, `input` offers each key to `press` before the usual bindings. The functions
//! here change `App::search`, and leave it to the main loop to start the thread or the editor. The hints
//! for these keys are `SEARCH_KEYS` and `PLAYED_KEYS` in `keys`.

use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::KeyCode;

use super::app::App;
use super::files::{WrittenFile, save_copy, save_page};
use super::intent::ExternalAction;
use super::keys::{self, Action};
use super::link::Run;
use super::search::{Recheck, Search, SearchRequest};
use super::settings::View;
use crate::explore::Flags;
use crate::format::design::Design;
use crate::format::scenario::Scenario;
use crate::format::source::Place;
use crate::util::error::{Error, Result};
use crate::util::{dirs, text};

/// Regression tests go here, unless `--out` names a folder.
const TESTS_FOLDER: &str = "races";

pub fn start(app: &mut App, request: SearchRequest, recheck: Option<Recheck>) {
    // One count serves searches and the checks of challenges, so a late update of either is ignored.
    app.checks += 1;
    app.attempt = None;
    app.playback.frozen = true;
    app.search = Some(Search::new(request.clone(), app.checks));
    app.external
        .push(ExternalAction::Search(request, recheck.map(Box::new)));
}

pub fn start_with_defaults(app: &mut App, design: Arc<Design>) {
    start(
        app,
        SearchRequest {
            design,
            flags: Flags::default(),
            folder: None,
            about: Vec::new(),
            is_beside_run: true,
        },
        None,
    );
}

/// `:explore` searches the design on screen. In a challenge to mend, that is the player's own.
pub fn explore_this(app: &mut App) -> Result<()> {
    if app.search.as_ref().is_some_and(|search| search.is_shown) {
        return search_again(app);
    }
    let design = match (
        app.attempt
            .as_ref()
            .and_then(|attempt| attempt.file.as_deref()),
        &app.link.run,
    ) {
        (Some(file), _) => Design::read(file)?,
        (None, Some(run)) => run.scenario.design.clone(),
        (None, None) => {
            return Err(Error::input(
                "A search would run the SQL that this trace holds. Act in the trace first, and agree to that.",
            ));
        }
    };
    start_with_defaults(app, design);
    Ok(())
}

pub fn close(app: &mut App) {
    if app.search.take().is_some() {
        app.external.push(ExternalAction::StopSearch);
    }
}

/// Acts on a key, and returns whether the search has consumed it. While a schedule is being played, only
/// `e` and Esc are consumed, and the other keys act on that run as usual.
pub fn press(app: &mut App, code: KeyCode) -> Result<bool> {
    let Some(search) = &mut app.search else {
        return Ok(false);
    };

    match (code, keys::action(code)) {
        (KeyCode::Char('e'), _) => edit(app)?,
        (KeyCode::Esc, _) if !search.is_shown => {
            search.is_shown = true;
            app.playback.frozen = true;
        }
        _ if !search.is_shown => return Ok(false),
        (KeyCode::Esc, _) if app.link.run.is_some() && search.request.is_beside_run => close(app),
        (KeyCode::Enter, _) => play(app, false)?,
        (KeyCode::Char('W'), _) => play(app, true)?,
        (KeyCode::Char('w'), _) => save_test(app)?,
        (KeyCode::Char('r'), _) => search_again(app)?,
        (KeyCode::Char('l'), _) => open_lesson(app)?,
        (_, Some(Action::Panel(_))) => search.focus_next_finding(),
        (_, Some(Action::Select(direction))) => search.move_cursor(direction.sign(), 0),
        (_, Some(Action::Caption(direction))) => search.move_cursor(direction.sign() * 10, 0),
        (_, Some(Action::Event(direction))) => search.move_cursor(0, direction.sign()),
        (_, Some(Action::Help | Action::Prompt | Action::StartMenu | Action::Mouse)) => {
            return Ok(false);
        }
        _ => {}
    }
    Ok(true)
}

/// Plays the focused schedule. With `as_page`, it plays behind the search screen, to be saved as a web
/// page.
fn play(app: &mut App, as_page: bool) -> Result<()> {
    let Some(search) = &mut app.search else {
        return Ok(());
    };
    let scenario = search.scenario().ok_or_else(|| {
        Error::input("There is nothing to play here yet. The arrow keys choose a cell.")
    })?;
    search.played_source = search.source().cloned();
    (search.is_shown, search.wants_page) = (as_page, as_page);

    let real_workers = scenario.design.has_real_workers();
    app.open(
        Run {
            real_workers,
            ..Run::new(scenario, true)
        },
        None,
    );
    Ok(())
}

/// Saves the web page that `play` was asked for, once its run has finished. The main loop calls this
/// after each engine update.
pub fn save_page_if_played(app: &mut App) -> Result<()> {
    let is_played = !app.link.is_launching && app.history.is_finished();
    if let Some(search) = app
        .search
        .as_mut()
        .filter(|search| search.wants_page && is_played)
    {
        search.wants_page = false;
        let path = save_page(&app.history, None)?;
        app.notices
            .inform(format!("Saved a web page: {}", path.display()));
        app.files.push(WrittenFile::Page(path));
    }
    Ok(())
}

fn save_test(app: &mut App) -> Result<()> {
    let Some(search) = &app.search else {
        return Ok(());
    };
    let found = search.finding().ok_or_else(|| {
        Error::input("Only a finding can be saved as a test. Tab goes to the next one.")
    })?;
    let folder = search.request.folder.clone().unwrap_or(TESTS_FOLDER.into());

    // A test must work in another checkout, so a design from the state folder is copied beside it.
    let mut scenario = found.scenario.clone();
    let is_in_state_folder =
        |path: &mut PathBuf| dirs::state().is_ok_and(|state| path.starts_with(state));
    Arc::make_mut(&mut scenario.design)
        .path
        .take_if(is_in_state_folder);

    let path = scenario.save(
        &folder,
        &format!("{}-{}", scenario.design.name, found.finding.guarantee),
        true,
    )?;
    let name = path.display().to_string();
    app.notices.inform(format!(
        "Saved a test. It fails until the race is mended: leaselab run {}",
        text::shell_word(&name)
    ));
    app.files.push(WrittenFile::Scenario(path));
    Ok(())
}

fn open_lesson(app: &mut App) -> Result<()> {
    let Some(search) = &mut app.search else {
        return Ok(());
    };
    let teaching = search
        .finding()
        .and_then(|found| found.story.kind.teaching());
    let lesson = teaching
        .ok_or_else(|| Error::input("No lesson shows this one."))?
        .lesson;

    (search.is_shown, search.played_source) = (false, None);
    app.settings.view = View::Timeline;
    app.open(Run::new(Scenario::open(lesson)?, true), None);
    Ok(())
}

/// Opens the editor at the line that the focus is about, or else at the top of the design.
fn edit(app: &mut App) -> Result<()> {
    let Some(search) = &mut app.search else {
        return Ok(());
    };
    let place = search.source().cloned();

    let (file, line) = match (
        place
            .as_ref()
            .and_then(|place| Some((place.source.path.clone()?, place.line_number()))),
        &search.request.design.path,
    ) {
        (Some(known), _) => known,
        (None, Some(path)) if place.is_none() => (path.clone(), 1),
        (None, _) => copy_to_edit(&mut search.request.design, place.as_ref())?,
    };
    search.is_shown = true;
    app.external.extend([
        ExternalAction::StopSearch,
        ExternalAction::Edit(file, Some(line)),
    ]);
    Ok(())
}

/// Copies the whole design to a file, because built-in SQL has none to edit, and makes `design` that
/// copy. Returns the file, and the line in it that corresponds to `place`.
fn copy_to_edit(design: &mut Arc<Design>, place: Option<&Place>) -> Result<(PathBuf, usize)> {
    let path = save_copy(design)?;
    let copy = Design::read(&path)?;

    let is_at = |own: &Place| {
        place.is_some_and(|place| {
            (&place.source.name, place.offset) == (&own.source.name, own.offset)
        })
    };
    let step = design
        .all_steps()
        .zip(copy.all_steps())
        .find(|(original, _)| is_at(&original.place));
    let line = step.map_or(1, |(_, step)| step.place.line_number());
    *design = copy;
    Ok((path, line))
}

/// Reads the design again, plays the finding's schedule again, and then starts a new search.
pub fn search_again(app: &mut App) -> Result<()> {
    let Some(search) = &mut app.search else {
        return Ok(());
    };
    let mut request = search.request.clone();
    if let Some(path) = &request.design.path {
        // The old search has been stopped, so the screen must not go on showing it as under way.
        request.design = Design::read(path).inspect_err(|error| search.stop_with(error))?;
    }

    let found = search.finding().or(search.findings.first());
    let recheck = found.map(|found| Recheck {
        scenario: found.scenario.clone(),
        guarantee: found.finding.guarantee,
    });
    start(app, request, recheck);
    Ok(())
}
