//! The lease-expiry race, which the project exists to show.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{Home, names};

#[test]
fn the_stale_write_is_blocked_on_either_clock() {
    for clock in ["sim", "real"] {
        let home = Home::new();
        let lesson = home.run(&["show", "lease-race"]).exits(0).stdout;
        let script = lesson.trim_end().strip_suffix(']').unwrap();
        home.write(
            "race.toml",
            format!("{script} \"sql SELECT job_id, fencing_token FROM ledger\"]"),
        );
        home.run(&["run", "race.toml", "--clock", clock, "--trace", "t.jsonl"])
            .exits(0);
        let trace = home.trace("t.jsonl");
        trace.has_in_order(&[
            json!({"event": "lease_acquired", "token": 1, "forced": true}),
            json!({"event": "execution_started", "token": 1}),
            json!({"event": "lease_acquired", "token": 2, "forced": true}),
            json!({"event": "execution_started", "token": 2}),
            json!({"event": "stale_write_blocked", "stale_token": 1, "current_token": 2, "reason": "token_mismatch"}),
            json!({"event": "worker_exit", "reason": "stale"}),
            json!({"event": "worker_exit", "reason": "success"}),
        ]);
        assert_eq!(trace.results(), ["1 row: job_id = 1, fencing_token = 2"]);
    }
}

#[test]
fn without_the_gate_the_job_is_paid_twice() {
    let home = Home::new();
    let report = home
        .run(&["run", "lease-race", "--design", "naive", "--json"])
        .exits(1)
        .json();
    assert_eq!(
        names(&report["broken"]),
        ["no_stale_write", "single_effect"]
    );
    let trace = home.trace(report["trace"].as_str().unwrap());
    trace.one(json!({"guarantee": "single_effect", "detail": "Job 1 was paid twice: A, B."}));
    // The lesson's own captions say that the write was blocked, so they must be left out here.
    home.run(&["show", "lease-race"]).says("say Blocked");
    let captions = trace.all(json!({"event": "caption"}));
    assert!(!captions.is_empty(), "{trace}");
    assert!(
        captions
            .iter()
            .all(|caption| !caption["text"].as_str().unwrap().contains("locked"))
    );
}

#[test]
fn an_expected_break_that_does_not_happen_fails_the_run() {
    let home = Home::new();
    home.scenario("expect_broken = [\"single_effect\"]", "spawn A");
    home.run(&["run", "s.toml"])
        .exits(1)
        .says("Expected to break, but held: single_effect");
}

#[test]
fn repeats_give_one_trace_while_every_core_is_busy() {
    let is_done = AtomicBool::new(false);
    let ran = std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let ran = std::panic::catch_unwind(|| {
            Home::new().run(&["run", "lease-race", "--repeat", "100", "--json"])
        });
        is_done.store(true, Ordering::Relaxed);
        ran.unwrap()
    });
    let report = ran.exits(0).json();
    assert_eq!(
        (&report["runs"], &report["distinct_traces"]),
        (&json!(100), &json!(1))
    );
}

#[test]
fn runs_that_differ_are_counted_apart() {
    let home = Home::new();
    home.scenario("", "sql SELECT pg_current_xact_id()");
    assert_eq!(
        home.run(&["run", "s.toml", "--repeat", "3", "--json"])
            .exits(0)
            .json()["distinct_traces"],
        3
    );
}

#[test]
fn two_processes_write_the_same_bytes_after_the_first_line() {
    let home = Home::new();
    let [first, second] = ["a", "b"].map(|name| {
        home.run(&["run", "renewal", "--trace", name]).exits(0);
        home.read(name)
    });
    assert_eq!(
        first.split_once('\n').unwrap().1,
        second.split_once('\n').unwrap().1
    );
    let trace = home.trace("a");
    assert!(
        trace
            .0
            .iter()
            .enumerate()
            .all(|(line, event)| event["seq"] == line && event["t_ms"].is_i64())
    );
    assert!(
        trace.0[0]["design"]
            .as_str()
            .unwrap()
            .contains("CREATE TABLE IF NOT EXISTS ledger")
    );
}
