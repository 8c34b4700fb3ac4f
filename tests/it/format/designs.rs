//! The whole design format, and the simulated clock under it.

use serde_json::json;

use crate::support::{Home, design, names};

#[test]
fn a_queue_may_have_its_own_schema_ids_batches_and_receipts() {
    let keys = format!("design = {:?}\njobs = 3", design("receipts"));
    let trace = Home::new().play(&keys, "spawn A work=1.2s heartbeat=400ms\n wait 1s\n pause A\n spawn B\n wait 3s\n sql SELECT DISTINCT note FROM mailbox.archive");
    assert_eq!(
        trace
            .all(json!({"event": "lease_acquired", "worker": "A", "t_ms": 0, "expires_ms": 1000}))
            .len(),
        2
    );
    assert_eq!(
        trace.one(json!({"event": "job_enqueued", "job_id": "3"}))["queue_id"]
            .as_str()
            .unwrap()
            .len(),
        36
    );
    let renewed = trace.one(json!({"event": "lease_renewed", "job_id": "1", "t_ms": 800}));
    trace
        .one(json!({"event": "stale_write_blocked", "job_id": "1", "op": "complete", "stale_token": renewed["token"]}));
    assert_eq!(trace.results(), ["1 row: note = CURRENT_TIMESTAMP; :kept"]);
}

#[test]
fn a_long_install_script_loads_unedited_and_its_trace_needs_no_file() {
    let home = Home::new();
    let function = |n| {
        format!(
            "CREATE FUNCTION helper_{n}(xs int[], OUT total bigint) LANGUAGE plpgsql AS $f{n}$\nDECLARE\n  x int := 0; -- it's fine; really\nBEGIN\n  \
             total := 0;\n  FOREACH x IN ARRAY xs[1:{n}] LOOP\n    total := total + x::bigint; /* ; */\n  END LOOP;\n  RAISE DEBUG E'it\\'s :done; %', $1;\nEND $f{n}$;\n"
        )
    };
    home.write(
        "install.sql",
        format!(
            "CREATE EXTENSION IF NOT EXISTS plpgsql;\n{}",
            (1..=100).map(function).collect::<String>()
        ),
    );
    home.write(
        "d.sql",
        "-- extends: fenced\n-- name: setup\n-- include: install.sql",
    );
    let trace = home.play("design = \"d.sql\"", "sql SELECT helper_100('{1,2,3}')");
    assert_eq!(trace.results(), ["1 row: helper_100 = 6"]);
    home.write("d.sql", trace.0[0]["design"].as_str().unwrap());
    home.write("install.sql", "not SQL any more");
    assert_eq!(
        home.play("design = \"d.sql\"", "sql SELECT helper_100('{1,2,3}')")
            .story(),
        trace.story()
    );
}

#[test]
fn an_install_script_finds_public_and_its_dynamic_sql_reads_the_labs_clock() {
    let home = Home::new();
    let function = "CREATE FUNCTION age_of_run() RETURNS interval LANGUAGE plpgsql AS $$ DECLARE q text := 'SELECT'; t interval; BEGIN \
                    q := q || ' CURRENT_TIMESTAMP - t FROM public.origin'; RAISE DEBUG 'please set search_path first'; EXECUTE q INTO t; RETURN t; END $$;";
    home.write(
        "d.sql",
        format!(
            "-- extends: fenced\n-- name: setup\nCREATE TABLE origin AS SELECT timestamptz 'now' AS t;\n{function}"
        ),
    );
    assert_eq!(
        home.play(
            "design = \"d.sql\"",
            "wait 3s\n sql SELECT public.age_of_run()"
        )
        .results(),
        ["1 row: age_of_run = 3s"]
    );
}

#[test]
fn every_way_to_ask_the_time_reads_the_labs_clock() {
    let since = |what: &str| format!("sql SELECT ({what})::timestamptz - '2030-01-01' AS t");
    let standing = [
        "now()",
        "CURRENT_TIMESTAMP",
        "localtimestamp(3)",
        "pg_catalog.now()",
        "transaction_timestamp()",
        "'now'::timestamptz",
    ];
    let asked: Vec<_> = standing
        .into_iter()
        .chain(["clock_timestamp()"])
        .map(since)
        .collect();
    let trace = Home::new().play(
        "",
        &format!(
            "wait 1s\n sql BEGIN ISOLATION LEVEL REPEATABLE READ\n sql SELECT\n wait 2s\n {}",
            asked.join("\n")
        ),
    );
    assert_eq!(
        trace.results()[2..],
        [vec!["1 row: t = 1s"; 6], vec!["1 row: t = 3s"]].concat()
    );
}

