//! Producers, a worker's life, tasks and rules, in scripts under `run` and again under `check`.

mod load;
mod mistakes;

use serde_json::{Value, json};

use crate::support::{Home, Trace, names, project};

/// A home whose `d.sql` is `sections` on top of a design of `tests/cases/`.
fn extending(case: &str, sections: &str) -> Home {
    let home = Home::new();
    let parent = project(&format!("tests/cases/{case}.sql"));
    home.write("d.sql", format!("-- extends: {parent}\n{sections}"));
    home
}

/// Plays all of `script` under `d.sql`. Exactly `broken` must break, with a database and without.
#[track_caller]
fn play(home: &Home, jobs: u32, broken: &[&str], script: &str) -> Trace {
    let keys = format!("design = 'd.sql'\njobs = {jobs}\nexpect_broken = {broken:?}");
    let trace = home.play(&keys, script);

    for event in ["barrier_missed", "fault_unfired", "command_ignored"] {
        assert!(trace.all(json!({"event": event})).is_empty(), "{trace}");
    }
    // The trace records which breaks its scenario expects, so `check` passes it.
    let checked = home.run(&["check", "t.jsonl", "--json"]).exits(0).json();
    assert_eq!(names(&checked["broken"]), broken);
    trace
}

fn count(trace: &Trace, event: &str) -> usize {
    trace.all(json!({"event": event})).len()
}

fn step(worker: &str, op: &str) -> Value {
    json!({"event": "step", "worker": worker, "op": op})
}

#[test]
fn producers_commit_out_of_order() {
    let script = "submit P
        advance P enqueue.commit
        pause P
        submit Q
        advance Q done
        spawn A once
        until A complete
        advance A done";

    let home = extending("model/outbox-cursor", "");
    let trace = play(&home, 0, &["no_lost_job"], script);
    assert_eq!(count(&trace, "job_enqueued"), 2);
    assert_eq!(count(&trace, "effect_committed"), 1);
}

#[test]
fn a_producer_waits_for_anothers_lock() {
    let script = "submit P
        advance P enqueue.commit
        pause P
        submit Q
        wait 10ms";

    let trace = play(&extending("model/outbox-cursor-mended", ""), 0, &[], script);
    trace.one(json!({"event": "lock_wait", "worker": "Q", "blocked_by": "P"}));
    assert_eq!(count(&trace, "effect_committed"), 2);
}

#[test]
fn a_producer_that_is_killed_before_its_commit_adds_no_job() {
    let script = "submit P
        kill P at enqueue.commit
        wait 10ms
        submit Q";

    let trace = play(&extending("model/outbox-cursor", ""), 0, &[], script);
    assert_eq!(count(&trace, "job_enqueued"), 1);
    assert_eq!(count(&trace, "effect_committed"), 1);
}

#[test]
fn a_producer_repeats_itself_after_a_lost_reply() {
    let script = "submit P\ndrop-ack P\nwait 100ms";

    let trace = play(&extending("model/outbox-cursor", ""), 0, &[], script);
    trace.one(json!({"event": "retry", "worker": "P", "op": "enqueue"}));
    assert_eq!(count(&trace, "effect_committed"), 2);
}

#[test]
fn two_producers_with_one_key_add_one_job() {
    let home = Home::new();
    home.write("d.sql", "-- extends: fenced");
    let script = "submit P key=k
        advance P enqueue@commit
        pause P
        submit Q key=k
        wait 10ms";

    let trace = play(&home, 0, &[], script);
    trace.one(json!({"event": "lock_wait", "worker": "Q"}));
    trace.one(json!({"event": "nothing_enqueued", "key": "k"}));
    assert_eq!(count(&trace, "effect_committed"), 1);
}

