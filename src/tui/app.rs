//! Everything that the screen shows, with no terminal and no database in it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::intent::PendingAction;
use super::link::Run;
use super::overlay::Overlay;
use super::playback::Cursor;
use super::protocol::{Launch, Request, Side, Status, Update};
use super::selection::{Filter, Panel};
use super::theme::Theme;
use super::view::Layout;
use crate::design::Design;
use crate::error::Error;
use crate::history::{History, Lane, Moment};
use crate::model::{ActorName, JobId, Millis, Op};
use crate::scenario::{Command, Line, Scenario};
use crate::trace::narrate::{self, Tone};
use crate::trace::{Condition, Event, EventKind};

/// How much of a live run stays in memory to rewind through. The trace file has all of it.
const LIVE_EVENTS: usize = 50_000;

const NOTICE_TIME: Duration = Duration::from_secs(5);

pub struct App {
    pub history: History,
    /// The same commands under a second design.
    pub second: Option<History>,
    /// Absent in a replay, until it is forked.
    pub run: Option<Run>,
    pub status: Status,
    /// Absent while the screen shows the present.
    pub cursor: Option<Cursor>,
    pub frozen: bool,
    /// As a power of two.
    pub speed: i32,
    pub zoom: i32,
    pub focus: Panel,
    pub worker: ActorName,
    pub job: Option<JobId>,
    /// Whom the moment is about, until the person selects someone.
    pub subject: Option<ActorName>,
    pub filter: Option<Filter>,
    pub troubled_first: bool,
    /// Absent until the person decides; then the height does.
    pub charts: Option<bool>,
    pub chaos: bool,
    pub autoplay: bool,
    pub mouse: bool,
    pub theme: Theme,
    pub overlay: Option<Overlay>,
    pub typed: Vec<String>,
    /// Shown until the next key or caption, or for a few seconds while the world moves.
    pub notice: Option<(Tone, String, Instant)>,
    /// The lines of the faults that wait for their point.
    pub armed: Vec<String>,
    pub failure: Option<Error>,
    /// How long the present caption has been up.
    pub caption_age: Duration,
    /// Where things were drawn last, for the mouse and for scrolling.
    pub layout: Layout,
    pub files: Vec<(&'static str, PathBuf)>,
    pub outbox: Vec<Request>,
    pub pending: VecDeque<PendingAction>,
    pub requests: u64,
    /// The number of the last request to go on from a caption.
    pub proceeded: u64,
    pace: f64,
    /// The next events are the past of a fork.
    is_forking: bool,
    pub quits: bool,
}

impl App {
    pub fn new(history: History, theme: Theme) -> Self {
        let worker = history
            .lanes_at(history.end())
            .first()
            .map_or_else(|| ActorName::nth(0), |lane| lane.name.clone());
        Self {
            status: Status {
                now: history.time(history.end()),
                ..Status::default()
            },
            history,
            second: None,
            run: None,
            cursor: None,
            frozen: false,
            speed: 0,
            zoom: 0,
            focus: Panel::Workers,
            worker,
            job: None,
            subject: None,
            filter: None,
            troubled_first: false,
            charts: None,
            chaos: false,
            autoplay: false,
            mouse: true,
            theme,
            overlay: None,
            typed: Vec::new(),
            notice: None,
            armed: Vec::new(),
            failure: None,
            caption_age: Duration::ZERO,
            layout: Layout::default(),
            files: Vec::new(),
            outbox: Vec::new(),
            pending: VecDeque::new(),
            requests: 0,
            proceeded: 0,
            pace: 0.0,
            is_forking: false,
            quits: false,
        }
    }

    pub fn moment(&self) -> Moment {
        self.cursor
            .map_or(self.history.end(), |cursor| cursor.moment)
    }

    pub fn now(&self) -> Millis {
        self.cursor
            .map_or(self.status.now, |cursor| Millis(cursor.time as i64))
    }

    pub fn at_caption(&self) -> bool {
        self.cursor
            .map_or(self.status.at_caption, |cursor| cursor.at_caption)
    }

    /// Whether a key acts on a run that is under way, with no fork.
    pub fn is_live(&self) -> bool {
        self.run.is_some()
            && self.cursor.is_none()
            && self.failure.is_none()
            && (!self.history.is_finished() || self.is_waiting())
    }

    /// The engine has requests that it has not dealt with yet.
    pub fn is_waiting(&self) -> bool {
        self.status.handled < self.requests && self.failure.is_none()
    }

    pub fn request(&mut self, request: Request) {
        self.requests += 1;
        self.outbox.push(request);
    }

    /// Database milliseconds for each real one. A lease of hours passes as fast as one of seconds.
    pub fn rate(&self) -> f64 {
        (self.history.header.lease_ms.as_secs_f64() / 5.0).max(1.0) * 2_f64.powi(self.speed)
    }

    /// The world waits while the screen looks at the past.
    pub fn sync_pace(&mut self) {
        let pace = if self.frozen || self.cursor.is_some() || self.run.is_none() {
            0.0
        } else {
            self.rate()
        };
        if std::mem::replace(&mut self.pace, pace) != pace {
            self.request(Request::Pace(pace));
        }
    }

