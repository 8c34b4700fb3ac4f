//! The real screen playing a trace, frame by frame, for the exports that record it.

use std::time::Duration;

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;

use super::app::App;
use super::theme::Theme;
use super::view;
use crate::history::History;

pub const SIZE: Rect = Rect::new(0, 0, 100, 26);
const FRAME: Duration = Duration::from_millis(100);
/// A long run is played faster, to about this many seconds besides its captions.
const LONGEST_SECS: f64 = 60.0;

/// Each frame that differs from the one before, and when it appears.
pub fn film(history: History, ascii: bool) -> Vec<(Duration, Buffer)> {
    let mut app = App::new(history, Theme::for_recording(ascii));
    app.autoplay = true;
    app.speed = (app.now().as_secs_f64() / app.rate() / LONGEST_SECS)
        .log2()
        .ceil()
        .max(0.0) as i32;
    app.proceed();
    let (mut frames, mut at) = (Vec::<(Duration, Buffer)>::new(), Duration::ZERO);
    loop {
        let mut screen = Buffer::empty(SIZE);
        view::draw(&mut app, &mut screen);
        if frames.last().is_none_or(|(_, last)| *last != screen) {
            frames.push((at, screen));
        }
        if !app.is_animated() {
            return frames;
        }
        app.tick(FRAME);
        at += FRAME;
    }
}
