//! The output of `pg_dump` loads unedited, and the lab's clock holds inside it.

use serde_json::json;

use crate::support::search::Verdict::Broken;
use crate::support::search::{ONE_RECLAIM, assert_breaks, search};
use crate::support::server::Server;
use crate::support::{Home, PG_BIN, Ran, project};

/// The operations for `tests/cases/shop.sql`. Its `complete` has no gate.
const SHOP_OPERATIONS: &str = r#"
-- name: setup
CREATE TABLE after_dump AS SELECT current_setting('check_function_bodies') AS checks;
-- name: enqueue
INSERT INTO queue.jobs DEFAULT VALUES RETURNING id AS job;
-- name: claim
SELECT id AS job, token FROM queue.claim(:lease);
-- name: complete
BEGIN;
UPDATE queue.jobs SET state = 'succeeded' WHERE id = :job;
INSERT INTO "Billing".payments (job_id) VALUES (:job);
COMMIT;
-- name: jobs
SELECT id AS job, state, token, expires_at FROM queue.jobs;
-- name: effects
SELECT job_id AS job FROM "Billing".payments;
"#;

const NOTES: &str = "SELECT md5(array_agg(body ORDER BY body COLLATE \"C\")::text) AS v \
    FROM (SELECT body FROM notes UNION ALL TABLE bare_notes) AS both_tables";

fn shop() -> Server {
    let server = Server::start(&[]);
    server.admin().sql(include_str!("../../cases/shop.sql"));
    server
}

fn dump(home: &Home, server: &Server, flags: &str) -> String {
    let mut pg_dump = home.command(PG_BIN.join("pg_dump"));
    pg_dump
        .arg("--host")
        .arg(server.socket_folder())
        .args(["--port", &server.port.to_string()])
        .args(["--username", "postgres"])
        .args(flags.split_whitespace())
        .arg("postgres");
    Ran::from(pg_dump.output().unwrap()).exits(0).stdout
}

fn write_shop(home: &Home, schema: &str) {
    let design = format!("-- starts: 2026-06-01\n-- name: schema\n{schema}{SHOP_OPERATIONS}");
    home.write("d.sql", design);
}

fn run_with_setup(setup: &str) -> Ran {
    let home = Home::new();
    home.write("d.sql", format!("-- extends: fenced\n{setup}"));
    home.run(&["run", "lease-race", "--design", "d.sql"])
}

#[test]
fn the_sample_dump_has_a_stale_write() {
    let design = project("tests/cases/model/from-pg-dump.sql");
    assert_breaks(
        &search(&Home::new(), &design, "--first", Broken),
        "no_stale_write",
    );
}

#[test]
fn a_real_dump_with_data_is_explored_unedited() {
    let home = Home::new();
    home.write("dump.sql", dump(&home, &shop(), ""));
    write_shop(&home, "-- include: dump.sql");

    assert_breaks(
        &search(&home, "d.sql", ONE_RECLAIM, Broken),
        "no_stale_write",
    );
}

#[test]
fn each_kind_of_dump_keeps_its_rows_when_pasted_and_when_flattened() {
    let (home, server) = (Home::new(), shop());
    let notes = format!("1 row: v = {}", server.admin().sql(NOTES)[0]);
    let script = format!("sql {NOTES}\nsql TABLE after_dump\nspawn A");

    for flags in ["--clean --if-exists --verbose", "--column-inserts"] {
        // As pg_dump 17 and later write it.
        let newer = format!(
            "SET transaction_timeout = 0;\n{}",
            dump(&home, &server, flags)
        );
        write_shop(&home, &newer);
        let trace = home.play("design = \"d.sql\"", &script);
        assert_eq!(trace.results(), [&notes, "1 row: checks = on"], "{flags}");
        trace.one(json!({"event": "job_completed"}));

        home.write("d.sql", trace.0[0]["design"].as_str().unwrap());
        let again = home.play("design = \"d.sql\"", &script);
        assert_eq!(again.story(), trace.story(), "{flags}");
        assert_eq!(again.0[0]["design"], trace.0[0]["design"], "{flags}");
    }
}

#[test]
fn a_function_with_its_own_search_path_stops_before_its_write() {
    let home = Home::new();
    let design = project("tests/cases/model/from-pg-dump.sql");
    let script = "spawn A once\nadvance A claim@write\nadvance A done";

    home.play(&format!("design = {design:?}"), script)
        .has_in_order(&[
            json!({"event": "statement_stopped", "before": "write"}),
            json!({"event": "job_completed"}),
        ]);
}

#[test]
fn designs_that_share_a_server_each_have_their_own_start() {
    let home = Home::new();
    home.write(
        "dump.sql",
        dump(&home, &shop(), "--schema-only --create --clean --if-exists"),
    );
    write_shop(&home, "-- include: dump.sql");
    home.scenario("", "spawn A");

    // A payment in 2030 would find no partition, and the job would never end.
    let sample = project("tests/cases/model/from-pg-dump.sql");
    let mut args = vec!["compare", "s.toml", "--json"];
    for design in ["fenced", "d.sql", &sample, "naive"].repeat(2) {
        args.extend(["--design", design]);
    }
    let report = home.run(&args).exits(0).json();
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), 8);
    assert!(results.iter().all(|run| run["succeeded"] == 1), "{report}");
}

