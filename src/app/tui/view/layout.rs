//! What the last frame drew where, kept for mouse clicks and for scrolling.

use ratatui::prelude::*;

use super::axis::Axis;
use crate::model::{ActorName, JobId};
use crate::render::history::Moment;

#[derive(Default)]
pub struct FrameLayout {
    pub targets: Vec<(Rect, ClickTarget)>,
    pub jobs: Vec<JobId>,
    pub has_charts: bool,
    pub has_gate: bool,
    /// How far the overlay's text can scroll. Absent if the screen was too small to draw.
    pub max_scroll: Option<usize>,
    pub(super) first_lane: usize,
    /// Where the two compared runs part, once they have.
    pub(super) difference: Option<(Moment, Moment)>,
}

impl FrameLayout {
    /// Where targets overlap, the one drawn last is on top.
    pub fn target_at(&self, position: Position) -> Option<(Rect, ClickTarget)> {
        self.targets
            .iter()
            .rfind(|(area, _)| area.contains(position))
            .cloned()
    }
}

#[derive(Clone)]
pub enum ClickTarget {
    Worker(ActorName),
    Job(JobId),
    Event(Moment),
    Axis(Axis),
    Item(usize),
}
