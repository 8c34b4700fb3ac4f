//! What each key and click does.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui_core::layout::Position;

use super::app::App;
use super::intent::{Intent, PendingAction};
use super::keys::{self, Action, Direction};
use super::menu::{Menu, Pick};
use super::overlay::Overlay;
use super::prompt::Prompt;
use super::protocol::Request;
use super::selection::{Filter, Panel};
use super::view::ClickTarget;
use crate::model::Op;
use crate::scenario::{ActorFault, Command, Fault, Line};

const PAGE: isize = 10;

impl App {
    pub fn input(&mut self, event: &Event) {
        match *event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Mouse(mouse) => self.click(mouse),
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) {
        self.notice = None;
        let is_chord = key
            .modifiers
            .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
        let action = keys::action(key.code).filter(|_| !is_chord);
        match self.overlay.take() {
            Some(Overlay::Prompt(prompt)) => self.prompt_key(prompt, key),
            _ if action == Some(Action::Quit) => self.quits = true,
            Some(Overlay::Menu(menu)) => self.menu_key(menu, key.code),
            Some(Overlay::Consent(intent)) if matches!(key.code, KeyCode::Char('y' | 'Y')) => {
                self.consent(intent)
            }
            Some(Overlay::Consent(_)) => {}
            Some(Overlay::Help(top)) => self.overlay = scrolled(top, key.code).map(Overlay::Help),
            // The inspector stays open while the moment changes under it.
            Some(Overlay::Inspector(top))
                if matches!(
                    action,
                    Some(
                        Action::Event(_)
                            | Action::Incident(_)
                            | Action::KeyAction(_)
                            | Action::Freeze
                    )
                ) =>
            {
                self.overlay = Some(Overlay::Inspector(top));
                action.into_iter().for_each(|action| self.act(action));
            }
            Some(Overlay::Inspector(top)) => {
                self.overlay = scrolled(top, key.code).map(Overlay::Inspector)
            }
            None => action.into_iter().for_each(|action| self.act(action)),
        }
    }

    fn act(&mut self, action: Action) {
        let (header, design) = (&self.history.header, self.history.design());
        match action {
            Action::Freeze | Action::Close if self.status.is_running_line => {
                self.request(Request::Cancel)
            }
            Action::Select(direction) => self.select(direction),
            Action::Panel(direction) => {
                let panels = [Panel::Workers, Panel::Jobs, Panel::Events];
                self.focus = panels[(self.focus as usize
                    + if direction == Direction::Forward {
                        1
                    } else {
                        2
                    })
                    % panels.len()];
                if self.focus == Panel::Jobs
                    && !self
                        .job
                        .as_ref()
                        .is_some_and(|job| self.layout.jobs.contains(job))
                {
                    self.job = self.layout.jobs.first().cloned();
                }
            }
            Action::KeyAction(action) => {
                self.ask(PendingAction::KeyAction(action, self.worker.clone()))
            }
            Action::Breakpoint => self.arm(&Fault::On(self.worker.clone(), ActorFault::Pause)),
            Action::Faults => {
                let has_heartbeat = design.is_some_and(|design| design.has(Op::Renew))
                    && self.history.lane(&self.worker.heartbeat()).is_some();
                self.overlay = Some(Overlay::Menu(Menu::faults(
                    &self.worker,
                    header.lease_ms,
                    has_heartbeat,
                )));
            }
            Action::Freeze => self.toggle_freeze(),
            Action::Speed(direction) => {
                self.speed = (self.speed + direction.sign() as i32).clamp(-4, 4)
            }
            Action::Event(direction) => self.step_event(direction),
            Action::Incident(direction) => self.step_incident(direction),
            Action::Caption(direction) => self.step_caption(direction),
            Action::Start => self.seek(self.history.start()),
            Action::Live => self.go_live(),
            Action::Zoom(direction) => {
                self.zoom = (self.zoom + direction.sign() as i32).clamp(-16, 16)
            }
            Action::Inspect => self.overlay = Some(Overlay::Inspector(0)),
            Action::Filter if self.filter.is_some() => self.filter = None,
            Action::Filter => {
                let job = self.job.clone().filter(|_| self.focus == Panel::Jobs);
                self.filter =
                    Some(job.map_or_else(|| Filter::Worker(self.worker.worker()), Filter::Job));
            }
            Action::Sort => {
                self.troubled_first ^= true;
                if let Some(first) = self
                    .lanes(&self.history, self.moment())
                    .first()
                    .filter(|_| self.troubled_first)
                {
                    self.worker = first.name.clone();
                }
            }
            Action::Charts => self.charts = Some(!self.layout.has_charts),
            Action::Lessons => {
                self.overlay = Some(Overlay::Menu(Menu::lessons(&header.scenario_name)))
            }
            Action::NextLesson => self.next_lesson(),
            Action::Designs => self.choose_design("Start again under", Intent::Restart),
            Action::Compare if self.second.is_some() => self.stop_comparing(),
            Action::Compare => self.choose_design("Compare with", Intent::Compare),
            Action::Autoplay => self.autoplay = self.toggled("Auto-play", self.autoplay),
            Action::Mouse => self.mouse = self.toggled("The mouse", self.mouse),
            Action::Prompt => self.overlay = Some(Overlay::Prompt(Prompt::default())),
            Action::Help => self.overlay = Some(Overlay::Help(0)),
            Action::Close if self.filter.is_some() => self.filter = None,
            Action::Close => self.go_live(),
            Action::Quit => self.quits = true,
        }
    }

