//! The design's own rules: how each stands, and the rows that it returns.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Piece, piece, row, skip};
use super::guarantees;
use super::scene::Scene;
use crate::app::tui::theme::Theme;
use crate::model::Guarantee;
use crate::render::history::{History, Moment, Standing};
use crate::util::text;

/// The lower half, for a design that has no jobs.
pub fn draw(scene: &Scene, canvas: &mut Canvas, area: Rect) {
    let Scene {
        history,
        moment,
        theme,
        ..
    } = *scene;

    let mut rules: Vec<_> = history.rules().collect();
    rules.sort_by_key(|rule| history.standing(*rule, moment) != Standing::Broken);

    for (index, rule) in (0..area.height).zip(rules) {
        let standing = history.standing(rule, moment);
        let name = format!(" {} {rule} ", standing.sign());

        let name = piece(name, guarantees::style(standing, theme));
        let rest = canvas.line(skip(row(area, index), 1), &[name]);
        canvas.line(skip(rest, 1), &[result(history, rule, moment, theme)]);
    }
}

/// What a rule's query last returned.
pub fn result(history: &History, rule: Guarantee, moment: Moment, theme: &Theme) -> Piece {
    let Some(result) = history.rule_result(rule, moment) else {
        return piece("not judged yet", theme.quiet());
    };

    match result.count {
        None => piece("a table lock hides its rows", theme.warning()),
        Some(0) => piece("no rows", theme.quiet()),
        Some(count) => {
            let words = format!("{}: {}", text::count(count, "row"), result.rows.join("; "));
            piece(words, theme.harm())
        }
    }
}
