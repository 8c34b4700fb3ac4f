//! One slip at a time in the example worker's SQL. Each is caught, or is harmless for the reason given.
//!
//! A slip is made in a copy of the built program, by blanking out part of one statement.
#![cfg(target_os = "linux")]

use std::fs;

use crate::support::{Home, example, names, project};

/// Text that only one statement holds, and the part of it to blank out.
type Slip = (&'static str, &'static str);

const CAUGHT: [(Slip, &str); 3] = [
    (
        (
            "LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED",
            "FOR NO KEY UPDATE SKIP LOCKED",
        ),
        "exclusive_lease",
    ),
    (
        ("fencing_token = fencing_token + 1,", "+ 1"),
        "rising_token",
    ),
    (
        (
            "AND (state = 'queued' OR lease_expires_at <= now())\n        ORDER BY",
            "AND (state = 'queued' OR lease_expires_at <= now())",
        ),
        "exclusive_lease",
    ),
];

const GATE: &str = "AND fencing_token = $2 -- the gate\n          AND state = 'running' AND lease_expires_at > clock_timestamp()";

const HARMLESS: [Slip; 4] = [
    // A job that has ended is not queued, and has no expiry.
    ("WHERE is_open AND next_run_at", "is_open AND"),
    // The ledger's trigger checks the token again, and its error undoes the whole statement.
    (GATE, "AND fencing_token = $2"),
    // Only a running job has an expiry.
    (GATE, "AND state = 'running'"),
    // Until someone else claims the job, the token is still the latest.
    (GATE, "AND lease_expires_at > clock_timestamp()"),
];

fn broken_with((context, part): Slip, flags: &[&str]) -> Vec<String> {
    let home = Home::new();
    fs::copy(example("worker"), home.path("worker")).unwrap();
    let mut program = fs::read(home.path("worker")).unwrap();

    let mut places = program.windows(context.len()).enumerate();
    let (start, _) = places
        .find(|(_, text)| *text == context.as_bytes())
        .expect(context);
    program[start + context.find(part).unwrap()..][..part.len()].fill(b' ');
    home.write("worker", program);

    let design = project("examples/worker.sql");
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
    let report = home.run(&args).verdict();
    names(&report["broken"])
        .into_iter()
        .map(String::from)
        .collect()
}

#[test]
fn a_dropped_lock_token_or_state_test_in_the_claim_is_caught() {
    for (slip, guarantee) in CAUGHT {
        let broken = broken_with(slip, &["--depth", "1", "--producers", "0"]);
        assert!(
            broken.iter().any(|name| name == guarantee),
            "{slip:?}: {broken:?}"
        );
    }
}

#[test]
fn a_condition_that_another_covers_can_be_dropped() {
    for slip in HARMLESS {
        assert_eq!(broken_with(slip, &[]), [""; 0], "{slip:?}");
    }
}
