//! Moves the screen through time: rewinding, stepping, freezing, and going from caption to caption.
//!
//! `input` and `mouse` call these methods, and the main loop calls `tick` to animate playback. Looking at
//! the past only moves `Playback::cursor` over events that are already recorded, and runs no SQL.
//! Changing the past takes a fork, which is in `actions`.

use std::time::Duration;

use super::app::App;
use super::keys::Direction;
use super::library;
use super::playback::Cursor;
use super::protocol::Request;
use crate::format::builtin;
use crate::format::trace::{EventKind, narrate};
use crate::model::Millis;
use crate::render::history::{Moment, Track};
use crate::util::error::Result;

impl App {
    /// Shows the run as it stood just after the event of `moment`.
    pub fn seek(&mut self, moment: Moment) {
        // A challenge cannot be rewound into the script that sets up its actors.
        let first_turn = self
            .turns()
            .map(|turns| turns.first().copied().unwrap_or(self.history.end()));
        let moment = moment.clamp(
            first_turn.unwrap_or(self.history.start()),
            self.history.end(),
        );
        let event = self.history.event(moment);
        let at_caption = event.is_some_and(|event| matches!(event.kind, EventKind::Caption { .. }));

        self.selection.subject = event.and_then(|event| match &event.kind {
            EventKind::Caption { worker, .. } => worker.clone(),
            kind => kind.worker().cloned(),
        });

        let time = self.history.time(moment).0 as f64;
        self.playback.cursor = Some(Cursor {
            moment: self.history.settled(moment),
            time,
            is_playing: false,
            at_caption,
        });
        self.playback.caption_age = Duration::ZERO;
    }

    /// Shows the run at the clock time `t`, or the present if the run has not passed `t`.
    pub fn seek_time(&mut self, t: Millis) {
        if t >= self.link.status.now {
            return self.go_live();
        }
        let moment = self.history.moment_at(t).max(self.history.start());
        self.playback.cursor = Some(Cursor {
            moment,
            time: t.max(self.history.time(moment)).0 as f64,
            is_playing: false,
            at_caption: false,
        });
    }

    /// Leaves the past, and shows the present or the end of the run.
    pub fn go_live(&mut self) {
        self.playback.cursor = None;
        self.selection.subject = None;
    }

    pub fn step_event(&mut self, direction: Direction) {
        let here = self.playhead().moment;
        let found = match (direction, self.turns()) {
            (Direction::Forward, Some(turns)) => turns.into_iter().find(|turn| *turn > here),
            (Direction::Back, Some(turns)) => turns.into_iter().rfind(|turn| *turn < here),
            (Direction::Forward, None) => self.next_logged(),
            (Direction::Back, None) => self.previous_logged(),
        };

        match (found, direction) {
            (Some(moment), _) => self.seek(moment),
            (None, Direction::Back) => self.seek(self.history.start()),
            (None, Direction::Forward) => self.go_live(),
        }
    }

    /// In a breaking challenge, rewinding goes move by move. Returns the moments to stop at.
    fn turns(&self) -> Option<Vec<Moment>> {
        let attempt = self
            .attempt
            .as_ref()
            .filter(|attempt| attempt.player_schedules())?;
        Some(attempt.challenge.turns(&self.history))
    }

    fn next_logged(&self) -> Option<Moment> {
        let mut later = self.history.events_after(self.playhead().moment);
        let (moment, _) = later.find(|(_, event)| self.selection.shows(event))?;
        Some(moment)
    }

    fn previous_logged(&self) -> Option<Moment> {
        let playhead = self.playhead();
        let mut earlier = self
            .history
            .events_until(playhead.moment)
            .rev()
            .filter(|(_, event)| self.selection.shows(event));

        // Time may have run on since the last event; then that one is the first stop.
        let (last, event) = earlier.next()?;
        if event.t < playhead.now {
            return Some(last);
        }
        earlier.next().map(|(moment, _)| moment)
    }

    /// The nearest entry of `track` in that direction that passes the filter, other than the one on
    /// screen.
    fn neighbour<T>(&self, track: &Track<T>, direction: Direction) -> Option<Moment> {
        let playhead = self.playhead();
        let is_admitted = |at: &Moment| {
            self.history
                .event(*at)
                .is_some_and(|event| self.selection.admits(event))
        };
        let is_current = |at: &Moment| {
            (playhead.in_past || playhead.at_caption)
                && self.history.settled(*at) >= playhead.moment
        };

        let (before, after) = track.all().split_at(track.until(playhead.moment).len());
        match direction {
            Direction::Forward => after.iter().map(|entry| entry.at).find(is_admitted),
            Direction::Back => before
                .iter()
                .map(|entry| entry.at)
                .rfind(|at| is_admitted(at) && !is_current(at)),
        }
    }

