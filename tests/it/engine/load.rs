//! Free-running workers. Speed is for the benchmarks; these check the verdicts.

use serde_json::json;

use crate::support::{Home, design, names};

#[test]
fn every_job_is_done_once_and_the_trace_agrees() {
    let home = Home::new();
    let report = home
        .run(&[
            "load",
            "--jobs",
            "1000",
            "--workers",
            "4",
            "--json",
            "--trace",
            "t",
        ])
        .exits(0)
        .json();
    assert_eq!(
        (&report["succeeded"], names(&report["unknown"])),
        (&json!(1000), vec!["single_delivery", "stays_ended"])
    );
    assert_eq!(
        home.trace("t")
            .all(json!({"event": "effect_committed"}))
            .len(),
        1000
    );
    assert!(
        names(&home.run(&["check", "t", "--json"]).exits(0).json()["unknown"])
            .contains(&"no_stale_write")
    );
    assert!(home.stored("traces").is_empty());
}

#[test]
fn fenced_holds_under_chaos() {
    let report = Home::new()
        .run(&["load", "--chaos", "--jobs", "3000", "--json"])
        .exits(0)
        .json();
    let count = |key: &str| report[key].as_u64().unwrap();
    assert_eq!(count("succeeded") + count("failed"), 3000);
    assert!(
        count("faults") > 20
            && count("crashes") > 0
            && count("stale_writes_blocked") > 0
            && count("reclaims") > 0,
        "{report}"
    );
}

#[test]
fn naive_pays_twice_under_chaos() {
    let report = Home::new()
        .run(&[
            "load", "--chaos", "--jobs", "3000", "--design", "naive", "--json",
        ])
        .exits(1)
        .json();
    assert!(
        names(&report["broken"]).contains(&"single_effect"),
        "{report}"
    );
}

#[test]
fn what_a_design_gives_no_evidence_for_is_unknown() {
    let report = Home::new()
        .run(&[
            "load",
            "--chaos",
            "--jobs",
            "1000",
            "--design",
            &design("receipts"),
            "--json",
        ])
        .exits(0)
        .json();
    assert_eq!(report["succeeded"], 1000);
    assert!(
        ["exclusive_lease", "rising_token"]
            .iter()
            .all(|name| names(&report["unknown"]).contains(name)),
        "{report}"
    );
}

#[test]
fn a_queue_that_gets_stuck_ends_with_that_verdict() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced\n-- name: complete\nSELECT 1 WHERE false;\n-- name: reap",
    );
    assert_eq!(
        names(
            &home
                .run(&[
                    "load", "--jobs", "5", "--lease", "50ms", "--design", "d.sql", "--json"
                ])
                .exits(1)
                .json()["broken"]
        ),
        ["progress"]
    );
}
