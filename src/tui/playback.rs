//! Where in the run the screen stands, and how fast it moves.

use std::time::Duration;

use crate::history::{History, Moment};
use crate::model::Millis;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cursor {
    pub moment: Moment,
    /// In milliseconds; it runs on between events while the past is playing.
    pub time: f64,
    pub is_playing: bool,
    pub at_caption: bool,
}
