//! Draws the open `Overlay` in a box on top of the panels: a menu, a page of text, or a question.
//!
//! `Screen::draw` calls `draw_overlay` after the panels. This file gathers the content, and `popup` draws
//! the box. The prompt and the start menu are not boxes; `footer` and `covers` draw those.

use ratatui::prelude::*;

use super::layout::FrameLayout;
use super::popup::Popup;
use super::scene::Scene;
use super::screen::Screen;
use super::{help, search_guide, tables, widgets};
use crate::app::tui::overlay::Overlay;
use crate::util::text;

impl<'a> Screen<'a> {
    /// The inspector's full page: for each run on screen, its gate card if it has one, and then its
    /// details.
    fn page(&self, scenes: &[Scene<'a>], width: u16) -> Vec<Line<'static>> {
        let mut lines = Vec::new();

        for scene in scenes {
            if scene.is_compared {
                lines.push(scene.design_tag().into());
            }
            if let Some(card) = self.gate_card(scene) {
                lines.push(card.title().into());
                lines.extend(card.lines(width));
                lines.push(Line::default());
            }
            lines.extend(self.inspector(scene).page(width));
        }
        lines
    }

    pub(super) fn draw_overlay(&self, buffer: &mut Buffer, screen: Rect, layout: &mut FrameLayout) {
        let popup = Popup {
            screen,
            theme: self.theme(),
        };

        let width = popup.text_width();
        let scroll_keys = "↑↓ scroll  Esc close";

        let max_scroll = match self.overlay {
            None | Some(Overlay::Prompt(_) | Overlay::Start(_)) => 0,
            Some(Overlay::SearchGuide(top)) => {
                let lines = search_guide::lines(self.theme(), width);
                let keys = "Enter watch a search  Esc back";
                popup.page("Search a queue", keys, lines, *top, buffer)
            }
            Some(Overlay::Menu(menu)) => {
                layout.targets.extend(popup.menu(menu, buffer));
                0
            }
            Some(Overlay::Help(top)) => {
                let lines = help::lines(
                    self.theme(),
                    self.local_keys(),
                    self.history.header.guarantees(),
                    width,
                );
                let title = "Keys, signs, guarantees and script lines";
                popup.page(title, scroll_keys, lines, *top, buffer)
            }
            Some(Overlay::Rows(rows, top)) => {
                let lines = tables::result_lines(rows, width, self.theme());
                popup.page(
                    &text::count(rows.count, "row"),
                    scroll_keys,
                    lines,
                    *top,
                    buffer,
                )
            }
            Some(Overlay::Inspector(top)) => {
                let scenes = self.scenes(screen.width - 2, &layout.jobs);
                let title = self.inspector(&scenes[0]).title();
                let keys = "↑↓ scroll  ←→ rewind  s step  Esc close";
                popup.page(&title, keys, self.page(&scenes, width), *top, buffer)
            }
            Some(Overlay::Consent(_)) => {
                let design = &self.history.header.design_name;
                let words = format!(
                    "Going on from here runs the SQL that is stored in this trace: the design `{design}` and any `sql` lines. Agree only if you trust where it came from."
                );
                let lines = widgets::wrap(&words, Style::new(), width);
                popup.page(
                    "Run this trace's SQL?",
                    "y yes  any other key no",
                    lines,
                    0,
                    buffer,
                )
            }
        };
        layout.max_scroll = Some(max_scroll);
    }
}
