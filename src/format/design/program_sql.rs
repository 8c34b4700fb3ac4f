//! Reads and rewrites the SQL that a real program sends, which is not part of any design.
//!
//! The proxy in `postgres/program` calls these functions as statements pass through it. `shape` gives a
//! statement an identity that is the same in every run, `prepared` and `is_catalog_lookup` classify it,
//! and `on_lab_clock` rewrites the statements of a `--setup` command.

use super::lex::{self, Kind, Lexeme};
use super::mode::Mode;
use super::redirect;

/// The keywords that read the real clock. `sql/clock.sql` has a function of the same name for each.
const CLOCK_KEYWORDS: &[&str] = &[
    "current_timestamp",
    "localtimestamp",
    "current_date",
    "current_time",
    "localtime",
];

/// Rewrites the SQL of a `--setup` command, whose tables and routines simulated workers will use.
///
/// Definitions (`CREATE`, `ALTER` and `DO`) are rewritten in full, like a design's own SQL, because
/// they take effect during the run. Any other statement is only made to read the lab's clock. It keeps
/// its real timeouts and the names of its result columns, which the program may rely on.
pub fn on_lab_clock(sql: &str) -> String {
    let code = lex::code(sql);
    let mut edits = redirect::edits(sql, Mode::Simulated);

    edits.retain_mut(|(range, text)| {
        let index = code.partition_point(|token| token.range.end <= range.start);
        let (before, rest) = code.split_at(index);
        let mut statement = lex::statement(before).iter().chain(rest);
        let sets_default = |second: Option<&Lexeme>| {
            second.is_some_and(|word| word.is_any(&["role", "user", "database"]))
        };
        if statement
            .next()
            .is_some_and(|verb| verb.is_any(&["create", "alter", "do"]))
        {
            return !sets_default(statement.next());
        }

        // PostgreSQL names the column of a cast after the function inside it. Calling a function with
        // the keyword's name keeps the column's name.
        let keyword = rest.first().filter(|word| word.is_any(CLOCK_KEYWORDS));
        if let Some(keyword) = keyword {
            *text = text.replace("now()", &format!("\"{}\"()", keyword.text.to_lowercase()));
        }
        keyword.is_some() || text.contains("leaselab_time_text") || text.contains("leaselab_like")
    });
    lex::edited(sql, edits)
}

/// The words of a statement, with `?` for whatever differs between uses or processes: literal values,
/// parameters, and the names of savepoints and cursors. A list of values shrinks to one item, so
/// `WHERE id IN (1, 2)` becomes `where id in ( ? )`.
pub fn shape(sql: &str) -> String {
    let code = lex::code(sql);
    let mut words: Vec<String> = Vec::new();

    for (index, token) in code.iter().enumerate() {
        let follows = |verbs: &[&str]| index > 0 && code[index - 1].is_any(verbs);
        let is_local_name = follows(&[
            "savepoint",
            "declare",
            "close",
            "prepare",
            "execute",
            "listen",
            "unlisten",
        ]) || follows(&["release", "to"])
            && !token.is("savepoint")
            && code[0].is_any(&["release", "rollback"])
            || follows(&["from", "in"]) && code[0].is_any(&["fetch", "move"]);
        let is_value = token.kind == Kind::Text
            || token.number().is_some()
            || token.text.starts_with('$')
            || token.is_any(&["true", "false", "null"]) && !follows(&["is", "not"]);

        if is_value || is_local_name {
            words.pop_if(|sign| {
                sign == "-" && index > 1 && code[index - 2].is_any(&["=", ",", "("])
            });
            words.push("?".into());
        } else {
            words.push(token.text.to_lowercase());
        }
        fold_repeat(&mut words);
    }
    words.join(" ").trim_matches([' ', ';']).into()
}

#[derive(Debug, PartialEq)]
pub enum Prepared<'a> {
    Definition { name: String, sql: &'a str },
    Use { name: String, arguments: &'a str },
}

/// Reads a `PREPARE` or an `EXECUTE` that stands alone.
pub fn prepared(sql: &str) -> Option<Prepared<'_>> {
    let sql = sql.trim_end().trim_end_matches(';');
    let code = lex::code(sql);
    let [verb, name, rest @ ..] = &code[..] else {
        return None;
    };
    if !verb.is_any(&["prepare", "execute"]) || rest.iter().any(|token| token.is(";")) {
        return None;
    }
    let after = |token: &Lexeme| sql[token.range.end..].trim();

    Some(match verb.is("prepare") {
        true => Prepared::Definition {
            name: name.identifier()?,
            sql: after(rest.iter().find(|token| token.is("as"))?),
        },
        false => Prepared::Use {
            name: name.identifier()?,
            arguments: after(name),
        },
    })
}

