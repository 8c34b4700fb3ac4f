//! The text of the help page, which `?` opens: keys, the lanes' symbols, terms, guarantees and script
//! lines.
//!
//! Only the terms are written here. The rest is built from the tables that the program itself uses
//! (`BINDINGS`, `GLYPHS`, `MARKS` and `USAGE`), so a new entry in one of those appears by itself.

use ratatui::prelude::*;

use super::strip;
use super::widgets::{plain, span};
use crate::app::tui::keys::{BINDINGS, GROUPS, Group, KeyDescription};
use crate::app::tui::theme::Theme;
use crate::format::scenario::USAGE;
use crate::model::Guarantee;
use crate::util::text;

const SIGN_WIDTH: usize = 10;
const COLUMN_WIDTH: usize = 37;

const WORDS: [(&str, &str); 8] = [
    (
        "design",
        "The SQL of one queue: its tables, and the statements that workers send.",
    ),
    (
        "lease",
        "The time for which a claim keeps other workers off a job.",
    ),
    (
        "stale",
        "A write is stale if its job has been claimed again since its worker got it.",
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
    local_keys: &[KeyDescription],
    guarantees: &[Guarantee],
    width: u16,
) -> Vec<Line<'static>> {
    let columns = (usize::from(width) / COLUMN_WIDTH).max(1);
    let key = |label: &str, help: &str| (plain(label).bold(), help.to_owned());
    let mut sections = Vec::new();

    if !local_keys.is_empty() {
        let keys = local_keys.iter().map(|(label, _, help)| key(label, help));
        sections.push(("The keys that matter here", in_rows(keys, width)));
    }
    for (group, heading) in GROUPS {
        let keys = BINDINGS
            .iter()
            .filter(|binding| binding.group == group)
            .map(|binding| key(binding.label, binding.help));
        let lines = match group {
            Group::First => in_rows(keys, width),
            _ => in_columns(keys.collect(), columns, width),
        };
        sections.push((heading, lines));
    }

    let stretches = strip::GLYPHS
        .into_iter()
        .map(|(_, glyph, words)| (plain(glyph.to_string().repeat(4)), words));
    let marks = strip::MARKS
        .into_iter()
        .map(|(mark, words)| (strip::sign(mark, theme), words));
    let signs = stretches
        .chain([(plain("┥"), "the lease ends")])
        .chain(marks)
        .map(|(sign, words)| (sign, words.to_owned()));
    let words = WORDS
        .iter()
        .flat_map(|(word, meaning)| definition(word, meaning, width));
    let guarantees = guarantees
        .iter()
        .flat_map(|guarantee| definition(&guarantee.words(), guarantee.meaning(), width));
    let usage = USAGE
        .iter()
        .map(|(_, usage)| plain(format!(":{usage}")).into());

    sections.extend([
        (
            "Signs on the lanes",
            in_columns(signs.collect(), columns, width),
        ),
        ("Words", words.collect()),
        (
            "Guarantees: ✓ held, ✗ broke, ? the lab cannot tell",
            guarantees.collect(),
        ),
        ("Script lines, which you can type after :", usage.collect()),
    ]);

    let headed = |(heading, lines): (&str, Vec<Line<'static>>)| {
        [vec![span(heading, theme.keyword().bold()).into()], lines].concat()
    };
    let sections: Vec<_> = sections.into_iter().map(headed).collect();
    sections.join(&Line::default())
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

/// A key or a sign, and what it means.
type Entry = (Span<'static>, String);

/// The entry's sign and words, in exactly `width` columns unless the words are longer.
fn cells((sign, words): Entry, width: usize) -> [Span<'static>; 2] {
    let gap = " ".repeat(SIGN_WIDTH.saturating_sub(sign.width()));
    let words = text::pad(&words, width.saturating_sub(SIGN_WIDTH));
    [sign, plain(gap + &words)]
}

/// Gives each entry the whole width, and more than one line if it needs them.
fn in_rows(entries: impl Iterator<Item = Entry>, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for (mut sign, words) in entries {
        for part in text::wrap(&words, usize::from(width).saturating_sub(SIGN_WIDTH)) {
            lines.push(Line::from_iter(cells((std::mem::take(&mut sign), part), 0)));
        }
    }
    lines
}

/// Fills each column from the top before the next.
fn in_columns(entries: Vec<Entry>, columns: usize, width: u16) -> Vec<Line<'static>> {
    let rows = entries.len().div_ceil(columns);
    let mut lines = vec![Line::default(); rows];
    for (index, entry) in entries.into_iter().enumerate() {
        lines[index % rows].extend(cells(entry, usize::from(width) / columns));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_listed_whole_under_a_heading_and_the_few_that_matter_come_first() {
        // This is the help's width on a screen of 80 columns.
        let width = 74;
        let lines = lines(&Theme::for_recording(false), &[], &[], width);
        let text: Vec<_> = lines.iter().map(Line::to_string).collect();

        for binding in BINDINGS {
            let (_, heading) = GROUPS
                .iter()
                .find(|(group, _)| *group == binding.group)
                .unwrap();
            let section = text.iter().skip_while(|line| line != heading);
            let mut section = section.take_while(|line| !line.is_empty());
            let line = section.find(|line| line.contains(binding.help));
            let line = line.unwrap_or_else(|| panic!("{} is missing", binding.label));
            assert!(line.chars().count() <= width.into(), "{line}");
            let after = line.split_once(binding.help).unwrap().1;
            assert!(after.is_empty() || after.starts_with(' '), "{line}");
        }

        let first: Vec<_> = text.iter().take_while(|line| !line.is_empty()).collect();
        assert!(first.len() <= 9, "{first:#?}");
        for key in ["space ", "p ", "M ", "q "] {
            assert!(first.iter().any(|line| line.starts_with(key)), "{key}");
        }
    }
}
