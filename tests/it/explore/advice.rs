//! Each flawed built-in design gets its kind of finding, and doing as the advice says makes that finding go away.
//!
//! The mended design is played through the finding's own schedule here. `tests/corpus/` searches the safe designs in full.

use serde_json::{Value, json};

use crate::support::{Home, MustReplace, listed, names};

const FENCE: &str = "WHERE id = :job AND fencing_token = :token";

/// Searches until the first finding, which must be of this kind.
#[track_caller]
fn first_finding(home: &Home, design: &str, flags: &[&str], kind: &str) -> Value {
    let report = home
        .run(&[&["explore", design, "--first", "--json"], flags].concat())
        .exits(1)
        .json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings
        .find(|finding| finding["kind"] == kind)
        .unwrap_or_else(|| panic!("{design} has no {kind}: {report}"))
        .clone()
}

/// `edits` follow the advice for `kind`.
#[track_caller]
fn is_mended(design: &str, kind: &str, edits: &[(&str, &str)]) {
    let home = Home::new();
    let finding = first_finding(&home, design, &[], kind);
    let lessons = listed(&home, "scenarios");
    assert!(
        lessons
            .iter()
            .any(|lesson| lesson["name"] == finding["lesson"]),
        "{finding}"
    );
    assert!(
        finding["advice"].is_string() && finding["race"][0]["line"].is_number(),
        "{finding}"
    );

    let text = home.run(&["show", design]).exits(0).stdout;
    home.write(
        "mended.sql",
        edits
            .iter()
            .fold(text, |text, (flaw, fix)| text.must_replace(flaw, fix)),
    );
    let scenario = finding["scenario"].as_str().unwrap();
    let guarantee = finding["guarantee"].as_str().unwrap();
    let broken = |design| {
        home.run(&["run", scenario, "--design", design, "--json"])
            .json()["broken"]
            .clone()
    };

    assert!(names(&broken(design)).contains(&guarantee), "{design}");
    assert!(
        !names(&broken("mended.sql")).contains(&guarantee),
        "{design}"
    );
}

#[test]
fn a_write_with_no_fence_is_mended_by_testing_the_token() {
    for design in [
        "expiry-check",
        "unique-job",
        "unique-epoch",
        "owner-check",
        "unfenced-fail",
        "unfenced-renew",
        "naive",
    ] {
        is_mended(design, "unfenced_write", &[("WHERE id = :job", FENCE)]);
    }
    is_mended(
        "template",
        "unfenced_write",
        &[(
            "status = 'running';",
            "status = 'running' AND attempt = :token;",
        )],
    );
}

#[test]
fn a_check_is_mended_by_a_lock() {
    is_mended(
        "unlocked-gate",
        "check_then_act",
        &[("> clock_timestamp();", "> clock_timestamp() FOR UPDATE;")],
    );
    is_mended(
        "vacant-seat",
        "check_then_act",
        &[("BEGIN;", "BEGIN; SELECT pg_advisory_xact_lock(1);")],
    );
    is_mended(
        "unlocked-claim",
        "unlocked_claim",
        &[("LIMIT 1)", "LIMIT 1 FOR UPDATE SKIP LOCKED)")],
    );
}

#[test]
fn writes_that_belong_together_are_mended_by_one_transaction() {
    is_mended(
        "late-enqueue",
        "split_transaction",
        &[
            ("-- step: order", "BEGIN;\n-- step: order"),
            ("(id) VALUES (:job);", "(id) VALUES (:job); COMMIT;"),
        ],
    );
    is_mended(
        "check-then-write",
        "split_transaction",
        &[
            ("-- step: write", "BEGIN;\n-- step: write"),
            ("WHERE id = :job;", "WHERE id = :job; COMMIT;"),
        ],
    );
}

#[test]
fn a_lost_update_a_lost_wakeup_and_a_skipped_row_are_mended_as_advised() {
    is_mended(
        "read-then-add",
        "lost_update",
        &[(":balance + 10", "balance + 10")],
    );

    // After it has cleared the signal, the worker takes one last look.
    is_mended("wakeup-flag", "lost_wakeup", &[(" AND :waiting > 0", "")]);

    let is_sent = "id IN (SELECT message_id FROM sent)";
    is_mended(
        "outbox-cursor",
        "skipped_row",
        &[
            ("id > :sent_up_to", &format!("NOT {is_sent}")),
            ("id > sent_up_to", &format!("NOT {is_sent}")),
        ],
    );
}

#[test]
fn a_job_that_nothing_frees_and_a_call_with_no_key_get_their_kinds() {
    let home = Home::new();
    let template = home.run(&["show", "template"]).exits(0).stdout;
    home.write(
        "stuck.sql",
        template.must_replace(" OR (status = 'running' AND locked_until < now())", ""),
    );

    let stuck = first_finding(&home, "stuck.sql", &[], "never_rescued");
    home.run(&[
        "run",
        stuck["scenario"].as_str().unwrap(),
        "--design",
        "template",
    ])
    .exits(0);
    first_finding(&home, "fenced", &["--outside", "plain"], "unstable_key");
}

#[test]
fn a_flaw_that_fits_no_kind_gets_no_advice() {
    for design in [
        "worker-clock",
        "wrapping-token",
        "async-commit",
        "slot-counter",
    ] {
        let finding = first_finding(&Home::new(), design, &[], "other");
        assert_eq!(
            [&finding["advice"], &finding["lesson"]],
            [&json!(null); 2],
            "{design}"
        );
    }
}
