//! Other programs' logs, judged in the order of their times.

use crate::support::{Home, Ran, names};

/// Each line is `SECOND EVENT WORKER TOKEN`, and then any more fields as JSON, which win.
#[track_caller]
fn check(lines: &[&str]) -> Ran {
    let line = |line: &&str| {
        let [second, event, worker, token, more @ ..] =
            &line.splitn(5, ' ').collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let more = more
            .first()
            .map(|more| format!(",{more}"))
            .unwrap_or_default();
        format!(
            r#"{{"ts":"2026-03-01T09:00:{second}Z","event":"{event}","worker_id":"{worker}","job_id":7,"token":{token}{more}}}"#
        )
    };
    let home = Home::new();
    home.write("log", lines.iter().map(line).collect::<Vec<_>>().join("\n"));

    home.run(&["check", "log", "--json"])
}

const UNTIL_30: &str = r#"00 lease_acquired a 1 "lease_expires_at":"2026-03-01 09:00:30+00""#;
const TAKEOVER: &str = "10 lease_acquired b 2";

#[test]
fn joined_logs_are_judged_by_their_times() {
    check(&["00 lease_acquired a 1", "20 lease_acquired a 3", TAKEOVER]).breaks(&[]);
    check(&["20 lease_acquired a 1", TAKEOVER]).breaks(&["rising_token"]);
    check(&["00.0009 lease_acquired b 2", "00.0001 lease_acquired a 1"]).breaks(&[]);
}

#[test]
fn a_commit_after_its_successors_is_stale_and_a_second_effect() {
    let both = ["no_stale_write", "single_effect"];

    check(&[
        "00 lease_acquired a 1",
        "20 commit_ok a 1",
        TAKEOVER,
        "15 commit_ok b 2",
    ])
    .breaks(&both);
    check(&["20 commit_ok a 1", "15 commit_ok b 2"]).breaks(&both);
    check(&["00 lease_acquired a 1", TAKEOVER, "15 commit_ok b 2"]).breaks(&[]);
}

#[test]
fn a_lease_lasts_until_its_expiry_or_until_the_job_is_given_back() {
    let exit = |reason| format!(r#"05 worker_exit a 1 "reason":"{reason}""#);
    let renewal = r#"20 lease_renewed a 1 "lease_expires_at":"2026-03-01T09:00:50""#;

    check(&[UNTIL_30, TAKEOVER]).breaks(&["exclusive_lease"]);
    check(&[UNTIL_30, "40 lease_acquired b 2"]).breaks(&[]);
    check(&[UNTIL_30, renewal, "40 lease_acquired b 2"]).breaks(&["exclusive_lease"]);
    check(&[UNTIL_30, &exit("failed"), TAKEOVER]).breaks(&[]);
    check(&[UNTIL_30, &exit("killed"), TAKEOVER]).breaks(&["exclusive_lease"]);
}

#[test]
fn a_time_that_cannot_be_read_is_named() {
    let home = Home::new();
    home.write(
        "log",
        r#"{"ts":"yesterday","event":"lease_acquired","job_id":7,"token":1}"#,
    );

    home.run(&["check", "log"])
        .exits(0)
        .says("log:1: a time in this line cannot be read");
}

#[test]
fn what_a_log_leaves_open_is_unknown_and_never_held() {
    let takeover = r#"10 lease_acquired b 2 "lease_expires_at":"2026-03-01T09:00:50""#;
    let until_5 = r#"00 lease_acquired a 1 "lease_expires_at":"2026-03-01T09:00:05""#;
    let other_job = r#"01 lease_acquired c 1 "job_id":8"#;
    let anyones = r#"20 commit_ok a 1 "job_id":null,"worker_id":null"#;
    let commit = "15 commit_ok b 2";

    for (guarantee, lines) in [
        ("exclusive_lease", &["00 lease_acquired a 1", takeover][..]),
        (
            "exclusive_lease",
            &[until_5, "04 lease_renewed a 1", takeover],
        ),
        (
            "exclusive_lease",
            &[r#"00 lease_acquired a 1 "expires_ms":30"#, takeover],
        ),
        (
            "no_stale_write",
            &[until_5, takeover, "12 lease_renewed a 1", commit],
        ),
        (
            "single_effect",
            &[until_5, other_job, takeover, commit, anyones],
        ),
    ] {
        let report = check(lines).breaks(&[]);
        assert!(names(&report["unknown"]).contains(&guarantee), "{lines:?}");
    }
}

#[test]
fn a_commit_with_no_job_is_that_of_its_tokens_claim() {
    check(&[
        "00 lease_acquired a 1",
        TAKEOVER,
        "15 commit_ok b 2",
        r#"16 lease_acquired a 3 "job_id":8"#,
        r#"20 commit_ok a 1 "job_id":null"#,
    ])
    .breaks(&["no_stale_write", "single_effect"]);
    check(&["00 commit_ok a 1", "00 lease_acquired a 1"]).breaks(&[]);
}

#[test]
fn an_exit_gives_back_only_the_lease_that_it_names() {
    let exit = r#"05 worker_exit a 1 "reason":"released""#;
    let other_job = r#"01 lease_acquired a 1 "job_id":8"#;
    let other_exit = r#"02 worker_exit a 1 "reason":"released","job_id":8"#;
    let late_exit = r#"05 worker_exit a 0 "reason":"failed""#;

    check(&[UNTIL_30, late_exit, TAKEOVER]).breaks(&["exclusive_lease"]);
    check(&[UNTIL_30, other_job, other_exit, TAKEOVER]).breaks(&["exclusive_lease"]);
    check(&[UNTIL_30, other_job, other_exit, exit, TAKEOVER]).breaks(&[]);

    let anonymous = format!(r#"{exit},"worker_id":null"#);
    check(&[UNTIL_30, other_job, &anonymous, TAKEOVER]).breaks(&[]);
}
