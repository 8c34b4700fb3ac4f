//! Faults act on the real connection, and waits come out the same every time.

use serde_json::json;

use crate::support::{Home, design};

const LOCKED: &str = "design = \"locked-gate\"";

#[test]
fn a_partition_keeps_its_locks_and_a_disconnect_loses_them() {
    let probe = "sql SELECT id FROM jobs FOR UPDATE SKIP LOCKED";
    let trace = Home::new().play(
        LOCKED,
        &format!(
            "spawn A\n until A complete.write\n partition A\n {probe}\n disconnect A\n {probe}"
        ),
    );
    assert_eq!(trace.results(), ["0 rows", "1 row: id = 1"]);
    trace.has_in_order(&[
        json!({"event": "retry", "op": "complete"}),
        json!({"event": "job_completed", "worker": "A"}),
    ]);
}

#[test]
fn a_dropped_reply_has_really_committed() {
    let trace = Home::new().play(
        "",
        "spawn A once\n drop-ack A at complete\n until A complete\n step A\n sql SELECT count(*) FROM ledger",
    );
    assert_eq!(trace.results(), ["1 row: count = 1"]);
    trace.has_in_order(&[
        json!({"event": "reply_lost"}),
        json!({"event": "already_done"}),
        json!({"event": "worker_exit", "reason": "success"}),
    ]);
    assert!(
        trace
            .all(json!({"event": "stale_write_blocked"}))
            .is_empty()
    );
}

#[test]
fn a_claim_whose_reply_is_lost_is_an_epoch_all_the_same() {
    Home::new()
        .play("", "spawn A once\n drop-ack A\n step A")
        .has_in_order(&[
            json!({"event": "lease_acquired", "token": 1}),
            json!({"event": "epoch_abandoned"}),
            json!({"event": "lease_acquired", "token": 2, "t_ms": 1050}),
        ]);
}

#[test]
fn a_crash_rolls_back_what_was_open() {
    let trace = Home::new()
        .play(LOCKED, "spawn A once\n crash-db at A complete.commit\n wait 300ms\n sql SELECT count(*) FROM ledger");
    trace.has_in_order(&[
        json!({"step": "finish"}),
        json!({"event": "database_crashed"}),
        json!({"event": "retry"}),
        json!({"step": "finish"}),
    ]);
    assert_eq!(trace.results(), ["1 row: count = 1"]);
}

#[test]
fn a_killed_workers_waiting_statement_commits_in_its_name() {
    let home = Home::new();
    home.run(&["run", "dead-worker-writes", "--trace", "t"])
        .exits(0);
    home.trace("t").has_in_order(&[
        json!({"event": "lock_wait", "worker": "A", "blocked_by": "operator"}),
        json!({"event": "worker_exit", "reason": "killed"}),
        json!({"event": "effect_committed", "worker": "A", "op": "complete", "epoch": 1}),
    ]);
}

#[test]
fn of_several_waiters_the_first_wins() {
    let script = "spawn A job=1 once\n spawn B job=1 once\n spawn C job=1 once\n sql BEGIN; SELECT FROM jobs FOR UPDATE\n step C\n step A\n step B\n sql COMMIT";
    let trace = Home::new().play("", script);
    assert_eq!(
        trace
            .all(json!({"event": "lock_wait", "blocked_by": "operator"}))
            .len(),
        3
    );
    assert_eq!(trace.one(json!({"event": "lease_acquired"}))["worker"], "C");
}

#[test]
fn the_statement_that_closes_a_deadlock_is_its_victim() {
    let script = "spawn A once\n until A complete.write\n sql BEGIN; INSERT INTO ledger (job_id, fencing_token) VALUES (1, 9)\n sql SELECT FROM jobs FOR UPDATE\n step A\n sql ROLLBACK";
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: locked-gate\n-- name: setup\nDROP TRIGGER ledger_fence ON ledger;",
    );
    home.play("design = \"d.sql\"", script).has_in_order(&[
        json!({"event": "lock_wait", "worker": "operator", "blocked_by": "A"}),
        json!({"event": "step", "worker": "A", "result": "error 40P01: deadlock detected"}),
        json!({"event": "retry", "why": "a deadlock"}),
        json!({"event": "job_completed"}),
    ]);
}

#[test]
fn server_timeouts_count_the_runs_time() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced\n-- name: connect\nSET lock_timeout = '1h';",
    );
    let trace = home.play(
        "design = \"d.sql\"\nlease = \"4h\"",
        "spawn A once\n until A complete\n sql BEGIN; SELECT FROM jobs FOR UPDATE\n step A\n wait 2h",
    );
    trace.one(json!({"event": "timed_out", "setting": "lock_timeout", "t_ms": 3_600_200}));
}

#[test]
fn a_functions_own_lock_timeout_holds_for_whoever_calls_it() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced
        -- name: connect
        SET lock_timeout = '1h';
        -- name: setup
        CREATE FUNCTION lock_jobs() RETURNS void LANGUAGE sql SET lock_timeout = '2s' AS 'SELECT FROM jobs FOR UPDATE';
        CREATE FUNCTION tidy() RETURNS void LANGUAGE sql AS 'SELECT lock_jobs()';
        -- name: task tidy
        SELECT tidy();",
    );
    let script = "sql BEGIN; SELECT FROM jobs FOR UPDATE\n do tidy\n step tidy\n wait 5s";
    let trace = home.play("design = 'd.sql'", script);

    trace.one(json!({"event": "timed_out", "setting": "lock_timeout", "t_ms": 2000}));
}

