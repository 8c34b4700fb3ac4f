//! Draws the start menu's panel: two sentences that introduce leases, the entries, and a tip.
//!
//! `Screen::draw_start` (in `covers`) puts it under the lanes of whatever is running. The entries come
//! from `tui/start.rs`, and the layout here assumes that there are five.

use ratatui::prelude::*;

use super::layout::ClickTarget;
use super::widgets::{self, JOINED, clip, plain, span};
use crate::app::tui::start::StartMenu;
use crate::app::tui::theme::Theme;
use crate::util::text;

const MAX_WIDTH: u16 = 74;
const NAME_WIDTH: usize = 17;
const QUESTION: &str = "What if the worker stalls for longer, and another one takes the job?";
const INTRODUCTION: &str = "A worker holds a job for a limited time: its lease.";
/// Two lines of introduction, five entries, two lines of tip, and a blank line between the parts.
const CONTENT_ROWS: u16 = 11;

pub struct StartPanel<'a> {
    pub menu: &'a StartMenu,
    /// A last word under the menu, such as what to try in the playground.
    pub tip: (Style, &'a str),
    pub theme: &'a Theme,
}

impl StartPanel<'_> {
    /// How many of the `room` rows it takes, with its top border. The lanes get the rest.
    pub fn height(room: u16) -> u16 {
        (room * 2 / 5).max(CONTENT_ROWS + 1)
    }

    pub fn draw(&self, buffer: &mut Buffer, area: Rect) -> Vec<(Rect, ClickTarget)> {
        let title = " Job queues and their races, on a real PostgreSQL ".bold();
        let inside = widgets::panel((title, ""), JOINED, self.theme, area, buffer);
        let content = inside
            .inner(Margin::new(1, 0))
            .centered(MAX_WIDTH.into(), CONTENT_ROWS.into());

        let (style, tip) = self.tip;
        let mut introduction = vec![plain(INTRODUCTION).into()];
        introduction.extend(widgets::wrap(QUESTION, Style::new().bold(), content.width));
        let [top, entries, _, bottom] = Layout::vertical([3, 5, 1, 2]).areas(content);
        widgets::paragraph(introduction, top, buffer);
        widgets::paragraph(widgets::wrap(tip, style, content.width), bottom, buffer);

        let mut targets = Vec::new();
        for (index, (entry, row)) in self.menu.entries.iter().zip(entries.rows()).enumerate() {
            let name = text::pad(entry.name, NAME_WIDTH - 2);
            let (name, about) = match index == self.menu.selected {
                true => (plain(format!("▸ {name}")).bold().reversed(), Style::new()),
                false => (plain(format!("  {name}")).bold(), self.theme.quiet()),
            };
            let words = name + span(format!("  {}", entry.about), about);
            let tally = span(&entry.tally, about);

            // On a narrow screen the tally is kept, and the description is cut.
            let room = usize::from(row.width).saturating_sub(tally.width() + 1);
            widgets::titled(clip(words, room), tally, row.width).render(row, buffer);
            targets.push((row, ClickTarget::Item(index)));
        }
        targets
    }
}
