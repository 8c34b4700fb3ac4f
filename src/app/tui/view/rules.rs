//! Shows the design's own rules: whether each holds, and the rows that it returns.
//!
//! A *rule* is a query in an `invariant` or `finally` section of a design, which is broken if it returns
//! any row. The inspector and the code view also use `result`.

use ratatui::prelude::*;

use super::guarantees;
use super::scene::Scene;
use super::widgets::{self, plain, span};
use crate::app::tui::theme::Theme;
use crate::model::Guarantee;
use crate::render::history::{History, Moment, Standing};
use crate::util::text;

/// Draws the rules as the lower half of the timeline, for a design that has no jobs.
pub fn draw(scene: &Scene, buffer: &mut Buffer, area: Rect) {
    let Scene {
        history,
        moment,
        theme,
        ..
    } = *scene;

    let mut rules: Vec<_> = history.rules().collect();
    rules.sort_by_key(|rule| history.standing(*rule, moment) != Standing::Broken);

    let lines = rules.into_iter().map(|rule| {
        let standing = history.standing(rule, moment);
        let name = span(
            format!(" {} {rule} ", standing.sign()),
            guarantees::style(standing, theme),
        );
        vec![
            plain(" "),
            name,
            plain(" "),
            result(history, rule, moment, theme),
        ]
    });
    widgets::paragraph(lines, area, buffer);
}

/// What a rule's query last returned.
pub fn result(history: &History, rule: Guarantee, moment: Moment, theme: &Theme) -> Span<'static> {
    let Some(result) = history.rule_result(rule, moment) else {
        return span("not judged yet", theme.quiet());
    };

    match result.count {
        None => span("a table lock hides its rows", theme.warning()),
        Some(0) => span("no rows", theme.quiet()),
        Some(count) => {
            let words = format!("{}: {}", text::count(count, "row"), result.rows.join("; "));
            span(words, theme.harm())
        }
    }
}