#[test]
fn a_table_lock_does_not_stop_the_observer() {
    let trace = Home::new().play(
        "",
        "spawn A once\n until A complete\n sql BEGIN; LOCK TABLE jobs\n wait 100ms\n sql COMMIT",
    );
    trace.has_in_order(&[
        json!({"event": "lock_wait"}),
        json!({"event": "effect_committed", "worker": "A"}),
    ]);
}

#[test]
fn a_lock_on_the_effects_hides_no_change_to_the_jobs() {
    let script = "spawn A once\n fail A\n until A fail\n expire\n spawn B once\n advance B work\n sql BEGIN; LOCK TABLE ledger\n step A\n sql COMMIT\n advance B done\n wait 2s";
    let trace = Home::new().play(
        "design = \"unfenced-fail\"\nexpect_broken = [\"no_stale_write\"]",
        script,
    );
    trace.one(json!({"event": "job_changed", "worker": "A", "op": "fail"}));
    trace.one(json!({"event": "unobserved"}));
}

#[test]
fn a_pause_freezes_work_and_a_delay_holds_each_statement() {
    let trace = Home::new().play(
        "lease = \"9s\"",
        "spawn A once\n wait 50ms\n pause A\n wait 1s\n resume A\n delay A 300ms\n wait 2s",
    );
    trace.one(json!({"event": "job_completed", "t_ms": 1500}));
}

#[test]
fn stop_finishes_the_job_and_restart_comes_back() {
    Home::new()
        .play(
            "jobs = 2",
            "spawn A\n until A work\n stop A\n wait 1s\n restart A",
        )
        .has_in_order(&[
            json!({"event": "job_completed", "job_id": "1"}),
            json!({"event": "worker_exit", "reason": "stopped"}),
            json!({"event": "lease_acquired", "worker": "A", "job_id": "2", "t_ms": 1000}),
        ]);
}

#[test]
fn a_heartbeat_and_the_reaper_can_be_faulted_alone() {
    let trace = Home::new().play(
        "heartbeat = \"300ms\"",
        "spawn A work=2s once\n wait 400ms\n kill A.heartbeat\n wait 2s",
    );
    trace.one(json!({"event": "lease_renewed", "token": 1, "expires_ms": 1300}));
    trace.one(json!({"event": "stale_write_blocked", "reason": "lease_expired"}));

    let keys = format!(
        "design = {:?}\nexpect_broken = [\"single_effect\"]",
        design("list-then-rescue")
    );
    let trace = Home::new().play(
        &keys,
        "spawn A work=2.5s once\n pause reaper at reap.requeue\n wait 3s",
    );
    trace.has_in_order(&[
        json!({"event": "job_completed"}),
        json!({"event": "job_changed", "worker": "reaper", "state": "queued"}),
    ]);
}

#[test]
fn what_cannot_happen_is_reported_and_the_script_goes_on() {
    let trace = Home::new().play(
        "jobs = 0",
        "spawn A\n kill A at fail\n until A work\n kill A\n pause A\n enqueue 1",
    );
    trace.has_in_order(&[
        json!({"event": "barrier_missed", "text": "until A work"}),
        json!({"event": "command_ignored", "text": "pause A"}),
        json!({"event": "fault_unfired", "text": "kill A at fail"}),
        json!({"event": "job_completed", "worker": "B"}),
    ]);
}

#[test]
fn retries_back_off_up_to_a_cap_and_end_in_failed() {
    let trace = Home::new().play(
        "jobs = 0\nmax_attempts = 10\nbackoff = \"1s\"",
        "enqueue 1 fails=99",
    );
    let requeued = trace.all(json!({"event": "job_changed", "op": "fail", "state": "queued"}));
    let delays: Vec<_> = requeued
        .iter()
        .map(|event| (event["due_ms"].as_i64().unwrap() - event["t_ms"].as_i64().unwrap()) / 1000)
        .collect();
    assert_eq!(delays, [1, 2, 4, 8, 16, 32, 64, 64, 64]);
    trace.one(json!({"event": "job_changed", "state": "failed", "token": 10}));
}

#[test]
fn one_key_gives_one_job() {
    let trace = Home::new().play(
        "jobs = 0",
        "enqueue 3 key=k');--\n enqueue 1\n sql SELECT id FROM jobs WHERE idempotency_key IS NULL",
    );
    assert_eq!(
        (
            trace.all(json!({"event": "job_enqueued"})).len(),
            trace.results()
        ),
        (2, vec!["1 row: id = 2"])
    );
}

#[test]
fn the_outside_service_checks_what_it_is_told_to() {
    let late_call = "spawn A once\n until A send\n pause A\n spawn B once\n until B complete";
    for (checks, broken, accepted) in [
        ("plain", "\"single_delivery\"", 2),
        ("token", "", 1),
        ("key", "", 1),
    ] {
        let trace = Home::new().play(
            &format!("outside = \"{checks}\"\nexpect_broken = [{broken}]"),
            late_call,
        );
        assert_eq!(
            trace
                .all(json!({"event": "delivered", "accepted": true}))
                .len(),
            accepted,
            "{checks}"
        );
    }
}

#[test]
fn violations_are_seen_in_a_queue_too_long_to_read_after_every_commit() {
    let keys = "design = \"naive\"\njobs = 150\nwork = \"20ms\"\nexpect_broken = [\"single_effect\", \"no_stale_write\", \"no_lost_job\"]";
    let trace = Home::new()
        .play(keys, "spawn A\n until A complete\n pause A\n spawn B\n wait 1.5s\n sql DELETE FROM jobs WHERE id = 149");
    trace.one(json!({"guarantee": "single_effect", "job_id": "1"}));
    trace.one(json!({"guarantee": "no_lost_job", "job_id": "149"}));
}
