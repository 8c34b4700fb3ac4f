//! Writes a recording of the screen in asciicast v2, the format of asciinema.
//!
//! The file is a JSON header followed by one line for each frame: `[seconds, "o", text]`. The text holds
//! the escape sequences that turn the previous frame into this one, as the real screen would send them.

use ratatui::backend::Backend;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use serde_json::json;

use super::escape::inert_json;
use crate::render::frames::{Frames, SIZE};
use crate::util::text;

pub fn render(title: &str, frames: &Frames) -> String {
    // Keep the colours even under `NO_COLOR`, which applies to this terminal and not to the one that will
    // play the recording.
    crossterm::style::force_color_output(true);

    let header = json!({
        "version": 2,
        "width": SIZE.width,
        "height": SIZE.height,
        "title": text::printable(title),
        "env": {"TERM": "xterm-256color"},
    });
    let hide_cursor_and_clear = "\x1b[?25l\x1b[2J";
    let mut lines = vec![inert_json(&header), output(0.0, hide_cursor_and_clear)];

    let mut before = &Buffer::empty(SIZE);
    for (at, screen) in frames.all() {
        let mut bytes = Vec::new();
        CrosstermBackend::new(&mut bytes)
            .draw(before.diff(screen).into_iter())
            .expect("writing to memory cannot fail");
        lines.push(output(at.as_secs_f64(), &String::from_utf8_lossy(&bytes)));
        before = screen;
    }

    let show_cursor = format!("\x1b[{};1H\x1b[?25h", SIZE.height);
    lines.push(output(frames.end().as_secs_f64() + 2.0, &show_cursor));
    lines.join("\n") + "\n"
}

fn output(seconds: f64, text: &str) -> String {
    inert_json(&json!([seconds, "o", text]))
}
