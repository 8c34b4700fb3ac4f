//! The terminal UI. It draws from `history` alone, so a live run, a replay and a recording look the same.

mod actions;
mod app;
mod engine;
mod engine_loop;
mod faults;
mod files;
mod input;
mod intent;
mod keys;
mod link;
mod live_run;
mod menu;
mod notice;
mod overlay;
mod playback;
mod playground;
mod prompt;
mod protocol;
mod recording;

mod seek;
mod selection;
mod settings;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod view;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use app::App;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use engine::Engine;
use files::WrittenFile;
use intent::PendingAction;
use keys::KeyAction;
use link::Run;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use protocol::{Message, Request, Update};
pub use recording::record;
use terminal::Terminal;
pub use theme::{Theme, ThemeName, wants_colour};

use crate::error::{Context, Result};
use crate::history::History;
use crate::postgres::Target;
use crate::scenario::Scenario;
use crate::signals;

const FRAME: Duration = Duration::from_millis(33);

pub struct Options {
    pub target: Target,
    pub theme: Theme,
    pub autoplay: bool,
    pub mouse: bool,
}

pub enum Opening {
    /// `scenario` is `home` under the design that was asked for.
    Live {
        home: Box<Scenario>,
        scenario: Box<Scenario>,
        drains: bool,
        trace: Option<PathBuf>,
    },
    Replay {
        history: Box<History>,
        warning: Option<String>,
    },
}

/// Returns the files that were written, whether or not all went well.
pub fn run(opening: Opening, options: Options) -> (Vec<WrittenFile>, Result<()>) {
    let mut app = open(opening, &options);
    app.playback.autoplay = options.autoplay;
    app.settings.mouse = options.mouse;

    let (sender, messages) = mpsc::channel();
    let mut engine = Engine::start(options.target, sender.clone());
    // Sent before the terminal is touched, so that the server starts while the first frame is drawn.
    send_requests(&mut app, &engine);

    let shown = show(&mut app, &engine, &sender, &messages).context("cannot use the terminal");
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

fn open(opening: Opening, options: &Options) -> App {
    let theme = options.theme;

    match opening {
        Opening::Live {
            home,
            scenario,
            drains,
            trace,
        } => {
            let run = Run {
                home: Arc::from(home),
                scenario: Arc::from(scenario),
                drains,
                compared: None,
                real_workers: options.target.programs.worker.is_some(),
            };
            let mut app = App::new(History::default(), theme);
            app.open(run, trace);
            app
        }
        Opening::Replay { history, warning } => {
            let mut app = App::new(*history, theme);
            if let Some(warning) = warning {
                app.notices.warn(warning);
            }
            app
        }
    }
}

fn show(
    app: &mut App,
    engine: &Engine,
    sender: &mpsc::Sender<Message>,
    messages: &mpsc::Receiver<Message>,
) -> std::io::Result<()> {
    let mut terminal = Terminal::take()?;
    terminal::listen(sender)?;

    while !app.quits {
        terminal.draw(app.settings.mouse, |frame| {
            if let Some(cursor) = app.draw(frame.buffer_mut()) {
                frame.set_cursor_position(cursor);
            }
        })?;

        let first = wait(app, messages);
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Input(Event::Key(key)) if key.modifiers == KeyModifiers::CONTROL => {
                    control_key(app, &mut terminal, key)?
                }
                Message::Input(event) => app.input(&event),
                Message::Engine(update) => app.apply(update),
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
        // To the whole job, as the terminal itself would send it.
        KeyCode::Char('z') => _ = kill(Pid::from_raw(0), Signal::SIGTSTP),
        KeyCode::Char('l') => terminal.repaint()?,
        // The tests' way to a panic.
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
