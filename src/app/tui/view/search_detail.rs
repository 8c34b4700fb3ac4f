//! The lower panel of the search screen, which explains the selected finding or cell.
//!
//! If the statement's source is known, the lines around it are shown beside the text, or above it on a
//! narrow screen. With nothing selected, the panel explains how to read the table.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::source::{self, WIDE_SCREEN};
use super::widgets::{self, JOINED, plain, span};
use crate::app::tui::search::{Focus, Search};
use crate::app::tui::theme::Theme;
use crate::explore::{Conclusion, Counterexample};
use crate::util::text;

const LEAST_SOURCE_ROWS: u16 = 3;

const ABOUT: [&str; 2] = [
    "Each row is a statement, and each column is something that can go wrong there. The lab plays them on a real PostgreSQL, and checks what was committed.",
    "✓ showed nothing new, ✗ broke a guarantee, · was not tried. The arrow keys choose a cell, and Enter plays it.",
];

pub fn draw(search: &Search, theme: &Theme, buffer: &mut Buffer, area: Rect) {
    let count = match (search.focus, search.findings.len()) {
        (_, 0) => String::new(),
        (Focus::Finding(index), count) => format!(" finding {} of {count} ", index + 1),
        (Focus::Cell(..), count) => format!(" Tab: {} ", text::count(count, "finding")),
    };
    let titles = (title(search, theme), span(count, theme.quiet()));
    let inside = widgets::panel(titles, JOINED, theme, area, buffer).inner(Margin::new(1, 0));

    let Some(place) = search.source() else {
        return widgets::paragraph(words(search, theme, inside), inside, buffer);
    };
    let [words_area, source_area] = match area.width >= WIDE_SCREEN {
        true => Layout::horizontal([Constraint::Fill(1); 2])
            .spacing(3)
            .areas(inside),
        false => {
            let most = Rect {
                height: inside.height.saturating_sub(LEAST_SOURCE_ROWS + 1),
                ..inside
            };
            let height = (words(search, theme, most).len() as u16).min(most.height);
            let [source, words] =
                Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(inside);
            [words, source]
        }
    };

    let mut lines = vec![span(place.to_string(), theme.quiet()).into()];
    lines.extend(source::lines(place, source_area.as_size(), theme));
    widgets::paragraph(lines, source_area, buffer);
    widgets::paragraph(words(search, theme, words_area), words_area, buffer);
}

fn title(search: &Search, theme: &Theme) -> Span<'static> {
    match (search.finding(), search.cell(), &search.conclusion) {
        (Some(found), ..) => {
            let kind = found
                .story
                .kind
                .teaching()
                .map(|teaching| format!(": {}", teaching.name));
            span(
                format!(
                    " ✗ {}{} ",
                    found.finding.guarantee,
                    kind.unwrap_or_default()
                ),
                theme.harm(),
            )
        }
        (None, Some((row, deviation, _)), _) => plain(format!(
            " {} at {} ",
            deviation.heading(),
            text::clip(&row.statement.text, 48)
        ))
        .bold(),
        (None, None, Some(Conclusion::Pass(_))) => span(" ✓ A pass ", theme.good().bold()),
        (None, None, Some(_)) => " No finding ".bold(),
        (None, None, None) => " No finding so far ".bold(),
    }
}

fn words(search: &Search, theme: &Theme, area: Rect) -> Vec<Line<'static>> {
    let wrap = |words: &str| widgets::wrap(words, Style::new(), area.width);
    match (search.finding(), search.cell()) {
        (Some(found), _) => finding(found, theme, area),
        (None, Some((_, deviation, tried))) => wrap(&format!(
            "{}. {}",
            deviation.meaning(),
            match tried {
                None =>
                    "The search has not tried that, and it may not apply to this statement.".into(),
                Some(tried) if let Some(finding) = &tried.finding =>
                    format!("That broke {}. Enter plays it.", finding.guarantee),
                Some(tried) => format!(
                    "Nothing new broke in {}. Enter plays one.",
                    text::count(tried.schedules, "schedule")
                ),
            }
        )),
        (None, None) => {
            let is_pass = matches!(search.conclusion, Some(Conclusion::Pass(_)));
            let bound = "A pass covers the schedules within the search's bound, and is no proof beyond it. Without --watch, `leaselab explore` states that bound.";
            let own = search.request.about.iter().map(String::as_str);
            let paragraphs = is_pass
                .then_some(bound)
                .into_iter()
                .chain(ABOUT)
                .map(wrap)
                .chain([own.flat_map(wrap).collect()]);
            Vec::from_iter(paragraphs).join(&Line::default())
        }
    }
}

/// The text for a finding: its verdict and the usual fix. The numbered steps that led to it come first,
/// but only if they all fit; otherwise the person can press Enter to play them.
fn finding(found: &Counterexample, theme: &Theme, area: Rect) -> Vec<Line<'static>> {
    let story = &found.story;
    let mut lines = widgets::wrap(&story.verdict, theme.harm(), area.width);
    if let Some(culprit) = story
        .culprit
        .as_ref()
        .filter(|culprit| culprit.source.is_none())
    {
        lines.extend(widgets::wrap(
            &format!("The step at fault is {}.", culprit.whose),
            Style::new(),
            area.width,
        ));
    }
    if let Some(teaching) = story.kind.teaching() {
        lines.extend(widgets::wrap(
            &format!("Usual fix: {}", teaching.advice),
            Style::new(),
            area.width,
        ));
    }

    let mut told = Vec::new();
    for (number, sentence) in (1..).zip(&story.sentences) {
        for (index, line) in widgets::wrap(sentence, Style::new(), area.width.saturating_sub(4))
            .into_iter()
            .enumerate()
        {
            let label = if index == 0 {
                format!("{number:>2}. ")
            } else {
                "    ".into()
            };
            told.push(Line::from_iter(
                [span(label, theme.quiet())].into_iter().chain(line),
            ));
        }
    }
    told.push(Line::default());
    match told.len() + lines.len() <= area.height.into() {
        true => [told, lines].concat(),
        false => lines,
    }
}
