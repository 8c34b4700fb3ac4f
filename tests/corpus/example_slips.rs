//! One slip at a time in the example worker's SQL. Each is caught, or is harmless for the reason given.
//!
//! A slip is made in a copy of the built program, by blanking out part of one statement.
#![cfg(target_os = "linux")]

use std::fs;

use serde_json::json;

use crate::support::example_worker::{design, on_guarded_tables, with_flaw};
use crate::support::search::assert_breaks;
use crate::support::{Home, Ran, example, names};

/// Text that only one statement holds, and the part of it to blank out.
type Slip = (&'static str, &'static str);

const PICK: &str = "AND (state = 'queued' OR lease_expires_at <= now())\n        ORDER BY";
const GATE: &str = "AND fencing_token = $2 -- the gate\n          AND state = 'running' AND lease_expires_at > clock_timestamp()";
const RENEW: &str = "secs => $3)\n    WHERE id = $1 AND fencing_token = $2\n      AND state = 'running' AND lease_expires_at > clock_timestamp()";
const FAIL: &str = "last_error = $3\n    WHERE id = $1 AND fencing_token = $2\n      AND state = 'running' AND lease_expires_at > clock_timestamp()";
const REAP: &str = "is_open AND attempts >= $1 AND (state = 'queued' OR lease_expires_at <= now())\n        FOR NO KEY UPDATE SKIP LOCKED";

const LOCK: &str = "FOR NO KEY UPDATE SKIP LOCKED";
const IS_FREE: &str = "AND (state = 'queued' OR lease_expires_at <= now())";
const TOKEN: &str = "AND fencing_token = $2";
const IS_RUNNING: &str = "AND state = 'running'";
const IS_VALID: &str = "AND lease_expires_at > clock_timestamp()";

const CAUGHT: [(Slip, &str); 5] = [
    (
        ("LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED", LOCK),
        "exclusive_lease",
    ),
    (
        ("fencing_token = fencing_token + 1,", "+ 1"),
        "rising_token",
    ),
    ((PICK, IS_FREE), "exclusive_lease"),
    ((RENEW, TOKEN), "no_stale_write"),
    ((FAIL, TOKEN), "no_stale_write"),
];

const HARMLESS: [Slip; 8] = [
    // A job that has ended is not queued, and has no expiry.
    ("WHERE is_open AND next_run_at", "is_open AND"),
    // The ledger's trigger checks the token again, and its error undoes the whole statement.
    (GATE, TOKEN),
    // Only a running job has an expiry.
    (GATE, IS_RUNNING),
    (RENEW, IS_RUNNING),
    (FAIL, IS_RUNNING),
    // Until someone else claims the job, the token is still the latest.
    (GATE, IS_VALID),
    (RENEW, IS_VALID),
    (FAIL, IS_VALID),
];

/// Searches the example with this slip and this limit on attempts.
fn search_with((context, part): Slip, attempts: &str, flags: &[&str]) -> Ran {
    let home = Home::new().with("MAX_ATTEMPTS", attempts);
    fs::copy(example("worker"), home.path("worker")).unwrap();
    let mut program = fs::read(home.path("worker")).unwrap();

    let mut places = program.windows(context.len()).enumerate();
    let (start, _) = places
        .find(|(_, text)| *text == context.as_bytes())
        .expect(context);
    program[start + context.find(part).unwrap()..][..part.len()].fill(b' ');
    home.write("worker", program);

    let design = design();
    let programs = [
        "--worker",
        "./worker",
        "--setup",
        "./worker setup",
        "--submit",
        "./worker submit",
    ];
    let args = [
        &["explore", &design, "--json", "--time-limit", "1h"],
        flags,
        &programs,
    ]
    .concat();

    println!("without `{part}` in `{context}`");
    let ran = home.run(&args);
    assert_eq!(ran.json()["complete"], true, "{}", ran.stdout);
    ran
}

#[test]
fn the_example_passes_its_search() {
    let worker = format!("'{}'", example("worker"));
    let report = on_guarded_tables(
        &Home::new(),
        &["explore", &design(), "--json", "--time-limit", "1h"],
        &worker,
    )
    .exits(0)
    .json();

    assert_eq!(report["complete"], true);
    assert_eq!(report["broken"], json!([]));
    assert_eq!(names(&report["unknown"]), ["single_delivery"]);
    assert!(report["reached"]["stale_attempts"].as_u64().unwrap() > 0);
}

#[test]
fn without_its_token_and_guards_it_fails_the_search() {
    let args = ["explore", &design(), "--json", "--time-limit", "1h"];
    let report = with_flaw(&Home::new(), &args, "no-token-in-gate")
        .exits(1)
        .json();

    assert_eq!(names(&report["broken"]), ["no_stale_write"]);
}

#[test]
fn a_dropped_lock_token_or_state_test_is_caught() {
    for (slip, guarantee) in CAUGHT {
        let ran = search_with(slip, "5", &["--producers", "0"]);
        assert_breaks(&ran.exits(1).json(), guarantee);
    }
}

#[test]
fn a_condition_that_another_covers_can_be_dropped() {
    for slip in HARMLESS {
        search_with(slip, "5", &[]).breaks(&[]);
    }
}

#[test]
fn the_reaper_of_last_attempts_needs_its_lock_and_no_more() {
    let ran = search_with((REAP, LOCK), "1", &[]);
    assert_breaks(&ran.exits(1).json(), "stays_ended");

    // A job that has ended is not queued, and has no expiry.
    search_with((REAP, "is_open AND"), "1", &[]).breaks(&[]);
    // It then fails a job that is still running. That wastes the attempt, whose write the gate refuses.
    search_with((REAP, IS_FREE), "1", &[]).breaks(&[]);
}
