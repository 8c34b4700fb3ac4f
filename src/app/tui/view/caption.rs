//! The caption panel: one message that says what is happening, or what to do next.
//!
//! Many things compete for it, such as help for the prompt, a notice, a failure, a challenge's goal and a
//! lesson's `say` line. `Caption::words` chooses among them by priority. `Screen` calls `rows` to size
//! the panel, and then `draw`.

use ratatui::prelude::*;

use super::widgets::{self, JOINED, plain, span};
use crate::app::tui::attempt::Attempt;
use crate::app::tui::link::Run;
use crate::app::tui::notice::Notice;
use crate::app::tui::playback::Playhead;
use crate::app::tui::prompt::Prompt;
use crate::app::tui::theme::Theme;
use crate::format::trace::narrate::{self, Tone};
use crate::model::ActorName;
use crate::render::history::{History, LaneStyle, Moment};
use crate::util::error::Error;
use crate::util::text;

const REPLAY_HELP: &str = "Space plays the trace from the start. ← and → step through it; [ and ] jump to blocked writes and broken guarantees.";

pub struct Caption<'a> {
    pub history: &'a History,
    pub second: Option<&'a History>,
    /// The first events that differ between two compared runs, as a moment in each.
    pub difference: Option<(Moment, Moment)>,
    pub playhead: Playhead,
    pub run: Option<&'a Run>,
    pub failure: Option<&'a Error>,
    pub notice: Option<&'a Notice>,
    pub prompt: Option<&'a Prompt>,
    /// The selected worker.
    pub worker: &'a ActorName,
    pub chaos: bool,
    pub pinned: Option<Moment>,
    pub attempt: Option<&'a Attempt>,
    /// The playlist's question for the audience.
    pub ask: Option<&'a str>,
    pub theme: &'a Theme,
}

