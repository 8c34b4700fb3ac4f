//! `App`, which holds all of the screen's state, and the code that applies the engine's updates to it.
//!
//! The main loop passes terminal events to `App::input` and engine updates to `App::apply`, and then
//! calls `App::draw`. More methods of `App` are in `input`, `mouse`, `actions` and `seek`.
//!
//! `App` touches neither the terminal nor the database. It leaves requests in `link` and `external` for
//! the main loop to carry out, so tests and `recording` can drive it without either.

use super::search::Search;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::attempt::Attempt;
use super::faults::PendingFaults;
use super::files::WrittenFile;
use super::intent::{ExternalAction, PendingAction};
use super::link::{EngineLink, Run};
use super::notice::Notices;
use super::overlay::Overlay;
use super::playback::{Playback, Playhead};
use super::playground;
use super::presentation::Presentation;
use super::protocol::{Launch, Side, Update};
use super::selection::{Filter, Selection};
use super::settings::{Settings, Stops, View};
use super::tables::Tables;
use super::theme::Theme;
use super::view::{FrameLayout, Screen};
use crate::app::progress::Progress;
use crate::format::trace::{Event, EventKind, ResultRows, narrate};
use crate::model::ActorName;
use crate::render::history::{History, Moment};
use crate::render::steps::StepTable;

/// How many events of a live run stay in memory. Older ones cannot be rewound to, but the trace file has
/// them all.
const LIVE_EVENTS: usize = 50_000;

pub struct App {
    /// The events of the run on screen.
    pub history: History,
    /// During a comparison, the events of the same commands played under a second design.
    pub second: Option<History>,
    pub link: EngineLink,
    pub playback: Playback,
    pub selection: Selection,
    pub settings: Settings,
    pub notices: Notices,
    pub faults: PendingFaults,
    pub overlay: Option<Overlay>,
    /// Where things were drawn last, for the mouse and for scrolling.
    pub layout: FrameLayout,
    /// The lines entered at the `:` prompt, oldest first, for the arrow keys to recall.
    pub typed: Vec<String>,
    /// Actions that wait for the engine to catch up, in the order asked.
    pub pending: VecDeque<PendingAction>,
    pub files: Vec<WrittenFile>,
    pub quits: bool,
    /// The challenge that is open, if any.
    pub attempt: Option<Attempt>,
    pub search: Option<Search>,
    /// The number of the latest search or challenge check. Their updates carry a number, so raising this
    /// one makes late updates of an earlier check recognisable.
    pub checks: u32,
    pub presentation: Option<Presentation>,
    /// The lesson that was last saved as done, so that it is not saved again with every update.
    pub lesson_saved: Option<String>,
    pub tables: Tables,
    /// Work for the main loop to do before it draws the next frame.
    pub external: Vec<ExternalAction>,
    /// The name of a design that has no file, and the copy that the person edits.
    pub design_copy: Option<(String, PathBuf)>,
    /// Whether the next events are a fork's replay of its past.
    is_forking: bool,
}

impl App {
    pub fn new(history: History, theme: Theme) -> Self {
        Self {
            link: EngineLink::new(history.time(history.end())),
            selection: Selection::new(&history),
            history,
            second: None,
            playback: Playback::default(),
            settings: Settings::new(theme),
            notices: Notices::default(),
            faults: PendingFaults::default(),
            overlay: None,
            layout: FrameLayout::default(),
            typed: Vec::new(),
            pending: VecDeque::new(),
            files: Vec::new(),
            quits: false,
            attempt: None,
            search: None,
            checks: 0,
            presentation: None,
            lesson_saved: None,
            tables: Tables::default(),
            external: Vec::new(),
            design_copy: None,
            is_forking: false,
        }
    }

    /// The position in the run that this frame shows. A live challenge always counts as stopped, because
    /// its clock moves only when the player does.
    pub fn playhead(&self) -> Playhead {
        let mut playhead = self.playback.playhead(&self.history, &self.link);
        playhead.is_stopped |= self.attempt.is_some() && playhead.is_live;
        playhead
    }

    pub fn is_playground(&self) -> bool {
        self.attempt.is_none() && self.link.run.as_ref().is_some_and(|run| !run.drains)
    }

