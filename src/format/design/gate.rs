//! Splits the `WHERE` clause of a write into its conditions, so that each can be evaluated separately.
//!
//! The *gate* is the clause that decides whether a worker's write goes through. `postgres/gate.rs` runs
//! `GateSql::query` to show the user which condition stopped a write. For
//! `UPDATE jobs SET ... WHERE id = :job AND token = :token`, the query returns the truth of both
//! conditions and the values on both sides of each. This is only an explanation, and no verdict depends
//! on it.

use std::ops::Range;

use super::lex::{self, Lexeme};
use super::step::Step;

/// The words that end a `WHERE` clause.
const AFTER_WHERE: &[&str] = &[
    "returning",
    "for",
    "order",
    "group",
    "having",
    "limit",
    "offset",
    "fetch",
    "window",
    "union",
    "except",
    "intersect",
    "on",
];
const COMPARISONS: &[&str] = &["=", "<>", "!=", "<", ">", "<=", ">="];

/// The first `WHERE` clause of a statement that uses `:job`.
#[derive(Debug, PartialEq)]
pub struct GateSql {
    /// The statement from its verb up to the clause.
    pub head: String,
    pub conditions: Vec<ConditionSql>,
    /// The tables that the conditions read.
    source: String,
    /// The index of the condition that uses `:job`, and so finds the job's row.
    finder: usize,
}

#[derive(Debug, PartialEq)]
pub struct ConditionSql {
    pub text: String,
    /// Its left side, its operator and its right side, if it is a comparison.
    pub comparison: Option<[String; 3]>,
}

impl GateSql {
    pub fn of(step: &Step) -> Option<Self> {
        let code = lex::code(&step.text);
        let mut clauses = (0..code.len()).filter(|index| code[*index].is("where"));

        clauses.find_map(|index| Self::at(&code[..index], &code[index + 1..]))
    }

    fn at(before: &[Lexeme], after: &[Lexeme]) -> Option<Self> {
        let head = head(before)?;
        let end = top_level(after).find(|index| after[*index].is_any(AFTER_WHERE));
        let parts = conjuncts(&after[..end.unwrap_or_else(|| extent(after))]);

        let names_job = |part: &&[Lexeme]| {
            let mut pairs = part.windows(2);
            pairs.any(|pair| pair[0].is(":") && pair[1].is("job"))
        };
        let finder = parts.iter().position(names_job)?;

        Some(Self {
            head: lex::one_line(head),
            source: source(head)?,
            conditions: parts.into_iter().map(ConditionSql::of).collect(),
            finder,
        })
    }

    /// A query for the job's row that returns each condition's truth, and a comparison's two sides.
    pub fn query(&self) -> String {
        let mut columns = Vec::new();
        for condition in &self.conditions {
            columns.push(format!("({}) IS TRUE", condition.text));
            if let Some([left, _, right]) = &condition.comparison {
                columns.extend([format!("({left})"), format!("({right})")]);
            }
        }

        format!(
            "SELECT {} FROM {} WHERE {} LIMIT 2",
            columns.join(", "),
            self.source,
            self.conditions[self.finder].text
        )
    }

    pub fn finder(&self) -> &ConditionSql {
        &self.conditions[self.finder]
    }
}

impl ConditionSql {
    fn of(code: &[Lexeme]) -> Self {
        let has = |words| top_level(code).any(|index| code[index].is_any(words));
        let is_plain = !has(&["or", "not", "is", "any", "all", "some", "between", "case"]);

        let mut comparisons = operators(code)
            .filter(|range| COMPARISONS.contains(&lex::one_line(&code[range.clone()]).as_str()));
        let only = comparisons.next().filter(|_| comparisons.next().is_none());

        Self {
            text: lex::one_line(code),
            comparison: only.filter(|_| is_plain).map(|range| {
                [
                    &code[..range.start],
                    &code[range.clone()],
                    &code[range.end..],
                ]
                .map(lex::one_line)
            }),
        }
    }
}

/// The number of tokens before the first unmatched closing bracket, which ends the enclosing subquery.
fn extent(code: &[Lexeme]) -> usize {
    let mut depth = 0;
    let closes = |token| {
        depth += lex::nesting(token);
        depth < 0
    };
    code.iter().position(closes).unwrap_or(code.len())
}

/// The indexes of the tokens that are not nested in brackets, up to the end of the enclosing subquery.
fn top_level<'c>(code: &'c [Lexeme]) -> impl Iterator<Item = usize> + 'c {
    let mut depth = 0;
    (0..extent(code)).filter(move |index| {
        depth += lex::nesting(&code[*index]);
        depth == 0
    })
}

