//! The terminal UI: it owns the terminal, the screen's state and the thread that runs the engine.
//!
//! [`run`] is the main loop. Keys (`input`) and the engine's updates (`protocol`) change the state in
//! `app`, and `view` draws that state. Runs are drawn from a `History` alone, so a live run, a replay
//! and a recording ([`record`]) look the same.

mod actions;
mod app;
mod attempt;
mod challenges;
mod design_check;
mod draft;
mod editor;
mod engine;
mod engine_loop;
mod faults;
mod files;
mod input;
mod intent;
mod keys;
mod library;
mod link;
mod live_run;
mod menu;
mod mouse;
mod notice;
mod overlay;
mod pickers;
mod playback;
mod playground;
mod presentation;
mod prompt;
mod protocol;
mod recording;
mod search;
mod search_keys;
mod search_thread;
mod seek;
mod selection;
mod settings;
mod start;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod view;

use self::search_thread::SearchThread;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use app::App;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use design_check::DesignCheck;
use engine::Engine;
use files::WrittenFile;
use intent::{ExternalAction, PendingAction};
use keys::KeyAction;
use link::Run;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use presentation::Presentation;
use protocol::{Message, Request, Update};
pub use recording::record;
pub use search::SearchRequest;
use terminal::Terminal;
pub use theme::{Theme, ThemeName, wants_colour};

use crate::app::challenge::Challenge;
use crate::app::playlist::Playlist;
use crate::format::scenario::Scenario;
use crate::postgres::Target;
use crate::render::history::History;
use crate::util::error::{Context, Result};
use crate::util::signals;

const FRAME: Duration = Duration::from_millis(33);

pub struct Options {
    pub target: Target,
    pub theme: Theme,
    pub autoplay: bool,
    pub mouse: bool,
}

pub enum StartWith {
    /// `scenario` is `home` under the design that was asked for.
    Live {
        home: Box<Scenario>,
        scenario: Box<Scenario>,
        drains: bool,
        trace: Option<PathBuf>,
        shows_start_menu: bool,
    },
    /// A challenge, or the list of challenges for `None`.
    Challenge(Option<Arc<Challenge>>),
    Playlist(Playlist),
    Search(SearchRequest),
    Replay {
        history: Box<History>,
        warning: Option<String>,
    },
}

/// Returns the files that were written, whether or not all went well.
pub fn run(opening: StartWith, options: Options) -> (Vec<WrittenFile>, Result<()>) {
    let mut app = App::new(History::default(), options.theme);
    if let Err(error) = open(&mut app, opening, &options) {
        return (Vec::new(), Err(error));
    }
    app.playback.autoplay = options.autoplay;
    app.settings.mouse = options.mouse;

    let (sender, messages) = mpsc::channel();
    let mut engine = Engine::start(options.target.clone(), sender.clone());
    // Sent before the terminal is touched, so that the server starts while the first frame is drawn.
    send_requests(&mut app, &engine);

    let shown = show(&mut app, &engine, &options.target, &sender, &messages)
        .context("cannot use the terminal");
    let signalled = signals::check();
    let stopped = engine.stop();

    // Of the engine's last updates, only files and failures still matter.
    for message in messages.try_iter() {
        if let Message::Engine(
            update @ (Update::Began { .. } | Update::Saved(_) | Update::Failed(_)),
        ) = message
        {
            app.apply(update);
        }
    }
    let failed = app.link.failure.take().map_or(Ok(()), Err);
    let files = std::mem::take(&mut app.files);

    // Freeing a million events one by one would only hold up the exit.
    std::mem::forget(app);
    (files, failed.and(stopped).and(signalled).and(shown))
}

fn open(app: &mut App, opening: StartWith, options: &Options) -> Result<()> {
    match opening {
        StartWith::Live {
            home,
            scenario,
            drains,
            trace,
            shows_start_menu,
        } => {
            let run = Run {
                home: Arc::from(home),
                scenario: Arc::from(scenario),
                drains,
                compared: None,
                real_workers: options.target.programs.worker.is_some(),
            };
            app.open(run, trace);
            if shows_start_menu {
                library::open_start_menu(app)?;
            }
        }
        StartWith::Challenge(Some(challenge)) => challenges::open(app, challenge)?,
        StartWith::Challenge(None) => challenges::open_list(app)?,
        StartWith::Search(request) => search_keys::start(app, request, None),
        StartWith::Playlist(playlist) => {
            app.presentation = Some(Presentation { playlist, place: 0 });
            library::open_item(app, keys::Direction::Forward)?;
        }
        StartWith::Replay { history, warning } => {
            app.replay(*history);
            if let Some(warning) = warning {
                app.notices.warn(warning);
            }
        }
    }
    Ok(())
}

