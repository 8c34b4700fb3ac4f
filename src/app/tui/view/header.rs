//! The top line of the screen: what is playing, under which design, and at what time.
//!
//! The clock, the speed and the run's state stand at the right and keep their room. The title and the
//! facts about the design share what is left.

use ratatui::prelude::*;

use super::widgets::{self, clip, plain, span};
use crate::app::tui::link::Run;
use crate::app::tui::playback::Playhead;
use crate::app::tui::presentation::Presentation;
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
    pub presentation: Option<&'a Presentation>,
    pub theme: &'a Theme,
}

impl Header<'_> {
    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        let clock = span(
            format!("  {}  ", self.playhead.now.stamp()),
            Style::new().bold(),
        );
        let chaos = if self.chaos { "chaos  " } else { "" };
        let chaos = span(chaos, self.theme.warning().bold());
        let status = Line::from(vec![clock, self.pace(), chaos, self.state(), plain(" ")]);

        let mut line = Line::from(" leaselab ".bold().reversed());
        line.extend(
            self.presentation.map(|presentation| {
                span(format!(" {}", presentation.position()), self.theme.quiet())
            }),
        );
        let width = usize::from(area.width).saturating_sub(status.width());
        let room = width.saturating_sub(line.width());

        // The title is cut to make room for the facts, but keeps at least a third of the line.
        let title = plain(format!(" {}", self.title())).bold();
        let facts = self.facts(title.width(), room);
        line.extend(clip(
            title,
            room.saturating_sub(facts.width()).max(room / 3),
        ));
        line.extend(facts);
        widgets::titled(clip(line, width), status, area.width).render(area, buffer);
    }

    /// The title in the trace's header, or the scenario's own until that header has arrived.
    fn title(&self) -> &str {
        match self.run {
            Some(run) if self.header.title.is_empty() => &run.scenario.title,
            _ => &self.header.title,
        }
    }

    /// The design, and the lease if it fits beside the whole title.
    fn facts(&self, title_width: usize, room: usize) -> Line<'static> {
        let mut facts = Line::default();
        if !self.header.design_name.is_empty() {
            facts.push_span(span("  design ", self.theme.quiet()));
            facts.push_span(plain(&self.header.design_name));
        }

        let lease = Line::from(vec![
            span("  lease ", self.theme.quiet()),
            span(self.header.lease_ms.to_string(), Style::new()),
        ]);
        let fits = facts.width() + lease.width() + title_width <= room;
        if self.header.lease_ms > Millis::ZERO && fits {
            facts.extend(lease);
        }
        facts
    }

    fn pace(&self) -> Span<'static> {
        let playhead = self.playhead;
        let alert = self.theme.warning().bold();

        if !playhead.in_past && !playhead.is_live {
            plain("")
        } else if playhead.is_running_line {
            span("running  ", alert)
        } else if playhead.at_caption || playhead.is_stopped {
            span("frozen  ", alert)
        } else {
            plain(format!("{}×  ", speed(playhead.rate)))
        }
    }

    fn state(&self) -> Span<'static> {
        if self.run.is_none() {
            plain("replay").bold()
        } else if self.playhead.in_past {
            span("← the past", self.theme.warning().bold())
        } else if self.has_failed {
            span("stopped", self.theme.harm())
        } else if self.is_finished {
            plain("finished").bold()
        } else if self.presentation.is_some() {
            // In a presentation, the title needs these columns more.
            plain("")
        } else {
            span("● recording", self.theme.quiet())
        }
    }
}

/// A multiple of real time, in a few characters: "6", "1.5", "0.38" or "1/16".
fn speed(rate: f64) -> String {
    let slowdown = rate.recip();
    if slowdown > 1.0 && slowdown.fract() == 0.0 {
        return format!("1/{slowdown}");
    }

    let precision = match rate {
        ..1.0 => 100.0,
        ..10.0 => 10.0,
        _ => 1.0,
    };
    ((rate * precision).round() / precision).to_string()
}
