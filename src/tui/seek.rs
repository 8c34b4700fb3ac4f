//! Moving through a run's past, and going on from captions.

use std::time::Duration;

use super::app::App;
use super::keys::Direction;
use super::playback::Cursor;
use super::protocol::Request;
use crate::builtin;
use crate::history::{Moment, Track};
use crate::model::Millis;
use crate::trace::{Event, EventKind, narrate};

impl App {
    /// Shows the run as it stood just after the event of `moment`.
    pub fn seek(&mut self, moment: Moment) {
        let moment = moment.clamp(self.history.start(), self.history.end());
        let event = self.history.event(moment);
        let at_caption = event.is_some_and(|event| matches!(event.kind, EventKind::Caption { .. }));
        self.subject = event.and_then(|event| match &event.kind {
            EventKind::Caption { worker, .. } => worker.clone(),
            kind => kind.worker().cloned(),
        });
        let time = self.history.time(moment).0 as f64;
        self.cursor = Some(Cursor {
            moment: self.history.settled(moment),
            time,
            is_playing: false,
            at_caption,
        });
        self.caption_age = Duration::ZERO;
    }

    pub fn seek_time(&mut self, t: Millis) {
        if t >= self.status.now {
            return self.go_live();
        }
        let moment = self.history.moment_at(t).max(self.history.start());
        self.cursor = Some(Cursor {
            moment,
            time: t.max(self.history.time(moment)).0 as f64,
            is_playing: false,
            at_caption: false,
        });
    }

    pub fn go_live(&mut self) {
        (self.cursor, self.subject) = (None, None);
    }

    /// Whether the event has a line in the log.
    pub fn shows(&self, event: &Event) -> bool {
        narrate::tone(&event.kind).is_some()
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| filter.admits(&event.kind))
    }

    pub fn step_event(&mut self, direction: Direction) {
        let (history, here) = (&self.history, self.moment());
        let shown = |(_, event): &(Moment, &Event)| self.shows(event);
        let found = match direction {
            Direction::Forward => history.events_after(here).find(shown),
            Direction::Back => {
                let mut earlier = history.events_until(here).rev().filter(shown);
                // Time may have run on since the last event; then that one is the first stop.
                let last = earlier.next();
                last.filter(|(_, event)| event.t < self.now())
                    .or_else(|| earlier.next())
            }
        };
        match (found.map(|(moment, _)| moment), direction) {
            (Some(moment), _) => self.seek(moment),
            (None, Direction::Back) => self.seek(self.history.start()),
            (None, Direction::Forward) => self.go_live(),
        }
    }

    /// The nearest entry that way, not counting one that the cursor stands on.
    fn neighbour<T>(&self, track: &Track<T>, direction: Direction) -> Option<Moment> {
        let (here, all) = (self.moment(), track.all());
        let admitted = |at: &Moment| {
            self.history.event(*at).is_some_and(|event| {
                self.filter
                    .as_ref()
                    .is_none_or(|filter| filter.admits(&event.kind))
            })
        };
        let (before, after) = all.split_at(track.until(here).len());
        let is_current = |at: &Moment| {
            (self.cursor.is_some() || self.at_caption()) && self.history.settled(*at) >= here
        };
        match direction {
            Direction::Forward => after.iter().map(|entry| entry.at).find(admitted),
            Direction::Back => before
                .iter()
                .rev()
                .map(|entry| entry.at)
                .find(|at| admitted(at) && !is_current(at)),
        }
    }

    pub fn step_incident(&mut self, direction: Direction) {
        let found = [
            self.neighbour(&self.history.blocked, direction),
            self.neighbour(&self.history.violations, direction),
        ]
        .into_iter()
        .flatten();
        match if direction == Direction::Forward {
            found.min()
        } else {
            found.max()
        } {
            Some(moment) => self.seek(moment),
            None => self.warn(format!(
                "There is no {} blocked or broken write.",
                if direction == Direction::Forward {
                    "later"
                } else {
                    "earlier"
                }
            )),
        }
    }

    pub fn step_caption(&mut self, direction: Direction) {
        match (self.neighbour(&self.history.captions, direction), direction) {
            (Some(moment), _) => self.seek(moment),
            (None, Direction::Back) => self.seek(self.history.start()),
            (None, Direction::Forward) if self.cursor.is_some() => self.go_live(),
            (None, Direction::Forward) if self.history.is_finished() => {
                // A clicker goes through the course, but must not click away from a file of the user's.
                if self
                    .run
                    .as_ref()
                    .is_some_and(|run| builtin::SCENARIOS.get(&run.home.name).is_some())
                {
                    self.next_lesson();
                }
            }
            (None, Direction::Forward) => self.proceed(),
        }
    }

    /// Lets time run: the world's in the present, the recording's in the past.
    pub fn proceed(&mut self) {
        self.caption_age = Duration::ZERO;
        let is_live = self.is_live();
        match &mut self.cursor {
            Some(cursor) => (cursor.is_playing, cursor.at_caption) = (true, false),
            None if is_live => {
                self.frozen = false;
                if std::mem::take(&mut self.status.at_caption) {
                    self.request(Request::Proceed);
                    self.proceeded = self.requests;
                }
            }
            None => {
                self.seek(self.history.start());
                self.proceed();
            }
        }
    }

    pub fn toggle_freeze(&mut self) {
        let is_live = self.is_live();
        match &mut self.cursor {
            Some(cursor) if cursor.is_playing && !cursor.at_caption => cursor.is_playing = false,
            None if is_live && !self.frozen && !self.status.at_caption => self.frozen = true,
            _ => self.proceed(),
        }
    }

    /// Whether the screen changes with real time alone.
    pub fn is_animated(&self) -> bool {
        match self.cursor {
            Some(cursor) => cursor.is_playing && (!cursor.at_caption || self.autoplay),
            None => {
                self.autoplay && self.status.at_caption && !self.frozen && self.failure.is_none()
            }
        }
    }

    /// Long enough to read the caption aloud.
    pub fn reading_time(&self) -> Duration {
        let caption = self
            .history
            .captions
            .latest(self.moment())
            .and_then(|entry| self.history.event(entry.at));
        Duration::from_millis(
            800 + 35 * caption.map_or(0, |event| narrate::phrase(event).len().min(200)) as u64,
        )
    }

    pub fn tick(&mut self, elapsed: Duration) {
        if !self.is_animated() {
            return;
        }
        if self.at_caption() {
            self.caption_age += elapsed.mul_f64(2_f64.powi(self.speed.clamp(-2, 4)));
            if self.caption_age >= self.reading_time() {
                self.proceed();
            }
            return;
        }
        let Some(cursor) = self.cursor else { return };
        let time = cursor.time + elapsed.as_secs_f64() * 1000.0 * self.rate();
        let moment = self
            .history
            .moment_at(Millis(time as i64))
            .max(cursor.moment);
        match self
            .neighbour(&self.history.captions, Direction::Forward)
            .filter(|caption| *caption <= moment)
        {
            Some(caption) => {
                self.seek(caption);
                self.cursor = self.cursor.map(|cursor| Cursor {
                    is_playing: true,
                    ..cursor
                });
            }
            None if time >= self.status.now.0 as f64 => self.go_live(),
            None => {
                self.cursor = Some(Cursor {
                    moment,
                    time,
                    ..cursor
                })
            }
        }
    }
}
