//! Draws the screen with ratatui. For each frame, `App::draw` fills in a [`Screen`] and calls its `draw`.
//!
//! Panels only read the state. Apart from the cells, their one output is a `FrameLayout`, which records
//! what was drawn where. Terms such as lane, moment and incident are explained in `tui/mod.rs`.
//!
//! # Where each file draws
//!
//! ```text
//!  header
//! ╭─ timeline: axis, workers ───────────╮   `steps` or `code` can take the timeline's place
//! ├─ timeline: jobs, or rules ──────────┤
//! ├─ charts ────────────────────────────┤   optional
//! ├─ detail: events ──┬─ inspector ─────┤   `gate` or `tables` can take the place of both
//! ├─ caption ─────────┴─────────────────┤
//! ╰─ guarantees ────────────────────────╯
//!  footer
//! ```
//!
//! - `screen` divides the terminal among the panels. `scene` is the run and moment that they draw, and
//!   `layout` is the record of a frame.
//! - `strip` paints one lane, and `marks` places the symbols on all lanes. Only the lanes and their
//!   `axis` are drawn cell by cell. `listing` is one column of `code`.
//! - Screens that replace the panels: `slide`; `covers`, with `start` and `draft`; and `search`, with
//!   `search_detail` and `source`.
//! - Boxes on top of the panels: `overlay` chooses one and `popup` draws it. `help` and `search_guide`
//!   are two of its pages.
//! - Shared helpers: `widgets` and `sql`.
//!
//! # Adding a panel
//!
//! 1. Write a file here, and add its `mod` line below. Its `draw` calls `widgets::panel`, and renders
//!    into the area that this returns. Make text with `widgets::span` or `widgets::plain`, which keep
//!    escape sequences from reaching the terminal. `charts.rs` is a short example.
//! 2. If it needs state that `Screen` does not have, add a field in `screen.rs`, and fill it in
//!    `App::draw` (`tui/app.rs`).
//! 3. Give it a place. For rows of its own, follow `chart_rows` in `Screen::draw_body`: subtract them
//!    from `room`, and draw into `take_rows`. To take the event log's place instead, add a variant to
//!    `Detail`, handle it in `Detail::rows` and `Detail::draw`, and choose it in `Screen::detail`.
//! 4. If it can be clicked, push a `ClickTarget` onto `FrameLayout::targets`, and handle that in
//!    `tui/mouse.rs`. For a key that shows it, see "Adding a key" in `tui/mod.rs`.
//! 5. Add it to `every_screen_draws_at_every_size` in `tui/tests.rs`. It must not panic at any size from
//!    60×18 up, even when it is given no rows.

mod axis;
mod caption;
mod charts;
mod code;
mod covers;
mod detail;
mod draft;
mod events;
mod footer;
mod gate;
mod guarantees;
mod header;
mod help;
mod inspector;
mod jobs;
mod layout;
mod listing;
mod marks;
mod overlay;
mod popup;
mod rules;
mod scene;
mod screen;
mod search;
mod search_detail;
mod search_guide;
mod slide;
mod source;
mod sql;
mod start;
mod steps;
mod strip;
mod tables;
mod timeline;
#[cfg(test)]
mod timeline_tests;
mod widgets;
mod workers;

pub use layout::{ClickTarget, FrameLayout};
pub use screen::Screen;
