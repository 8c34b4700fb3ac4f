//! Cuts long rows and long SQL down to what a story needs.
//!
//! A payload or an ORM's list of columns can fill a screen. These functions keep the parts that a reader
//! looks for: the start of each value, and both ends of a statement.

use crate::format::design::Step;
use crate::format::design::lex;
use crate::util::text;

const COLUMN_WIDTH: usize = 48;
const ROW_WIDTH: usize = 160;
const SENTENCE_WIDTH: usize = 400;

const SQL_WIDTH: usize = 160;
/// A statement that a sentence quotes.
const QUOTE_WIDTH: usize = 110;
/// A statement's start says what it changes, and its end says on what condition.
const HEAD_LINES: usize = 10;
const TAIL_LINES: usize = 14;

/// Each column is cut on its own, so that one payload does not crowd out the ids after it.
pub fn row(row: &str) -> String {
    text::clip(&columns(row), ROW_WIDTH).into()
}

/// What came back for a statement, with only the start of its first row.
pub fn result(result: &str) -> String {
    let width = if result.starts_with("error") {
        ROW_WIDTH
    } else {
        COLUMN_WIDTH
    };
    text::clip(result, width).into()
}

/// A verdict, which for a rule ends with its rows.
pub fn verdict(verdict: &str) -> String {
    match verdict.split_once(": ") {
        Some((lead, rows)) if rows.contains(" = ") => {
            let rows: Vec<String> = rows.split("; ").map(row).collect();
            sentence(&format!("{lead}: {}", rows.join("; ")))
        }
        _ => sentence(verdict),
    }
}

/// A statement on one line. A long one keeps its start, which says what it changes, and its end, which
/// holds its condition.
pub fn statement(sql: &str) -> String {
    let sql = lex::one_line(&lex::code(sql));
    let line = sql.split_whitespace().collect::<Vec<_>>().join(" ");
    let line: Vec<char> = match line.chars().count() > QUOTE_WIDTH {
        true => without_select_list(&line).chars().collect(),
        false => line.chars().collect(),
    };
    if line.len() <= QUOTE_WIDTH {
        return line.into_iter().collect();
    }
    let (start, end) = (
        &line[..QUOTE_WIDTH / 2],
        &line[line.len() - QUOTE_WIDTH / 2..],
    );
    format!("{} … {}", String::from_iter(start), String::from_iter(end))
}

/// An ORM names every column, which would leave no room for the table and the condition.
fn without_select_list(sql: &str) -> String {
    let code = lex::code(sql);
    let list = code.iter().skip(1).take_while(|token| !token.is("from"));
    let is_columns =
        list.clone().any(|token| token.is(",")) && !list.clone().any(|token| token.is("("));

    match (code.first(), code.get(list.count() + 1)) {
        (Some(first), Some(from)) if first.is("select") && is_columns => {
            format!("{} … {}", first.text, &sql[from.range.start..])
        }
        _ => sql.into(),
    }
}

pub fn sentence(sentence: &str) -> String {
    text::clip(sentence, SENTENCE_WIDTH).into()
}

fn columns(row: &str) -> String {
    let mut columns: Vec<String> = Vec::new();
    for piece in row.split(", ") {
        // A comma inside a value, as in JSON, starts no column.
        match columns.last_mut() {
            Some(column) if !piece.contains(" = ") => *column += &format!(", {piece}"),
            _ => columns.push(piece.into()),
        }
    }

    text::list(columns.iter().map(|column| match column.split_once(" = ") {
        Some((name, value)) => format!("{name} = {}", text::clip(value, COLUMN_WIDTH)),
        None => column.clone(),
    }))
}

/// In a long transaction, the statements around `faulty` keep only their first line.
pub fn transaction(steps: &[Step], faulty: &Step) -> String {
    let length: usize = steps.iter().map(|step| lines(step).len()).sum();
    let mut kept = Vec::new();

    for step in steps {
        let mut lines = lines(step);
        let left_out = lines.len().saturating_sub(HEAD_LINES + TAIL_LINES);

        if std::ptr::eq(step, faulty) {
            if left_out > 1 {
                let gap = format!("-- … {left_out} lines left out");
                lines.splice(HEAD_LINES..HEAD_LINES + left_out, [gap]);
            }
        } else if length > HEAD_LINES + TAIL_LINES && lines.len() > 1 {
            lines = vec![format!("{} …;", lines[0])];
        }
        kept.extend(lines);
    }
    kept.join("\n")
}

fn lines(step: &Step) -> Vec<String> {
    format!("{};", step.text)
        .lines()
        .flat_map(|line| text::wrap(line, SQL_WIDTH))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::source::Source;

    #[test]
    fn a_long_value_leaves_room_for_the_columns_after_it() {
        let trimmed = row(&format!("args = [{}], job = 7", "1, ".repeat(500)));
        assert!(trimmed.ends_with("…, job = 7"), "{trimmed}");
    }

    #[test]
    fn a_long_statement_keeps_both_ends() {
        let sql = format!("UPDATE t SET\n{}b = 2\nWHERE id = 1", "a = 1,\n".repeat(99));
        let steps = [Step::plain(&sql, Source::embedded("d", &sql).at(0))];
        let trimmed = transaction(&steps, &steps[0]);

        assert!(trimmed.starts_with("UPDATE t") && trimmed.ends_with("WHERE id = 1;"));
        assert!(trimmed.contains("78 lines left out"), "{trimmed}");
    }
}
