//! Verdicts on a program that blocks and has threads, from little evidence or beside the design's own SQL.

use serde_json::json;

use crate::support::app::{app, home_with, play, play_app};
use crate::support::{Home, MustReplace, PG_BIN, names, project};

/// A stalls in its work, and wakes up once B has done the job.
const STALL: &str = "
    spawn A
    until A work
    pause A
    expire
    spawn B
    until B work
    advance B done
    resume A";

const A_TASK: &str = "-- name: task cancel\nUPDATE jobs SET state = 'failed' WHERE id = :job;";

#[test]
fn a_correct_worker_that_blocks_breaks_nothing() {
    let (report, trace) = play_app("", STALL, "work", 0);

    assert_eq!(report["broken"], json!([]));
    assert_eq!(names(&report["unknown"]), ["single_delivery"]);
    trace.one(json!({"event": "stale_write_blocked", "worker": "A"}));
}

#[test]
fn a_late_completion_after_slow_work_is_seen_with_or_without_a_task_in_the_design() {
    for changes in ["", A_TASK] {
        let (report, _) = play_app(changes, STALL, "work unfenced-complete", 1);
        assert_eq!(
            names(&report["broken"]),
            ["no_stale_write", "single_effect"]
        );
    }
}

#[test]
fn a_wait_for_a_row_hides_no_commit() {
    let script = "
        spawn A
        until A sends complete.commit
        pause A
        spawn B
        wait 1s
        enqueue 1
        do cancel job=2
        wait 1s
        resume A";
    let (report, trace) = play_app(A_TASK, script, "work-under-lock no-lock", 1);

    assert_eq!(report["barriers_missed"], 0);
    trace.has_in_order(&[
        json!({"event": "lock_wait", "worker": "B"}),
        json!({"event": "job_changed", "job_id": "2", "state": "failed", "worker": "cancel"}),
        json!({"event": "effect_committed", "job_id": "1", "worker": "A"}),
        json!({"event": "effect_committed", "job_id": "1", "worker": "B"}),
    ]);
}

#[test]
fn a_takeover_that_shows_only_as_a_new_expiry_is_seen() {
    let jobs = "-- name: jobs\nSELECT id AS job, state, expires_at FROM jobs;";
    let (report, _) = play_app(jobs, STALL, "work unfenced-complete", 1);

    assert!(
        names(&report["broken"]).contains(&"no_stale_write"),
        "{report}"
    );
}

#[test]
fn a_late_failure_is_no_rescue_although_jobs_shows_no_expiry() {
    let jobs = "-- name: jobs\nSELECT id AS job, state, token FROM jobs;";
    let script = STALL
        .must_replace("until A work", "until A complete\nfail A\nstep A")
        .must_replace("advance B done", "pause B\nadvance A done");
    let (report, trace) = play_app(jobs, &script, "work unfenced-fail", 1);

    assert!(
        names(&report["broken"]).contains(&"no_stale_write"),
        "{trace}"
    );
}

#[test]
fn a_rule_that_compares_two_jobs_is_untested_by_one() {
    let rule = "-- name: invariant one_running
        SELECT a.id FROM jobs a JOIN jobs b ON a.id < b.id AND a.state = 'running' AND b.state = 'running';";

    let (one, _) = play_app(rule, "spawn A", "work", 0);
    assert!(names(&one["untested"]).contains(&"one_running"), "{one}");
    let (two, _) = play_app(rule, "enqueue 1\nspawn A", "work", 0);
    assert!(!names(&two["untested"]).contains(&"one_running"), "{two}");
}

#[test]
fn a_finally_rule_may_be_false_before_anything_has_happened() {
    let rule =
        "-- name: finally some_job_is_done\nSELECT 1 WHERE NOT EXISTS (SELECT FROM effects);";
    let (report, _) = play_app(rule, "spawn A", "work", 0);

    assert_eq!(report["broken"], json!([]));
    assert!(!names(&report["unknown"]).contains(&"some_job_is_done"));
}

#[test]
fn a_submit_that_adds_no_job_is_no_error() {
    let home = home_with("");
    let design = std::fs::read_to_string(project("tests/workers/app.sql")).unwrap();
    let enqueue = "-- name: enqueue\nINSERT INTO jobs (id) VALUES (:job);";
    home.write("d.sql", design.must_replace(enqueue, ""));

    let programs = ["--worker", &app("work"), "--submit", &app("submit")];
    let report = play(&home, "enqueue 1\nspawn A", &programs).exits(0).json();
    assert_eq!(report["succeeded"], 1);
    home.trace("t.jsonl")
        .one(json!({"event": "nothing_enqueued"}));
}

#[test]
fn when_the_healthy_run_fails_the_workers_output_is_shown() {
    let home =
        home_with("-- name: setup\nALTER TABLE effects ADD CONSTRAINT no_effects CHECK (false);");
    let worker = format!("echo starting $((6 * 7)); {}", app("work"));

    home.run(&["explore", "d.sql", "--worker", &worker])
        .exits(1)
        .says("starting 42")
        .says("no_effects");
}

#[test]
fn a_seventeenth_worker_is_refused_by_name() {
    let script: String = (1..=17).map(|n| format!("spawn W{n}\n")).collect();

    play(&home_with(""), &script, &["--worker", &app("work")])
        .exits(2)
        .says("W17 cannot start: the limit is 16");
}

#[test]
fn an_applications_own_migrations_meet_none_of_the_labs_tables() {
    let home = Home::new();
    home.write(
        "queue.sql",
        "-- lease: 30s
        -- name: enqueue
        INSERT INTO jobs (id) VALUES (:job);
        -- name: jobs
        SELECT id AS job, state, token, expires_at FROM jobs;
        -- name: effects
        SELECT job FROM effects;",
    );
    home.write(
        "schema.sql",
        "CREATE TABLE schema_migrations (version text);
        CREATE TABLE ledger (amount int);
        CREATE TABLE jobs (id bigint PRIMARY KEY, state text DEFAULT 'queued', token int DEFAULT 0,
                           expires_at timestamptz, committed_at timestamptz);
        CREATE TABLE effects (job bigint);",
    );
    home.scenario("design = 'queue.sql'", "spawn A");
    let setup = format!(
        "'{}/psql' -v ON_ERROR_STOP=1 -f schema.sql",
        PG_BIN.display()
    );

    let args = [
        "run",
        "s.toml",
        "--json",
        "--setup",
        &setup,
        "--worker",
        &app("work"),
    ];
    assert_eq!(home.run(&args).exits(0).json()["effects"], 1);
}

#[test]
fn a_graceful_stop_leaves_a_worker_time_to_finish_whatever_its_command() {
    let home = home_with("");
    let worker = format!(
        "trap : TERM; psql() {{ '{}/psql' -c \"$1\"; }}
        psql \"UPDATE jobs SET state = 'running' WHERE state = 'queued'\"; sleep 5; sleep 1
        psql \"UPDATE jobs SET state = 'succeeded'; INSERT INTO effects SELECT 1 EXCEPT TABLE effects\"",
        PG_BIN.display()
    );
    home.write("work.sh", worker);

    for command in ["sh work.sh", "cd . && sh work.sh"] {
        play(
            &home,
            "spawn A\nuntil A work\nstop A",
            &["--worker", command],
        )
        .exits(0);
        home.trace("t.jsonl")
            .one(json!({"event": "effect_committed", "worker": "A"}));
    }
}
