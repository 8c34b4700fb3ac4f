//! The menus, pages and prompts that can be open on top of the panels.
//!
//! At most one is open, in `App::overlay`, and it gets each key first (`App::key` in `input`).
//! `view/overlay.rs` draws those that are pop-up boxes.

use super::intent::Intent;
use super::menu::Menu;
use super::prompt::Prompt;
use super::start::StartMenu;
use crate::format::trace::ResultRows;

pub enum Overlay {
    /// Help, the inspector and a query's rows each hold the index of their top line.
    Help(usize),
    Inspector(usize),
    Rows(Box<ResultRows>, usize),
    Menu(Menu),
    /// The start menu. It uses only the keys that move and choose; any other bound key closes it, and
    /// then acts as usual.
    Start(Box<StartMenu>),
    /// The page that explains how to search one's own queue, with the index of its top line.
    SearchGuide(usize),
    Prompt(Prompt),
    /// Asks whether the SQL stored in a trace may be run.
    Consent(Intent),
}
