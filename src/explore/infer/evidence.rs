//! How the parts of inference weigh what they see.
//!
//! A fact counts only if every watched run agrees on it. A name is only ever a hint, for choosing among
//! readings that the runs allow. When no single reading is left, inference stops with `unclear`.

use std::fmt::Display;

use super::history::WatchedRun;
use crate::util::error::Error;

/// The error for runs that allow no reading, or more than one.
pub fn unclear(why: impl Display) -> Error {
    Error::input(format!(
        "the lab cannot work out a design: {why}\n\
         Write a design that says how to read your tables, and name it: `leaselab explore queue.sql ...`. \
         The page docs/real-workers.md shows one, under \"A design of your own\"."
    ))
}

/// Whether a table's or a column's name has a word that is one of `stems`, plus at most three more letters.
pub fn is_named_like(name: &str, stems: &[&str]) -> bool {
    let name = name.to_lowercase();
    let mut words = name.split(|c: char| !c.is_alphabetic());
    words.any(|word| {
        stems
            .iter()
            .any(|stem| word.strip_prefix(stem).is_some_and(|rest| rest.len() <= 3))
    })
}

/// The one value that `of` gives for all the runs, if they agree.
pub fn agreed<T: PartialEq>(
    runs: &[WatchedRun],
    of: impl Fn(&WatchedRun) -> Option<T>,
) -> Option<T> {
    let first = of(runs.first()?)?;
    runs[1..]
        .iter()
        .all(|run| of(run).as_ref() == Some(&first))
        .then_some(first)
}