/// Every operation of a worker writes down the id that its `start` drew.
const PROCESSES: &str = "
-- name: setup
CREATE SEQUENCE process_ids;
CREATE TABLE uses (op text, process bigint);
-- name: start
SELECT nextval('process_ids') AS process;
-- name: beat
INSERT INTO uses VALUES ('beat', :process);
-- name: claim
UPDATE tasks SET status = 'running', lane = :process::text, deadline = now() + :lease, attempt = attempt + 1
WHERE id = (SELECT id FROM tasks WHERE status = 'queued' OR status = 'running' AND deadline < now()
            ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id AS job, attempt AS token, deadline AS expires_at;
-- name: complete
WITH done AS (UPDATE tasks SET status = 'succeeded'
              WHERE id = :job AND attempt = :token AND status = 'running' AND lane = :process::text RETURNING id),
     used AS (INSERT INTO uses SELECT 'complete', :process FROM done)
INSERT INTO receipts SELECT id FROM done RETURNING task_id;
";
const USES: &str = "sql SELECT string_agg(DISTINCT op || process, ' ') AS uses FROM uses";

#[test]
fn the_columns_of_start_last_until_a_restart() {
    let script = format!("spawn A\nwait 400ms\nkill A\nrestart A\nenqueue 1\nwait 400ms\n{USES}");

    let trace = play(&extending("base", PROCESSES), 1, &[], &script);
    assert_eq!(trace.all(step("A", "start")).len(), 2);
    assert!(
        trace.results()[0].contains("beat1 beat2 complete1 complete2"),
        "{trace}"
    );
}

#[test]
fn an_idle_worker_beats_three_times_a_lease_unless_it_is_paused() {
    let script = "spawn A\nwait 1100ms\npause A\nwait 2s\nsql SELECT count(*) AS beats FROM uses";

    let trace = play(&extending("base", PROCESSES), 0, &[], script);
    assert_eq!(trace.results(), ["1 row: beats = 3"]);
}

#[test]
fn a_late_start_prunes_the_owner_of_a_job() {
    let script = "spawn A
        until A work
        kill A
        expire
        spawn B
        advance B claim";

    let trace = play(
        &extending("model/pruned-owner", ""),
        1,
        &["progress"],
        script,
    );
    assert_eq!(count(&trace, "lease_acquired"), 1);
}

#[test]
fn a_task_acts_on_the_job_that_it_is_given() {
    let cancel = "-- name: task cancel\nUPDATE tasks SET status = 'failed' WHERE id = :job;";

    let trace = play(
        &extending("base", cancel),
        2,
        &[],
        "do cancel job=2\nadvance cancel done",
    );
    trace.one(json!({"event": "job_changed", "job_id": "2", "state": "failed", "op": "cancel"}));
    trace.one(json!({"event": "effect_committed", "job_id": "1"}));
}

const TWO_SCHEDULERS: &str = "do scheduler as S
    until S scheduler.fire
    do scheduler as T
    advance T done";

#[test]
fn tasks_alone_are_judged_by_their_rules_and_nothing_else() {
    let home = extending("model/two-schedulers", "");

    let trace = play(&home, 0, &["fired_once"], TWO_SCHEDULERS);
    trace.one(json!({
        "event": "rule_checked", "rule": "fired_once", "count": 1, "worker": "S",
        "rows": ["entry_id = 1, times = 2"],
    }));

    let checked = home
        .run(&["check", "t.jsonl"])
        .says("entry_id = 1, times = 2");
    assert!(!checked.stdout.contains("single_effect"));
    play(
        &extending("model/two-schedulers-mended", ""),
        0,
        &[],
        TWO_SCHEDULERS,
    );
}

#[test]
fn a_task_that_is_killed_rolls_back_and_a_restart_runs_it_again() {
    let script = "do scheduler
        kill scheduler at scheduler.commit
        wait 10ms
        sql SELECT count(*) AS fired FROM fired
        restart scheduler
        wait 10ms
        sql SELECT count(*) AS fired FROM fired";

    let trace = play(&extending("model/two-schedulers", ""), 0, &[], script);
    assert_eq!(trace.results(), ["1 row: fired = 0", "1 row: fired = 1"]);
}

#[test]
fn the_drain_finishes_a_paused_task() {
    let script = "do scheduler\npause scheduler at scheduler.retire\nwait 10ms";

    let trace = play(&extending("model/two-schedulers", ""), 0, &[], script);
    trace.has_in_order(&[
        json!({"event": "drain_started"}),
        json!({"event": "step", "worker": "scheduler", "step": "commit"}),
    ]);
}

const LIST_THEN_REQUEUE: &str = "
-- name: reap
-- copies: 2
-- step: list
SELECT id AS job FROM tasks WHERE status = 'running' AND deadline < now();
-- step: requeue
UPDATE tasks SET status = 'queued' WHERE id = :job;
";

#[test]
fn a_second_reaper_reopens_a_job_that_the_first_rescued() {
    let home = extending(
        "base",
        &format!("-- promises: stays_ended{LIST_THEN_REQUEUE}"),
    );

    for (arrival, second) in [("", "reaper2"), ("do reap as R", "R")] {
        let script = format!(
            "spawn A
            until A work
            kill A
            expire
            {arrival}
            advance {second} reap.requeue
            advance reaper done
            spawn B once
            pause {second}
            until B complete
            advance B done
            advance {second} done"
        );

        let trace = play(&home, 1, &["single_effect", "stays_ended"], &script);
        trace.has_in_order(&[
            json!({"event": "job_changed", "state": "succeeded"}),
            json!({"event": "job_changed", "state": "queued", "worker": second}),
        ]);
    }
}

#[test]
fn an_invariant_sees_every_commit_and_finally_only_the_end() {
    let rules = "
-- name: invariant never_running
SELECT id FROM tasks WHERE status = 'running';
-- name: finally none_running
SELECT id FROM tasks WHERE status = 'running';
-- name: finally no_receipt
SELECT task_id FROM receipts;";

    let trace = play(
        &extending("base", rules),
        1,
        &["never_running", "no_receipt"],
        "spawn A",
    );
    trace.has_in_order(&[
        json!({"rule": "never_running", "rows": ["id = 1"], "worker": "A", "op": "claim"}),
        json!({"rule": "never_running", "count": 0, "op": "complete"}),
        json!({"rule": "no_receipt", "rows": ["task_id = 1"]}),
    ]);
}

#[test]
fn a_task_or_the_operator_may_reopen_a_job() {
    let retry = "UPDATE tasks SET status = 'queued'";
    let home = extending(
        "base",
        &format!("-- promises: stays_ended\n-- name: task again\n{retry};"),
    );

    for reopen in ["do again".into(), format!("sql {retry}")] {
        let script = format!("sql UPDATE tasks SET status = 'failed'\n{reopen}");
        play(&home, 1, &[], &script).has_in_order(&[
            json!({"event": "job_changed", "state": "failed"}),
            json!({"event": "job_changed", "state": "queued"}),
        ]);
    }
}

#[test]
fn a_promise_is_inherited_from_a_file_and_not_from_a_built_in() {
    let script = "spawn A\nuntil A complete\npause A\nwait 3s";
    play(
        &extending("model/failed-then-done", ""),
        1,
        &["stays_ended"],
        script,
    );

    let home = Home::new();
    home.write("d.sql", "-- extends: fenced");
    let judges = |design| {
        let ran = home.run(&["run", "lease-race", "--design", design]);
        ran.says("single_effect").stdout.contains("stays_ended")
    };
    assert_eq!(
        ["fenced", "template", "d.sql"].map(judges),
        [true, true, false]
    );
}

/// These files stand for what users have stored. They are never edited.
#[test]
fn the_samples_keep_their_verdicts() {
    let sample = |name| project(&format!("tests/samples/model/{name}"));
    let home = Home::new();

    for (command, file) in [("run", "scenario.toml"), ("check", "trace.jsonl")] {
        let report = home.run(&[command, &sample(file), "--json"]).json();
        assert_eq!(
            names(&report["broken"]),
            ["no_receipt_if_cancelled"],
            "{file}"
        );
        assert_eq!(names(&report["unknown"]), ["single_delivery"], "{file}");
    }
}
