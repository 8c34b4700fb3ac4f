//! What the last frame put where.

use ratatui::layout::{Margin, Position, Rect};

use super::axis::Axis;
use crate::model::{ActorName, JobId};
use crate::render::history::Moment;

#[derive(Default)]
pub struct Layout {
    pub targets: Vec<(Rect, ClickTarget)>,
    pub jobs: Vec<JobId>,
    pub has_charts: bool,
    pub has_gate: bool,
    /// How far the overlay's text can scroll. Absent if the screen was too small to draw.
    pub most_scroll: Option<usize>,
    pub(super) first_lane: usize,
    /// Where the two compared runs part, once they have.
    pub(super) difference: Option<(Moment, Moment)>,
}

impl Layout {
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

/// Hands out the rows of an area from the top.
pub struct Rows(pub Rect);

impl Rows {
    pub fn take(&mut self, height: u16) -> Rect {
        let height = height.min(self.0.height);
        let taken = Rect { height, ..self.0 };
        self.0 = Rect {
            y: self.0.y + height,
            height: self.0.height - height,
            ..self.0
        };
        taken
    }

    /// The same, without the side borders.
    pub fn inside(&mut self, height: u16) -> Rect {
        self.take(height).inner(Margin::new(1, 0))
    }
}
