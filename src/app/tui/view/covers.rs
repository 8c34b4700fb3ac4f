//! Lays out two screens that replace the usual panels: the start menu, and a player's SQL in a challenge.
//!
//! `Screen::draw` calls one of these in place of `draw_body`. They only divide the area; `start` and
//! `draft` draw the content.

use ratatui::prelude::*;
use ratatui::widgets::{Block, BorderType};

use super::draft;
use super::layout::FrameLayout;
use super::screen::Screen;
use super::start::StartPanel;
use super::timeline::Timeline;
use super::widgets::plain;
use crate::app::tui::attempt::Attempt;
use crate::app::tui::draft::Draft;
use crate::app::tui::start::StartMenu;
use crate::model::ActorName;
use crate::render::history::Moment;

const PLAYGROUND_TIP: &str = "Or try it on the live workers above: press p to pause A, wait until its lease has run out, and press p again.";

impl Screen<'_> {
    /// Draws the start menu, with the timeline of the current run still moving above it.
    pub(super) fn draw_start(
        &self,
        menu: &StartMenu,
        buffer: &mut Buffer,
        frame: Rect,
        layout: &mut FrameLayout,
    ) {
        let theme = self.theme();
        let above_border = self.draw_frame(buffer, frame, layout);
        let rows = Constraint::Length(StartPanel::height(above_border.height));
        let [mut lanes, panel] = Layout::vertical([Constraint::Fill(1), rows]).areas(above_border);

        // The timeline's two titles and its axis take three rows.
        let scenes = self.scenes(frame.width - 2, &layout.jobs);
        let timeline = Timeline::new(&scenes[0], &[], lanes.height.saturating_sub(3));
        lanes.height = lanes.height.min(timeline.height());
        timeline.draw(buffer, lanes, layout);

        let is_playground = self.attempt.is_none() && self.run.is_some_and(|run| !run.drains);
        let tip = match self.notice {
            Some(notice) => (theme.tone(notice.tone), notice.text.as_str()),
            None if self.history.end() == Moment(0) => (theme.quiet(), "Starting PostgreSQL…"),
            None if is_playground && self.selection.worker == ActorName::nth(0) => {
                (Style::new(), PLAYGROUND_TIP)
            }
            None => (theme.quiet(), "Press Esc to go back to where you were."),
        };
        let start = StartPanel { menu, tip, theme };
        layout.targets.extend(start.draw(buffer, panel));
    }

    /// Draws the player's SQL above the caption. `area` includes the header's row, because the usual
    /// header describes a run, and none is shown here.
    pub(super) fn draw_draft(
        &self,
        attempt: &Attempt,
        draft: &Draft,
        buffer: &mut Buffer,
        area: Rect,
        layout: &mut FrameLayout,
    ) {
        let [header, frame] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let title = plain(format!(" {}", attempt.challenge.title)).bold();
        (" leaselab ".bold().reversed() + title).render(header, buffer);

        let above_border = self.draw_frame(buffer, frame, layout);
        let caption = self.caption(layout);
        let rows = caption.rows(frame.width - 4, buffer.area.height) + 1;
        let [sql, below] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(rows)]).areas(above_border);

        draft::draw(draft, self.theme(), buffer, sql);
        caption.draw(buffer, below);
    }

    /// Draws the outer border, and returns all of `frame` but its last row.
    fn draw_frame(&self, buffer: &mut Buffer, frame: Rect, layout: &mut FrameLayout) -> Rect {
        layout.targets.clear();
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(self.theme().quiet())
            .render(frame, buffer);
        frame.resize(Size::new(frame.width, frame.height - 1))
    }
}