    pub fn step_incident(&mut self, direction: Direction) {
        let blocked = self.neighbour(&self.history.blocked, direction);
        let broken = self.neighbour(&self.history.violations, direction);
        let incidents = blocked.into_iter().chain(broken);

        let (nearest, side) = match direction {
            Direction::Forward => (incidents.min(), "later"),
            Direction::Back => (incidents.max(), "earlier"),
        };
        match nearest {
            Some(moment) => self.seek(moment),
            None => self
                .notices
                .warn(format!("There is no {side} blocked or broken write.")),
        }
    }

    /// Handles a presenter's clicker: goes from caption to caption, and from the last caption to the
    /// next lesson or playlist item.
    pub fn step_caption(&mut self, direction: Direction) -> Result<()> {
        let run = self.link.run.as_ref();
        let has_no_end = run.is_some_and(|run| !run.drains) && self.playback.pinned.is_none();
        // Only a built-in lesson leads on to another, so that a click never closes the user's own
        // scenario.
        let is_lesson = run.is_some_and(|run| builtin::SCENARIOS.get(&run.home.name).is_some());
        let is_presentation = self.presentation.is_some();

        match (self.neighbour(&self.history.captions, direction), direction) {
            // A new run is about to replace the one on screen, so the key is ignored.
            _ if self.link.is_launching => {}
            (Some(moment), _) => self.seek(moment),
            (None, Direction::Back) if is_presentation => library::step_playlist(self, direction)?,
            (None, Direction::Back) => self.seek(self.history.start()),
            (None, Direction::Forward) if self.playback.cursor.is_some() => {
                // If the run waits at the caption on screen, returning to it would show nothing new.
                let is_same_caption = self.playhead().at_caption && self.link.status.at_caption;
                self.go_live();
                if is_same_caption {
                    self.proceed();
                }
            }
            (None, Direction::Forward) if is_presentation && has_no_end => {
                library::open_next(self)?
            }
            (None, Direction::Forward) if !self.history.is_finished() => self.proceed(),
            (None, Direction::Forward) if is_presentation || is_lesson => library::open_next(self)?,
            (None, Direction::Forward) => {}
        }
        Ok(())
    }

    /// Lets time run: the live run if the screen shows the present, or else the playback.
    pub fn proceed(&mut self) {
        self.playback.caption_age = Duration::ZERO;

        if self.playhead().is_live {
            match &self.attempt {
                Some(attempt) if attempt.player_schedules() && attempt.challenge.needs_drain() => {
                    self.link.request(Request::Drain)
                }
                Some(_) => self
                    .notices
                    .inform("In a challenge, nothing moves unless you move it."),
                None => self.unpin(),
            }
            self.playback.frozen = false;
            self.link.leave_caption();
            return;
        }

        // A run that is over plays again.
        if self.playback.cursor.is_none() {
            self.seek(self.history.start());
        }
        if let Some(cursor) = &mut self.playback.cursor {
            cursor.is_playing = true;
            cursor.at_caption = false;
        }
    }

    pub fn toggle_freeze(&mut self) {
        let playhead = self.playhead();
        let is_moving = !playhead.is_stopped && !playhead.at_caption;

        match &mut self.playback.cursor {
            Some(cursor) if is_moving => cursor.is_playing = false,
            None if is_moving && playhead.is_live => self.playback.frozen = true,
            _ => self.proceed(),
        }
    }

    /// Advances the screen's animation by `elapsed` of real time.
    pub fn tick(&mut self, elapsed: Duration) {
        let playhead = self.playhead();
        if !playhead.is_animated {
            return;
        }

        if playhead.at_caption {
            let entry = self.history.captions.latest(playhead.moment);
            let event = entry.and_then(|entry| self.history.event(entry.at));
            let caption = event.map(narrate::phrase).unwrap_or_default();
            if self.playback.wait_at_caption(&caption, elapsed) {
                self.proceed();
            }
        } else if let Some(cursor) = self.playback.cursor {
            self.play_past(cursor, elapsed);
        }
    }

    /// Moves the cursor on, but not beyond the next caption.
    fn play_past(&mut self, cursor: Cursor, elapsed: Duration) {
        let rate = self.playback.rate(self.history.header.lease_ms);
        let time = cursor.time + elapsed.as_secs_f64() * 1000.0 * rate;
        let moment = self
            .history
            .moment_at(Millis(time as i64))
            .max(cursor.moment);

        match self.neighbour(&self.history.captions, Direction::Forward) {
            Some(caption) if caption <= moment => {
                self.seek(caption);
                if let Some(cursor) = &mut self.playback.cursor {
                    cursor.is_playing = true;
                }
            }
            _ if time >= self.link.status.now.0 as f64 => self.go_live(),
            _ => {
                self.playback.cursor = Some(Cursor {
                    moment,
                    time,
                    ..cursor
                })
            }
        }
    }
}
