//! SQL in colour.

use ratatui::prelude::*;

use super::widgets::span;
use crate::app::tui::theme::Theme;
use crate::format::design::lex::{self, Kind};

#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "and", "as", "begin", "between", "by", "case", "commit", "conflict", "delete", "do", "else", "end",
    "exists", "for", "from", "group", "having", "in", "insert", "into", "is", "join", "key", "limit",
    "locked", "no", "not", "nothing", "null", "on", "or", "order", "returning", "select", "set", "skip",
    "then", "update", "using", "values", "when", "where", "with",
];

pub fn coloured(line: &str, theme: &Theme) -> Line<'static> {
    let (tokens, _) = lex::lex(line);
    let mut spans = Vec::new();
    let mut end = 0;

    for (index, token) in tokens.iter().enumerate() {
        let follows_colon = tokens[..index].last().is_some_and(|last| last.is(":"));
        let style = match token.kind {
            _ if token.is(":") || follows_colon => theme.parameter(),
            Kind::Word if token.is_any(KEYWORDS) => theme.keyword(),
            Kind::Text => theme.literal(),
            Kind::LineComment => theme.quiet(),
            _ => Style::new(),
        };

        spans.push(span(&line[end..token.range.end], style));
        end = token.range.end;
    }

    spans.push(span(&line[end..], Style::new()));
    spans.into()
}
