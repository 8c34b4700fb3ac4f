//! Dispatches each terminal event to the code that handles it.
//!
//! `App::input` is the entry point. A key goes to the open overlay if there is one, and otherwise to the
//! search if there is one. Any other key is looked up in `keys`, and `App::try_to_act` performs its
//! `Action`. An action that fails shows a notice; it never ends the program.

use super::search_keys;
use std::sync::Arc;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::app::App;
use super::files::{WrittenFile, save_page};
use super::intent::{Intent, PendingAction};
use super::keys::{self, Action, Direction, KeyAction};
use super::menu::{Menu, Pick};
use super::overlay::Overlay;
use super::presentation::Presentation;
use super::prompt::Prompt;
use super::protocol::Request;
use super::selection::{Filter, Panel};
use super::start::StartMenu;
use super::{challenges, editor, library, pickers};
use crate::engine::proxied;
use crate::format::design::Design;
use crate::format::scenario::{ActorFault, Command, Fault, Line};
use crate::format::trace;
use crate::util::error::{Error, Result};

/// How many lines PageUp and PageDown scroll in an overlay.
const PAGE: isize = 10;

impl App {
    pub fn input(&mut self, event: &Event) {
        match *event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Mouse(mouse) => self.mouse_event(mouse),
            _ => {}
        }
    }

    pub(super) fn key(&mut self, key: KeyEvent) {
        self.notices.clear();

        let is_chord = key
            .modifiers
            .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
        let action = if is_chord {
            None
        } else {
            keys::action(key.code)
        };

        // The overlay is taken out here, so it closes unless its match arm puts it back.
        match (self.overlay.take(), action) {
            (Some(Overlay::Prompt(prompt)), _) => self.prompt_key(prompt, key),
            (Some(Overlay::Menu(menu)), _) if menu.filter.is_some() && !is_chord => {
                self.menu_key(menu, key.code)
            }
            (_, Some(Action::Quit)) => self.quits = true,
            (Some(Overlay::Start(menu)), _) => self.start_menu_key(menu, action),
            (Some(Overlay::SearchGuide(_)), Some(Action::Inspect)) => {
                let opened = Design::open("template")
                    .map(|design| search_keys::start_with_defaults(self, design));
                self.notices.report(opened);
            }
            (Some(Overlay::SearchGuide(_)), Some(Action::Close | Action::StartMenu)) => {
                self.act(Action::StartMenu)
            }
            (Some(Overlay::SearchGuide(top)), _) => {
                self.overlay = scrolled(top, key.code).map(Overlay::SearchGuide)
            }
            (Some(Overlay::Menu(menu)), _) if is_chord => self.overlay = Some(Overlay::Menu(menu)),
            (Some(Overlay::Menu(menu)), _) => self.menu_key(menu, key.code),
            (Some(Overlay::Consent(intent)), _) => {
                if matches!(key.code, KeyCode::Char('y' | 'Y')) {
                    self.consent(intent);
                }
            }
            (Some(Overlay::Help(top)), _) => {
                self.overlay = scrolled(top, key.code).map(Overlay::Help)
            }
            (Some(Overlay::Rows(rows, top)), _) => {
                self.overlay = scrolled(top, key.code).map(|top| Overlay::Rows(rows, top))
            }
            (Some(Overlay::Inspector(top)), Some(action)) if keeps_inspector_open(action) => {
                self.overlay = Some(Overlay::Inspector(top));
                self.act(action);
            }
            (Some(Overlay::Inspector(top)), _) => {
                self.overlay = scrolled(top, key.code).map(Overlay::Inspector)
            }
            (None, _) if !is_chord && self.search_key(key.code) => {}
            (None, Some(action)) => self.act(action),
            (None, None) => {}
        }
    }

    /// Returns whether the search has taken the key.
    fn search_key(&mut self, code: KeyCode) -> bool {
        search_keys::press(self, code).unwrap_or_else(|error| {
            self.notices.warn(error.headline());
            true
        })
    }

    pub(super) fn start_menu_key(&mut self, mut menu: Box<StartMenu>, action: Option<Action>) {
        match action {
            Some(Action::Select(direction)) => {
                menu.move_by(direction.sign());
                self.overlay = Some(Overlay::Start(menu));
            }
            Some(Action::Inspect) => {
                let opened = library::go_to(self, menu.destination());
                self.notices.report(opened);
            }
            Some(Action::Close | Action::StartMenu) => {}
            Some(action) => self.act(action),
            None => self.overlay = Some(Overlay::Start(menu)),
        }
    }

    fn act(&mut self, action: Action) {
        let done = self.try_to_act(action);
        self.notices.report(done);
    }

    fn try_to_act(&mut self, action: Action) -> Result<()> {
        let is_slide = self
            .presentation
            .as_ref()
            .and_then(Presentation::slide)
            .is_some();
        let draft = self
            .attempt
            .as_mut()
            .and_then(|attempt| attempt.draft.as_mut());

        // The player's SQL covers the run, so keys that act on the run would do so unseen.
        if let Some(draft) = draft {
            match action {
                Action::Select(direction) => draft.move_cursor(direction.sign()),
                Action::Caption(direction) if self.presentation.is_some() => {
                    library::step_playlist(self, direction)?
                }
                _ => {}
            }
            if !works_without_a_run(action) {
                return Ok(());
            }
        }

        match action {
            Action::Caption(direction) | Action::Event(direction) if is_slide => {
                library::step_playlist(self, direction)?
            }
            Action::Freeze | Action::NextLesson if is_slide => {
                library::step_playlist(self, Direction::Forward)?
            }
            _ if is_slide && action != Action::Help => {}
            Action::Freeze | Action::Close if self.link.status.is_running_line => {
                self.link.request(Request::Cancel)
            }
            Action::Select(direction) => self.select(direction),
            Action::Panel(direction) => self.selection.move_focus(direction, &self.layout.jobs),
            Action::KeyAction(action) => self.ask(PendingAction::KeyAction(
                action,
                self.selection.worker.clone(),
            )),
            Action::Breakpoint => {
                self.choose_point(&Fault::On(self.selection.worker.clone(), ActorFault::Pause))
            }
            Action::Faults => self.choose_fault(),
            Action::Tasks => self.choose_task(),
            Action::Freeze => self.toggle_freeze(),
            Action::Speed(direction) => self.playback.change_speed(direction),
            Action::Event(direction) => self.step_event(direction),
            Action::Incident(direction) => self.step_incident(direction),
            Action::Caption(direction) => self.step_caption(direction)?,
            Action::Start => self.seek(self.history.start()),
            Action::Live => self.go_live(),
            Action::Zoom(direction) => {
                self.settings.zoom = (self.settings.zoom + direction.sign() as i32).clamp(-16, 16)
            }
            Action::Inspect => self.overlay = Some(Overlay::Inspector(0)),
            Action::Filter => self.selection.toggle_filter(),
            Action::Sort => self.toggle_sort(),
            Action::Charts => self.settings.charts = Some(!self.layout.has_charts),
            Action::Lessons if self.refuses_lessons() => {}
            Action::Lessons => library::choose_lesson(self)?,
            Action::StartMenu if self.presentation.is_some() => self
                .notices
                .inform("A playlist has no menu. PageDown and PageUp move through it."),
            Action::StartMenu => library::open_start_menu(self)?,
            Action::NextLesson => library::open_next(self)?,
            Action::View(view) => self.settings.view = self.settings.view.toggled(view),
            Action::Tables => {
                self.settings.shows_tables = !self.settings.shows_tables;
                self.link
                    .request(Request::WatchTables(self.settings.shows_tables));
            }
            Action::Stops => {
                self.settings.stops = self.settings.stops.next();
                self.notices.inform(self.settings.stops.meaning());
            }
            Action::Edit => editor::ask_to_edit(self)?,
            Action::Export => self.export()?,
            Action::PastRuns => self.open_menu(pickers::past_runs(trace::stored()?)),
            Action::Challenges if self.refuses_lessons() => {}
            Action::Challenges => challenges::choose(self)?,
            Action::Hint => match &mut self.attempt {
                Some(attempt) => self.notices.inform(attempt.next_hint()),
                None => self.notices.inform(
                    "Only challenges have hints. Press G to list the challenges, or ? for help.",
                ),
            },
            Action::Designs => self.choose_design("Start again under", Intent::Restart)?,
            Action::Compare if self.second.is_some() => self.stop_comparing(),
            Action::Compare => self.choose_design("Compare with", Intent::Compare)?,
            Action::Autoplay => {
                self.playback.autoplay = self.toggled("Auto-play", self.playback.autoplay)
            }
            Action::Mouse => self.settings.mouse = self.toggled("The mouse", self.settings.mouse),
            Action::Prompt => self.overlay = Some(Overlay::Prompt(Prompt::default())),
            Action::Help => self.overlay = Some(Overlay::Help(0)),
            Action::Close if self.selection.filter.is_some() => self.selection.filter = None,
            Action::Close => self.go_live(),
            Action::Quit => self.quits = true,
        }
        Ok(())
    }

    /// Exports the run, or only one job if the screen is filtered to that job.
    fn export(&mut self) -> Result<()> {
        let second = self.second.as_ref();
        let path = match &self.selection.filter {
            Some(Filter::Job(job)) => save_page(
                &self.history.only(job),
                second.map(|second| second.only(job)).as_ref(),
            )?,
            _ => save_page(&self.history, second)?,
        };

        self.notices.inform(format!("Exported {}", path.display()));
        self.files.push(WrittenFile::Page(path));
        Ok(())
    }

    fn choose_fault(&mut self) {
        let is_possible = |line: &Line| {
            let is_refused =
                self.history.header.real_workers && proxied::refusal(&line.command).is_some();
            !is_refused && self.validate(std::slice::from_ref(line)).is_ok()
        };

        let menu = Menu::faults(&self.selection.worker, &self.history).keep(is_possible);
        self.open_menu(menu);
    }

    /// Announces that the setting `what` has been switched, and returns its new value.
    fn toggled(&mut self, what: &str, was_on: bool) -> bool {
        let state = if was_on { "off" } else { "on" };
        self.notices.inform(format!("{what} is {state}."));
        !was_on
    }

    fn toggle_sort(&mut self) {
        self.selection.troubled_first = !self.selection.troubled_first;
        if !self.selection.troubled_first {
            return;
        }

        let playhead = self.playhead();
        let lanes = self
            .selection
            .lanes(&self.history, playhead.moment, playhead.now);
        if let Some(first) = lanes.first() {
            self.selection.worker = first.name.clone();
        }
    }

    fn open_menu(&mut self, menu: Menu) {
        self.overlay = Some(Overlay::Menu(menu));
    }

    fn choose_task(&mut self) {
        let job = self
            .selection
            .focused_job()
            .and_then(|job| job.parse().ok());
        let menu = self.history.design().map(|design| Menu::tasks(design, job));

        match menu.filter(|menu| !menu.items.is_empty()) {
            Some(menu) => self.open_menu(menu),
            None => self
                .notices
                .warn("This design has no tasks. A section `-- name: task NAME` adds one."),
        }
    }

    fn choose_design(&mut self, title: &str, intent: fn(Arc<Design>) -> Intent) -> Result<()> {
        if self.attempt.is_some() {
            return Err(Error::input(
                "In a challenge, the other designs would give the answer away.",
            ));
        }
        if self.refuses_other_designs() {
            return Ok(());
        }

        let own = self.link.run.as_ref().and_then(|run| {
            let designs = [&run.scenario.design, &run.home.design];
            designs
                .into_iter()
                .find_map(|design| design.path.as_deref())
        });
        let own = own.or(self.design_copy.as_ref().map(|(_, path)| path.as_path()));
        // The design is read again, because its file may have been edited since it was opened.
        let own = own.map(Design::read).transpose()?;

        let current = &self.history.header.design_name;
        self.open_menu(pickers::designs(title, own, current, intent));
        Ok(())
    }

    /// Opens the menu of the points at which `fault` can be armed.
    fn choose_point(&mut self, fault: &Fault) {
        let watched = match fault {
            Fault::On(target, _) => target,
            Fault::CrashDb => &self.selection.worker,
        };
        let menu = self
            .history
            .design()
            .map(|_| Menu::points(fault, watched, &self.history));
        self.overlay = menu.map(Overlay::Menu);
    }

    fn select(&mut self, direction: Direction) {
        match self.selection.focus {
            Panel::Events => self.step_event(direction),
            Panel::Jobs => self.selection.move_job(direction, &self.layout.jobs),
            Panel::Workers => {
                let playhead = self.playhead();
                let lanes = self
                    .selection
                    .lanes(&self.history, playhead.moment, playhead.now);
                self.selection.move_worker(direction, &lanes);
            }
        }
    }

    fn prompt_key(&mut self, mut prompt: Prompt, key: KeyEvent) {
        match key.code {
            KeyCode::Esc => {}
            KeyCode::Enter | KeyCode::Backspace if prompt.input.value().is_empty() => {}
            KeyCode::Enter => self.enter_line(prompt),
            _ => {
                prompt.edit(key, &self.typed, &self.history);
                self.overlay = Some(Overlay::Prompt(prompt));
            }
        }
    }

    fn enter_line(&mut self, mut prompt: Prompt) {
        let text = prompt.input.value().trim().to_owned();

        match text.as_str() {
            "q" | "quit" => self.quits = true,
            "explore" => {
                let started = search_keys::explore_this(self);
                self.notices.report(started);
            }
            "help" | "?" => self.overlay = Some(Overlay::Help(0)),
            _ => match text.parse::<Line>() {
                Ok(line) => {
                    self.typed.retain(|earlier| *earlier != text);
                    self.typed.push(text);
                    self.ask_to_run(line);
                }
                Err(why) => {
                    prompt.error = Some(why);
                    self.overlay = Some(Overlay::Prompt(prompt));
                }
            },
        }
    }

    fn ask_to_run(&mut self, line: Line) {
        self.ask(PendingAction::Intent(Intent::Lines(vec![line])));
    }

    pub(super) fn menu_key(&mut self, mut menu: Menu, code: KeyCode) {
        let pick = menu
            .shown()
            .get(menu.selected)
            .map(|item| item.pick.clone());

        if let Some(filter) = &mut menu.filter
            && matches!(code, KeyCode::Char(_) | KeyCode::Backspace)
        {
            match code.as_char() {
                Some(letter) => filter.push(letter),
                None => _ = filter.pop(),
            }
            return self.open_menu(Menu {
                selected: 0,
                ..menu
            });
        }

        match (code, pick) {
            (KeyCode::Right | KeyCode::Tab, Some(Pick::Fault(fault))) => self.choose_point(&fault),
            (KeyCode::Enter, Some(pick)) => {
                let picked = self.pick(pick);
                self.notices.report(picked);
            }
            (KeyCode::Esc | KeyCode::Enter, _) => {}
            _ => {
                let wanted = scrolled(menu.selected, code).unwrap_or(menu.selected);
                menu.selected = wanted.min(menu.shown().len().saturating_sub(1));
                self.open_menu(menu);
            }
        }
    }

    fn pick(&mut self, pick: Pick) -> Result<()> {
        match pick {
            Pick::Fault(fault) => self.ask_to_run(Command::Fault(fault).into()),
            Pick::Intent(intent) => self.ask(PendingAction::Intent(intent)),
            Pick::Begin(newcomer) => self.act(Action::KeyAction(KeyAction::Begin(newcomer))),
            Pick::Type(start) => self.overlay = Some(Overlay::Prompt(Prompt::with(&start))),
            Pick::Lesson(name) => library::open_lesson(self, name.as_deref())?,
            Pick::Challenge(challenge) => challenges::open(self, challenge)?,
            Pick::Trace(path) => library::open_trace(self, &path)?,
        }
        Ok(())
    }
}

/// Whether the action stays available while a challenge shows the player's SQL in place of a run.
fn works_without_a_run(action: Action) -> bool {
    use Action::{Challenges, Edit, Help, Hint, Lessons, Mouse, NextLesson, PastRuns, StartMenu};

    matches!(
        action,
        Edit | Hint | Help | StartMenu | Challenges | Lessons | NextLesson | PastRuns | Mouse
    )
}

/// Whether the action steps or changes the run. The inspector stays open for those, to show their effect.
fn keeps_inspector_open(action: Action) -> bool {
    matches!(
        action,
        Action::Event(_) | Action::Incident(_) | Action::KeyAction(_) | Action::Freeze
    )
}

/// The new top line after a key, or `None` if the key does not scroll.
fn scrolled(top: usize, code: KeyCode) -> Option<usize> {
    let lines = match keys::action(code)? {
        Action::Select(direction) => direction.sign(),
        Action::Caption(direction) => direction.sign() * PAGE,
        Action::Start => isize::MIN,
        Action::Live => 10_000,
        _ => return None,
    };
    Some(top.saturating_add_signed(lines))
}
