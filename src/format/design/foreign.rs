//! SQL that a real program sends, which is in no design.

use super::lex::{self, Kind};
use super::mode::Mode;
use super::redirect;

/// Rewrites `sql` to read the lab's clock.
pub fn on_lab_clock(sql: &str) -> String {
    lex::edited(sql, redirect::edits(sql, Mode::Simulated))
}

/// Normalises `sql`, with `?` for each literal, so that two executions of a statement compare
/// equal.
pub fn shape(sql: &str) -> String {
    let word = |token: &lex::Lexeme| match token.kind {
        Kind::Text => "?".to_owned(),
        _ if token.number().is_some() => "?".to_owned(),
        _ => token.text.to_lowercase(),
    };
    let words: Vec<String> = lex::code(sql).iter().map(word).collect();

    words.join(" ").trim_matches([' ', ';']).into()
}