    fn toggled(&mut self, what: &str, was_on: bool) -> bool {
        self.tell(format!("{what} is {}.", if was_on { "off" } else { "on" }));
        !was_on
    }

    fn choose_design(
        &mut self,
        title: &str,
        intent: fn(std::sync::Arc<crate::design::Design>) -> Intent,
    ) {
        let own = self.run.as_ref().and_then(|run| {
            [&run.scenario, &run.home]
                .into_iter()
                .map(|scenario| scenario.design.clone())
                .find(|design| design.path.is_some())
        });
        self.overlay = Some(Overlay::Menu(Menu::designs(
            title,
            own,
            &self.history.header.design_name,
            intent,
        )));
    }

    fn arm(&mut self, fault: &Fault) {
        let watched = if let Fault::On(target, _) = fault {
            target
        } else {
            &self.worker
        };
        self.overlay = self
            .history
            .design()
            .map(|design| Overlay::Menu(Menu::points(fault, watched, design)));
    }

    fn select(&mut self, direction: Direction) {
        fn beside<'a, T: PartialEq + Clone + 'a>(
            all: impl Iterator<Item = &'a T>,
            here: Option<&T>,
            direction: Direction,
        ) -> Option<T> {
            let all: Vec<&T> = all.collect();
            let place = all
                .iter()
                .position(|item| Some(*item) == here)
                .map_or(0, |place| place.saturating_add_signed(direction.sign()));
            all.get(place).map(|item| (*item).clone())
        }
        match self.focus {
            Panel::Events => return self.step_event(direction),
            Panel::Jobs => {
                self.job = beside(self.layout.jobs.iter(), self.job.as_ref(), direction)
                    .or(self.job.take())
            }
            Panel::Workers => {
                let lanes = self.lanes(&self.history, self.moment());
                self.worker = beside(
                    lanes.iter().map(|lane| &lane.name),
                    Some(&self.worker),
                    direction,
                )
                .unwrap_or_else(|| self.worker.clone());
            }
        }
        self.subject = None;
    }

