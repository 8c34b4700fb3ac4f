//! Draws the screen. Each panel is a file, is given only what it draws, and changes nothing.
//! `screen` shares out the room and hands each panel its part of the state.

mod axis;
mod canvas;
mod caption;
mod charts;
mod detail;
mod events;
mod footer;
mod gate;
mod guarantees;
mod header;
mod help;
mod inspector;
mod jobs;
mod layout;
mod marks;
mod overlay;
mod rules;
mod scene;
mod screen;
mod sql;
mod steps;
mod strip;
mod tables;
mod timeline;
mod workers;

pub use layout::{ClickTarget, Layout};
pub use screen::Screen;
