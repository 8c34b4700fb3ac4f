//! The terminal UI, called "the screen" throughout: its state, its keys and its threads.
//!
//! [`run`] is the entry point. Its main loop draws a frame, waits for a message, and applies that message
//! to `App`, which holds all of the state. The loop never talks to PostgreSQL; other threads do:
//!
//! ```text
//!  terminal ── keys, clicks ──▶ App ── Request ──▶ engine thread ──▶ PostgreSQL
//!     ▲                         │ ▲                     │
//!     └──── view ◀── Screen ────┘ └─────── Update ──────┘
//! ```
//!
//! A run is drawn from its `History` (the events so far), so a live run, a replayed trace and a recording
//! ([`record`]) look the same.
//!
//! # Terms
//!
//! - A *design* is the SQL of one queue. A *scenario* is a script of steps and faults to play under a
//!   design, and a *trace* is the file of events that a run writes.
//! - An *actor* is a worker, its heartbeat, a producer, a reaper or a task. Each has a *lane*, which is
//!   its row on the timeline. *Real workers* are the user's own programs, run with `--worker`.
//! - A *moment* is a position in a run, counted in events. Many moments can share one clock time.
//! - The *drain* ends a scripted run: the faults stop, and the queue must finish its jobs.
//! - A *lesson* is a built-in scenario. Its `say` lines are *captions*, at which the run waits for a key.
//!   The *playground* is a run with no drain, which goes on until it is closed.
//! - In a *breaking* challenge the player chooses the workers' steps in order to break a guarantee. In a
//!   *mending* challenge the player edits the SQL until a search finds no race in it.
//! - A *fork* is a new run that repeats an old one up to some moment, and can then end differently.
//! - An *incident* is a stale write that was blocked, or a guarantee that broke.
//!
//! # Files
//!
//! - State: `app`, and its parts `playback`, `selection`, `settings`, `notice`, `overlay`, `faults`,
//!   `tables` and `presentation`.
//! - Input: `terminal` reads it, `keys` maps a key to an action, and `input` and `mouse` dispatch it.
//!   `seek` moves through time, and `actions` changes the run, as an `intent` describes.
//! - Menus and the `:` prompt: `menu`, `pickers`, `start` and `prompt`.
//! - Opening and saving: `library`, `playground`, `editor` and `files`.
//! - The engine thread: `protocol` has the messages, and `link` is the screen's end. `engine` starts the
//!   thread, in which `engine_loop` drives one or two of `live_run`.
//! - Challenges: `challenges`, `attempt`, `draft`, and the thread in `design_check`.
//! - The search: `search`, `search_keys` and `search_thread`. Both kinds of thread use `background`.
//! - Output: `view` draws a frame in the colours of `theme`, and `recording` draws frames for an export.
//!
//! # Adding a key
//!
//! 1. In `keys.rs`, add a variant to `Action`, and a row to `BINDINGS` above its last three. That row
//!    also puts the key in the help and, if it has a hint, on the bottom line.
//! 2. In `input.rs`, handle the variant in `App::try_to_act`. If the key must work while a challenge
//!    shows the player's SQL in place of a run, also list it in `works_without_a_run`.
//! 3. If the key changes what is drawn, keep that state in `settings.rs` or `selection.rs`, which `view`
//!    can read. `Action::Charts` is a small example to follow.
//! 4. If it needs the database, add a `Request` in `protocol.rs`, send it with `EngineLink::request`, and
//!    serve it in `EngineLoop::handle`. `Action::Tables` does this.
//! 5. Describe the key in `docs/screen.md`, and test it in `tests.rs`, or in `tests/it/app/screen.rs` if
//!    the test needs a real terminal and database.
//!
//! A key that sends a script line, as pause and kill do, is a `KeyAction` instead of an `Action`. It gets
//! the same row in `BINDINGS`, and is handled in `App::run_key_action` (`actions.rs`). A key of the
//! search screen goes in `search_keys::press`, with its hint and help in `SEARCH_KEYS` (`keys.rs`).

mod actions;
mod app;
mod attempt;
mod background;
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

use self::background::Background;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use app::App;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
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

/// The longest wait between two frames while the screen is animated.
const FRAME: Duration = Duration::from_millis(33);

pub struct Options {
    pub target: Target,
    pub theme: Theme,
    pub autoplay: bool,
    pub mouse: bool,
}

/// What the screen shows first, as chosen on the command line.
pub enum StartWith {
    /// A live run. `home` is the scenario under its own design, and `scenario` is the same one under the
    /// design that the person asked for.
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

/// Shows the screen until the person quits. Returns the files that were written, even after a failure.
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

/// The main loop. Each pass performs the `ExternalAction`s, draws a frame, applies every message that has
/// arrived, and sends the resulting requests to the engine.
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
    let mut search: Option<Background> = None;
    let mut terminal = Terminal::take()?;
    terminal::listen(sender)?;

    // The input thread reads nothing more while one of these is held. They are dropped only after the
    // external actions have run, so that an editor has the keyboard to itself.
    let mut input_holds = Vec::new();
    while !app.quits {
        for action in std::mem::take(&mut app.external) {
            match action {
                ExternalAction::Edit(file, line) => edit(app, engine, &mut terminal, &file, line)?,
                ExternalAction::StopSearch => search.iter().for_each(Background::cancel),
                ExternalAction::Search(request, recheck) => {
                    let is_for_programs = request.design.has_real_workers()
                        || !request.is_beside_run
                        || request.design.is_for_programs();
                    let target = if is_for_programs {
                        target.clone()
                    } else {
                        target.without_workers()
                    };
                    search = Some(search_thread::start(
                        request,
                        recheck,
                        app.checks,
                        target,
                        sender.clone(),
                        search.take(),
                    ));
                }
                ExternalAction::Check(challenge, question) => {
                    check = Some(design_check::start(
                        challenge,
                        question,
                        app.checks,
                        target.without_workers(),
                        sender.clone(),
                        check.take(),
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

/// Waits for a message. While the screen is animated, it waits one frame at most and advances the
/// animation.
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