    /// Draws one frame. Returns where the text cursor goes, if it is shown.
    pub fn draw(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let screen = Screen {
            history: &self.history,
            second: self.second.as_ref(),
            playhead: self.playhead(),
            run: self.link.run.as_ref(),
            failure: self.link.failure.as_ref(),
            selection: &self.selection,
            settings: &self.settings,
            notice: self.notices.current(),
            faults: &self.faults,
            overlay: self.overlay.as_ref(),
            pinned: self.playback.pinned,
            attempt: self.attempt.as_ref(),
            search: self.search.as_ref(),
            presentation: self.presentation.as_ref(),
            tables: &self.tables,
        };
        let cursor = screen.draw(buffer, &mut self.layout);

        // The length of an overlay's text is known only after drawing, so its scrolling is limited here.
        if let Some(
            Overlay::Help(top)
            | Overlay::Inspector(top)
            | Overlay::Rows(_, top)
            | Overlay::SearchGuide(top),
        ) = &mut self.overlay
            && let Some(most) = self.layout.max_scroll
        {
            *top = most.min(*top);
        }
        cursor
    }

    /// Tells the engine how fast to run. The live run is frozen while the screen shows the past.
    pub fn sync_pace(&mut self) {
        // In a challenge, time passes only by the player's moves.
        let is_still = self.playback.frozen
            || self.playback.cursor.is_some()
            || self.link.run.is_none()
            || self.attempt.is_some()
            || self.search.as_ref().is_some_and(|search| search.is_shown);
        let rate = self.playback.rate(self.history.header.lease_ms);
        self.link.set_pace(if is_still { 0.0 } else { rate });
    }

    pub fn launch(&mut self, run: Run, launch: Launch) {
        self.playback.cursor = None;
        self.selection.subject = None;
        self.second = None;
        self.unpin();
        self.link.launch(run, launch);
    }

    /// Ends the live run, and shows a trace in its place.
    pub fn replay(&mut self, history: History) {
        self.link.close(history.time(history.end()));
        self.selection = Selection::new(&history);
        self.history = history;
        self.second = None;
        self.attempt = None;
        self.playback.cursor = None;
        self.playback.pinned = None;
        self.faults = PendingFaults::default();
        self.show_first_violation();
    }

    /// Opens a counterexample in the step view, at the step that broke a guarantee. Its events share
    /// one or two instants, which a timeline cannot tell apart.
    fn show_first_violation(&mut self) {
        if self.history.header.counterexample {
            if self.attempt.is_none() {
                self.settings.view = View::Steps;
            }
            if let Some(row) = StepTable::whole(&self.history).first_violation() {
                self.seek(row.end);
            }
        }
    }

    /// Forgets the incident at which the playground froze, and removes the filter to that incident's job.
    pub fn unpin(&mut self) {
        if self.playback.pinned.take().is_some() {
            self.selection.filter = None;
        }
    }

    /// Freezes the playground, and filters it to one job, if the latest event is an incident that
    /// `Settings::stops` asks to stop at.
    fn stop_if_notable(&mut self, violations_before: usize) {
        let at = self.history.end();
        let Some(event) = self
            .history
            .event(at)
            .filter(|_| self.is_playground() && self.playback.pinned.is_none())
        else {
            return;
        };

        let has_broken = self.history.violations.count(at) > violations_before;
        let is_notable = match self.settings.stops {
            Stops::Never => false,
            Stops::Always => has_broken || event.kind.is_stale_write_blocked(),
            Stops::AtFirst => {
                has_broken
                    || (event.kind.is_stale_write_blocked() && self.history.blocked.count(at) == 1)
            }
        };
        if is_notable {
            self.playback.frozen = true;
            self.playback.pinned = Some(at);
            self.selection.filter = event.kind.job().cloned().map(Filter::Job);
        }
    }

