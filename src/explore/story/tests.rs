//! Stories and blame, for events that are written out here.

use serde_json::{Value, json};

use super::{blame, sentences};
use crate::format::trace::Event;
use crate::model::{Guarantee, Millis};

fn events(kinds: &[&[Value]]) -> Vec<Event> {
    let event = |kind| Event {
        t: Millis::ZERO,
        kind: serde_json::from_value(kind).unwrap(),
    };
    kinds.concat().into_iter().map(event).collect()
}

fn step(worker: &str, op: &str) -> Value {
    json!({"event": "step", "worker": worker, "op": op, "step": "1", "number": 1, "of": 1, "job_id": "1", "values": "", "result": "1 row", "refused": false})
}

fn change(worker: &str, op: &str, epoch: u32, state: &str) -> Value {
    json!({"event": "job_changed", "job_id": "1", "state": state, "worker": worker, "op": op, "epoch": epoch, "expires_ms": 1000})
}

fn claim(worker: &str, epoch: u32) -> [Value; 3] {
    let lease = json!({"event": "lease_acquired", "worker": worker, "job_id": "1", "epoch": epoch});
    [
        step(worker, "claim"),
        lease,
        change(worker, "claim", epoch, "running"),
    ]
}

fn renew(worker: &str, epoch: u32) -> [Value; 2] {
    [
        step(worker, "renew"),
        change(worker, "renew", epoch, "running"),
    ]
}

fn pay(worker: &str, epoch: u32) -> [Value; 2] {
    let effect = json!({"event": "effect_committed", "job_id": "1", "worker": worker, "op": "complete", "epoch": epoch});
    [step(worker, "complete"), effect]
}

fn broken(guarantee: Guarantee) -> [Value; 1] {
    [json!({"event": "guarantee_broken", "guarantee": guarantee, "job_id": "1", "detail": ""})]
}

fn blamed(guarantee: Guarantee, kinds: &[&[Value]]) -> String {
    let events = events(&[&kinds.concat(), &broken(guarantee)]);
    blame(&events, events.len() - 1).unwrap().title()
}

#[test]
fn a_stale_renewal_on_the_way_is_not_blamed_for_a_second_payment() {
    let stale = [&renew("A", 1)[..], &broken(Guarantee::NoStaleWrite)].concat();

    for detour in [&[][..], &stale] {
        let run = [
            &claim("A", 1)[..],
            &claim("B", 2),
            detour,
            &pay("A", 1),
            &pay("B", 2),
        ];
        assert_eq!(blamed(Guarantee::SingleEffect, &run), "A: complete");
    }
}

#[test]
fn a_renewal_is_not_blamed_for_a_job_that_nobody_takes_over() {
    let drain = [json!({"event": "drain_started"})];

    for detour in [&[][..], &renew("A", 1)] {
        let run = [&claim("A", 1)[..], detour, &drain];
        assert_eq!(blamed(Guarantee::Progress, &run), "A: claim");
    }
}

#[test]
fn a_stopped_statement_that_goes_on_is_the_one_at_fault() {
    let stop =
        [json!({"event": "statement_stopped", "worker": "A", "at": "claim", "before": "write"})];
    let run = [&stop[..], &claim("B", 1), &claim("A", 2)[..2]];

    assert_eq!(blamed(Guarantee::ExclusiveLease, &run), "A: claim");
    assert_eq!(
        sentences(&events(&run))[1..],
        [
            "B claimed job 1.",
            "A's claim went on (1 row).",
            "A claimed job 1."
        ]
    );
}

/// A real program's statement.
fn statement(worker: &str, transaction: u32, sql: &str, result: &str) -> Value {
    json!({"event": "step", "worker": worker, "op": "sql", "step": "s", "number": 1, "of": 1, "values": "",
           "sql": sql, "transaction": transaction, "result": result, "refused": false})
}

#[test]
fn a_programs_final_rule_blames_the_statement_that_waited_or_else_the_one_that_was_stalled() {
    let stall = json!({"event": "worker_state", "worker": "A", "state": "paused"});
    let wait = json!({"event": "lock_wait", "worker": "P1", "at": "sql.s"});
    let rest = [
        statement("A", 1, "heartbeat", "0 rows"),
        statement("A", 2, "claim", "1 row"),
        statement("P1", 3, "add", "1 row"),
        statement("A", 4, "delete", "1 row"),
        json!({"event": "guarantee_broken", "guarantee": "is_copied", "job_id": "1", "detail": ""}),
    ];
    let blamed = |delays: &[Value]| {
        let events = events(&[delays, &rest]);
        blame(&events, events.len() - 1)
            .unwrap()
            .sql
            .clone()
            .unwrap()
    };

    assert_eq!(&*blamed(&[stall.clone(), wait]), "add");
    assert_eq!(&*blamed(&[stall]), "claim");
    assert_eq!(&*blamed(&[]), "delete");
}

#[test]
fn a_commit_is_told_only_after_a_statement_of_its_transaction() {
    let run = [
        statement("A", 1, "DELETE FROM jobs", "1 row"),
        statement("A", 2, "COMMIT", "ok"),
        statement("A", 1, "COMMIT", "ok"),
    ];

    assert_eq!(
        sentences(&events(&[&run])),
        ["A ran `DELETE FROM jobs` → 1 row.", "A ran `COMMIT`."]
    );
}

#[test]
fn an_orms_statement_is_told_without_its_columns_its_comment_and_its_savepoint() {
    let columns = ["\"jobs\".\"column\""; 12].join(", ");
    let select = format!("SELECT {columns} FROM jobs WHERE id = 1 /*application:Shop*/");
    let run = [
        statement("A", 1, &select, "1 row"),
        statement("A", 1, "SAVEPOINT s1", "ok"),
        statement("A", 1, "ROLLBACK TO SAVEPOINT s1", "ok"),
    ];

    assert_eq!(
        sentences(&events(&[&run])),
        [
            "A ran `SELECT … FROM jobs WHERE id = 1` → 1 row.",
            "A ran `ROLLBACK TO SAVEPOINT s1`."
        ]
    );
}

#[test]
fn empty_polls_are_told_once() {
    let poll = |worker| json!({"event": "step", "worker": worker, "op": "claim", "step": "1", "number": 1, "of": 1, "values": "", "result": "0 rows", "refused": true});

    assert_eq!(
        sentences(&events(&[&["A", "B", "A", "A"].map(poll)])),
        ["A found nothing to claim.", "B found nothing to claim."]
    );
}

#[test]
fn producers_tasks_and_start_ups_are_told_in_plain_words() {
    let line = |text| json!({"event": "command", "text": text});
    let run = [
        line("submit P1"),
        step("P1", "enqueue"),
        json!({"event": "job_enqueued", "job_id": "1"}),
        line("do cancel as C1 job=1"),
        step("C1", "cancel"),
        line("restart A"),
        step("A", "start"),
    ];

    assert_eq!(
        sentences(&events(&[&run])),
        [
            "P1 set out to submit a job.",
            "P1 enqueued job 1.",
            "C1 took up the task cancel for job 1.",
            "C1 ran its task (1 row).",
            "A was restarted.",
            "A, starting up, ran start (1 row)."
        ]
    );
}