/// Whether a [`shape`] only reads the system catalog, as an ORM does when it first uses a model.
pub fn is_catalog_lookup(shape: &str) -> bool {
    const CATALOGS: &[&str] = &[
        "information_schema",
        "pg_attrdef",
        "pg_attribute",
        "pg_class",
        "pg_collation",
        "pg_constraint",
        "pg_enum",
        "pg_index",
        "pg_namespace",
        "pg_range",
        "pg_type",
    ];
    let shape = shape.replace("pg_catalog . ", "");
    let words: Vec<&str> = shape.split(' ').collect();
    let is_own = |name: &str| {
        let mut pairs = words.windows(2);
        pairs.any(|pair| ["with", "recursive"].contains(&pair[0]) && pair[1] == name)
    };
    let acts = |word: &&str| {
        [";", "insert", "update", "merge"].contains(word) || word.contains("advisory")
    };
    let mut sources = words
        .windows(2)
        .filter(|pair| ["from", "join"].contains(&pair[0]) && pair[1] != "(" && !is_own(pair[1]))
        .peekable();

    ["select", "with"].contains(&words[0])
        && !words.iter().any(acts)
        && sources.peek().is_some()
        && sources.all(|pair| CATALOGS.contains(&pair[1]))
}

/// Drops the last item of a list if it repeats the one before: `?, ?` and `(?), (?)`.
fn fold_repeat(words: &mut Vec<String>) {
    for length in 1..=words.len().saturating_sub(1).min(64) / 2 {
        let (first, second) = words[words.len() - 2 * length - 1..].split_at(length);
        if second[0] == "," && first == &second[1..] && first.iter().any(|word| word == "?") {
            return words.truncate(words.len() - length - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_leaves_out_what_differs_between_uses() {
        let alike = [
            (
                "UPDATE t SET a = 1 WHERE b IN ('x')",
                "update t set a = -2 where b in ('y', 'z') /* app.py:3 */",
            ),
            (
                "INSERT INTO t VALUES ($1, $2)",
                "INSERT INTO t VALUES ($1, $2), ($3, $4);",
            ),
            (
                "UPDATE t SET a = NULL, b = true",
                "UPDATE t SET a = 'x', b = false",
            ),
            ("SAVEPOINT \"s140_x1\"", "SAVEPOINT \"s977_x2\""),
            ("RELEASE SAVEPOINT s1", "RELEASE SAVEPOINT s2"),
            ("ROLLBACK TO s1", "ROLLBACK TO s2"),
        ];
        for (one, other) in alike {
            assert_eq!(shape(one), shape(other));
        }
        assert_ne!(shape("UPDATE t1 SET a = 1"), shape("UPDATE t2 SET a = 1"));
        assert_ne!(shape("SELECT a IS NULL"), shape("SELECT a IS NOT NULL"));
    }

    #[test]
    fn a_statement_that_sql_prepares_is_known_by_its_name() {
        let name = String::from("take");

        assert_eq!(
            prepared("PREPARE Take (int) AS SELECT $1 AS n;"),
            Some(Prepared::Definition {
                name: name.clone(),
                sql: "SELECT $1 AS n"
            })
        );
        assert_eq!(
            prepared("EXECUTE take (1)"),
            Some(Prepared::Use {
                name,
                arguments: "(1)"
            })
        );
        assert_eq!(prepared("EXECUTE take (1); COMMIT"), None);
        assert_eq!(prepared("PREPARE TRANSACTION 'a'"), None);
    }

    #[test]
    fn a_lookup_reads_nothing_but_the_catalog() {
        let is_lookup = |sql| is_catalog_lookup(&shape(sql));

        assert!(is_lookup(
            "SELECT attname FROM (SELECT * FROM pg_index WHERE indrelid = 'jobs'::regclass) i JOIN pg_catalog.pg_attribute ON true"
        ));
        assert!(!is_lookup("SELECT FROM pg_class JOIN jobs ON true"));
        assert!(is_lookup(
            "WITH RECURSIVE t AS (SELECT FROM pg_type) SELECT FROM t"
        ));
        assert!(!is_lookup(
            "WITH t AS (SELECT FROM pg_type) UPDATE jobs SET n = 1"
        ));
        assert!(!is_lookup("SELECT FROM pg_locks"));
        assert!(!is_lookup(
            "SELECT pg_advisory_lock(oid::int) FROM pg_class"
        ));
        assert!(!is_lookup("SELECT take_job()"));
    }

    #[test]
    fn a_setup_is_respelled_only_as_far_as_it_must_be() {
        for sql in [
            "SET lock_timeout = '2s'",
            "SHOW statement_timeout",
            "SELECT gen_random_uuid()",
        ] {
            assert_eq!(on_lab_clock(sql), sql);
        }
        assert_eq!(
            on_lab_clock("SELECT CURRENT_DATE"),
            "SELECT CAST(\"current_date\"() AS date)"
        );
        assert_eq!(
            on_lab_clock("SET lock_timeout = 1; CREATE TABLE t (d date DEFAULT CURRENT_DATE)"),
            "SET lock_timeout = 1; CREATE TABLE t (d date DEFAULT CAST(now() AS date))"
        );
    }
}
