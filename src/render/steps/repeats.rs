//! Folds rows of the step view that repeat with no effect, so that they do not hide the rows that matter.
//!
//! A single row that repeats gets a count, such as "×12". A repeating sequence of rows, a *round*, is
//! shown once and followed by "these 3 rows, 11 more times". A row that changed the database, was blocked
//! or broke a guarantee is never folded, so only the numbers, times and parameters of idle statements are
//! lost.

use super::row::Row;
use crate::format::trace::narrate::Tone;

/// The longest sequence of rows that is recognised as repeating.
const MAX_ROUND_ROWS: usize = 8;

pub fn fold(rows: Vec<Row>) -> Vec<Row> {
    let mut folded = Vec::new();
    let mut rest = rows.into_iter();

    while !rest.as_slice().is_empty() {
        let (length, rounds) = leading_rounds(rest.as_slice());
        folded.extend(rest.by_ref().take(length));

        let repeats = rest.by_ref().take(length * (rounds - 1));
        match folded.last_mut() {
            Some(row) if length == 1 => repeats.for_each(|again| {
                row.times += again.times;
                row.end = again.end;
            }),
            _ => folded.extend(repeats.last().map(|last| Row {
                number: None,
                statement: None,
                actor: None,
                words: format!("these {length} rows, {} more times", rounds - 1),
                tone: Tone::Quiet,
                times: 1,
                ..last
            })),
        }
    }
    folded
}

/// Finds the shortest round that repeats at the start of `rows`. Returns its length and how many times it
/// occurs, or `(1, 1)` if there is nothing to fold.
fn leading_rounds(rows: &[Row]) -> (usize, usize) {
    let rounds = |length: usize| {
        let is_same = |round: &&[Row]| round.iter().zip(rows).all(|(a, b)| is_repeat(a, b));
        (
            length,
            rows.chunks_exact(length).take_while(is_same).count(),
        )
    };

    // Folding several rows adds a row to say that they repeat, which is not worth it for two rounds.
    (1..=MAX_ROUND_ROWS)
        .map(rounds)
        .find(|&(length, rounds)| rounds > length.min(2))
        .unwrap_or((1, 1))
}

fn is_repeat(a: &Row, b: &Row) -> bool {
    let is_dull =
        |row: &Row| row.database.is_empty() && !matches!(row.tone, Tone::Harm | Tone::Blocked);

    is_dull(a) && is_dull(b) && (&a.actor, &a.words, &a.open) == (&b.actor, &b.words, &b.open)
}
