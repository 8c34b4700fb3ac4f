//! Picks the line that sent a statement, from the call stacks of the process that sent it.
//!
//! The innermost calls belong to a driver or an ORM, which this file calls *carriers*. The first call
//! outside those is the line to show: the user's own, or a queue library's if the statement is that
//! library's. A thread counts only if it is clearly waiting for the database. An event loop does not count,
//! because its stack would name the line that started the loop. `source.rs` uses the result.

use std::path::Path;

use crate::format::source::{Place, Source};
use crate::postgres::supervisor::{Frame, Stack};

/// Folders and files whose code only carries other code's statements.
const CARRIERS: &[&str] = &[
    "psycopg",
    "psycopg2",
    "psycopg_pool",
    "pg8000",
    "sqlalchemy",
    "sqlmodel",
    "peewee.py",
    "playhouse",
    "django/db",
    "pg",
    "sequel",
    "active_record",
    "active_support",
    "active_model",
];

/// With a driver that is written in C, the innermost line is the caller's. It then holds one of these.
const DRIVER_CALLS: &[&str] = &["execute", "commit", "callproc", ".exec", ".query"];

/// The calls of the thread that is waiting for the database, innermost first, without those in carriers or
/// in the language's own library. Empty unless exactly one thread is waiting.
pub fn callers(stacks: &[Stack]) -> Vec<Place> {
    let mut waiting = stacks.iter().filter_map(|stack| {
        let first = stack
            .iter()
            .position(|frame| !is_carrier(frame) && !is_runtime(frame))?;
        let calls_driver = || {
            place_of(&stack[0]).is_some_and(|place| {
                DRIVER_CALLS
                    .iter()
                    .any(|call| place.location().excerpt.contains(call))
            })
        };
        let is_in_driver =
            stack[..first].iter().any(is_carrier) && !stack[..first].iter().any(is_event_loop);
        (is_in_driver || first == 0 && calls_driver()).then(|| &stack[first..])
    });

    match (waiting.next(), waiting.next()) {
        (Some(frames), None) => frames
            .iter()
            .filter(|frame| !is_carrier(frame) && !is_runtime(frame))
            .map_while(place_of)
            .collect(),
        _ => Vec::new(),
    }
}

fn is_carrier(frame: &Frame) -> bool {
    let path = frame.file.to_string_lossy();
    let in_library = ["-packages/", "/gems/", "/ruby/"]
        .iter()
        .filter_map(|mark| Some(path.rsplit_once(mark)?.1))
        .min_by_key(|rest| rest.len());
    in_library.is_some_and(|rest| {
        let rest = format!("/{rest}/");
        CARRIERS
            .iter()
            .any(|name| rest.contains(&format!("/{name}/")))
    })
}

/// Whether it is in the language's own library.
fn is_runtime(frame: &Frame) -> bool {
    let path = frame.file.to_string_lossy();
    let is_package =
        path.contains("-packages/") || path.contains("/gems/") || path.contains("vendor_ruby");
    !frame.file.is_file()
        || !is_package && (path.contains("/lib/python") || path.contains("/lib/ruby/"))
}

fn is_event_loop(frame: &Frame) -> bool {
    frame
        .file
        .components()
        .any(|part| part.as_os_str() == "asyncio")
}

fn place_of(frame: &Frame) -> Option<Place> {
    let here = std::env::current_dir().ok()?;
    let file: &Path = frame.file.strip_prefix(here).unwrap_or(&frame.file);
    let source = Source::read(file.strip_prefix(".").unwrap_or(file)).ok()?;
    match &frame.callee {
        Some(callee) => source.at_line(line_of_call(&source.text, frame.line, callee)?),
        None => source.at_line(frame.line),
    }
}

/// The only line that names `callee` in the Ruby method or block that ends at the line `last`.
fn line_of_call(text: &str, last: usize, callee: &str) -> Option<usize> {
    let lines: Vec<&str> = text.lines().take(last).collect();
    let (end, earlier) = lines.split_last()?;
    let indent = |line: &str| line.len() - line.trim_start().len();
    let opens = |line: &&str| {
        let is_clause = ["rescue", "ensure", "else", "#"]
            .iter()
            .any(|word| line.trim_start().starts_with(word));
        !line.trim().is_empty() && indent(line) <= indent(end) && !is_clause
    };
    let first = match end.trim_start().starts_with("end") || end.trim_start().starts_with('}') {
        true => earlier.iter().rposition(opens)? + 1,
        false => earlier.len(),
    };

    let is_in_name = |c: char| c.is_alphanumeric() || "_!?".contains(c);
    let mut calls = (first..lines.len()).filter(|index| {
        lines[*index]
            .split(|c| !is_in_name(c))
            .any(|word| word == callee && !word.is_empty())
    });
    calls
        .next()
        .filter(|_| calls.next().is_none())
        .map(|index| index + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUBY: &str = "def other
  update!(a: 1)
end

def settle!
  receipts.create!(id: 1)
  log; log
  log
  update!(status: :paid)
rescue Error
  retry
end
";

    #[test]
    fn a_ruby_call_is_found_in_its_own_method_or_not_at_all() {
        assert_eq!(line_of_call(RUBY, 12, "create!"), Some(6));
        assert_eq!(line_of_call(RUBY, 12, "update!"), Some(9));
        assert_eq!(line_of_call(RUBY, 12, "log"), None);
        assert_eq!(line_of_call(RUBY, 12, "find"), None);
    }
}
