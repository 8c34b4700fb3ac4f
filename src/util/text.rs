//! Small helpers for text that people read: escaping, fitting to a width, plurals and suggestions.
//!
//! Widths are in terminal columns and not in bytes or characters, so "工" counts as two. Text from a file,
//! a database or a program may hold escape sequences, and must go through `printable` or
//! `printable_lines` before it reaches a terminal.

use std::borrow::Cow;
use std::fmt::Display;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a terminal would act on `c` and not show it: a control, or a mark that reorders text.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Makes `text` one line that is safe for a terminal. Line breaks and tabs become spaces, and other
/// unsafe characters become `?`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unsafe) {
        return text.into();
    }
    let harmless = |c| match c {
        '\n' | '\r' | '\t' => ' ',
        c if is_unsafe(c) => '?',
        c => c,
    };
    text.chars().map(harmless).collect::<String>().into()
}

/// Like [`printable`], but keeps the line breaks.
pub fn printable_lines(text: &str) -> String {
    text.split('\n')
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

/// At most `width` columns of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }

    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    if width > 0 {
        kept.push('…');
    }

    kept.into()
}

/// `text`, then spaces up to `width` columns.
pub fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Breaks at spaces into lines of at most `width` columns; a longer word is split.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);

    textwrap::wrap(text, options)
        .into_iter()
        .map(Cow::into_owned)
        .collect()
}

/// The ASCII replacement, under `--ascii`, for a symbol that leaselab draws. Any other character, such as
/// a letter in a user's text, is returned as it is.
pub fn to_ascii(c: char) -> char {
    match c {
        '━' | '█' | '▅' | '▆' => '=',
        '─' | '▃' | '▄' => '-',
        '╍' => '!',
        '▒' => '%',
        '░' => ':',
        '▓' | '▇' => '@',
        '·' | '…' | '▂' => '.',
        '▁' => '_',
        '│' | '┊' | '┥' | '▏' => '|',
        '╭' | '╮' => '.',
        '╰' | '╯' => '\'',
        '├' | '┤' | '┬' | '┴' | '✓' => '+',
        '▸' | '»' | '→' => '>',
        '←' => '<',
        '↑' => '^',
        '↓' | '▼' => 'v',
        '✗' => 'X',
        '⊘' => '#',
        '●' => '*',
        '◆' => '$',
        '○' => 'o',
        '◇' => 's',
        '↻' => 'r',
        '†' => 't',
        '×' => 'x',
        other => other,
    }
}

/// "1 job", "2 jobs".
pub fn count<N: Display>(n: N, noun: &str) -> String {
    let n = n.to_string();
    format!("{n} {noun}{}", if n == "1" { "" } else { "s" })
}

pub fn times(n: usize) -> String {
    match n {
        1 => "once".into(),
        2 => "twice".into(),
        n => format!("{n} times"),
    }
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// The known word of which `word` is probably a misspelling.
pub fn nearest<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let word = clip(word, 64).to_lowercase();
    let length = word.chars().count();
    let max_typos = (length / 3).max(1).min(length.saturating_sub(1));
    known
        .into_iter()
        .map(|name| {
            (
                strsim::damerau_levenshtein(&word, &name.as_ref().to_lowercase()),
                name,
            )
        })
        .filter(|(distance, _)| *distance <= max_typos)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// "unknown command `puase`; did you mean `pause`?", or the choices when none is near.
pub fn unknown<S: AsRef<str>>(
    kind: &str,
    word: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    let known: Vec<String> = known
        .into_iter()
        .map(|name| name.as_ref().to_owned())
        .collect();
    let shown = clip(word, 64);
    match nearest(word, &known) {
        Some(near) => format!("unknown {kind} `{shown}`; did you mean `{near}`?"),
        None if known.is_empty() => format!("unknown {kind} `{shown}`"),
        None => format!(
            "unknown {kind} `{shown}`; expected one of: {}",
            clip(&list(&known), 400)
        ),
    }
}

/// Hides the password of a connection string that was typed where a name or a path belongs.
pub fn without_passwords(text: &str) -> String {
    let hide = |word: &str| {
        if let Some((scheme, rest)) = word.split_once("://")
            && let Some((user_info, host)) = rest.rsplit_once('@')
            && let Some((user, _)) = user_info.split_once(':')
        {
            return format!("{scheme}://{user}:***@{host}");
        }
        word.to_owned()
    };
    let hide_key = |line: &str| match line.split_once("password=") {
        Some((before, _)) => format!("{before}password=***"),
        None => line.to_owned(),
    };
    let text: String = text
        .split_inclusive(char::is_whitespace)
        .map(hide)
        .collect();
    text.split('\n')
        .map(hide_key)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Quotes `text` if needed, so that a user can paste it into a shell as one argument.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_lose_their_power() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}c\u{202e}"), "a?[2Jb?c?");
    }

    #[test]
    fn widths_count_columns() {
        assert_eq!(clip("工人工人", 5), "工人…");
        assert_eq!(wrap("one two three", 7), ["one two", "three"]);
        assert_eq!(wrap("工人工", 4), ["工人", "工"]);
    }

    #[test]
    fn a_single_letter_is_near_nothing() {
        assert_eq!(nearest("puase", ["kill", "pause"]), Some("pause"));
        assert_eq!(nearest("Z", ["A", "B"]), None);
    }

    #[test]
    fn passwords_are_hidden_in_both_forms() {
        assert_eq!(
            without_passwords("no postgres://u:p@ss@h/db"),
            "no postgres://u:***@h/db"
        );
        assert_eq!(
            without_passwords("`host=h password='a b'`"),
            "`host=h password=***"
        );
    }
}
