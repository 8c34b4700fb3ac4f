//! Makes one slip in a design's operations: a condition or a lock left out, or a comparison changed.

use std::ops::Range;

const OPERATIONS: [&str; 6] = ["claim", "claim_by_id", "renew", "complete", "fail", "reap"];
const CONDITION_ENDS: [&str; 8] = ["AND", "OR", "ORDER", "LIMIT", "FOR", "RETURNING", ")", ";"];

/// An equality is loosened, and an ordering is turned round.
const COMPARISONS: [(&str, &str); 5] = [
    ("=", ">="),
    ("<", ">="),
    ("<=", ">"),
    (">", "<="),
    (">=", "<"),
];

pub struct Mutant {
    /// The SQL without the slip.
    pub original: String,
    /// Where the slip is, and what.
    pub name: String,
    pub sql: String,
}

struct Word<'a> {
    text: &'a str,
    start: usize,
    section: &'a str,
}

/// Some words, and what stands in their place.
enum Slip {
    Drop(Range<usize>, &'static str),
    /// In this condition, this word.
    Change(Range<usize>, usize, &'static str),
}

pub fn mutants(design: &str, sql: &str) -> Vec<Mutant> {
    let words = words(sql);
    let texts: Vec<_> = words.iter().map(|word| word.text).collect();
    let bytes = |span: &Range<usize>| {
        words[span.start].start..words[span.end - 1].start + texts[span.end - 1].len()
    };
    let quote = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");

    let apply = |slip| {
        let mut mutated = sql.to_owned();
        let (span, what) = match slip {
            Slip::Drop(span, filler) => {
                mutated.replace_range(bytes(&span), filler);
                (
                    span.clone(),
                    format!("without `{}`", quote(&sql[bytes(&span)])),
                )
            }
            Slip::Change(span, sign, to) => {
                mutated.replace_range(bytes(&(sign..sign + 1)), to);
                let old = bytes(&span);
                let new = &mutated[old.start..old.end + mutated.len() - sql.len()];
                (span, format!("`{}` for `{}`", quote(new), quote(&sql[old])))
            }
        };

        let Word { start, section, .. } = words[span.start];
        let line = sql[..start].matches('\n').count() + 1;
        Mutant {
            original: sql.into(),
            name: format!("{design}:{line} {section}: {what}"),
            sql: mutated,
        }
    };

    (1..texts.len())
        .flat_map(|at| [condition_slips(&texts, at), lock_slips(&texts, at)])
        .flatten()
        .map(apply)
        .collect()
}

/// The words of the operations, without comments. The designs put spaces around their operators.
fn words(sql: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let mut section = "";

    for line in sql.lines() {
        section = line.strip_prefix("-- name: ").unwrap_or(section);
        if !OPERATIONS.contains(&section) {
            continue;
        }

        let code = line.split("--").next().unwrap();
        for piece in code.split_inclusive([' ', '(', ')', ';']) {
            let (word, sign) = piece.split_at(piece.trim_end_matches([' ', '(', ')', ';']).len());
            for text in [word, sign.trim()].into_iter().filter(|t| !t.is_empty()) {
                let start = text.as_ptr().addr() - sql.as_ptr().addr();
                words.push(Word {
                    text,
                    start,
                    section,
                });
            }
        }
    }
    words
}

fn starts_condition(words: &[&str], at: usize) -> bool {
    match words[at - 1] {
        "WHERE" | "AND" | "OR" => true,
        "(" => starts_condition(words, at - 1),
        _ => false,
    }
}

fn condition_slips(words: &[&str], at: usize) -> Vec<Slip> {
    if !starts_condition(words, at) {
        return Vec::new();
    }

    let (mut end, mut depth, mut change) = (at, 0, None);
    while depth > 0 || !CONDITION_ENDS.contains(&words[end]) {
        depth += i32::from(words[end] == "(") - i32::from(words[end] == ")");
        let comparison = COMPARISONS.iter().find(|(from, _)| *from == words[end]);
        if let Some((_, to)) = comparison.filter(|_| depth == 0) {
            change = Some((end, *to));
        }
        end += 1;
    }

    // It goes with the word that binds it most tightly.
    let drop = match (words[at - 1], words[end]) {
        ("AND", _) => Slip::Drop(at - 1..end, ""),
        (_, "AND") => Slip::Drop(at..end + 1, ""),
        ("OR", _) => Slip::Drop(at - 1..end, ""),
        (_, "OR") => Slip::Drop(at..end + 1, ""),
        _ => Slip::Drop(at..end, "true"),
    };

    let change = change.map(|(sign, to)| Slip::Change(at..end, sign, to));
    [drop].into_iter().chain(change).collect()
}

fn lock_slips(words: &[&str], at: usize) -> Vec<Slip> {
    const LOCK_WORDS: [&str; 7] = ["FOR", "NO", "KEY", "UPDATE", "SHARE", "SKIP", "LOCKED"];
    if !["FOR", "SKIP"].contains(&words[at]) {
        return Vec::new();
    }

    let clause = words[at..].iter().take_while(|w| LOCK_WORDS.contains(w));
    vec![Slip::Drop(at..at + clause.count(), "")]
}
