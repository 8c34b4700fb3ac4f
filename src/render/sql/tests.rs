//! Tests of how SQL is wrapped, shortened and highlighted.

use proptest::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::util::seeded;

const FINISH: &str =
    "UPDATE jobs SET state = 'done', owner = NULL WHERE id = $1 AND token = $2 RETURNING id";

fn text(lines: Vec<SqlLine>) -> Vec<String> {
    let line = |pieces: SqlLine| pieces.into_iter().map(|(text, _)| text).collect();
    lines.into_iter().map(line).collect()
}

fn as_written(sql: &str, width: usize) -> Vec<String> {
    text(lines(sql, Density::AsWritten, width))
}

#[test]
fn a_statement_on_one_line_is_broken_at_its_clauses() {
    assert_eq!(
        as_written(FINISH, 200),
        [
            "UPDATE jobs",
            "SET state = 'done', owner = NULL",
            "WHERE id = $1 AND token = $2",
            "RETURNING id"
        ]
    );
    assert_eq!(
        as_written(FINISH, 22),
        [
            "UPDATE jobs",
            "SET state = 'done',",
            "    owner = NULL",
            "WHERE id = $1",
            "  AND token = $2",
            "RETURNING id"
        ]
    );
}

#[test]
fn phrases_and_strings_are_not_taken_for_clauses() {
    let sql = "DELETE FROM jobs WHERE id IN (SELECT id FROM t WHERE a = ' from x' FOR UPDATE SKIP LOCKED)";
    assert_eq!(
        as_written(sql, 40),
        [
            "DELETE FROM jobs",
            "WHERE id IN (",
            "  SELECT id",
            "  FROM t",
            "  WHERE a = ' from x'",
            "  FOR UPDATE SKIP LOCKED)"
        ]
    );
}

#[test]
fn the_authors_lines_stay_but_a_programs_margin_goes() {
    let written = "SELECT a,\n       b\n\nFROM t -- all of it";
    assert_eq!(as_written(written, 80).join("\n"), written);
    assert_eq!(
        as_written(
            "UPDATE t\n        SET a = 1\n        WHERE b\n          AND c",
            80
        ),
        ["UPDATE t", "SET a = 1", "WHERE b", "  AND c"]
    );
}

#[test]
fn the_rest_of_a_comment_is_still_a_comment() {
    assert_eq!(
        as_written("SELECT 1 -- never delete from jobs", 16),
        ["SELECT 1", "-- never delete", "-- from jobs"]
    );
}

#[test]
fn a_statement_that_is_short_of_rows_keeps_its_conditions() {
    assert_eq!(
        text(fitted(FINISH, 46, 2)),
        [
            "UPDATE jobs SET state = 'done', owner = NULL",
            "WHERE id = $1 AND token = $2 RETURNING id"
        ]
    );
    assert_eq!(
        text(fitted(FINISH, 50, 1)),
        ["UPDATE jobs SET … WHERE id = $1 AND token = $2…"]
    );
}

#[test]
fn every_statement_is_shown_before_any_gets_more_rows() {
    let rows = |height| {
        let shown = sharing(&[(FINISH, 46), (FINISH, 46)], Density::Packed, height);
        shown.iter().map(Vec::len).collect::<Vec<_>>()
    };
    assert_eq!(
        [rows(3), rows(4), rows(6), rows(9)],
        [[2, 0], [2, 2], [4, 2], [4, 4]]
    );
}

#[test]
fn each_part_has_its_role() {
    let mut roles = highlighted("where a::int = :job or $1 = 'or' -- or");
    roles.retain(|(_, role)| *role != Role::Plain);

    let expected = [
        ("where", Role::Keyword),
        (":job", Role::Parameter),
        ("or", Role::Keyword),
        ("$1", Role::Parameter),
        ("'or'", Role::Literal),
        ("-- or", Role::Comment),
    ];
    assert_eq!(roles, expected.map(|(text, role)| (text.to_owned(), role)));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn wrapping_loses_nothing_and_stays_in_its_room(
        sql in "(SELECT |FROM |WHERE |AND |SET |[(),' ;\n\t]|:job|\\$1|工人|long_name_of_a_column){0,60}",
        width in 4_usize..90,
        height in 0_usize..12,
    ) {
        let ink = |text: &str| text.split_whitespace().collect::<String>();
        let whole = as_written(&sql, width);
        prop_assert_eq!(ink(&whole.concat()), ink(&sql));

        let short = text(fitted(&sql, width, height));
        prop_assert!(short.len() <= height);
        prop_assert!(height == 0 || ink(&short.concat()) == ink(&sql) || short.concat().contains('…'));
        prop_assert!(whole.iter().chain(&short).all(|line| line.width() <= width));
    }
}
