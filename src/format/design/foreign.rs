//! SQL that a real program sends, which is in no design.

use super::lex::{self, Kind};
use super::mode::Mode;
use super::redirect;

/// With the lab's clock in place of what would escape it.
pub fn on_lab_clock(sql: &str) -> String {
    lex::edited(sql, redirect::edits(sql, Mode::Simulated))
}

/// Its words, without the values that a driver may have written into it.
pub fn shape(sql: &str) -> String {
    let word = |token: &lex::Lexeme| match token.kind {
        Kind::Text => "?".to_owned(),
        _ if token.number().is_some() => "?".to_owned(),
        _ => token.text.to_lowercase(),
    };
    let words: Vec<String> = lex::code(sql).iter().map(word).collect();

    words.join(" ").trim_matches([' ', ';']).into()
}
