//! asciicast v2 of the real screen.

use ratatui::backend::Backend;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use serde_json::json;

use super::escape::inert_json;
use crate::render::frames::{Frames, SIZE};
use crate::util::text;

pub fn render(title: &str, frames: &Frames) -> String {
    // `NO_COLOR` is about this terminal, not about whichever one plays the recording.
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
