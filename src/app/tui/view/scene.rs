//! `Scene`: one run at one moment, with the axis, selection and theme that its panels draw with.
//!
//! `Screen::scenes` makes one for each frame, or two while designs are compared. Its `History` may go on
//! past `moment`, so a panel must look things up as of `moment`, or a rewound run would show its future.

use ratatui::prelude::*;
use ratatui::symbols::border;

use super::axis::Axis;
use super::widgets::{JOINED, clip, plain, span};
use crate::app::tui::selection::{Panel, Selection};
use crate::app::tui::theme::Theme;
use crate::model::Millis;
use crate::render::history::{History, Moment};

const STATUS_WIDTH: u16 = 9;

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub history: &'a History,
    pub moment: Moment,
    pub now: Millis,
    pub at_caption: bool,
    /// Another run is on screen too.
    pub is_compared: bool,
    /// False for the second of two compared runs, which is drawn below the main one.
    pub is_main: bool,
    pub axis: Axis,
    pub name_width: u16,
    pub selection: &'a Selection,
    pub theme: &'a Theme,
}

/// The width of the margin to the left of the axis, which holds each lane's cursor, name and state.
pub fn margin_width(name_width: u16) -> u16 {
    name_width + STATUS_WIDTH + 3
}

impl Scene<'_> {
    /// A panel's title, which is underlined while that panel has the focus.
    pub fn title(&self, words: &str, panel: Panel) -> Span<'static> {
        let mut style = Style::new().bold();
        if self.selection.focus == panel {
            style = style.underlined();
        }
        span(format!(" {words} "), style)
    }

    /// The corners of the run's first panel.
    pub fn corners(&self) -> border::Set<'static> {
        if self.is_main {
            border::ROUNDED
        } else {
            JOINED
        }
    }

    /// The design's name, to tell two compared runs apart. It is empty if there is only one run.
    pub fn design_tag(&self) -> Span<'static> {
        let tag = if self.is_compared {
            format!(" {} ", self.history.header.design_name)
        } else {
            String::new()
        };
        plain(tag).bold().reversed()
    }

    /// Draws a lane's name and state, and returns the area that is left for the lane.
    pub fn margin(
        &self,
        buffer: &mut Buffer,
        area: Rect,
        selected: Option<Panel>,
        name: Span<'static>,
        status: Span<'static>,
    ) -> Rect {
        let cursor = match selected {
            Some(panel) if panel == self.selection.focus => "▸".bold(),
            Some(_) => span("▸", self.theme.quiet()),
            None => Span::default(),
        };
        let widths = [1, self.name_width, STATUS_WIDTH - 1, self.axis.columns];
        let [cursor_area, name_area, status_area, lane] =
            Layout::horizontal(widths).spacing(1).areas(area);

        cursor.render(cursor_area, buffer);
        clip(name, name_area.width).render(name_area, buffer);
        clip(status, status_area.width).render(status_area, buffer);
        lane
    }
}
