//! What can be open over the screen, and takes the keys while it is.

use super::intent::Intent;
use super::menu::Menu;
use super::prompt::Prompt;
use crate::format::trace::ResultRows;

pub enum Overlay {
    /// Each of these three has scrolled by so many lines.
    Help(usize),
    Inspector(usize),
    Rows(Box<ResultRows>, usize),
    Menu(Menu),
    Prompt(Prompt),
    /// May the SQL in a trace be run?
    Consent(Intent),
}
