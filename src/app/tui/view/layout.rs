//! The record of what the last frame drew where.
//!
//! Panels fill in the `FrameLayout` as they draw. `App` keeps it, and uses it to resolve mouse clicks, to
//! move among the jobs on screen and to limit scrolling. It also carries a little state, such as the
//! scroll position of the lanes, to the next frame.

use ratatui::prelude::*;

use super::axis::Axis;
use crate::model::{ActorName, JobId};
use crate::render::history::Moment;

#[derive(Default)]
pub struct FrameLayout {
    pub targets: Vec<(Rect, ClickTarget)>,
    /// The jobs that have a lane on screen, from top to bottom.
    pub jobs: Vec<JobId>,
    pub has_charts: bool,
    pub has_gate: bool,
    /// How far the overlay's text can scroll. Absent if the screen was too small to draw.
    pub max_scroll: Option<usize>,
    /// The index of the top lane in view.
    pub(super) first_lane: usize,
    /// The first events that differ between two compared runs, as a moment in each. It is kept from frame
    /// to frame, so that the runs are not scanned again once it is found.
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
    /// The menu item with this index.
    Item(usize),
}
