use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::format::builtin;
use crate::format::source::Source;
use crate::model::Op;
use crate::util::error::Result;
use crate::util::seeded;

fn parse(text: &str) -> Result<Arc<Design>> {
    Design::parse(&Source::embedded("test", text))
}

fn sent(sql: &str) -> String {
    parse(&format!("-- extends: fenced\n-- name: complete\n{sql}"))
        .unwrap()
        .steps(Op::Complete)[0]
        .sql(Mode::Simulated)
}

#[test]
fn only_real_parameters_are_replaced() {
    assert_eq!(
        sent("SELECT :job::text, x=:Token, xs[1:n], xs[:job], :job"),
        "SELECT $1::text, x=$2, xs[1:n], xs[$1], $1"
    );
    let untouched = "SELECT ':a;', E'\\':b;', \":c;\", $$:d;$$, $t$ $$ :e; $t$ /* :f; /* ; */ */, 'é' -- :g;\n, 'CURRENT_TIMESTAMP'";
    assert_eq!(sent(untouched), untouched);
}

#[test]
fn timeouts_are_redirected_but_columns_of_that_name_are_not() {
    assert_eq!(
        sent("SET LOCAL lock_timeout = '1s'"),
        "SET LOCAL leaselab.lock_timeout = '1s'"
    );
    assert_eq!(
        sent("SELECT set_config('lock_timeout', '1s', true)"),
        "SELECT set_config('leaselab.lock_timeout', '1s', true)"
    );
    assert_eq!(
        sent("UPDATE queues SET lock_timeout = 1"),
        "UPDATE queues SET lock_timeout = 1"
    );
}

#[test]
fn a_new_claim_does_not_inherit_the_claim_by_id() {
    assert!(parse("-- extends: fenced").unwrap().has(Op::ClaimById));
    assert!(
        !parse("-- extends: fenced\n-- name: claim\nSELECT 1 AS job")
            .unwrap()
            .has(Op::ClaimById)
    );
}

#[test]
fn a_guard_may_trail_its_statement() {
    let design =
        parse("-- extends: fenced\n-- name: complete\nDELETE FROM a; -- guard\nDELETE FROM b;")
            .unwrap();
    assert_eq!(
        design
            .steps(Op::Complete)
            .iter()
            .map(|step| &step.guard)
            .collect::<Vec<_>>(),
        [&Guard::ChangesRow, &Guard::ReturnsRow]
    );
}

#[test]
fn every_built_in_flattens_to_itself() {
    for name in builtin::DESIGNS.names() {
        let flat = Design::open(name).unwrap().flatten();
        assert_eq!(parse(&flat).unwrap().flatten(), flat, "{name}");
    }
}

/// `fenced`, with this section in place of its own.
fn with(section: &str, sql: &str) -> Arc<Design> {
    parse(&format!("-- extends: fenced\n-- name: {section}\n{sql}")).unwrap()
}

fn function(body: &str) -> String {
    format!("CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;")
}

/// Each is a section and its SQL. The answer for `fenced` itself must be no.
#[track_caller]
fn assert_answers(ask: fn(&Design) -> bool, yes: &[(&str, &str)], no: &[(&str, &str)]) {
    assert!(!ask(&Design::open("fenced").unwrap()));
    for (section, sql) in yes {
        assert!(ask(&with(section, sql)), "{sql}");
    }
    for (section, sql) in no {
        assert!(!ask(&with(section, sql)), "{sql}");
    }
}