fn show(
    app: &mut App,
    engine: &Engine,
    target: &Target,
    sender: &mpsc::Sender<Message>,
    messages: &mpsc::Receiver<Message>,
) -> std::io::Result<()> {
    // These two are declared first so that they are dropped last: the terminal is restored before the wait
    // for a search to stop.
    let mut check = None;
    let mut search: Option<SearchThread> = None;
    let mut terminal = Terminal::take()?;
    terminal::listen(sender)?;

    let mut input_holds = Vec::new();
    while !app.quits {
        for action in std::mem::take(&mut app.external) {
            match action {
                ExternalAction::Edit(file, line) => edit(app, engine, &mut terminal, &file, line)?,
                ExternalAction::StopSearch => search.iter().for_each(SearchThread::cancel),
                ExternalAction::Search(request, recheck) => {
                    let is_for_programs = request.design.has_real_workers()
                        || !request.is_beside_run
                        || request.design.is_for_programs();
                    let target = if is_for_programs {
                        target.clone()
                    } else {
                        target.without_workers()
                    };
                    search = Some(SearchThread::start(
                        request,
                        recheck,
                        app.checks,
                        target,
                        sender.clone(),
                        search.take(),
                    ));
                }
                ExternalAction::Check(challenge, question) => {
                    check.take();
                    check = Some(DesignCheck::start(
                        challenge,
                        question,
                        app.checks,
                        target.without_workers(),
                        sender.clone(),
                    ));
                }
            }
        }
        input_holds.clear();
        if !app.external.is_empty() {
            continue;
        }
        terminal.draw(app.settings.mouse, |frame| {
            if let Some(cursor) = app.draw(frame.buffer_mut()) {
                frame.set_cursor_position(cursor);
            }
        })?;

        let first = wait(app, messages);
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Input(Event::Key(key), _) if key.modifiers == KeyModifiers::CONTROL => {
                    control_key(app, &mut terminal, key)?
                }
                Message::Input(event, hold) => {
                    input_holds.extend(hold);
                    app.input(&event);
                }
                Message::Engine(update) => {
                    app.apply(update);
                    challenges::note_move(app);
                    library::note_lesson_done(app);
                    let saved = search_keys::save_page_if_played(app);
                    app.notices.report(saved);
                }
                Message::Check(number, update) => challenges::take_update(app, number, update),
                Message::Search(number, update) => {
                    let latest = app.search.as_mut().filter(|search| search.number == number);
                    if let Some(search) = latest {
                        search.apply(update);
                    }
                }
                Message::Suspend => terminal.suspend()?,
                Message::Signalled => app.quits = true,
            }
            app.sync_pace();
        }

        app.sync_pace();
        send_requests(app, engine);
    }

    // A save that was asked for just before must not be lost.
    let is_save =
        |pending: &PendingAction| matches!(pending, PendingAction::KeyAction(KeyAction::Save, _));
    if app.pending.iter().any(is_save) {
        engine.send(Request::Save);
    }
    Ok(())
}

/// Opens `file` in the person's editor. The live run is frozen until the editor exits.
fn edit(
    app: &mut App,
    engine: &Engine,
    terminal: &mut Terminal,
    file: &Path,
    line: Option<usize>,
) -> std::io::Result<()> {
    app.link.set_pace(0.0);
    send_requests(app, engine);

    let edited = terminal.lend(|| editor::run(file, line))?;
    if let (Err(error), Some(search)) = (&edited, &mut app.search) {
        search.stop_with(error);
    }
    let read = edited.and_then(|()| editor::read_again(app, file));
    app.notices.report(read);

    app.sync_pace();
    send_requests(app, engine);
    Ok(())
}

/// Waits for a message, but for no more than a frame while the screen moves by itself.
fn wait(app: &mut App, messages: &mpsc::Receiver<Message>) -> Option<Message> {
    if !app.playhead().is_animated {
        return messages.recv().ok();
    }

    let since = Instant::now();
    let message = messages.recv_timeout(FRAME).ok();
    app.tick(since.elapsed());
    message
}

fn control_key(app: &mut App, terminal: &mut Terminal, key: KeyEvent) -> std::io::Result<()> {
    match key.code {
        KeyCode::Char('c') => app.quits = true,
        // The signal goes to the whole process group, as it would from the terminal.
        KeyCode::Char('z') => _ = kill(Pid::from_raw(0), Signal::SIGTSTP),
        KeyCode::Char('l') => terminal.repaint()?,
        // Tests use this key to check that a panic restores the terminal.
        KeyCode::Char('g') if cfg!(debug_assertions) => {
            panic!("asked for by Ctrl-G in a debug build")
        }
        _ => app.input(&Event::Key(key)),
    }
    Ok(())
}

fn send_requests(app: &mut App, engine: &Engine) {
    for request in app.link.take_requests() {
        engine.send(request);
    }
}
