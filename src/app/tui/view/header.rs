//! The top line: what is playing, under which design, and at what time.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{self, Canvas, Piece, first_columns, piece, skip};
use crate::app::tui::link::Run;
use crate::app::tui::playback::Playhead;
use crate::app::tui::talk::Talk;
use crate::app::tui::theme::Theme;
use crate::format::trace;
use crate::model::Millis;

pub struct Header<'a> {
    pub header: &'a trace::Header,
    pub playhead: Playhead,
    pub run: Option<&'a Run>,
    pub has_failed: bool,
    pub is_finished: bool,
    pub chaos: bool,
    pub talk: Option<&'a Talk>,
    pub theme: &'a Theme,
}

impl Header<'_> {
    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let clock = piece(
            format!("  {}  ", self.playhead.now.stamp()),
            Style::new().bold(),
        );
        let chaos = if self.chaos { "chaos  " } else { "" };
        let chaos = piece(chaos, self.theme.warning().bold());
        let gap = piece(" ", Style::new());
        let area = canvas.right(area, &[clock, self.pace(), chaos, self.state(), gap]);
        let area = canvas.put(area, " leaselab ", Style::new().bold().reversed());

        let position = self.talk.map(|talk| format!(" {}", talk.position()));
        let area = canvas.put(area, &position.unwrap_or_default(), self.theme.quiet());

        let title = [piece(format!(" {}", self.title()), Style::new().bold())];
        let facts = self.facts(canvas::width(&title), area.width);

        // The title gives way to the facts, down to a third of the line.
        let room = area
            .width
            .saturating_sub(canvas::width(&facts))
            .max(area.width / 3);
        let unused = canvas.line(first_columns(area, room), &title);
        canvas.line(skip(area, room - unused.width), &facts);
    }

    /// Until a live run's first event comes, its scenario has the title.
    fn title(&self) -> &str {
        match self.run {
            Some(run) if self.header.title.is_empty() => &run.scenario.title,
            _ => &self.header.title,
        }
    }

    /// The design, and the lease if it fits beside the whole title.
    fn facts(&self, title_width: u16, room: u16) -> Vec<Piece> {
        let mut facts = Vec::new();
        if !self.header.design_name.is_empty() {
            facts.push(piece("  design ", self.theme.quiet()));
            facts.push(piece(&self.header.design_name, Style::new()));
        }

        let lease = [
            piece("  lease ", self.theme.quiet()),
            piece(self.header.lease_ms.to_string(), Style::new()),
        ];
        let fits = canvas::width(&facts) + canvas::width(&lease) + title_width <= room;
        if self.header.lease_ms > Millis::ZERO && fits {
            facts.extend(lease);
        }
        facts
    }

    fn pace(&self) -> Piece {
        let playhead = self.playhead;
        let alert = self.theme.warning().bold();

        if !playhead.in_past && !playhead.is_live {
            piece("", Style::new())
        } else if playhead.is_running_line {
            piece("running  ", alert)
        } else if playhead.at_caption || playhead.is_stopped {
            piece("frozen  ", alert)
        } else if playhead.speed < 0 {
            piece(format!("1/{}×  ", 1 << -playhead.speed), Style::new())
        } else {
            piece(format!("{}×  ", 1_u64 << playhead.speed), Style::new())
        }
    }

    fn state(&self) -> Piece {
        if self.run.is_none() {
            piece("replay", Style::new().bold())
        } else if self.playhead.in_past {
            piece("← the past", self.theme.warning().bold())
        } else if self.has_failed {
            piece("stopped", self.theme.harm())
        } else if self.is_finished {
            piece("finished", Style::new().bold())
        } else if self.talk.is_some() {
            // The room has more use for the title.
            piece("", Style::new())
        } else {
            piece("● recording", self.theme.quiet())
        }
    }
}
