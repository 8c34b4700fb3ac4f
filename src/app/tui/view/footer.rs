//! The bottom line of the screen: hints for the keys, or the `:` prompt while that is open.
//!
//! The hints come from `keys::BINDINGS`, in its order and as many as fit. Those for the menu, the help
//! and quitting stand at the right, and are not dropped to make room.

use ratatui::prelude::*;
use ratatui::widgets::Paragraph;

use super::widgets::{self, plain, span};
use crate::app::tui::keys::{ALWAYS_HINTED, BINDINGS, Binding, Hint, KeyDescription};
use crate::app::tui::playback::Playhead;
use crate::app::tui::prompt::Prompt;
use crate::app::tui::theme::Theme;

/// Returns where the text cursor goes.
pub fn draw_prompt(prompt: &Prompt, buffer: &mut Buffer, area: Rect) -> Position {
    let input = &prompt.input;
    let [colon, field] =
        Layout::horizontal([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    let scroll = input.visual_scroll(usize::from(field.width.saturating_sub(2)));

    ":".bold().render(colon, buffer);
    Paragraph::new(plain(input.value()))
        .scroll((0, u16::try_from(scroll).unwrap_or(u16::MAX)))
        .render(field, buffer);

    let column = input.visual_cursor().saturating_sub(scroll);
    Position::new(field.x + column.min(field.width.into()) as u16, field.y)
}

pub struct Hints<'a> {
    pub playhead: Playhead,
    pub is_replay: bool,
    pub has_tasks: bool,
    /// False in a playlist, and while the start menu is open.
    pub offers_menu: bool,
    /// The keys of a special screen, such as a challenge. If there are any, they replace the usual hints.
    pub local_keys: &'a [KeyDescription],
    pub theme: &'a Theme,
}

impl Hints<'_> {
    pub fn draw(&self, buffer: &mut Buffer, area: Rect) {
        let hints: Vec<_> = BINDINGS
            .iter()
            .filter_map(|binding| self.hint(binding))
            .collect();
        let (optional, always) = hints.split_at(hints.len().saturating_sub(ALWAYS_HINTED));
        let always = &always[usize::from(!self.offers_menu)..];

        let own: Vec<_> = self
            .local_keys
            .iter()
            .map(|(keys, words, _)| self.spans(keys, words))
            .collect();
        let optional = if own.is_empty() { optional } else { &own };

        let always = Line::from(always.concat());
        let mut line = Line::default();
        for hint @ [keys, words] in optional {
            if line.width() + keys.width() + words.width() + always.width() > area.width.into() {
                break;
            }
            line.extend(hint.clone());
        }
        widgets::titled(line, always, area.width).render(area, buffer);
    }

    fn hint(&self, binding: &Binding) -> Option<[Span<'static>; 2]> {
        let playhead = self.playhead;
        let is_past = playhead.in_past || self.is_replay;
        let can_move = playhead.in_past || playhead.is_live;
        let is_moving = can_move && !playhead.is_stopped && !playhead.at_caption;

        let words = match binding.hint {
            Hint::Freeze if is_moving => "freeze",
            Hint::Freeze => "run",
            Hint::Rewind if is_past => "step",
            Hint::Rewind => "rewind",
            Hint::Always(words) => words,
            Hint::Live(words) if !is_past => words,
            Hint::Past(words) if is_past => words,
            Hint::Tasks(words) if !is_past && self.has_tasks => words,
            Hint::Tasks(_) | Hint::Live(_) | Hint::Past(_) | Hint::Never => return None,
        };

        // Symbols can stand side by side, as in "←→", but two key names need a slash, as in "Home/End".
        let separator = if binding.label.len() > 7 { "/" } else { "" };
        let keys = binding.label.replace(' ', separator);
        Some(self.spans(&keys, words))
    }

    fn spans(&self, keys: &str, words: &str) -> [Span<'static>; 2] {
        [
            plain(format!(" {keys}")).bold(),
            span(format!(" {words} "), self.theme.quiet()),
        ]
    }
}
