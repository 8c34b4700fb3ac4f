//! The panel above the caption: the log and the inspector, the explained gate, or the tables.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;

use super::canvas::{Canvas, column_at, first_columns, piece, skip};
use super::events::EventLog;
use super::gate::GateCard;
use super::inspector::Inspector;
use super::layout::{Layout, Rows};
use super::scene::Scene;
use super::tables;
use crate::app::tui::selection::Panel;
use crate::app::tui::tables::Tables;

pub enum Detail<'a> {
    Log(EventLog<'a>, Inspector<'a>),
    /// The same actor's last step in each of two runs.
    Compared([Inspector<'a>; 2]),
    Gate(GateCard<'a>),
    /// With the reason, if the rows are not those of the moment on screen.
    Tables(&'a Tables, Option<&'static str>),
}

impl Detail<'_> {
    /// How many of `room` rows it asks for, with its title.
    pub fn rows(&self, room: u16, width: u16, is_beside_steps: bool) -> u16 {
        match self {
            Self::Log(..) if is_beside_steps && room < 22 => 0,
            Self::Log(..) => (room * 3 / 10).clamp(4, 12) + 1,
            Self::Compared(_) if room >= 20 => (room / 3).min(12),
            Self::Compared(_) => 0,
            Self::Gate(card) => {
                (card.lines(width.saturating_sub(4)).len() as u16 + 1).min(room * 3 / 5)
            }
            Self::Tables(..) => room * 3 / 5,
        }
    }

    /// Returns the column of the line down its middle, if it has one.
    pub fn draw(
        &self,
        main: &Scene,
        canvas: &mut Canvas,
        area: Rect,
        layout: &mut Layout,
    ) -> Option<u16> {
        let border = main.theme.quiet();
        let mut rows = Rows(area);
        let titles = canvas.rule(rows.take(1), ['├', '┤'], border);
        let inside = rows.inside(area.height - 1);
        let padded = inside.inner(Margin::new(1, 0));

        let divider = match self {
            Self::Log(..) => area.x + (area.width * 11 / 20).min(area.width.saturating_sub(34)),
            Self::Compared(_) => area.x + area.width / 2,
            Self::Gate(card) => {
                canvas.line(titles, &[card.title()]);
                card.draw(canvas, padded);
                return None;
            }
            Self::Tables(rows, absence) => {
                canvas.put(
                    titles,
                    " Tables: ▸ marks the rows of the last commit ",
                    Style::new().bold(),
                );
                tables::draw(rows, *absence, main.theme, canvas, padded);
                return None;
            }
        };
        let left = |area: Rect| first_columns(area, divider - area.x);
        let right = |area: Rect| skip(area, divider + 1 - area.x);
        canvas.fill(column_at(titles, divider), '┬', border);
        canvas.fill(column_at(inside, divider), '│', border);

        let mut inspect = |inspector: &Inspector, title_area, area, is_tagged: bool| {
            let design = &inspector.history.header.design_name;
            let tag = if is_tagged {
                format!(" {design} ")
            } else {
                String::new()
            };
            let title = piece(format!(" {} ", inspector.title()), Style::new().bold());

            canvas.line(
                title_area,
                &[piece(tag, Style::new().bold().reversed()), title],
            );
            inspector.draw(canvas, area);
        };
        match self {
            Self::Compared([ours, theirs]) => {
                inspect(ours, left(titles), left(inside), true);
                inspect(theirs, right(titles), right(inside), true);
            }
            Self::Log(log, inspector) => {
                inspect(inspector, right(titles), right(inside), false);
                canvas.line(left(titles), &[main.title("Events", Panel::Events)]);
                layout.targets.extend(log.draw(canvas, left(inside)));
            }
            Self::Gate(_) | Self::Tables(..) => {}
        }
        Some(divider)
    }
}
