//! Which moment of a run the screen shows, and how fast time passes there.
//!
//! The screen shows either the present, which the engine advances, or the past, at a `Cursor` that `seek`
//! moves. `Playback::playhead` turns both cases into one `Playhead`, from which the panels draw. The live
//! run is frozen while the past is on screen (`App::sync_pace`).

use std::time::Duration;

use super::keys::Direction;
use super::link::EngineLink;
use crate::model::Millis;
use crate::render::history::{History, Moment};

/// A position in the run's past.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cursor {
    pub moment: Moment,
    /// The clock, in milliseconds. It also advances between events while the past is playing.
    pub time: f64,
    pub is_playing: bool,
    pub at_caption: bool,
}

#[derive(Default)]
pub struct Playback {
    /// Absent while the screen shows the present.
    pub cursor: Option<Cursor>,
    pub frozen: bool,
    /// The event at which the playground froze by itself.
    pub pinned: Option<Moment>,
    /// The speed is two to this power.
    pub speed: i32,
    pub autoplay: bool,
    /// How long the present caption has been up.
    pub caption_age: Duration,
}

/// Where the screen stands in this frame, be it in the past or in the present.
#[derive(Debug, Clone, Copy)]
pub struct Playhead {
    pub moment: Moment,
    pub now: Millis,
    /// How far the run itself has got.
    pub present: Millis,
    pub in_past: bool,
    pub at_caption: bool,
    /// Whether time is frozen.
    pub is_stopped: bool,
    /// Whether the picture changes with no message arriving, so that the main loop must keep drawing
    /// frames.
    pub is_animated: bool,
    /// Whether this is the present of a run that is under way, so that acting on it needs no fork.
    pub is_live: bool,
    /// A typed line is still running.
    pub is_running_line: bool,
    /// How many times faster than real time the database's clock runs.
    pub rate: f64,
}

impl Playback {
    pub fn playhead(&self, history: &History, link: &EngineLink) -> Playhead {
        let status = link.status;
        let has_failed = link.failure.is_some();
        let is_under_way = !history.is_finished() || link.is_waiting();

        let present = Playhead {
            moment: history.end(),
            now: status.now,
            present: status.now,
            in_past: false,
            at_caption: status.at_caption,
            is_stopped: self.frozen,
            is_animated: self.autoplay && status.at_caption && !self.frozen && !has_failed,
            is_live: link.has_working_run() && is_under_way,
            is_running_line: status.is_running_line,
            rate: self.rate(history.header.lease_ms),
        };
        let Some(cursor) = self.cursor else {
            return present;
        };

        Playhead {
            moment: cursor.moment,
            now: Millis(cursor.time as i64),
            in_past: true,
            at_caption: cursor.at_caption,
            is_stopped: !cursor.is_playing,
            is_animated: cursor.is_playing && (!cursor.at_caption || self.autoplay),
            is_live: false,
            ..present
        }
    }

    /// Database milliseconds for each real one. At normal speed, a long lease is sped up to pass in five
    /// seconds.
    pub fn rate(&self, lease: Millis) -> f64 {
        let base = (lease.as_secs_f64() / 5.0).max(1.0);
        base * 2_f64.powi(self.speed)
    }

    pub fn change_speed(&mut self, direction: Direction) {
        self.speed = (self.speed + direction.sign() as i32).clamp(-4, 4);
    }

    /// Counts real time spent at `caption`. Returns whether it has been up long enough to read aloud.
    pub fn wait_at_caption(&mut self, caption: &str, elapsed: Duration) -> bool {
        let factor = 2_f64.powi(self.speed.clamp(-2, 4));
        self.caption_age += elapsed.mul_f64(factor);

        let reading_time = Duration::from_millis(800 + 35 * caption.len().min(200) as u64);
        self.caption_age >= reading_time
    }
}
