//! One real program for each way in which a search could pass what it should not, or the reverse.
//! The searches stop at their first finding. `tests/corpus/programs.rs` passes the mended twins.
#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::support::app::{app, home_with, play};
use crate::support::programs::{explore, finding_of, finds, rescuer, run, worker};
use crate::support::{count, names};

/// Only the set-ups and the deviations that a flaw of rescue needs.
const FAULTS_ALONE: &str = "--first --producers 0 --workers 1 --interruptions 0";

#[track_caller]
fn script_of_finding(arguments: &str, flaw: &str, guarantee: &str) -> String {
    let (home, programs) = (home_with(""), [rescuer(&format!("{arguments} {flaw}"))]);
    let report = finds(&home, FAULTS_ALONE, &programs, flaw, guarantee);

    home.read(finding_of(&report, guarantee)["scenario"].as_str().unwrap())
}

#[test]
fn no_second_worker_comes_to_free_a_job_that_only_a_start_up_frees() {
    script_of_finding("", "only-at-start", "progress");
}

#[test]
fn a_death_in_the_last_attempt_is_tried() {
    script_of_finding("three-attempts", "never-buries", "progress");
}

#[test]
fn a_restart_under_the_same_name_is_tried() {
    let script = script_of_finding("by-heartbeat", "forgets-own", "progress");
    assert!(script.contains("restart A"), "{script}");
}

#[test]
fn a_crash_of_the_database_is_tried() {
    let script = script_of_finding("", "lazy-claim", "rising_token");
    assert!(script.contains("crash-db"), "{script}");
}

#[test]
fn a_task_races_a_producer_however_its_check_is_worded() {
    let home = home_with(
        "-- name: setup
        CREATE TABLE accounts AS SELECT false AS is_closed;
        CREATE TABLE settings AS SELECT 1 AS unrelated;
        CREATE VIEW open_accounts AS SELECT FROM accounts WHERE NOT is_closed;
        CREATE FUNCTION add_job(id bigint) RETURNS void LANGUAGE sql AS 'INSERT INTO jobs (id) VALUES (id)';
        -- name: enqueue
        WITH found AS (SELECT FROM open_accounts) SELECT 1 AS is_open FROM found;
        SELECT unrelated FROM settings;
        SELECT add_job(:job);
        -- name: task close
        WITH closed AS (UPDATE accounts SET is_closed = true) UPDATE jobs SET state = 'failed' WHERE state <> 'succeeded';
        -- name: invariant none_after_closing
        SELECT id FROM jobs, accounts WHERE is_closed AND state IN ('queued', 'running');",
    );
    let flags = "--first --faults 0 --stops 0 --workers 1 --expiries 0";
    let report = explore(&home, flags, &[rescuer("")]).exits(1).json();

    assert_eq!(names(&report["broken"]), ["none_after_closing"]);
}

#[test]
fn allowing_a_stale_write_does_not_allow_a_second_holder() {
    let home = home_with("-- allows: no_stale_write");
    let flags = "--first --producers 0 --stops 0 --without kill,drop-ack,disconnect,poison";
    let script = "spawn A\nuntil A sends complete.1\nfail A\nstep A\npause A\nspawn B\nuntil B work\npause B\nresume A\nwait 5s";
    let report = play(&home, script, &["--worker", &app("work unfenced-fail")])
        .exits(1)
        .json();
    assert!(
        names(&report["broken"]).contains(&"exclusive_lease"),
        "{report}"
    );

    let home = home_with("-- allows: no_stale_write, single_effect");
    let report = explore(&home, flags, &[worker("work unfenced-fail")])
        .exits(1)
        .json();
    assert!(
        names(&report["broken"]).contains(&"exclusive_lease"),
        "{report}"
    );
}

/// The seconds of the lab's time after which B has taken over the job of A, who was killed at once.
fn seconds_to_rescue(headers: &str, arguments: &str) -> u64 {
    let home = home_with(headers);
    let script = "spawn A\nuntil A work\nkill A\nspawn B";
    play(&home, script, &["--worker", &rescuer(arguments).1]).exits(0);

    let trace = home.read("t.jsonl");
    let mut events = trace
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let takeover =
        events.find(|event| event["event"] == "lease_acquired" && event["worker"] == "B");
    count(&takeover.unwrap()["t_ms"]) / 1000
}

#[test]
fn a_loop_that_counts_its_sleeps_is_not_slowed_down() {
    // Sixty half-second sleeps. The lease of 30 s is still valid at the end of the first sixty.
    assert_eq!(seconds_to_rescue("", "counts-sleeps"), 59);
}

#[test]
fn a_cron_tick_is_not_skipped() {
    assert_eq!(seconds_to_rescue("", "by-cron"), 17 * 60);
}

#[test]
fn a_job_that_is_tried_again_after_six_hours_is_not_stuck() {
    let home = home_with("");
    let script = "spawn A\nuntil A work\nfail A";
    let report = play(&home, script, &["--worker", &rescuer("backs-off").1])
        .exits(0)
        .json();

    assert_eq!(report["broken"], json!([]));
    assert!(!names(&report["unknown"]).contains(&"progress"), "{report}");
}

#[test]
fn a_call_is_judged_although_its_worker_has_dropped_an_earlier_job() {
    let script = "enqueue 1\nspawn A\nuntil A sends complete.1\ndisconnect A";
    let report = play(&home_with(""), script, &["--worker", &app("work charges")])
        .exits(0)
        .json();

    assert_eq!(report["effects"], 2);
    assert_eq!(report["unknown"], json!([]));
}

#[test]
fn a_worker_that_never_pauses_does_not_outlast_the_time_limit() {
    let args = ["explore", "d.sql", "--time-limit", "1s"];

    run(&home_with(""), &args, &[rescuer("spins")])
        .exits(4)
        .says("The time limit came");
}

#[test]
fn a_rule_that_no_schedule_could_have_broken_is_no_pass() {
    let home = home_with(
        "-- name: invariant one_at_a_time
        SELECT count(*) FROM jobs WHERE state = 'running' HAVING count(*) > 1;",
    );
    let args =
        "explore d.sql --depth 1 --producers 0 --interruptions 0 --without disconnect,poison";

    run(&home, &args.split(' ').collect::<Vec<_>>(), &[rescuer("")])
        .exits(4)
        .says("No schedule put one_at_a_time to the test");
}
