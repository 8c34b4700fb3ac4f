//! The real screen playing a trace, frame by frame, for the exports that record it.

use std::time::Duration;

use ratatui::buffer::Buffer;

use super::app::App;
use super::theme::Theme;
use crate::render::frames::{self, Frames};
use crate::render::history::History;

const FRAME: Duration = Duration::from_millis(100);
/// How much longer than its caption the first explained gate is shown.
const GATE_PAUSE: Duration = Duration::from_secs(4);
/// A long run is played faster, to about this many seconds besides its captions.
const MAX_SECS: f64 = 60.0;

/// Plays `history` from start to end, and hands it back with the frames.
pub fn record(history: History) -> (History, Frames) {
    let mut app = App::new(history, Theme::for_recording(false));
    let rate = app.playback.rate(app.history.header.lease_ms);
    let seconds = app.playhead().now.as_secs_f64() / rate;
    app.playback.speed = (seconds / MAX_SECS).log2().ceil().max(0.0) as i32;
    app.playback.autoplay = true;
    app.proceed();

    let mut frames = Frames::default();
    let mut at = Duration::ZERO;
    loop {
        let mut screen = Buffer::empty(frames::SIZE);
        app.draw(&mut screen);
        frames.push(at, screen);
        if app.layout.has_gate && frames.poster.is_none() {
            frames.poster = Some(at);
            at += GATE_PAUSE;
        }

        if !app.playhead().is_animated {
            return (app.history, frames);
        }
        app.tick(FRAME);
        at += FRAME;
    }
}
