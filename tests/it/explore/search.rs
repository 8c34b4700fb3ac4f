//! The search finds what is there, says what it covered, and leaves tests behind.

use crate::support::search::Verdict::{Broken, NoPass, Pass};
use crate::support::search::{ONE_RECLAIM, assert_breaks, cover, interrupt_after, search};
use crate::support::{Home, MustReplace, count, design, names};

#[test]
fn races_that_need_the_clock_between_deadlines_are_found() {
    let reap = |due| {
        format!(
            "-- extends: {}\n-- name: reap\nUPDATE tasks SET status = 'queued' WHERE status = 'running' AND deadline {due} < now()",
            design("state-only")
        )
    };
    let renew = "-- extends: fenced\n-- name: renew\nUPDATE jobs SET lease_expires_at = now() + :lease WHERE id = :job AND lease_expires_at > now()";
    for (text, guarantee) in [
        (reap("+ interval '1 hour'"), "no_stale_write"),
        (reap("- :lease / 2"), "exclusive_lease"),
        (renew.into(), "no_stale_write"),
    ] {
        let home = Home::new();
        home.write("d.sql", &text);
        assert!(
            names(
                &cover(
                    &home,
                    "d.sql",
                    "--faults 0 --claims 1 --stops 0 --producers 0",
                    Broken
                )["broken"]
            )
            .contains(&guarantee),
            "{text}"
        );
    }
}

#[test]
fn write_skew_passes_repeatable_read_but_not_serializable() {
    let home = Home::new();
    let weaker = std::fs::read_to_string(design("write-skew")).unwrap();
    let stricter = weaker.must_replace("REPEATABLE READ", "SERIALIZABLE");
    home.write(
        "d.sql",
        stricter.must_replace("attempt-fence.sql", &design("attempt-fence")),
    );
    // Neither has a fence, so both let a stale write through.
    let pays_twice = |design: &str| {
        names(&cover(&home, design, ONE_RECLAIM, Broken)["broken"]).contains(&"single_effect")
    };
    assert_eq!(
        [pays_twice(&design("write-skew")), pays_twice("d.sql")],
        [true, false]
    );
}

#[test]
fn a_session_lock_is_lost_unless_that_is_ruled_out() {
    let (home, design) = (Home::new(), design("session-lock"));
    let bound = "--claims 1 --stops 0 --producers 0";

    let report = cover(
        &home,
        &design,
        &format!("{bound} --without disconnect,drop-ack,crash-db"),
        Pass,
    );
    assert_eq!(report["broken"], serde_json::json!([]));

    let report = cover(&home, &design, bound, Broken);
    assert_breaks(&report, "single_effect");
    let race = home.read(
        report["counterexamples"]["no_stale_write"]
            .as_str()
            .unwrap(),
    );
    assert!(race.contains("disconnect A"), "{race}");
}

#[test]
fn a_session_lock_does_not_refresh_the_claims_snapshot() {
    let bound = "--claims 1 --expiries 0 --faults 0 --first";
    let report = search(&Home::new(), &design("session-lock"), bound, Broken);

    assert_breaks(&report, "single_effect");
}

#[test]
fn a_table_lock_that_hides_a_commit_is_searched_but_is_no_pass() {
    let home = Home::new();
    let claim = "BEGIN; LOCK TABLE tasks; UPDATE tasks SET status = 'running', deadline = now() + :lease, attempt = attempt + 1 \
                 WHERE status = 'queued' OR status = 'running' AND deadline < now() RETURNING id AS job, attempt AS token; COMMIT;";
    home.write(
        "d.sql",
        format!(
            "-- extends: {}\n-- name: claim\n{claim}",
            design("attempt-fence")
        ),
    );
    let report = cover(&home, "d.sql", ONE_RECLAIM, NoPass);
    assert!(
        names(&report["unknown"]).contains(&"no_stale_write"),
        "{report}"
    );
    assert!(
        names(&report["broken"]).is_empty() && count(&report["schedules_with_lock_waits"]) > 0,
        "{report}"
    );
}

#[test]
fn a_counterexample_fails_until_the_design_is_mended() {
    let home = Home::new();
    let template = home.run(&["show", "template"]).exits(0).stdout;
    home.write("my-queue.sql", &template);
    let race = "races/my-queue-no_stale_write.toml";
    home.run(&["explore", "my-queue.sql", "--first", "--out", "races"])
        .exits(1)
        .says("4. B claimed job 1 with token 2.")
        .says("my-queue.sql:42")
        .says("UPDATE tasks SET status = 'succeeded'")
        .says(race);
    home.run(&["run", race]).exits(1);
    assert!(home.read(race).contains("went through"));
    home.write(
        "my-queue.sql",
        template
            .must_replace(
                "AND status = 'running';",
                "AND status = 'running' AND attempt = :token;",
            )
            .must_replace("step: finish", "step: gate"),
    );
    assert!(
        !home
            .run(&["run", race])
            .exits(0)
            .stdout
            .contains("went through"),
        "its captions describe the old design"
    );
    home.run(&[
        "explore",
        "my-queue.sql",
        "--stops",
        "0",
        "--producers",
        "0",
    ])
    .exits(0)
    .says("2 workers with 2 claim attempts each")
    .says("within this bound");
}

#[test]
fn allowed_breaks_are_shown_but_pass() {
    let home = Home::new();
    home.write(
        "d.sql",
        format!(
            "-- extends: {}\n-- allows: single_effect, no_stale_write",
            design("visibility-timeout")
        ),
    );
    assert_eq!(
        names(&cover(&home, "d.sql", ONE_RECLAIM, Pass)["allowed"]),
        ["no_stale_write", "single_effect"]
    );
}

#[test]
fn only_an_idempotency_key_protects_the_outside_service() {
    for (mode, verdict, broken) in [
        ("token", Broken, &["single_delivery"][..]),
        ("key", Pass, &[]),
    ] {
        assert_eq!(
            names(
                &cover(
                    &Home::new(),
                    "fenced",
                    &format!("--outside {mode} --claims 1 --renewals 0 --stops 0 --producers 0"),
                    verdict
                )["broken"]
            ),
            broken
        );
    }
}

#[test]
fn a_design_that_never_completes_a_job_is_no_pass() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced\n-- name: complete\nSELECT 1 WHERE false;",
    );
    home.run(&["explore", "d.sql"])
        .exits(1)
        .says("never completes a job");
}

#[test]
fn a_search_that_is_cut_short_says_so() {
    let report = Home::new()
        .run(&[
            "explore",
            "fenced",
            "--workers",
            "6",
            "--jobs",
            "4",
            "--faults",
            "3",
            "--time-limit",
            "2s",
            "--json",
        ])
        .exits(4)
        .json();
    assert_eq!(report["complete"], false);
}

#[test]
fn ctrl_c_reports_what_was_found() {
    let rest = interrupt_after(
        &Home::new(),
        &["naive", "--workers", "5", "--faults", "4"],
        "Test it:",
    );
    assert!(
        rest.contains("Interrupted before this bound was covered") && rest.contains("Broken: "),
        "{rest}"
    );
}