    fn prompt_key(&mut self, mut prompt: Prompt, key: KeyEvent) {
        let text = prompt.input.value().trim().to_owned();
        match key.code {
            KeyCode::Esc => return,
            KeyCode::Enter | KeyCode::Backspace if prompt.input.value().is_empty() => return,
            KeyCode::Enter if matches!(text.as_str(), "q" | "quit") => return self.quits = true,
            KeyCode::Enter if matches!(text.as_str(), "help" | "?") => {
                return self.overlay = Some(Overlay::Help(0));
            }
            KeyCode::Enter => match text.parse::<Line>() {
                Ok(line) => {
                    self.typed.retain(|earlier| *earlier != text);
                    self.typed.push(text);
                    return self.ask(PendingAction::Intent(Intent::Lines(vec![line])));
                }
                Err(why) => prompt.error = Some(why),
            },
            _ => prompt.edit(key, &self.typed, &self.history),
        }
        self.overlay = Some(Overlay::Prompt(prompt));
    }

    fn menu_key(&mut self, mut menu: Menu, code: KeyCode) {
        match (
            code,
            menu.items.get(menu.selected).map(|item| item.pick.clone()),
        ) {
            (KeyCode::Right | KeyCode::Tab, Some(Pick::Fault(fault))) => self.arm(&fault),
            (KeyCode::Enter, Some(Pick::Fault(fault))) => {
                self.ask(PendingAction::Intent(Intent::Lines(vec![
                    Command::Fault(fault).into(),
                ])))
            }
            (KeyCode::Enter, Some(Pick::Intent(intent))) => self.ask(PendingAction::Intent(intent)),
            (KeyCode::Enter, Some(Pick::Type(start))) => {
                self.overlay = Some(Overlay::Prompt(Prompt::with(&start)))
            }
            (KeyCode::Enter, Some(Pick::Lesson(name))) => self.open_lesson(name.as_deref()),
            (KeyCode::Esc | KeyCode::Enter, _) => {}
            (code, _) => {
                menu.selected = scrolled(menu.selected, code)
                    .unwrap_or(menu.selected)
                    .min(menu.items.len().saturating_sub(1));
                self.overlay = Some(Overlay::Menu(menu));
            }
        }
    }

    fn click(&mut self, mouse: MouseEvent) {
        let position = Position::new(mouse.column, mouse.row);
        let target = self
            .layout
            .targets
            .iter()
            .rfind(|(area, _)| area.contains(position))
            .map(|(area, target)| (*area, target.clone()));
        match (mouse.kind, target) {
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, target) => {
                match target {
                    Some((_, ClickTarget::Worker(_))) => self.focus = Panel::Workers,
                    Some((_, ClickTarget::Job(_))) => self.focus = Panel::Jobs,
                    Some((_, ClickTarget::Event(_) | ClickTarget::Axis(_))) => {
                        self.focus = Panel::Events
                    }
                    _ => {}
                }
                self.key(
                    if mouse.kind == MouseEventKind::ScrollUp {
                        KeyCode::Up
                    } else {
                        KeyCode::Down
                    }
                    .into(),
                );
            }
            (MouseEventKind::Down(MouseButton::Left), Some((area, target))) => {
                match (target, self.overlay.take()) {
                    (ClickTarget::Item(selected), Some(Overlay::Menu(menu))) => {
                        self.menu_key(Menu { selected, ..menu }, KeyCode::Enter)
                    }
                    (ClickTarget::Worker(name), None) => {
                        (self.focus, self.worker, self.subject) = (Panel::Workers, name, None)
                    }
                    (ClickTarget::Job(id), None) => {
                        (self.focus, self.job) = (Panel::Jobs, Some(id))
                    }
                    (ClickTarget::Event(moment), None) => self.seek(moment),
                    (ClickTarget::Axis(axis), None) => {
                        self.seek_time(axis.time(mouse.column - area.x))
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

/// Nothing for a key that does not scroll.
fn scrolled(top: usize, code: KeyCode) -> Option<usize> {
    Some(top.saturating_add_signed(match keys::action(code)? {
        Action::Select(direction) => direction.sign(),
        Action::Caption(direction) => direction.sign() * PAGE,
        Action::Start => isize::MIN,
        Action::Live => 10_000,
        _ => return None,
    }))
}
