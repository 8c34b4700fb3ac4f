//! Draws the screen with ratatui's widgets. Fill in a [`Screen`] and call `draw` for each frame.
//!
//! Each panel is a file that is given only what it draws, and changes no state. `screen` divides
//! the terminal among the panels, and `widgets` has the helpers that they share. Only the
//! timeline's lanes (`strip`) and their `axis` are drawn cell by cell.
//!
//! To add a panel, write a file whose `draw` opens with `widgets::panel` and renders into the area
//! that it returns. Then give it rows in `Screen::draw_body`, or make it a variant of `Detail` if
//! it takes the event log's place.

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