#[test]
fn a_dump_is_refused_on_the_users_server() {
    let server = Server::start(&[]);
    let design = project("tests/cases/model/from-pg-dump.sql");

    Home::new()
        .run(&["explore", &design, "--database-url", &server.url()])
        .exits(2)
        .says("app-dump.sql:15: the output of pg_dump names its own schemas");
    let made = "SELECT relname FROM pg_class WHERE relowner = 'ann'::regrole";
    assert!(server.admin().sql(made).is_empty());
}

#[test]
fn the_clock_holds_under_any_search_path() {
    let home = Home::new();
    home.write(
        "parent.sql",
        "-- extends: fenced\n-- starts: 2026-06-01T14:00:00+02:00",
    );
    home.write(
        "d.sql",
        "-- extends: parent.sql
        -- name: setup
        CREATE FUNCTION times() RETURNS text LANGUAGE plpgsql
        SET search_path = '' SET statement_timeout = 1 SET transaction_timeout TO '1ms' AS $$
        DECLARE built timestamptz;
        BEGIN
            EXECUTE 'SELECT pg_catalog.n' || 'ow()' INTO built;
            RETURN string_agg(DISTINCT t::text, ', ') FROM unnest(ARRAY[
                built, now(), pg_catalog.now(), clock_timestamp(), statement_timestamp(),
                transaction_timestamp(), CURRENT_TIMESTAMP, 'now'::timestamptz]) AS t;
        END $$;",
    );

    let trace = home.play("design = \"d.sql\"", "jump 90s\nsql SELECT times()");
    assert_eq!(trace.results(), ["1 row: times = 2026-06-01 12:01:30+00"]);
    let flattened = trace.0[0]["design"].as_str().unwrap();
    assert!(flattened.contains("-- starts: 2026-06-01 12:00:00\n"));
}

#[test]
fn random_values_come_from_the_seed_however_a_dump_names_the_function() {
    let script = r#"sql SELECT "pg_catalog"."gen_random_uuid"() AS id, length(b), md5(b) FROM public.gen_random_bytes(40) AS b"#;

    // `play` runs it five times, and expects one trace.
    let trace = Home::new().play("jobs = 0", script);
    assert!(trace.results()[0].contains("length = 40"), "{trace}");
}

#[test]
fn the_random_functions_of_newer_servers_come_from_the_seed_too() {
    // Each server is asked for those that it has. The oldest has only the first.
    let draws = [
        "random()",
        "random_normal()",
        "array_sample(ARRAY[1, 2, 3, 4, 5, 6, 7, 8], 4)",
        "random(1, 1000000)",
        "uuidv7()",
    ];
    let version = Home::new().play(
        "jobs = 0",
        "sql SELECT current_setting('server_version_num')::int / 10000 AS major",
    );
    let major: u32 = version.results()[0]
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let known = draws
        .iter()
        .zip([14, 16, 16, 17, 18])
        .filter(|(_, since)| *since <= major);
    let lines: Vec<_> = known
        .map(|(draw, _)| format!("sql SELECT {draw} AS drawn"))
        .collect();

    // `play` runs it five times, and expects one trace.
    let trace = Home::new().play("jobs = 0", &lines.join("\n"));
    assert!(
        trace
            .results()
            .iter()
            .all(|result| result.contains("drawn = ")),
        "{trace}"
    );
}

#[test]
fn a_bad_start_is_refused_at_its_line() {
    for date in [
        "2026-02-30",
        "June",
        "",
        "0001-01-01",
        "2026-06-01[Asia/Tokyo]",
    ] {
        run_with_setup(&format!("-- starts: {date}"))
            .exits(2)
            .says(&format!("d.sql:2: `{date}` is "));
    }
}

#[test]
fn bad_rows_are_refused_at_their_line() {
    let copy = "-- name: setup\nCREATE TABLE t (n int);\nCOPY t FROM stdin;\n1\n";

    run_with_setup(&format!("{copy}two\n\\.\n"))
        .exits(2)
        .says("d.sql:6: PostgreSQL says: invalid input syntax");
    run_with_setup(copy)
        .exits(2)
        .says("d.sql:4: the rows of this `COPY` never end");
    run_with_setup("-- name: setup\nCOPY missing FROM stdin;\n\\.")
        .exits(2)
        .says("d.sql:3: PostgreSQL says: relation \"missing\" does not exist");
    run_with_setup("-- name: fail\nCOPY jobs FROM stdin;\n\\.")
        .exits(2)
        .says("d.sql:3: `COPY ... FROM stdin` belongs in");
}
