//! Plays a trace on an off-screen `App` and collects the frames, for the animated formats of `export`.
//!
//! The frames come from the same drawing code as the interactive screen. Time advances by a fixed step
//! for each frame, so a recording needs no terminal and does not depend on the machine's speed.

use std::time::Duration;

use ratatui::buffer::Buffer;

use super::app::App;
use super::theme::Theme;
use crate::render::frames::{self, Frames};
use crate::render::history::History;

const FRAME: Duration = Duration::from_millis(100);
/// The extra time for which the first gate card, which explains a stale write's `WHERE` clause, stays up.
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
