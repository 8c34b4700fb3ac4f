//! Shows once what happens again and again to no effect, so that it does not bury what led to it.

use super::row::Row;
use crate::format::trace::narrate::Tone;

/// In rows.
const LONGEST_ROUND: usize = 8;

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

/// The length of the round that `rows` begin with, and how many times it comes in all.
fn leading_rounds(rows: &[Row]) -> (usize, usize) {
    let rounds = |length: usize| {
        let is_same = |round: &&[Row]| round.iter().zip(rows).all(|(a, b)| is_repeat(a, b));
        (
            length,
            rows.chunks_exact(length).take_while(is_same).count(),
        )
    };

    // A longer round needs a row to say that it repeats, which twice is not worth.
    (1..=LONGEST_ROUND)
        .map(rounds)
        .find(|&(length, rounds)| rounds > length.min(2))
        .unwrap_or((1, 1))
}

fn is_repeat(a: &Row, b: &Row) -> bool {
    let is_dull =
        |row: &Row| row.database.is_empty() && !matches!(row.tone, Tone::Harm | Tone::Blocked);

    is_dull(a) && is_dull(b) && (&a.actor, &a.words, &a.open) == (&b.actor, &b.words, &b.open)
}