/// The token range of each operator outside brackets. The lexer gives each character of an operator as
/// a token, so `->>` is three tokens with no gap between them.
fn operators<'c>(code: &'c [Lexeme]) -> impl Iterator<Item = Range<usize>> + 'c {
    let is_sign = |index: &usize| "<>=!-@#~&".contains(code[*index].text);
    let mut signs = top_level(code).filter(is_sign).peekable();

    std::iter::from_fn(move || {
        let start = signs.next()?;
        let mut end = start + 1;
        while signs
            .next_if(|next| *next == end && code[end - 1].range.end == code[end].range.start)
            .is_some()
        {
            end += 1;
        }
        Some(start..end)
    })
}

/// The end of `before`, from the `SELECT`, `UPDATE` or `DELETE` that the following `WHERE` belongs to.
/// `None` for the `WHERE` of a `FILTER` or an `ON CONFLICT`.
fn head<'c, 'a>(before: &'c [Lexeme<'a>]) -> Option<&'c [Lexeme<'a>]> {
    let mut depth = 0;
    for (index, token) in before.iter().enumerate().rev() {
        depth += lex::nesting(token);
        match depth {
            1.. => return None,
            0 if token.is("conflict") => return None,
            0 if token.is_any(&["select", "update", "delete"]) => return Some(&before[index..]),
            _ => {}
        }
    }
    None
}

/// The tables of a statement's `UPDATE`, `FROM` and `USING` clauses, as one `FROM` list.
fn source(head: &[Lexeme]) -> Option<String> {
    let find = |word| {
        top_level(head).find(|index| head[*index].is(word) && !head[index - 1].is("distinct"))
    };
    let mut tables = Vec::new();

    if head[0].is("update") {
        tables.push(&head[1..find("set")?]);
    }
    match (find("from"), find("using").filter(|_| head[0].is("delete"))) {
        (Some(from), Some(using)) => {
            tables.extend([head.get(from + 1..using)?, &head[using + 1..]])
        }
        (Some(from), None) => tables.push(&head[from + 1..]),
        (None, _) => {}
    }

    let tables: Vec<_> = tables.into_iter().map(lex::one_line).collect();
    (!tables.is_empty()).then(|| tables.join(", "))
}

/// Splits at each `AND`, unless an `OR` makes the whole one condition.
fn conjuncts<'c, 'a>(code: &'c [Lexeme<'a>]) -> Vec<&'c [Lexeme<'a>]> {
    let mut parts = Vec::new();
    let (mut start, mut open_cases, mut is_between) = (0, 0, false);

    for index in top_level(code) {
        let token = &code[index];
        open_cases += i32::from(token.is("case")) - i32::from(token.is("end"));
        if open_cases > 0 {
            continue;
        }

        if token.is("or") {
            return vec![code];
        }
        is_between |= token.is("between");
        if token.is("and") && !std::mem::take(&mut is_between) {
            parts.push(&code[start..index]);
            start = index + 1;
        }
    }

    parts.push(&code[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::source::Source;

    fn gate(sql: &str) -> Option<GateSql> {
        GateSql::of(&Step::plain(sql, Source::embedded("test", sql).at(0)))
    }

    #[test]
    fn only_an_and_of_the_clause_itself_splits_it() {
        let sql = "WITH done AS (UPDATE jobs j SET a = (SELECT 1 FROM t WHERE x) FROM other o
                   WHERE j.id = :job -- which
                     AND n BETWEEN 1 AND 2 AND (a AND b) AND CASE WHEN a AND b THEN c END
                     AND data->>'k' <= :token RETURNING id) SELECT 1";
        let gate = gate(sql).unwrap();
        let texts: Vec<_> = gate.conditions.iter().map(|part| &part.text).collect();

        assert_eq!(gate.source, "jobs j, other o");
        assert_eq!(
            texts,
            [
                "j.id = :job",
                "n BETWEEN 1 AND 2",
                "(a AND b)",
                "CASE WHEN a AND b THEN c END",
                "data->>'k' <= :token"
            ]
        );
        assert_eq!(
            gate.conditions[4].comparison.clone().unwrap(),
            ["data->>'k'", "<=", ":token"]
        );
        assert_eq!(gate.conditions[1].comparison, None);
    }

    #[test]
    fn an_or_keeps_the_clause_whole() {
        let gate = gate("DELETE FROM jobs WHERE id = :job AND a OR b").unwrap();

        assert_eq!(gate.conditions.len(), 1);
        assert_eq!(gate.conditions[0].comparison, None);
    }

    #[test]
    fn a_statement_that_finds_no_job_has_no_gate() {
        assert_eq!(gate("INSERT INTO ledger VALUES (:job)"), None);
        assert_eq!(gate("SELECT finish(:job, :token)"), None);
        assert_eq!(gate("SELECT 1 WHERE :job > 0"), None);
    }
}
