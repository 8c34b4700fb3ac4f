//! A recording of the screen: a list of pictures, each with the time at which it appears.
//!
//! `tui::record` makes one by playing a trace, and the `cast` and `movie` exports write it out. The type
//! lives here because `render` may not depend on `app`. A frame that equals the one before it is not
//! stored, since the earlier one simply stays on show.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::util::text;

/// The size of every recorded frame.
pub const SIZE: Rect = Rect::new(0, 0, 100, 26);

#[derive(Default)]
pub struct Frames {
    /// Each frame that differs from the one before, and when it appears.
    shown: Vec<(Duration, Buffer)>,
    /// The time of the frame to show as a still picture, if that is not the last one.
    pub poster: Option<Duration>,
}

impl Frames {
    pub fn push(&mut self, at: Duration, screen: Buffer) {
        if self.shown.last().is_none_or(|(_, last)| *last != screen) {
            self.shown.push((at, screen));
        }
    }

    pub fn all(&self) -> &[(Duration, Buffer)] {
        &self.shown
    }

    /// When the last frame appears.
    pub fn end(&self) -> Duration {
        self.shown.last().map_or(Duration::ZERO, |(at, _)| *at)
    }

    pub fn into_ascii(self) -> Self {
        let mut frames = Self {
            poster: self.poster,
            ..Self::default()
        };
        for (at, mut screen) in self.shown {
            to_ascii(&mut screen);
            frames.push(at, screen);
        }
        frames
    }
}

pub fn to_ascii(screen: &mut Buffer) {
    for cell in &mut screen.content {
        if !cell.symbol().is_ascii() {
            let plain: String = cell.symbol().chars().map(text::to_ascii).collect();
            cell.set_symbol(&plain);
        }
    }
}
