//! Feeds short lists of events to a `Checker`. Each guarantee must break at the event that violates it
//! and not before, and must count as tested only if something could have broken it.

use serde_json::{Value, json};

use super::*;
use crate::format::trace::Event;
use crate::model::Guarantee::*;
use crate::model::{Guarantee, Guarantees, Millis};

fn judge(events: &[Value]) -> Checker {
    let mut checker = Checker::default();
    for event in events {
        let t = Millis(event["t_ms"].as_i64().unwrap_or(0));
        checker.observe(&Event {
            t,
            kind: serde_json::from_value(event.clone()).unwrap(),
        });
    }
    checker
}

#[track_caller]
fn last_breaks(guarantee: Guarantee, events: &[Value]) {
    assert_eq!(
        judge(&events[..events.len() - 1]).broken(),
        &Guarantees::new()
    );
    assert_eq!(judge(events).broken(), &[guarantee].into());
}

#[track_caller]
fn holds(events: &[Value]) {
    assert_eq!(judge(events).broken(), &Guarantees::new());
}

fn claim(epoch: u32, token: i64, t_ms: i64) -> Value {
    json!({"event": "lease_acquired", "worker": format!("W{epoch}"), "job_id": "1", "epoch": epoch, "token": token, "expires_ms": t_ms + 1000, "t_ms": t_ms})
}

fn change(state: &str, op: &str, epoch: Option<u32>, expires_ms: Option<i64>) -> Value {
    json!({"event": "job_changed", "job_id": "1", "state": state, "op": op, "epoch": epoch, "expires_ms": expires_ms})
}

fn effect(event: &str) -> Value {
    json!({"event": event, "job_id": "1"})
}

fn drained() -> Value {
    json!({"event": "drain_finished"})
}

#[test]
fn single_effect() {
    last_breaks(
        SingleEffect,
        &[effect("effect_committed"), effect("effect_committed")],
    );
    holds(&[
        effect("effect_committed"),
        effect("effect_removed"),
        effect("effect_committed"),
    ]);
}

#[test]
fn no_stale_write() {
    for op in ["renew", "complete", "fail"] {
        last_breaks(
            NoStaleWrite,
            &[
                claim(1, 1, 0),
                claim(2, 2, 1000),
                change("running", op, Some(2), None),
                change("queued", op, Some(1), None),
            ],
        );
    }
    let elsewhere = json!({"event": "effect_committed", "job_id": "2", "op": "complete", "epoch": 1, "epoch_job_id": "1"});
    last_breaks(
        NoStaleWrite,
        &[claim(1, 1, 0), claim(2, 2, 1000), elsewhere],
    );
}

#[test]
fn exclusive_lease() {
    let mut own_job_again = claim(2, 2, 999);
    own_job_again["worker"] = "W1".into();
    holds(&[claim(1, 1, 0), own_job_again]);

    last_breaks(ExclusiveLease, &[claim(1, 1, 0), claim(2, 2, 999)]);
    last_breaks(
        ExclusiveLease,
        &[
            claim(1, 1, 0),
            change("running", "renew", Some(1), Some(1500)),
            claim(2, 2, 1200),
        ],
    );
    last_breaks(
        ExclusiveLease,
        &[
            claim(1, 1, 0),
            change("queued", "reap", None, None),
            claim(2, 2, 500),
        ],
    );
    holds(&[
        claim(1, 1, 0),
        change("queued", "fail", Some(1), None),
        claim(2, 2, 500),
    ]);
    holds(&[
        claim(1, 1, 0),
        change("queued", "sql", None, None),
        claim(2, 2, 500),
    ]);
}

#[test]
fn rising_token() {
    last_breaks(
        RisingToken,
        &[claim(1, 5, 0), claim(2, 7, 1000), claim(3, 7, 2000)],
    );
}

#[test]
fn no_lost_job() {
    last_breaks(
        NoLostJob,
        &[change("succeeded", "complete", None, None), drained()],
    );
    holds(&[
        change("succeeded", "complete", None, None),
        effect("effect_committed"),
        drained(),
    ]);
}

#[test]
fn progress() {
    last_breaks(
        Progress,
        &[change("running", "claim", None, None), drained()],
    );
    holds(&[change("failed", "reap", None, None), drained()]);
}

#[test]
fn single_delivery() {
    let call = |accepted| json!({"event": "delivered", "job_id": "1", "accepted": accepted});
    last_breaks(SingleDelivery, &[call(true), call(false), call(true)]);
}

#[test]
fn nothing_holds_without_evidence() {
    assert_eq!(judge(&[]).unknown().len(), Guarantee::STANDARD.len());
    assert_eq!(
        judge(&[claim(1, 1, 0)]).unknown(),
        [
            NoLostJob,
            NoStaleWrite,
            Progress,
            SingleDelivery,
            SingleEffect
        ]
        .into()
    );
}

fn blocked(worker: &str, stale_token: i64, current_token: i64) -> Value {
    json!({"event": "stale_write_blocked", "worker": worker, "job_id": "1", "stale_token": stale_token, "current_token": current_token})
}

#[test]
fn one_undisturbed_job_tests_only_the_final_states() {
    let checker = judge(&[
        claim(1, 1, 0),
        change("succeeded", "complete", Some(1), None),
        effect("effect_committed"),
        drained(),
    ]);

    assert_eq!(checker.tested(), &[NoLostJob, Progress].into());
    assert_eq!(
        checker.untested(),
        [ExclusiveLease, NoStaleWrite, RisingToken, SingleEffect].into()
    );
    assert_eq!(checker.unknown(), [SingleDelivery].into());
    assert_eq!(judge(&[drained()]).untested(), [NoLostJob, Progress].into());
}

#[test]
fn only_a_superseded_writer_tests_no_stale_write() {
    let is_tested = |events: &[Value]| judge(events).tested().contains(&NoStaleWrite);
    let (first, second) = (claim(1, 1, 0), claim(2, 2, 1000));

    assert!(!is_tested(&[first.clone(), blocked("W1", 1, 1)]));
    assert!(!is_tested(&[
        first.clone(),
        second.clone(),
        blocked("W2", 2, 2)
    ]));
    assert!(is_tested(&[first, second, blocked("W2", 1, 2)]));
}

#[test]
fn an_empty_claim_tests_a_lease_while_it_is_live() {
    let is_tested = |t_ms| {
        let poll = json!({"event": "step", "worker": "B", "op": "claim", "step": "1", "number": 1, "of": 1, "values": "", "result": "0 rows", "refused": true, "t_ms": t_ms});
        judge(&[claim(1, 1, 0), poll])
            .tested()
            .contains(&ExclusiveLease)
    };

    assert!(is_tested(999));
    assert!(!is_tested(1000));
}

#[test]
fn a_repeated_completion_tests_single_effect() {
    let is_tested = |op| {
        let lost = json!({"event": "reply_lost", "worker": "A", "op": op, "job_id": "1"});
        let again = json!({"event": "already_done", "worker": "A", "job_id": "1"});
        judge(&[claim(1, 1, 0), lost, again])
            .tested()
            .contains(&SingleEffect)
    };

    assert!(is_tested("complete"));
    assert!(!is_tested("fail"));
}

#[test]
fn skipped_polls_leave_progress_unknown_unless_it_breaks() {
    let ending_in = |state| {
        let skipped = json!({"event": "polls_skipped"});
        judge(&[skipped, change(state, "reap", None, None), drained()])
    };

    assert!(ending_in("failed").unknown().contains(&Progress));
    assert!(!ending_in("failed").tested().contains(&Progress));
    assert_eq!(ending_in("running").broken(), &[Progress].into());
}