#[test]
fn session_state_is_seen_wherever_an_operation_could_leave_it() {
    assert_answers(
        keeps_session_state,
        &[
            ("fail", "SET ROLE other"),
            ("fail", "SELECT set_config('a.b', f(1, true), 1 = 2)"),
            ("fail", "SELECT lastval()"),
            ("fail", "PREPARE p AS SELECT 1"),
            ("fail", "DECLARE c CURSOR WITH HOLD FOR SELECT 1"),
            ("fail", "LISTEN jobs"),
            ("setup", &function("IF true THEN SET a.b = 1; END IF")),
            ("setup", &function("CREATE TEMP TABLE t ()")),
            (
                "setup",
                "CREATE FUNCTION f() RETURNS void AS 'BEGIN EXECUTE ''SET a.b = 1''; END'",
            ),
            (
                "setup",
                "CREATE VIEW v AS SELECT set_config('a.b', '', false)",
            ),
            ("connect", "CREATE TEMP TABLE seen (job bigint)"),
        ],
        &[
            ("fail", "SET LOCAL a.b = 1 /* temp table */"),
            ("fail", "SELECT set_config('a.b', f(1, false), true)"),
            ("setup", &function("UPDATE jobs SET attempts = 0")),
            (
                "setup",
                "CREATE FUNCTION f() RETURNS int SET a.b = 1 AS 'SELECT 1'",
            ),
            ("setup", "SET a.b = 1; SELECT set_config('a.b', '', false)"),
            ("connect", "SET a.b = 1"),
        ],
    );
}

#[test]
fn a_timeout_set_on_connecting_never_changes() {
    assert_answers(
        changes_timeouts,
        &[
            ("fail", "SET LOCAL transaction_timeout = 1"),
            ("fail", "SELECT set_config(:error, '1', true)"),
            ("setup", &function("RESET lock_timeout")),
        ],
        &[
            ("connect", "SET lock_timeout = 1"),
            ("setup", "SET statement_timeout = 0"),
        ],
    );
}

#[test]
fn the_time_of_a_begin_is_read_in_each_spelling() {
    assert_answers(
        |design| design.may_read_transaction_time(Op::Complete),
        &[
            ("complete", "SELECT now()"),
            ("complete", "SELECT 'today'::date"),
            ("complete", "SELECT age(started_at) FROM jobs"),
            ("connect", "SET transaction_timeout = '5s'"),
        ],
        &[("complete", "SELECT clock_timestamp()")],
    );
}

#[test]
fn reading_the_servers_own_state_is_told_from_the_usual_idioms() {
    assert_answers(
        reads_server_state,
        &[
            ("setup", "CREATE TABLE t (x bigint DEFAULT txid_current())"),
            ("setup", &function("PERFORM pg_current_wal_lsn()")),
            ("fail", "SELECT xmin FROM jobs"),
            ("fail", "SELECT xmax FROM jobs"),
            (
                "fail",
                "DELETE FROM jobs WHERE ctid = (SELECT ctid FROM jobs) RETURNING ctid",
            ),
        ],
        &[
            ("fail", "SELECT xmax = 0 FROM jobs -- xmin"),
            (
                "fail",
                "DELETE FROM jobs WHERE ctid = ANY (ARRAY(SELECT j.ctid FROM jobs j))",
            ),
        ],
    );
}

#[test]
fn an_empty_poll_may_write_unless_it_is_one_plain_statement() {
    let calls = format!("SELECT public.f();\n-- name: setup\n{}", function("NULL"));

    assert_answers(
        Design::polls_may_write,
        &[
            ("claim", "DELETE FROM a; SELECT 1"),
            ("claim", "WITH gone AS (DELETE FROM a) SELECT 1"),
            ("claim", "INSERT INTO a SELECT 1 RETURNING job"),
            ("claim", &calls),
            (
                "setup",
                "CREATE TRIGGER t AFTER UPDATE ON jobs EXECUTE FUNCTION f()",
            ),
        ],
        &[(
            "claim",
            "BEGIN; WITH c AS (SELECT 1 FOR NO KEY UPDATE) UPDATE a SET b = 1; COMMIT",
        )],
    );
}