#[test]
fn each_guard_refuses_when_it_should() {
    let blocked = json!({"event": "stale_write_blocked", "reason": "other"});
    let completed = json!({"event": "job_completed"});
    let raised = json!({"event": "epoch_abandoned", "why": "its complete raised an error"});

    let home = Home::new();
    for (step, ending) in [
        ("SELECT 1 WHERE false", &blocked),
        ("-- optional\nSELECT 1 WHERE false", &completed),
        ("UPDATE jobs SET attempts = 0 WHERE false", &completed),
        (
            "-- guard\nUPDATE jobs SET attempts = 0 WHERE false",
            &blocked,
        ),
        ("-- guard: ok\nSELECT NULL::bool AS ok", &blocked),
        ("-- guard: ok\nSELECT true AS ok", &completed),
        ("SELECT 1 / (:job - 1)", &raised),
    ] {
        let finish = "WITH paid AS (INSERT INTO ledger VALUES (:job, :token)) UPDATE jobs SET state = 'succeeded'";
        home.write(
            "d.sql",
            format!("-- extends: naive\n-- name: complete\n{step};\n{finish}"),
        );
        let trace = home.play("design = \"d.sql\"\nmax_attempts = 1", "spawn A");
        for outcome in [&blocked, &completed, &raised] {
            let count = trace.all(outcome.clone()).len();
            assert_eq!(count, usize::from(outcome == ending), "{step}: {outcome}");
        }
    }
}

#[test]
fn a_serialization_failure_is_tried_again() {
    let keys = format!("design = {:?}", design("serializable"));
    Home::new()
        .play(&keys, "spawn A once\n until A complete.finish\n expire\n spawn B once\n advance B work\n advance A done")
        .has_in_order(&[
            json!({"event": "retry", "worker": "A", "why": "a serialization failure"}),
            json!({"event": "stale_write_blocked", "worker": "A"}),
        ]);
}

#[test]
fn what_a_design_allows_is_reported_but_not_counted() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: naive\n-- allows: single_effect, no_stale_write",
    );
    let report = home
        .run(&[
            "run",
            "lease-race",
            "--design",
            "d.sql",
            "--json",
            "--trace",
            "t",
        ])
        .exits(0)
        .json();
    assert_eq!(
        names(&report["broken"]),
        ["no_stale_write", "single_effect"]
    );
    home.run(&["check", "t"])
        .exits(0)
        .says("as this design allows");
}

#[test]
fn a_lost_job_and_a_stuck_one_are_found_by_the_drain() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced\n-- name: complete\nDELETE FROM jobs WHERE id = :job;",
    );
    home.play(
        "design = \"d.sql\"\nexpect_broken = [\"no_lost_job\"]",
        "spawn A",
    )
    .one(json!({"event": "job_changed", "gone": true}));
    home.write(
        "d.sql",
        format!("-- extends: {}\n-- name: reap", design("state-only")),
    );
    home.play(
        "design = \"d.sql\"\nexpect_broken = [\"progress\"]",
        "spawn A\n until A work\n kill A",
    )
    .one(json!({"guarantee": "progress"}));
}

#[test]
fn the_drain_outlasts_a_delay_that_it_cannot_see() {
    let home = Home::new();
    let reap = "UPDATE tasks SET status = 'queued' WHERE status = 'running' AND deadline < now() - interval '4 hours'";
    home.write(
        "d.sql",
        format!(
            "-- extends: {}\n-- name: reap\n{reap}",
            design("state-only")
        ),
    );
    let trace = home.play("design = \"d.sql\"", "spawn A\n until A work\n kill A");
    assert!(trace.one(json!({"event": "job_completed"}))["t_ms"].as_i64() > Some(4 * 3_600_000));
}

#[test]
fn a_scenario_can_neither_run_programs_nor_read_files() {
    let home = Home::new();
    home.write("secret", "contents");
    for sql in [
        "COPY jobs TO PROGRAM 'true'".into(),
        format!("SELECT pg_read_file('{}')", home.path("secret").display()),
        "SET ROLE postgres".into(),
    ] {
        home.scenario("", &format!("sql {sql}"));
        let ran = home.run(&["run", "s.toml"]).exits(2);
        assert!(
            ran.stderr.contains("permission denied") || ran.stderr.contains("must be superuser"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_step_that_never_returns_is_cancelled_and_named() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced\n-- name: complete\nSELECT 1;\n-- step: nap\nSELECT pg_sleep(3600);",
    );
    home.run(&[
        "run",
        "lease-race",
        "--design",
        "d.sql",
        "--step-timeout",
        "3s",
    ])
    .exits(2)
    .says("d.sql:5: A's step `complete.nap` did not return");
    assert!(home.temporary_folders().is_empty());
}