    /// Plays a scenario from its start.
    pub fn open(&mut self, mut run: Run, trace: Option<PathBuf>) {
        if !run.drains && run.real_workers {
            run.scenario = playground::for_real_workers(&run.scenario).into();
        } else if !run.drains && !run.scenario.design.has_queue() && self.attempt.is_none() {
            run.scenario = playground::for_tasks(&run.scenario).into();
        }

        self.playback.frozen = false;
        self.selection.keep_within_script(&run.scenario.script);
        self.selection.filter = None;
        self.selection.job = None;
        self.settings.zoom = 0;

        let launch = Launch {
            scenario: run.scenario.clone(),
            drains: run.drains,
            trace,
            catch_up: None,
        };
        self.launch(run, launch);
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            // A replay has replaced the live run, so that run's late updates are ignored.
            Update::Began { .. } | Update::Failed(_) if self.link.run.is_none() => {}
            Update::Began {
                side,
                trace,
                is_fork,
            } => {
                self.files.push(WrittenFile::Trace(trace));
                self.begin(side, is_fork);
            }
            Update::Progress {
                events: [main, second],
                status,
            } => {
                if self.link.run.is_some() {
                    self.extend_main(main);
                    self.extend_second(second);
                }
                self.link.set_status(status);
            }
            Update::Tables(tables) => self.tables.update(tables),
            Update::Saved(path) => self.saved(path),
            Update::Refused(why) => self.notices.warn(why),
            Update::Failed(error) => {
                // If the run failed before its first event there is nothing to show, so the screen
                // quits.
                self.quits |= self.history.end() == Moment(0)
                    && self.presentation.is_none()
                    && self.search.is_none();
                self.link.failure.get_or_insert(error);
                // The start menu would cover the caption that says what went wrong.
                self.overlay
                    .take_if(|overlay| matches!(overlay, Overlay::Start(_)));
                self.link.is_launching = false;
                self.pending.clear();
            }
        }

        // A pending request may be about to start the selected actor, so the selection is kept.
        if !self.link.is_waiting() {
            self.selection.keep_within(&self.history);
        }
        self.run_pending();
    }

    fn begin(&mut self, side: Side, is_fork: bool) {
        match side {
            Side::Main => {
                self.history = History::default();
                self.playback.cursor = None;
                self.faults = PendingFaults::default();
                self.tables = Tables::default();
                self.link.is_launching = false;
                self.is_forking = is_fork;
            }
            Side::Second => self.second = Some(History::default()),
        }
    }

    fn extend_main(&mut self, events: Vec<Event>) {
        if events.is_empty() {
            return;
        }
        self.notices.clear_if_old();

        let is_whole_run = self.history.end() == Moment(0) && !self.is_forking;

        for event in events {
            self.faults.observe(&event.kind);
            // Events that a fork replays from its past are not announced again.
            if self.is_forking {
                self.history.push(event);
                continue;
            }

            self.announce(&event);
            let violations = self.history.violations.count(self.history.end());
            self.history.push(event);
            self.stop_if_notable(violations);
        }
        self.is_forking = false;

        if is_whole_run {
            self.show_first_violation();
        }

        if self.playback.cursor.is_none() {
            self.history.trim(LIVE_EVENTS);
        }
    }

    fn extend_second(&mut self, events: Vec<Event>) {
        let Some(second) = &mut self.second else {
            return;
        };
        for event in events {
            second.push_beside(event, self.history.header.lease_ms);
        }
        second.trim(LIVE_EVENTS);
    }

    /// Draws the person's attention to an event that needs it.
    fn announce(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Caption { worker, .. } => {
                self.selection.subject = worker.clone();
                self.playback.caption_age = Duration::ZERO;
                self.notices.clear();
            }
            // The result of a `sql` line is too wide for the log, so it gets a notice, or an overlay if
            // it is large.
            EventKind::Step(step) if step.is_operators() => {
                self.selection.subject = Some(ActorName::OPERATOR);
                self.notices.inform(narrate::phrase(event));
                let is_long = |rows: &ResultRows| rows.count > 1 || rows.columns.len() > 4;
                if self.overlay.is_none()
                    && !self.typed.is_empty()
                    && step.returned.as_deref().is_some_and(is_long)
                {
                    self.overlay = step.returned.clone().map(|rows| Overlay::Rows(rows, 0));
                }
            }
            EventKind::CommandIgnored { .. } | EventKind::BarrierMissed { .. }
                if !self.faults.chaos =>
            {
                self.notices.warn(narrate::sentence(event));
            }
            _ => {}
        }
    }

    /// The saved progress. If it cannot be read, a notice says so, and nothing counts as done.
    pub fn progress(&mut self) -> Progress {
        Progress::load().unwrap_or_else(|error| {
            self.notices.warn(error.headline());
            Progress::default()
        })
    }

    pub fn saved(&mut self, path: PathBuf) {
        self.notices.inform(format!("Saved {}", path.display()));
        self.files.push(WrittenFile::Scenario(path));
    }
}
