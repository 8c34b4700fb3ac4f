//! The panel between the timeline and the caption, whose content depends on the situation.
//!
//! It usually holds the event log beside the inspector. `Screen::detail` chooses a `Detail` for each
//! frame, and `Screen::draw_body` asks it how many rows it wants before drawing it.

use ratatui::layout::Spacing;
use ratatui::prelude::*;
use ratatui::symbols::{border, line};

use super::code::{CodeView, NextStatement};
use super::events::EventLog;
use super::gate::GateCard;
use super::inspector::Inspector;
use super::layout::FrameLayout;
use super::scene::Scene;
use super::tables;
use super::widgets::{self, JOINED, plain};
use crate::app::tui::selection::Panel;
use crate::app::tui::tables::Tables;

const ROWS_BELOW_CODE: u16 = 8;

pub enum Detail<'a> {
    Log(EventLog<'a>, Inspector<'a>),
    /// The same actor's last step in each of two runs.
    Compared([Inspector<'a>; 2]),
    /// The explanation of the write that has just been blocked, or has broken a guarantee.
    Gate(GateCard<'a>),
    /// What the selected actor sends next, under the code view.
    Next(NextStatement),
    /// The tables' rows. If they do not belong to the moment on screen, the message to show instead.
    Tables(&'a Tables, Option<&'static str>),
}

impl Detail<'_> {
    /// How many of the `room` rows this panel wants, including its title.
    pub fn rows(&self, room: u16, width: u16, is_beside_steps: bool) -> u16 {
        match self {
            Self::Log(..) if is_beside_steps && room < 22 => 0,
            Self::Log(..) => (room * 3 / 10).clamp(4, 12) + 1,
            Self::Compared(_) if room >= 20 => (room / 3).min(12),
            Self::Compared(_) => 0,
            Self::Gate(card) => {
                (card.lines(width.saturating_sub(4)).len() as u16 + 1).min(room / 2)
            }
            Self::Tables(..) | Self::Next(_) => room * 3 / 5,
        }
    }

    /// Adapts the log to stand below the code view, so that the next statement is shown exactly once: in
    /// the code view if that has room for SQL, and otherwise here.
    pub fn below(self, code: &CodeView) -> Self {
        match self {
            Self::Log(log, mut inspector) if code.has_sql => {
                inspector.shows_sql = false;
                Self::Log(log, inspector)
            }
            Self::Log(..) => Self::Next(code.next_statement()),
            other => other,
        }
    }

    /// The rows that it keeps when the code view above it grows to show SQL. The log and the gate's
    /// card keep the same number, so that the code does not change its shape when the card comes up.
    pub fn rows_below_code(&self, room: u16, width: u16) -> u16 {
        match self {
            Self::Log(..) | Self::Gate(_) => ROWS_BELOW_CODE,
            _ => self.rows(room, width, true),
        }
    }

    /// Returns the column of the border between its two halves, if it is split.
    pub fn draw(
        &self,
        main: &Scene,
        buffer: &mut Buffer,
        area: Rect,
        layout: &mut FrameLayout,
    ) -> Option<u16> {
        let mut panel = |title: Span<'static>| {
            widgets::panel((title, ""), JOINED, main.theme, area, buffer).inner(Margin::new(1, 0))
        };

        match self {
            Self::Gate(card) => {
                let inside = panel(card.title());
                card.draw(buffer, inside);
                None
            }
            Self::Next(next) => {
                let inside = panel(plain(format!(" {} ", next.title)).bold());
                next.draw(main.theme, buffer, inside);
                None
            }
            Self::Tables(rows, absence) => {
                let inside = panel(" Tables: ▸ marks the rows of the last commit ".bold());
                tables::draw(rows, *absence, main.theme, buffer, inside);
                None
            }
            Self::Log(log, inspector) => {
                let divider = (area.width * 11 / 20).min(area.width.saturating_sub(34));
                let titles = [
                    main.title("Events", Panel::Events).into(),
                    title(inspector).into(),
                ];
                let [left, right] = split(titles, divider, main, buffer, area);

                layout.targets.extend(log.draw(buffer, left));
                inspector.draw(buffer, right);
                Some(left.right())
            }
            Self::Compared(inspectors) => {
                let titles = inspectors.each_ref().map(|inspector| {
                    let design = &inspector.history.header.design_name;
                    plain(format!(" {design} ")).bold().reversed() + title(inspector)
                });
                let [left, right] = split(titles, area.width / 2, main, buffer, area);

                inspectors[0].draw(buffer, left);
                inspectors[1].draw(buffer, right);
                Some(left.right())
            }
        }
    }
}

fn title(inspector: &Inspector) -> Span<'static> {
    plain(format!(" {} ", inspector.title())).bold()
}

/// Draws two panels that share the border at column `divider`, and returns the area inside each.
fn split(
    [first, second]: [Line; 2],
    divider: u16,
    scene: &Scene,
    buffer: &mut Buffer,
    area: Rect,
) -> [Rect; 2] {
    let [left, right] = Layout::horizontal([Constraint::Length(divider + 1), Constraint::Fill(1)])
        .spacing(Spacing::Overlap(1))
        .areas(area);
    let corners = border::Set {
        top_left: line::HORIZONTAL_DOWN,
        ..JOINED
    };

    [
        widgets::panel((first, ""), JOINED, scene.theme, left, buffer),
        widgets::panel((second, ""), corners, scene.theme, right, buffer),
    ]
}
