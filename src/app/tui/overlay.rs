//! What can be open over the screen, and takes the keys while it is.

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
    /// It takes only the keys that move and choose. Any other key closes it, and then acts as usual.
    Start(Box<StartMenu>),
    /// How to search a queue of one's own, and the index of that page's top line.
    SearchGuide(usize),
    Prompt(Prompt),
    /// Asks whether the SQL stored in a trace may be run.
    Consent(Intent),
}