    pub fn launch(&mut self, run: Run, launch: Launch) {
        (self.cursor, self.failure, self.subject, self.second) = (None, None, None, None);
        let compared = run.compared.clone();
        self.run = Some(run);
        self.request(Request::Launch(launch));
        if compared.is_some() {
            self.request(Request::Compare(compared));
        }
    }

    /// Plays a scenario from its start.
    pub fn open(&mut self, run: Run, trace: Option<PathBuf>) {
        (self.frozen, self.filter, self.job, self.zoom) = (false, None, None, 0);
        let launch = Launch {
            scenario: run.scenario.clone(),
            drains: run.drains,
            trace,
            catch_up: None,
        };
        self.launch(run, launch);
    }

    pub fn take(&mut self, update: Update) {
        match update {
            Update::Began {
                side,
                trace,
                is_fork,
            } => {
                self.files.push(("Trace", trace));
                match side {
                    Side::Main => {
                        (self.history, self.cursor, self.chaos, self.armed) = Default::default();
                        self.is_forking = is_fork;
                    }
                    Side::Second => self.second = Some(History::default()),
                }
            }
            Update::Events(Side::Main, events) => {
                self.notice
                    .take_if(|(.., since)| since.elapsed() > NOTICE_TIME);
                for event in events {
                    self.react_to(&event);
                    self.history.push(event);
                }
                self.is_forking = false;
                if self.cursor.is_none() {
                    self.history.trim(LIVE_EVENTS);
                }
                if self.history.lane(&self.worker).is_none()
                    && let Some(first) = self
                        .history
                        .lanes
                        .iter()
                        .find(|lane| !lane.name.is_reserved())
                {
                    self.worker = first.name.clone();
                }
            }
            Update::Events(Side::Second, events) => {
                if let Some(second) = &mut self.second {
                    events.into_iter().for_each(|event| second.push(event));
                    second.trim(LIVE_EVENTS);
                }
            }
            // Sent before the engine heard of it, a status would bring back a caption that was just left.
            Update::Status(status) => {
                self.status = Status {
                    at_caption: status.at_caption && status.handled >= self.proceeded,
                    ..status
                }
            }
            Update::Saved(path) => self.saved(path),
            Update::Refused(why) => self.warn(why),
            Update::Failed(error) => {
                // With nothing recorded there is nothing to look at.
                self.quits |= self.history.end() == Moment(0);
                self.failure.get_or_insert(error);
                self.pending.clear();
            }
        }
        self.run_pending();
    }

    fn react_to(&mut self, event: &Event) {
        // What a fork replays of its past is no news.
        let is_new = !self.is_forking;
        match &event.kind {
            EventKind::Caption { worker, .. } if is_new => {
                (self.subject, self.caption_age, self.notice) =
                    (worker.clone(), Duration::ZERO, None)
            }
            EventKind::Command { text } => match text.parse().map(|line: Line| line.command) {
                Ok(Command::Chaos(on)) => self.chaos = on,
                Ok(Command::Recover) => (self.chaos, self.armed) = Default::default(),
                Ok(armed @ Command::Arm(..)) => self.armed.push(armed.to_string()),
                _ => {}
            },
            EventKind::FaultFired { text, .. } => {
                let fired = format!("{text} at ");
                self.armed
                    .extract_if(.., |armed| armed.starts_with(&fired))
                    .next();
            }
            EventKind::DrainStarted => (self.chaos, self.armed) = Default::default(),
            // The log is too narrow for the answer to a typed line.
            EventKind::Step(step) if step.op == Op::Sql && is_new => {
                self.subject = Some(ActorName::OPERATOR);
                self.tell(narrate::phrase(event));
            }
            EventKind::CommandIgnored { .. } | EventKind::BarrierMissed { .. }
                if is_new && !self.chaos =>
            {
                self.warn(narrate::sentence(event))
            }
            _ => {}
        }
    }

    pub fn saved(&mut self, path: PathBuf) {
        self.tell(format!("Saved {}", path.display()));
        self.files.push(("Scenario", path));
    }

    pub fn warn(&mut self, message: impl Into<String>) {
        self.notice = Some((Tone::Warning, message.into(), Instant::now()));
    }

    pub fn tell(&mut self, message: String) {
        self.notice = Some((Tone::Plain, message, Instant::now()));
    }

    /// The worker lanes of `history` in the order drawn.
    pub fn lanes<'h>(&self, history: &'h History, moment: Moment) -> Vec<&'h Lane> {
        let mut lanes = history.lanes_at(moment);
        match &self.filter {
            Some(Filter::Worker(name)) => lanes.retain(|lane| lane.name.worker() == *name),
            Some(Filter::Job(job)) => {
                let involved = history.workers_of(job, moment);
                lanes.retain(|lane| involved.contains(&&lane.name));
            }
            None => {}
        }
        if self.troubled_first {
            let now = self.now();
            lanes.sort_by_cached_key(|lane| {
                let phase = lane.phase(moment).cloned().unwrap_or_default();
                let is_late = phase.expires().is_some_and(|expires| expires <= now);
                match phase.condition {
                    Condition::Left => 4,
                    _ if is_late => 0,
                    Condition::Healthy => 3,
                    Condition::Dead => 2,
                    _ => 1,
                }
            });
        }
        lanes
    }
}
