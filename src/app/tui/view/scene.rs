//! One run at one moment, on the shared axis: what every panel of the timeline draws from.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::axis::Axis;
use super::canvas::{Canvas, Piece, first_columns, piece, skip};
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
    pub axis: Axis,
    pub name_width: u16,
    pub selection: &'a Selection,
    pub theme: &'a Theme,
}

/// The columns to the left of the axis.
pub fn margin_width(name_width: u16) -> u16 {
    name_width + STATUS_WIDTH + 3
}

impl Scene<'_> {
    pub fn title(&self, words: &str, panel: Panel) -> Piece {
        let mut style = Style::new().bold();
        if self.selection.focus == panel {
            style = style.underlined();
        }
        piece(format!(" {words} "), style)
    }

    /// Says which of two compared runs this is.
    pub fn design_tag(&self) -> Piece {
        let tag = if self.is_compared {
            format!(" {} ", self.history.header.design_name)
        } else {
            String::new()
        };
        piece(tag, Style::new().bold().reversed())
    }

    /// A lane's name and state. Returns the room for its timeline.
    pub fn margin(
        &self,
        canvas: &mut Canvas,
        area: Rect,
        selected: Option<Panel>,
        name: Piece,
        status: Piece,
    ) -> Rect {
        if let Some(panel) = selected {
            let has_focus = panel == self.selection.focus;
            let style = if has_focus {
                Style::new().bold()
            } else {
                self.theme.quiet()
            };
            canvas.put(area, "▸", style);
        }

        let name_area = first_columns(skip(area, 2), self.name_width);
        let status_area = first_columns(skip(area, self.name_width + 3), STATUS_WIDTH - 1);
        canvas.line(name_area, &[name]);
        canvas.line(status_area, &[status]);

        first_columns(skip(area, margin_width(self.name_width)), self.axis.columns)
    }
}
