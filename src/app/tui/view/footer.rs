//! The bottom line: the hints, or the prompt.

use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use unicode_width::UnicodeWidthChar;

use super::canvas::{self, Canvas, Piece, piece};
use crate::app::tui::attempt::Attempt;
use crate::app::tui::keys::{BINDINGS, BREAKING_HINTS, Binding, Hint, MENDING_HINTS};
use crate::app::tui::playback::Playhead;
use crate::app::tui::prompt::Prompt;
use crate::app::tui::theme::Theme;

/// Returns where the text cursor goes.
pub fn draw_prompt(prompt: &Prompt, canvas: &mut Canvas, area: Rect) -> Position {
    let input = &prompt.input;
    let field = canvas.put(area, ":", Style::new().bold());
    let scroll = input.visual_scroll(usize::from(field.width.saturating_sub(2)));

    let mut hidden = 0;
    let visible = input.value().chars().skip_while(|c| {
        hidden += c.width().unwrap_or(0);
        scroll > 0 && hidden <= scroll
    });
    canvas.put(field, &visible.collect::<String>(), Style::new());

    let column = input.visual_cursor().saturating_sub(scroll);
    Position::new(field.x + column.min(field.width.into()) as u16, field.y)
}

pub struct Hints<'a> {
    pub playhead: Playhead,
    pub is_replay: bool,
    pub has_tasks: bool,
    pub attempt: Option<&'a Attempt>,
    pub theme: &'a Theme,
}

impl Hints<'_> {
    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let hints: Vec<_> = BINDINGS
            .iter()
            .filter_map(|binding| self.hint(binding))
            .collect();
        let (optional, always) = hints.split_at(hints.len().saturating_sub(2));

        let own = self.attempt.map(|attempt| {
            let own = if attempt.is_breaking() {
                BREAKING_HINTS
            } else {
                MENDING_HINTS
            };
            own.iter()
                .map(|(keys, words)| self.pieces(keys, words))
                .collect::<Vec<_>>()
        });
        let optional = own.as_deref().unwrap_or(optional);

        let mut area = canvas.right(area, &always.concat());
        for hint in optional {
            if canvas::width(hint) > area.width {
                break;
            }
            area = canvas.line(area, hint);
        }
    }

    fn hint(&self, binding: &Binding) -> Option<[Piece; 2]> {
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

        // Signs can stand side by side, but the names of two keys need a slash.
        let separator = if binding.label.len() > 7 { "/" } else { "" };
        let keys = binding.label.replace(' ', separator);
        Some(self.pieces(&keys, words))
    }

    fn pieces(&self, keys: &str, words: &str) -> [Piece; 2] {
        [
            piece(format!(" {keys}"), Style::new().bold()),
            piece(format!(" {words} "), self.theme.quiet()),
        ]
    }
}
