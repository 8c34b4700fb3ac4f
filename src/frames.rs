//! Pictures of the screen over time: `tui` records them, and `export` writes them out.

use std::time::Duration;

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;

use crate::text;

/// Of every recorded frame.
pub const SIZE: Rect = Rect::new(0, 0, 100, 26);

/// Each frame that differs from the one before, and when it appears.
#[derive(Default)]
pub struct Frames(Vec<(Duration, Buffer)>);

impl Frames {
    pub fn push(&mut self, at: Duration, screen: Buffer) {
        if self.0.last().is_none_or(|(_, last)| *last != screen) {
            self.0.push((at, screen));
        }
    }

    pub fn all(&self) -> &[(Duration, Buffer)] {
        &self.0
    }

    /// When the last frame appears.
    pub fn end(&self) -> Duration {
        self.0.last().map_or(Duration::ZERO, |(at, _)| *at)
    }

    pub fn into_ascii(self) -> Self {
        let mut frames = Self::default();
        for (at, mut screen) in self.0 {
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
