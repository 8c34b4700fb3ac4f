//! The page that the start menu's "Search a queue" opens.
//!
//! It says what the search does, and gives the shell commands that start one on the person's own SQL or
//! program. `overlay` shows these lines in a box.

use ratatui::prelude::*;

use super::widgets;
use crate::app::tui::theme::Theme;

/// Each paragraph, and the lines to type in a shell that go under it.
const PARAGRAPHS: [(&str, &[&str]); 4] = [
    (
        "The search runs a queue on a real PostgreSQL many times, with its workers stalled or killed at different steps. If a job is lost or paid twice, it shows the few steps that did it, and the statement at fault.",
        &[],
    ),
    (
        "To search your own SQL, put it into the template, in a shell:",
        &[
            "leaselab show template > my-queue.sql",
            "leaselab explore my-queue.sql --watch",
        ],
    ),
    (
        "To search your worker program itself, in any language:",
        &["leaselab explore --watch --worker CMD --setup CMD --submit CMD"],
    ),
    (
        "Until leaselab is installed, type `cargo run --release --` in its place.",
        &[],
    ),
];
const INVITATION: &str = "Press Enter to watch it search the template now. On any screen, type :explore to search the design that you see.";

pub fn lines(theme: &Theme, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();

    for (words, commands) in PARAGRAPHS {
        lines.extend(widgets::wrap(words, Style::new(), width));
        for command in commands {
            lines.extend(widgets::wrap(
                &format!("  {command}"),
                theme.keyword().bold(),
                width,
            ));
        }
        lines.push(Line::default());
    }
    lines.extend(widgets::wrap(INVITATION, Style::new().bold(), width));
    lines
}
