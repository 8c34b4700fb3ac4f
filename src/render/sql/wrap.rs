//! Breaks lines of SQL that are too long for their width.
//!
//! A line that does not fit is cut at all of its best-ranked breaks, such as each outermost clause. Each
//! part that is still too long is cut again in the same way, and one with no break left is cut at spaces.
//! No text is dropped, apart from white space.

use std::ops::Range;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::density::Density;
use super::marked::{Break, Marked, Role, SqlLine, Start};

/// A statement on one line is left there if it is no longer than this.
const SHORT_STATEMENT: usize = 48;
/// Inside more brackets than this, lines are broken at any space. It bounds the recursion.
const MAX_DEPTH: i32 = 8;
const INDENT: usize = 2;
/// The indent for the continuation of a list, an expression or a string.
const HANGING_INDENT: usize = 4;

pub fn lines(marked: &Marked, density: Density, width: usize) -> Vec<SqlLine> {
    let mut wrapper = Wrapper {
        marked,
        density,
        width: width.max(1),
        lines: Vec::new(),
    };
    let sql = marked.sql;
    let wants_clauses =
        density < Density::Packed && !sql.contains('\n') && sql.width() > SHORT_STATEMENT;

    let mut start = 0;
    for line in sql.split_inclusive('\n') {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let range = start + indent..start + line.len();
        start += line.len();

        let clauses = wrapper.breaks_in(&range).iter();
        let clauses =
            clauses.filter(|at| wants_clauses && at.start == Start::Clause && at.depth == 0);
        for part in cut(range, clauses) {
            wrapper.wrap(part, indent);
        }
    }
    wrapper.lines
}

struct Wrapper<'a> {
    marked: &'a Marked<'a>,
    density: Density,
    width: usize,
    lines: Vec<SqlLine>,
}

impl<'a> Wrapper<'a> {
    fn wrap(&mut self, range: Range<usize>, indent: usize) {
        let indent = indent.min(self.width / 2);
        if self.fits(&range, indent) {
            return self.push(range, indent, "");
        }

        // A comment gets its own line first. Then outer clauses are broken before inner ones.
        let rank = |at: &Break| (at.start != Start::Comment, at.depth, at.start);
        let breaks = self.breaks_in(&range);
        let best = breaks.iter().min_by_key(|at| rank(at));
        let Some(best) = best.filter(|at| self.density < Density::Filled && at.depth <= MAX_DEPTH)
        else {
            return self.fill(range, indent);
        };

        let opens_bracket = self.marked.sql[range.start..best.offset]
            .trim_end()
            .ends_with('(');
        let later_indent = match best.start {
            Start::Clause if opens_bracket => indent + INDENT,
            Start::Comment | Start::Clause => indent,
            Start::Or | Start::And => indent + INDENT,
            Start::Item => indent + HANGING_INDENT,
        };
        let shares_lines = best.start == Start::Item || self.density == Density::Packed;

        let mut parts = cut(range, breaks.iter().filter(|at| rank(at) == rank(best)))
            .into_iter()
            .peekable();
        let mut indent = indent;
        while let Some(mut part) = parts.next() {
            while let Some(next) =
                parts.next_if(|next| shares_lines && self.fits(&(part.start..next.end), indent))
            {
                part.end = next.end;
            }
            self.wrap(part, indent);
            indent = later_indent.min(self.width / 2);
        }
    }

    /// Breaks at spaces, and inside a word only if it is wider than a line. Each further line of a
    /// comment gets its own `--`, so that it is not read as SQL.
    fn fill(&mut self, range: Range<usize>, mut indent: usize) {
        let sql = self.marked.sql;
        let (later_indent, later_prefix) = match sql[range.clone()].starts_with("--") {
            true if self.width > 8 => (indent, "-- "),
            _ if self.density >= Density::Filled => (indent, ""),
            _ => ((indent + HANGING_INDENT).min(self.width / 2), ""),
        };
        let (mut rest, mut prefix) = (range, "");

        while !sql[rest.clone()].trim().is_empty() {
            let room = self.width.saturating_sub(indent + prefix.len());
            let end = rest.start + first_line(sql[rest.clone()].trim_end(), room);
            self.push(rest.start..end, indent, prefix);

            rest.start = rest.end - sql[end..rest.end].trim_start().len();
            (indent, prefix) = (later_indent, later_prefix);
        }
    }

    /// The breaks that would leave some of `range` on each side.
    fn breaks_in(&self, range: &Range<usize>) -> &'a [Break] {
        let breaks = &self.marked.breaks;
        let first = breaks.partition_point(|at| at.offset <= range.start);
        let count = breaks[first..].partition_point(|at| at.offset < range.end);
        &breaks[first..first + count]
    }

    fn fits(&self, range: &Range<usize>, indent: usize) -> bool {
        indent + self.marked.sql[range.clone()].trim_end().width() <= self.width
    }

    fn push(&mut self, range: Range<usize>, indent: usize, prefix: &str) {
        let end = range.start + self.marked.sql[range.clone()].trim_end().len();
        let mut line = vec![
            (" ".repeat(indent), Role::Plain),
            (prefix.into(), Role::Comment),
        ];
        line.extend(self.marked.pieces(range.start..end));
        line.retain(|(text, _)| !text.is_empty());
        self.lines.push(line);
    }
}

/// Splits `range` at each of `breaks`.
fn cut<'a>(range: Range<usize>, breaks: impl Iterator<Item = &'a Break>) -> Vec<Range<usize>> {
    let mut start = range.start;
    let ends = breaks.map(|at| at.offset).chain([range.end]);
    ends.map(|end| std::mem::replace(&mut start, end)..end)
        .collect()
}

/// How many bytes of `text` go on a line of `room` columns. It is at least one character, so that the
/// caller always makes progress.
fn first_line(text: &str, room: usize) -> usize {
    let mut used = 0;
    let overflow = text.char_indices().find(|(offset, c)| {
        used += c.width().unwrap_or(0);
        used > room && *offset > 0
    });

    match overflow {
        None => text.len(),
        Some((offset, ' ')) => offset,
        Some((offset, _)) => text[..offset]
            .rfind(' ')
            .filter(|space| *space > 0)
            .unwrap_or(offset),
    }
}
