//! asciicast v2 of the real screen.

use ratatui_core::backend::Backend;
use ratatui_core::buffer::Buffer;
use ratatui_crossterm::CrosstermBackend;
use serde_json::json;

use super::escape::inert_json;
use crate::history::History;
use crate::text;
use crate::tui::{self, FILM_SIZE};

pub fn render(history: History, ascii: bool) -> String {
    // `NO_COLOR` is about this terminal, not about whichever one plays the recording.
    crossterm::style::force_color_output(true);
    let header = json!({"version": 2, "width": FILM_SIZE.width, "height": FILM_SIZE.height, "title": text::printable(&history.header.title), "env": {"TERM": "xterm-256color"}});
    let mut lines = vec![
        inert_json(&header),
        inert_json(&json!([0.0, "o", "\x1b[?25l\x1b[2J"])),
    ];
    let (mut before, mut end) = (Buffer::empty(FILM_SIZE), 0.0);
    for (at, screen) in tui::film(history, ascii) {
        let mut bytes = Vec::new();
        CrosstermBackend::new(&mut bytes)
            .draw(before.diff(&screen).into_iter())
            .expect("writing to memory cannot fail");
        lines.push(inert_json(&json!([
            at.as_secs_f64(),
            "o",
            String::from_utf8_lossy(&bytes)
        ])));
        (before, end) = (screen, at.as_secs_f64());
    }
    lines.push(inert_json(&json!([
        end + 2.0,
        "o",
        format!("\x1b[{};1H\x1b[?25h", FILM_SIZE.height)
    ])));
    lines.join("\n") + "\n"
}
