//! Handles mouse clicks and the wheel.
//!
//! While it draws, each panel records its clickable areas in `App::layout`. A click is looked up there,
//! so it acts on what the person saw in the last frame, even if the run has moved on since.

use crossterm::event::{KeyCode, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::app::App;
use super::keys::Action;
use super::menu::Menu;
use super::overlay::Overlay;
use super::selection::Panel;
use super::view::ClickTarget;

impl App {
    pub(super) fn mouse_event(&mut self, mouse: MouseEvent) {
        let under = self
            .layout
            .target_at(Position::new(mouse.column, mouse.row));

        match (mouse.kind, under) {
            (MouseEventKind::ScrollUp, under) => self.wheel(KeyCode::Up, under),
            (MouseEventKind::ScrollDown, under) => self.wheel(KeyCode::Down, under),
            (MouseEventKind::Down(MouseButton::Left), Some((area, target))) => {
                self.click(target, mouse.column - area.x)
            }
            _ => {}
        }
    }

    /// Treats the mouse wheel as an arrow key in the panel under the pointer.
    fn wheel(&mut self, arrow: KeyCode, under: Option<(Rect, ClickTarget)>) {
        match under.map(|(_, target)| target) {
            Some(ClickTarget::Worker(_)) => self.selection.focus = Panel::Workers,
            Some(ClickTarget::Job(_)) => self.selection.focus = Panel::Jobs,
            Some(ClickTarget::Event(_) | ClickTarget::Axis(_)) => {
                self.selection.focus = Panel::Events
            }
            Some(ClickTarget::Item(_)) | None => {}
        }
        self.key(arrow.into());
    }

    /// `column` counts from the left of the target.
    fn click(&mut self, target: ClickTarget, column: u16) {
        match (target, self.overlay.take()) {
            (ClickTarget::Item(selected), Some(Overlay::Menu(menu))) => {
                self.menu_key(Menu { selected, ..menu }, KeyCode::Enter);
            }
            (ClickTarget::Item(selected), Some(Overlay::Start(mut menu))) => {
                menu.selected = selected.min(menu.entries.len() - 1);
                self.start_menu_key(menu, Some(Action::Inspect));
            }
            (ClickTarget::Worker(name), None) => {
                self.selection.focus = Panel::Workers;
                self.selection.worker = name;
                self.selection.subject = None;
            }
            (ClickTarget::Job(id), None) => {
                self.selection.focus = Panel::Jobs;
                self.selection.job = Some(id);
            }
            (ClickTarget::Event(moment), None) => self.seek(moment),
            (ClickTarget::Axis(axis), None) => self.seek_time(axis.time(column)),
            _ => {}
        }
    }
}
