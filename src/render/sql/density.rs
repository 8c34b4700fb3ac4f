//! The forms in which a statement can be shown, from the author's own layout to the most compact.
//!
//! `fitted` and `sharing` compare and iterate over the variants of `Density`, so they must stay in that
//! order. `rewrite` changes the text for a form, and `wrap.rs` then breaks it into lines. The result is
//! only for display, and is never sent to the database.

use crate::format::design::lex;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Density {
    AsWritten,
    /// The author's lines, without comments and blank lines.
    WithoutComments,
    /// As many whole clauses on each line as fit.
    Packed,
    /// As many words on each line as fit.
    Filled,
    /// Like `Filled`, with `…` in place of the first `SET` list. The `WHERE` is kept, because that is
    /// what decides a race.
    Abridged,
}

impl Density {
    /// The text to wrap.
    pub(super) fn rewrite(self, sql: &str) -> String {
        match self {
            Self::AsWritten => dedented(sql),
            Self::WithoutComments => {
                let code = lex::without_comments(sql);
                let lines: Vec<_> = code.lines().filter(|line| !is_blank(line)).collect();
                dedented(&lines.join("\n"))
            }
            Self::Packed | Self::Filled => on_one_line(sql),
            Self::Abridged => abridged(&on_one_line(sql)),
        }
    }
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

/// Removes the indentation that a statement has only because it stood inside a program's source.
///
/// Such a statement's first line often has none, as it follows the opening quote. The other lines are
/// then moved left until the first clause among them, such as `WHERE`, stands at the margin.
fn dedented(sql: &str) -> String {
    let sql = textwrap::dedent(sql);
    let sql = sql.trim_start_matches('\n').trim_end();
    let Some((first, rest)) = sql.split_once('\n') else {
        return sql.into();
    };

    let moved = textwrap::dedent(rest);
    let is_clause = |line: &str| {
        let word = line.split(' ').next().unwrap_or_default().to_lowercase();
        ["set", "from", "where", "values", "select", "returning", ")"].contains(&word.as_str())
    };
    match lex::depth(&lex::code(first)) == 0 && moved.lines().any(is_clause) {
        true => format!("{first}\n{moved}"),
        false => sql.into(),
    }
}

fn on_one_line(sql: &str) -> String {
    let mut joined = String::new();
    for line in lex::without_comments(sql).lines().map(str::trim) {
        if !joined.is_empty() && !joined.ends_with(['(', ' ']) && !line.starts_with(')') {
            joined.push(' ');
        }
        joined += line;
    }
    joined
}

fn abridged(sql: &str) -> String {
    let code = lex::code(sql);
    let set = code.iter().position(|token| token.is("set"));
    let assignments = set.and_then(|set| {
        let mut depth = 0;
        let end = code[set..]
            .iter()
            .take_while(|token| !token.is(";"))
            .find(|token| {
                depth += lex::nesting(token);
                depth < 0 || depth == 0 && token.is_any(&["from", "where"])
            })?;
        Some((code[set].range.end..end.range.start, " … ".into()))
    });

    lex::edited(sql, assignments.into_iter().collect())
}
