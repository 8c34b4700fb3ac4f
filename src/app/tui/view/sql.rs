//! Turns SQL into coloured ratatui lines, for every panel that shows some.
//!
//! `render::sql` decides where lines break and what role each word has, such as keyword or parameter.
//! This file only maps those roles to the theme's styles.

use ratatui::prelude::*;

use super::widgets::span;
use crate::app::tui::theme::Theme;
use crate::render::sql::{self, Density, Role, SqlLine};

/// All of a statement, wrapped to `width`.
pub fn lines(text: &str, density: Density, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    styled(sql::lines(text, density, width.into()), theme)
}

/// A statement in the most readable form that fits in `height` rows.
pub fn fitted(text: &str, width: u16, height: usize, theme: &Theme) -> Vec<Line<'static>> {
    styled(sql::fitted(text, width.into(), height), theme)
}

/// One line in colour, neither wrapped nor cut.
pub fn coloured(line: &str, theme: &Theme) -> Line<'static> {
    styled_line(sql::highlighted(line), theme)
}

pub fn styled(lines: Vec<SqlLine>, theme: &Theme) -> Vec<Line<'static>> {
    let lines = lines.into_iter();
    lines.map(|line| styled_line(line, theme)).collect()
}

fn styled_line(line: SqlLine, theme: &Theme) -> Line<'static> {
    let style = |role| match role {
        Role::Plain => Style::new(),
        Role::Keyword => theme.keyword(),
        Role::Parameter => theme.parameter(),
        Role::Literal => theme.literal(),
        Role::Comment => theme.quiet(),
    };
    let pieces = line.into_iter();
    pieces.map(|(text, role)| span(text, style(role))).collect()
}
