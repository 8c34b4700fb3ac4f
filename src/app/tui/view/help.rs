//! The text behind `?`: keys, signs, words and script lines.

use ratatui::prelude::*;

use super::strip;
use super::widgets::{plain, span};
use crate::app::tui::keys::{BINDINGS, LocalKey};
use crate::app::tui::theme::Theme;
use crate::format::scenario::USAGE;
use crate::model::Guarantee;
use crate::util::text;

const SIGN_WIDTH: usize = 10;
const COLUMN_WIDTH: usize = 37;

const WORDS: [(&str, &str); 7] = [
    (
        "lease",
        "The time for which a claim keeps other workers off a job.",
    ),
    (
        "stale",
        "Of a write: its worker's job has since been claimed again.",
    ),
    (
        "par",
        "In a challenge, the fewest moves that are known to win.",
    ),
    (
        "token",
        "A number that each claim of a job raises. A write must show the latest.",
    ),
    (
        "epoch",
        "One claim of a job, until it ends or another replaces it. Each has a colour.",
    ),
    (
        "reaper",
        "A background pass that tidies up expired jobs. It has a lane once it acts.",
    ),
    (
        "ledger",
        "The table of effects: one row for each time that a job was paid.",
    ),
];
const TERM_WIDTH: usize = 17;

pub fn lines(
    theme: &Theme,
    local_keys: &[LocalKey],
    guarantees: &[Guarantee],
    width: u16,
) -> Vec<Line<'static>> {
    let keys: Vec<_> = BINDINGS
        .iter()
        .map(|binding| entry(plain(binding.label).bold(), binding.help))
        .collect();

    let mut signs = Vec::new();
    for (_, glyph, words) in strip::GLYPHS {
        let stretch = glyph.to_string().repeat(4);
        signs.push(entry(plain(stretch), words));
    }
    signs.push(entry(plain("┥"), "the lease ends"));
    for (mark, words) in strip::MARKS {
        signs.push(entry(strip::sign(mark, theme), words));
    }

    let usage = USAGE
        .iter()
        .map(|(_, usage)| plain(format!(":{usage}")).into())
        .collect();

    let columns = (usize::from(width) / COLUMN_WIDTH).max(1);
    let mut first: Vec<Line> = local_keys
        .iter()
        .map(|(keys, _, help)| entry(plain(*keys).bold(), help).to_vec().into())
        .collect();
    if !first.is_empty() {
        first.insert(0, "The keys that matter here".bold().underlined().into());
        first.extend([Line::default(), "All the keys".bold().underlined().into()]);
    }

    let blank_line = Line::default();
    let rest = [
        in_columns(&keys, columns),
        in_columns(&signs, columns),
        guarantees
            .iter()
            .flat_map(|guarantee| definition(&guarantee.words(), guarantee.meaning(), width))
            .collect(),
        WORDS
            .iter()
            .flat_map(|(word, meaning)| definition(word, meaning, width))
            .collect(),
        usage,
    ]
    .join(&blank_line);
    [first, rest].concat()
}

fn definition(term: &str, meaning: &str, width: u16) -> Vec<Line<'static>> {
    let terms = [format!("{term} ")]
        .into_iter()
        .chain(std::iter::repeat(String::new()));
    let lines = text::wrap(meaning, usize::from(width).saturating_sub(TERM_WIDTH));

    let line = |(term, line): (String, String)| {
        Line::from(vec![
            span(text::pad(&term, TERM_WIDTH), Style::new().bold()),
            plain(line),
        ])
    };
    terms.zip(lines).map(line).collect()
}

fn entry(sign: Span<'static>, words: &str) -> [Span<'static>; 2] {
    let gap = " ".repeat(SIGN_WIDTH.saturating_sub(sign.width()));
    let words = text::pad(words, COLUMN_WIDTH - SIGN_WIDTH);
    [sign, plain(gap + &words)]
}

/// Fills each column from the top before the next.
fn in_columns(entries: &[[Span<'static>; 2]], columns: usize) -> Vec<Line<'static>> {
    let rows = entries.len().div_ceil(columns);
    let mut lines = vec![Line::default(); rows];
    for (index, entry) in entries.iter().enumerate() {
        lines[index % rows].spans.extend_from_slice(entry);
    }
    lines
}
