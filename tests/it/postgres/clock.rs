//! No spelling of the time, and no timeout, escapes the lab's clock.

use crate::support::Home;

/// What each expression gives as text, 90 seconds into a run with this setup.
#[track_caller]
fn assert_values(setup: &str, cases: &[(&str, &str)]) {
    let home = Home::new();
    home.write(
        "d.sql",
        format!("-- extends: fenced\n-- name: setup\n{setup}"),
    );

    let asked = cases
        .iter()
        .map(|(sql, _)| format!("\nsql SELECT ({sql})::text AS v"));
    let trace = home.play(
        "design = \"d.sql\"\njobs = 0",
        &format!("jump 90s{}", asked.collect::<String>()),
    );

    let results = trace.results();
    assert_eq!(results.len(), cases.len());
    for ((sql, value), result) in cases.iter().zip(results) {
        assert_eq!(result, format!("1 row: v = {value}"), "{sql}");
    }
}

const NOW: &str = "2030-01-01 00:01:30+00";

#[test]
fn a_string_that_is_cast_to_a_time_reads_the_labs_clock() {
    assert_values(
        "CREATE DOMAIN moment AS timestamptz;",
        &[
            ("CAST('now' AS timestamptz)", NOW),
            ("cast ( ' NOW ' as timestamp with time zone )", NOW),
            ("timestamp(3) with time zone'now'", NOW),
            ("'now'::text::timestamptz", NOW),
            ("('now'::text)::pg_catalog.timestamptz", NOW),
            ("CAST(CAST($$now$$ AS varchar) AS timestamptz)", NOW),
            ("'now'::moment", NOW),
            ("\"pg_catalog\".\"now\"()", NOW),
            ("'now'::timestamp", "2030-01-01 00:01:30"),
            ("'now'::time", "00:01:30"),
            ("date('now')", "2030-01-01"),
            ("date 'Tomorrow'", "2030-01-02"),
            ("'today'::timestamptz", "2030-01-01 00:00:00+00"),
            ("'yesterday 10:30'::timestamp", "2029-12-31 10:30:00"),
            ("age(timestamptz '2029-12-30')", "2 days"),
            ("pg_catalog.age(timestamp '2029-12-30')", "2 days"),
            ("age(date '2029-12-30')", "2 days"),
            ("pg_catalog.age(now(), now())", "00:00:00"),
        ],
    );
}

#[test]
fn postgresql_decides_whether_a_bare_string_is_a_time() {
    let setup = "
        SET app.mode = 'now';
        CREATE TYPE urgency AS ENUM ('now', 'later');
        CREATE TABLE t (
            due timestamptz NOT NULL DEFAULT 'now', day date DEFAULT 'today',
            status varchar(9) DEFAULT 'now' CHECK (status IN ('now', 'never')), u urgency DEFAULT 'now');
        CREATE INDEX ON t (due) WHERE status = 'now';
        CREATE FUNCTION added() RETURNS t LANGUAGE sql AS 'INSERT INTO t DEFAULT VALUES RETURNING *';
        CREATE FUNCTION quoted() RETURNS timestamptz LANGUAGE sql AS 'SELECT ''now''::timestamptz';
        CREATE FUNCTION assigned() RETURNS timestamptz LANGUAGE plpgsql AS $$
        DECLARE a timestamptz := 'now'; b timestamptz;
        BEGIN b := 'now'; UPDATE t SET due = 'now', status = 'now'; RETURN least(a, b); END $$;";

    assert_values(
        setup,
        &[
            ("added()", "(\"2030-01-01 00:01:30+00\",2030-01-01,now,now)"),
            ("quoted()", NOW),
            ("assigned()", NOW),
            ("SELECT due = 'now' AND 'now' = t.due FROM t", "true"),
            (
                "SELECT day < 'tomorrow' AND day IN ('today') FROM t",
                "true",
            ),
            ("SELECT status = 'now' AND u = 'now' FROM t", "true"),
            (
                "SELECT due < 'today 10:00 EST' AND due < 'tomorrow Europe/Paris' FROM t",
                "true",
            ),
            ("'now'::text", "now"),
            ("jsonb_build_object('now', 1) ->> 'now'", "1"),
            ("'try again tomorrow'", "try again tomorrow"),
        ],
    );
}

#[test]
fn what_would_escape_is_refused_at_its_line() {
    let home = Home::new();
    home.scenario("design = \"d.sql\"", "spawn A");

    for (sql, why) in [
        ("SELECT coalesce(now(), 'now')", "if 'now' is a time here"),
        ("SELECT 'now'::char(3)::date", "if 'now' is a time here"),
        ("SELECT '[today,)'::tstzrange", "if '[today,)' is a time"),
        (
            "SET lock_timeout = '5 minutes'",
            "PostgreSQL refuses `5 minutes`",
        ),
        ("SET transaction_timeout TO -1", "PostgreSQL refuses `-1`"),
        (
            "SELECT set_config('statement_timeout', '5' || 'x', false)",
            "PostgreSQL says: invalid value for parameter \"statement_timeout\"",
        ),
    ] {
        home.write(
            "d.sql",
            format!("-- extends: fenced\n-- name: connect\n{sql};"),
        );
        home.run(&["run", "s.toml"])
            .exits(2)
            .says(&format!("d.sql:3: {why}"));
    }
}

#[test]
fn a_timeout_is_read_as_postgresql_reads_it_and_can_be_reset() {
    let home = Home::new();
    let fires_at = |connect: &str| {
        home.write(
            "d.sql",
            format!(
                "-- extends: locked-gate\n-- name: connect\nSET transaction_timeout = '1d';\n{connect};"
            ),
        );
        let trace = home.play(
            "design = \"d.sql\"\nwork = \"1ms\"",
            "spawn A once\n until A complete.commit\n pause A\n wait 5s",
        );
        let fired = trace.all(serde_json::json!({"event": "timed_out"}));
        fired
            .first()
            .map(|event| event["t_ms"].as_i64().unwrap() - 1)
    };

    let name = "idle_in_transaction_session_timeout";
    let set = format!("SET {name} = '1.5 s'");
    assert_eq!(fires_at(&set), Some(1500));
    assert_eq!(
        fires_at(&format!("SELECT set_config('{name}', '0x' || 10, false)")),
        Some(16)
    );
    assert_eq!(fires_at(&format!("{set}; RESET {name}")), None);
    assert_eq!(fires_at(&format!("{set}; SET {name} TO DEFAULT")), None);
}

#[test]
fn a_transaction_timeout_counts_the_labs_time_from_the_begin() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: locked-gate\n-- name: connect\nSET transaction_timeout = '2min';",
    );

    // The step in between would restart an idle timeout, but not this one.
    let trace = home.play(
        "design = \"d.sql\"\nwork = \"1ms\"\nlease = \"10m\"",
        "spawn A once\n until A complete.write\n pause A\n wait 1m\n step A\n wait 5m",
    );

    let fired = trace.one(serde_json::json!({"event": "timed_out", "worker": "A"}));
    assert_eq!(fired["setting"], "transaction_timeout");
    assert_eq!(fired["t_ms"], 120_001);
}
