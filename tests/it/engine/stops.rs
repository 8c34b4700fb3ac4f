//! A script can stop a statement before a write, and before its commit.

use serde_json::{Value, json};

use crate::support::search::write_variant;
use crate::support::{Home, Trace};

/// A claim that writes twice. Sequences ignore transactions, so they show how far it has got.
const CLAIM_IN_A_FUNCTION: &str = "-- name: setup
CREATE SEQUENCE writes;
CREATE TABLE claims (n bigint);
CREATE FUNCTION take(who text, lease interval) RETURNS SETOF tasks LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO claims VALUES (nextval('writes'));
    RETURN QUERY
    UPDATE tasks SET status = 'running', holder = who, deadline = now() + lease, attempt = attempt + 1
    WHERE status = 'queued' RETURNING *;
END $$;
-- name: claim
SELECT id AS job, attempt AS token, deadline AS expires_at FROM take(:worker, :lease);";

fn stopped(before: &str) -> Value {
    json!({"event": "statement_stopped", "worker": "A", "at": "claim", "before": before})
}

fn claimed(worker: &str, token: u32) -> Value {
    json!({"event": "lease_acquired", "worker": worker, "token": token})
}

/// Plays a script that must reach all its barriers.
#[track_caller]
fn play(home: &Home, keys: &str, script: &str) -> Trace {
    let trace = home.play(keys, script);
    for event in ["barrier_missed", "command_ignored", "fault_unfired"] {
        assert!(trace.all(json!({"event": event})).is_empty(), "{trace}");
    }
    trace
}

#[test]
fn a_claim_stopped_before_its_write_keeps_its_snapshot() {
    let (home, script) = (
        Home::new(),
        "spawn A once\n advance A claim@write\n spawn B once\n advance B work\n advance A done",
    );

    let keys = "design = \"unlocked-claim\"\nexpect_broken = [\"exclusive_lease\"]";
    play(&home, keys, script).has_in_order(&[stopped("write"), claimed("B", 1), claimed("A", 2)]);

    // With the row lock, the condition is checked again.
    let trace = play(&home, "design = \"fenced\"", script);
    trace.has_in_order(&[stopped("write"), claimed("B", 1)]);
    trace.one(json!({"event": "lease_acquired"}));
}

#[test]
fn a_claim_stopped_before_its_commit_is_unseen_and_holds_its_lock() {
    let trace = play(
        &Home::new(),
        "design = \"unlocked-claim\"\nexpect_broken = [\"exclusive_lease\"]",
        "spawn A once
         advance A claim@commit
         sql SELECT state::text FROM jobs
         spawn B once
         step B
         advance A done",
    );

    assert_eq!(trace.results(), ["1 row: state = queued"]);
    trace.has_in_order(&[
        stopped("commit"),
        json!({"event": "lock_wait", "worker": "B", "blocked_by": "A"}),
        claimed("A", 1),
        claimed("B", 2),
    ]);
}

#[test]
fn a_statement_that_was_sent_commits_though_its_worker_is_killed() {
    let trace = play(
        &Home::new(),
        "",
        "spawn A\n kill A at claim@commit\n wait 10ms\n spawn B once",
    );

    trace.has_in_order(&[
        stopped("commit"),
        json!({"event": "worker_exit", "worker": "A", "reason": "killed"}),
        claimed("A", 1),
        json!({"event": "lease_expired"}),
        claimed("B", 2),
    ]);
}

#[test]
fn a_function_stops_between_its_writes() {
    let home = Home::new();
    write_variant(&home, CLAIM_IN_A_FUNCTION);

    let look = "sql SELECT is_called AS v FROM writes
                sql SELECT count(*) AS v FROM (SELECT FROM tasks FOR UPDATE SKIP LOCKED) free";
    let script = ["write", "write2", "commit"]
        .map(|point| format!("advance A claim@{point}\n{look}\n"))
        .concat();
    let trace = play(
        &home,
        "design = \"d.sql\"",
        &format!("spawn A once\n{script}"),
    );

    // Before the first write, between the two, and after the second.
    let expected = ["false", "1", "true", "1", "true", "0"];
    assert_eq!(trace.results(), expected.map(|v| format!("1 row: v = {v}")));
    trace.has_in_order(&[stopped("write2"), claimed("A", 1)]);
}

#[test]
fn stepping_into_a_statement_visits_each_point_and_a_plain_step_none() {
    let home = Home::new();
    write_variant(&home, CLAIM_IN_A_FUNCTION);
    let stops_after = |steps: &str| -> Vec<Value> {
        let script = format!("spawn A once\n{steps}say Claimed.");
        let trace = play(&home, "design = \"d.sql\"", &script);
        trace.has_in_order(&[claimed("A", 1), json!({"event": "caption"})]);

        let stops = trace.all(json!({"event": "statement_stopped"}));
        stops.iter().map(|stop| stop["before"].clone()).collect()
    };

    assert_eq!(
        stops_after(&"step A into\n".repeat(4)),
        ["write", "write2", "commit"]
    );
    assert_eq!(stops_after("step A into\n step A\n"), ["write"]);
    assert_eq!(stops_after("step A\n"), [""; 0]);
}