#[test]
fn a_query_that_locks_and_changes_nothing_only_locks() {
    let only_locks = |sql| with("fail", sql).steps(Op::Fail)[0].only_locks();

    assert!(only_locks("SELECT 1 FROM jobs FOR NO KEY UPDATE"));
    assert!(only_locks(
        "WITH a AS (SELECT pg_try_advisory_xact_lock(1)) TABLE a"
    ));
    assert!(!only_locks("SELECT substring('a' FOR 1)"));
    assert!(!only_locks("SELECT 1 INTO t FROM jobs FOR SHARE"));
    assert!(!only_locks("WITH a AS (SELECT 1 FOR UPDATE) DELETE FROM b"));
}

#[test]
fn intervals_are_read_in_each_spelling() {
    let spans = |sql: &str| {
        let spans = intervals(&with("setup", &function(&format!("PERFORM {sql}"))));
        crate::util::text::list(spans)
    };

    assert_eq!(
        spans("interval '1 hour', '01:00:00'::interval, interval '5' minute"),
        "5m, 1h"
    );
    assert_eq!(
        spans("now() - '7 days', CAST('3 mons' AS interval)"),
        "168h, 2160h"
    );
    assert_eq!(
        spans("make_interval(days => 90), make_interval(0, 0, 1)"),
        "168h, 2160h"
    );
    assert_eq!(
        spans("2 * interval '1 day', interval 'PT1M' * 3"),
        "3m, 48h"
    );
    assert_eq!(
        spans("make_interval(secs => n), interval 'soon', '12', 'p'"),
        ""
    );
}

#[test]
fn timeouts_have_postgresqls_units_and_rounding() {
    for (text, ms) in [
        ("250", 250),
        ("5min", 300_000),
        (" 1.5 s ", 1500),
        ("2h", 7_200_000),
        ("1d", 86_400_000),
        ("1.01d", 86_400_000),
        ("500us", 0),
        ("1500us", 2),
        ("2.5", 2),
        ("1e3", 1000),
        ("0x10", 16),
        ("010", 8),
    ] {
        assert_eq!(read_timeout(text).map(|span| span.0), Ok(ms), "{text}");
    }

    for text in [
        "",
        "off",
        "-1",
        "5m",
        "1S",
        "1s 5ms",
        "25d",
        "08",
        "5 seconds",
    ] {
        assert!(read_timeout(text).is_err(), "{text}");
    }
}

proptest! {
    // About one random text in five parses.
    #![proptest_config(ProptestConfig { max_global_rejects: 10_000, ..seeded() })]

    #[test]
    fn quoted_text_is_never_split_or_rewritten(text in "[a-z:;é工 \n#-]{0,20}", quote in select(&["'", "\"", "$$", "$q$"][..])) {
        let sql = format!("SELECT {quote}x{text}{quote}");
        prop_assert_eq!(sent(&format!("{sql}, :job;\nSELECT 2")), format!("{sql}, $1"));
    }

    #[test]
    fn any_text_gives_an_error_or_a_design_that_reads_back(pieces in proptest::collection::vec(select(&[
        "\n-- name: complete\n", "\n--name:setup\n", "\n-- step: a\n", "\n-- guard\n", "\n-- guard: é\n", "-- optional\n", "SELECT", "BEGIN", "COMMIT", "ATOMIC", "END",
        "DO", " ", "\n", ";", "'", "$$", "$1", ":", "::", "job", "(", ")", "[", "/*", "*/", "\\", "工", "CURRENT_TIMESTAMP",
    ][..]), 0..25)) {
        let parsed = parse(&format!("-- extends: fenced\n-- name: fail\n{}", pieces.concat()));
        // If too few cases parse, proptest fails the test.
        prop_assume!(parsed.is_ok());
        let design = parsed.unwrap();
        let sql = |design: &Design| design.all_steps().map(|step| step.sql(Mode::Simulated).split("--").next().map(String::from)).collect::<Vec<_>>();
        prop_assert_eq!(sql(&parse(&design.flatten()).unwrap()), sql(&design));
    }
}
