//! What can be open over the screen, and takes the keys while it is.

use super::intent::Intent;
use super::menu::Menu;
use super::prompt::Prompt;
use crate::format::trace::ResultRows;

pub enum Overlay {
    /// Help, the inspector and a query's rows each hold the index of their top line.
    Help(usize),
    Inspector(usize),
    Rows(Box<ResultRows>, usize),
    Menu(Menu),
    Prompt(Prompt),
    /// Asks whether the SQL stored in a trace may be run.
    Consent(Intent),
}
