//! Lays SQL out for reading: highlighted, and wrapped to a width.
//!
//! The author's line breaks and indentation are kept. A line that is too long is broken where a
//! person would break it: at a clause, or else at an `AND`, a comma or a space. A long statement
//! that came on one line, as programs often send them, gets a line for each clause:
//!
//! ```text
//! UPDATE jobs
//! SET state = 'done'
//! WHERE id = $1 AND token = $2
//! ```
//!
//! Call [`lines`] where the text can scroll, [`fitted`] where it has only so many rows, and
//! [`sharing`] where several statements have those rows between them.

mod density;
mod marked;
#[cfg(test)]
mod tests;
mod wrap;

pub use density::Density;
use marked::Marked;
pub use marked::{Role, SqlLine};
use strum::IntoEnumIterator;

use crate::util::text;

/// The rest of a longer statement is not shown, because the screen lays SQL out for every frame.
const MAX_COLUMNS: usize = 32_000;

/// All of `sql`, in lines of at most `width` columns.
pub fn lines(sql: &str, density: Density, width: usize) -> Vec<SqlLine> {
    let sql = text::clip(sql, MAX_COLUMNS).replace('\t', "    ");
    let sql = density.rewrite(&text::printable_lines(&sql));

    wrap::lines(&Marked::of(&sql), density, width)
}

/// `sql` in the most readable form that fits in `height` rows. If none does, it ends with `…`.
pub fn fitted(sql: &str, width: usize, height: usize) -> Vec<SqlLine> {
    let mut forms = Density::iter().map(|density| lines(sql, density, width));

    forms.find(|form| form.len() <= height).unwrap_or_else(|| {
        let mut first = lines(sql, Density::Abridged, width.saturating_sub(1));
        first.truncate(height);
        if let Some(last) = first.last_mut() {
            last.push(("…".into(), Role::Plain));
        }
        first
    })
}

/// Lays out several statements, each with its width, in `height` rows in all. The most important
/// comes first. As many as fit are shown in the form `densest`, and then the rows that are left make
/// them more readable. One that does not fit gets no lines.
pub fn sharing(statements: &[(&str, usize)], densest: Density, height: usize) -> Vec<Vec<SqlLine>> {
    let mut shown = vec![Vec::new(); statements.len()];
    let mut free = height;

    for density in Density::iter().rev().filter(|density| *density <= densest) {
        for ((sql, width), old) in statements.iter().zip(&mut shown) {
            if old.is_empty() && (density < densest || free == 0) {
                continue;
            }
            let new = lines(sql, density, *width);
            if let Some(left) = (free + old.len()).checked_sub(new.len()) {
                (free, *old) = (left, new);
            }
        }
    }
    shown
}

/// Whether a statement says more than a step's name does. `BEGIN` and `COMMIT` do not.
pub fn has_detail(sql: &str) -> bool {
    sql.trim().contains(char::is_whitespace)
}

/// One line of a file, with its indentation. It is broken only if it is wider than `width`.
pub fn file_line(line: &str, width: usize) -> Vec<SqlLine> {
    let line = text::printable(&line.replace('\t', "    ")).into_owned() + "\n";
    wrap::lines(&Marked::of(&line), Density::AsWritten, width)
}

/// One line of SQL, highlighted but otherwise as it is.
pub fn highlighted(line: &str) -> SqlLine {
    Marked::of(line).pieces(0..line.len())
}
