//! The terminal UI. It draws from `history` alone, so a live run, a replay and a recording look the same.

mod actions;
mod app;
mod engine;
mod input;
mod intent;
mod keys;
mod link;
mod live_run;
mod menu;
mod overlay;
mod playback;
mod prompt;
mod protocol;
mod recording;
mod seek;
mod selection;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod view;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use app::App;
use crossterm::event::{Event, KeyCode, KeyModifiers};
use engine::Engine;
use link::Run;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use protocol::{Message, Request, Update};
pub use recording::{SIZE as FILM_SIZE, film};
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
pub fn run(opening: Opening, options: Options) -> (Vec<(&'static str, PathBuf)>, Result<()>) {
    let mut app = match opening {
        Opening::Live {
            home,
            scenario,
            drains,
            trace,
        } => {
            let mut app = App::new(History::default(), options.theme);
            app.open(
                Run {
                    home: Arc::from(home),
                    scenario: Arc::from(scenario),
                    drains,
                    compared: None,
                },
                trace,
            );
            app
        }
        Opening::Replay { history, warning } => {
            let mut app = App::new(*history, options.theme);
            warning.into_iter().for_each(|warning| app.warn(warning));
            app
        }
    };
    (app.autoplay, app.mouse) = (options.autoplay, options.mouse);
    let (sender, messages) = mpsc::channel();
    let mut engine = Engine::start(options.target, sender.clone());
    // Sent before the terminal is touched, so that the server starts while the first frame is drawn.
    app.outbox
        .drain(..)
        .for_each(|request| engine.send(request));
    let shown = show(&mut app, &engine, &sender, &messages).context("cannot use the terminal");
    let signalled = signals::check();
    let stopped = engine.stop();
    for message in messages.try_iter() {
        if let Message::Engine(
            update @ (Update::Began { .. } | Update::Saved(_) | Update::Failed(_)),
        ) = message
        {
            app.take(update);
        }
    }
    let failed = app.failure.take().map_or(Ok(()), Err);
    let files = std::mem::take(&mut app.files);
    // Freeing a million events one by one would only hold up the exit.
    std::mem::forget(app);
    (files, failed.and(stopped).and(signalled).and(shown))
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
        terminal.draw(app.mouse, |frame| {
            if let Some(cursor) = view::draw(app, frame.buffer_mut()) {
                frame.set_cursor_position(cursor);
            }
        })?;
        let (waiting_since, was_animated) = (Instant::now(), app.is_animated());
        let first = if was_animated {
            messages.recv_timeout(FRAME).ok()
        } else {
            messages.recv().ok()
        };
        if was_animated {
            app.tick(waiting_since.elapsed());
        }
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Input(Event::Key(key)) if key.modifiers == KeyModifiers::CONTROL => {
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
                }
                Message::Input(event) => app.input(&event),
                Message::Engine(update) => app.take(update),
                Message::Suspend => terminal.suspend()?,
                Message::Signalled => app.quits = true,
            }
            app.sync_pace();
        }
        app.sync_pace();
        app.outbox
            .drain(..)
            .for_each(|request| engine.send(request));
    }
    // A save that was asked for just before must not be lost.
    if app.pending.iter().any(|pending| {
        matches!(
            pending,
            intent::PendingAction::KeyAction(keys::KeyAction::Save, _)
        )
    }) {
        engine.send(Request::Save);
    }
    Ok(())
}