impl Caption<'_> {
    /// The caption has two rows, or more if its text needs them and the screen is tall enough.
    pub fn rows(&self, width: u16, screen_height: u16) -> u16 {
        let most = if screen_height < 24 {
            2
        } else {
            screen_height / 6
        };
        (self.lines(width).1.len() as u16).clamp(2, most)
    }

    fn lines(&self, width: u16) -> (Tone, Vec<String>) {
        let (tone, words) = self.words();
        let words = text::clip(&words, 2000);
        (tone, text::wrap(&text::printable(&words), width.into()))
    }

    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        let titles = ("", self.next_key_hint());
        let area =
            widgets::panel(titles, JOINED, self.theme, area, buffer).inner(Margin::new(1, 0));
        let (tone, mut lines) = self.lines(area.width);

        // The last row takes all the remaining text, so that it ends in an ellipsis.
        if lines.len() > area.height.into() {
            let rest = lines.split_off(usize::from(area.height).saturating_sub(1));
            lines.push(rest.join(" "));
        }

        let style = self.theme.tone(tone);
        widgets::paragraph(
            lines.into_iter().map(|line| span(line, style)),
            area,
            buffer,
        );
    }

    /// What goes on the border above the caption.
    fn next_key_hint(&self) -> Span<'static> {
        let playhead = self.playhead;
        let header = &self.history.header;
        let can_fork = header.version > 0 && !header.free_running && !header.real_workers;

        if let Some(attempt) = self.attempt {
            let status = attempt.status(attempt.challenge.score(self.history, playhead.moment));
            return plain(format!(" {status} ")).bold().reversed();
        }
        let is_pinned = self.pinned.is_some() && !playhead.in_past;

        let words = if playhead.is_running_line {
            "running your line · Esc: stop it"
        } else if is_pinned {
            "space: go on ▸ · v: see each step · F: when to freeze"
        } else if self.question().is_some() {
            "PgDn: next ▸"
        } else if playhead.at_caption && !playhead.is_animated {
            "space: go on ▸"
        } else if playhead.in_past && playhead.is_stopped && can_fork {
            "act now to try another ending · End: back to the present"
        } else if !playhead.in_past && self.history.is_finished() && header.real_workers {
            "the end · ←: rewind · q: quit"
        } else if !playhead.in_past && self.history.is_finished() && self.run.is_some() {
            "the end · N: next lesson · space: play again · M: menu"
        } else {
            return plain("");
        };

        let style = if playhead.at_caption || is_pinned {
            Style::new().bold().reversed()
        } else {
            self.theme.quiet()
        };
        span(format!(" {words} "), style)
    }

    /// Chooses the message. The cases are in order of priority.
    fn words(&self) -> (Tone, String) {
        if let Some(prompt) = self.prompt {
            return self.prompt_help(prompt);
        }
        if let Some(notice) = self.notice {
            return (notice.tone, notice.text.clone());
        }
        if let Some(error) = self.failure
            && !self.playhead.in_past
        {
            let why = text::without_passwords(&error.headline());
            let edit = if matches!(error, Error::Input(_)) {
                "E edits the design, "
            } else {
                ""
            };
            let words = format!(
                "Stopped: {why}. What was recorded is still here: {edit}← rewinds, q quits."
            );
            return (Tone::Harm, words);
        }
        if self.history.end() == Moment(0) {
            let words = match self.run.is_some_and(|run| run.real_workers) {
                true => {
                    "Starting PostgreSQL, and watching one worker do one job to learn its statements…"
                }
                false => "Starting PostgreSQL…",
            };
            return (Tone::Quiet, words.into());
        }
        if let Some(attempt) = self.attempt {
            let score = attempt.challenge.score(self.history, self.playhead.moment);
            return match self.ask.filter(|_| attempt.is_won(score)) {
                Some(question) => (Tone::Caption, format!("✓ Won. {question}")),
                None => {
                    attempt.caption(score, self.history.is_finished() && !self.playhead.in_past)
                }
            };
        }
        if let Some(message) = self
            .pinned
            .filter(|_| !self.playhead.in_past)
            .and_then(|at| self.incident(at))
        {
            return message;
        }
        if let Some(question) = self.question() {
            return (Tone::Caption, question.into());
        }
        if !self.playhead.at_caption
            && let Some(words) = self.difference().or_else(|| self.pause_hint())
        {
            return (Tone::Caption, words);
        }

        self.latest_message().unwrap_or_else(|| match self.run {
            Some(run) => {
                let about = self
                    .ask
                    .filter(|_| !run.drains)
                    .unwrap_or(&run.scenario.about);
                match about.is_empty() {
                    true => (Tone::Plain, self.latest_sentence()),
                    false => (Tone::Plain, about.into()),
                }
            }
            None => (Tone::Quiet, REPLAY_HELP.into()),
        })
    }

    fn question(&self) -> Option<&str> {
        self.ask
            .filter(|_| self.history.is_finished() && !self.playhead.in_past)
    }

    fn latest_sentence(&self) -> String {
        let mut events = self.history.events_until(self.playhead.moment).rev();
        let latest = events.find(|(_, event)| narrate::tone(&event.kind) >= Some(Tone::Plain));

        latest.map_or_else(String::new, |(_, event)| narrate::sentence(event))
    }

    /// Describes the guarantee that broke at the moment `at`, or else the write that was blocked there.
    fn incident(&self, at: Moment) -> Option<(Tone, String)> {
        match self
            .history
            .violations
            .latest(at)
            .filter(|entry| entry.at == at)
        {
            Some(entry) => Some((Tone::Harm, format!("✗ {}", entry.value.detail))),
            None => Some((
                Tone::Blocked,
                format!("⊘ {}", narrate::sentence(self.history.event(at)?)),
            )),
        }
    }

    fn prompt_help(&self, prompt: &Prompt) -> (Tone, String) {
        if let Some(error) = &prompt.error {
            return (Tone::Warning, error.clone());
        }

        let options = prompt.candidates(self.history).join("  ");
        match prompt.usage() {
            Some(usage) => (Tone::Quiet, format!("{usage}    {options}")),
            None => (Tone::Quiet, format!("Tab completes: {options}")),
        }
    }

    /// The latest caption, fault or incident. In a live run, faults and incidents disappear after a
    /// while, and older messages do not come back.
    fn latest_message(&self) -> Option<(Tone, String)> {
        let history = self.history;
        let Playhead { moment, now, .. } = self.playhead;

        let caption = history.captions.latest(moment).map(|entry| entry.at);
        let fault = history.faults.latest(moment);
        let broken = history.violations.latest(moment).map(|entry| entry.at);
        let blocked = history.blocked.latest(moment).map(|entry| entry.at);
        let at = caption
            .max(fault.map(|entry| entry.at))
            .max(broken)
            .max(blocked)?;
        let event = history.event(at)?;

        // A caption stays for as long as its script goes on.
        let fades = !history.is_finished()
            && self
                .run
                .is_some_and(|run| Some(at) != caption || !run.drains);
        if fades && now - event.t > history.header.lease_ms * 3 {
            return None;
        }

        match fault.filter(|entry| entry.at == at) {
            Some(fault) => Some((Tone::Plain, fault.value.caption())),
            None if Some(at) == caption => Some((Tone::Caption, narrate::phrase(event))),
            None => self.incident(at),
        }
    }

    /// In the playground, a hint that guides the person from pausing the selected worker to its stale
    /// write.
    fn pause_hint(&self) -> Option<String> {
        if !self.playhead.is_live || self.run?.drains || self.chaos {
            return None;
        }

        let name = self.worker;
        let phase = self.history.lane(name)?.phase(self.playhead.moment)?;
        let words = match (phase.lane_style(self.playhead.now), &phase.lease) {
            (LaneStyle::Paused, None) if phase.runs.is_some() => {
                // A broken guarantee matters more than this hint.
                if self.history.violations.count(self.playhead.moment) > 0 {
                    return None;
                }
                format!(
                    "{name} is paused. Press S to send its next statement, s to stop inside that, or p to let it finish. ↑ ↓ select another task."
                )
            }
            (LaneStyle::Paused, None) => format!(
                "{name} is paused, but it holds no job. Press p to resume it, and pause it again while it is working."
            ),
            (LaneStyle::Paused, Some(lease)) if lease.expires_ms.is_some() => {
                format!(
                    "{name} is paused, but the database clock is not. Watch its lease on job {} run out.",
                    lease.job_id
                )
            }
            (LaneStyle::PausedOverrun, Some(lease)) => format!(
                "{name}'s lease is gone, but {name} still believes that job {} is its own. Press p to wake it.",
                lease.job_id
            ),
            (LaneStyle::Overrun, Some(lease)) => {
                format!(
                    "{name} is finishing job {} with no lease. What will happen when it writes?",
                    lease.job_id
                )
            }
            _ => return None,
        };
        Some(words)
    }

    fn difference(&self) -> Option<String> {
        let (ours, theirs) = self.difference?;
        if ours > self.playhead.moment {
            return None;
        }

        let describe = |history: &History, at| {
            let sentence = narrate::sentence(history.event(at)?);
            Some(format!("{}: {sentence}", history.header.design_name))
        };
        let ours = describe(self.history, ours)?;
        let theirs = describe(self.second?, theirs)?;
        Some(format!("▼ The runs part here. Under {ours} Under {theirs}"))
    }
}
