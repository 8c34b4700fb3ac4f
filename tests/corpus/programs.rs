//! The search of real programs: each flaw of `tests/workers/app.rs` is found, and its mended twin passes.
#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::support::app::{app, home_with};
use crate::support::programs::{explore, finds, passes, rescuer, worker};
use crate::support::random_programs;
use crate::support::{MustReplace, count, project};

/// Makes a test of each row, so that rows run side by side and can be chosen by name.
macro_rules! table {
    ($check:ident { $($name:ident: $($argument:expr),+;)+ }) => {
        $(
            #[test]
            fn $name() {
                $check($($argument),+);
            }
        )+
    };
}

#[track_caller]
fn is_found(arguments: &str, flaw: &str, guarantee: &str) -> Value {
    let programs = [worker(&format!("{arguments} {flaw}"))];
    finds(&home_with(""), "", &programs, flaw, guarantee)
}

// The worker's arguments, the flaw that is added to them, and the guarantee that it breaks.
table!(is_found {
    a_select_then_an_update: "work", "select-then-update", "exclusive_lease";
    a_race_inside_a_statement: "work", "unlocked-subselect", "exclusive_lease";
    a_check_then_a_write: "work", "check-then-act", "no_stale_write";
    an_unfenced_renewal: "work", "unfenced-renew", "no_stale_write";
    a_key_that_changes_with_each_attempt: "work charges", "key-by-attempt", "single_delivery";
    a_race_behind_a_short_timeout: "work times-out", "check-then-act", "no_stale_write";
    a_race_with_the_next_start: "work-once", "check-then-act", "no_stale_write";
    a_missing_row_lock: "work-under-lock", "no-lock", "single_effect";
    a_failure_recorded_after_its_lock: "work-and-record-failure", "unfenced-fail", "single_effect";
    an_advisory_lock_taken_after_the_read:
        "work-under-advisory-lock", "trusts-lock", "single_effect";
    an_advisory_lock_taken_in_the_read:
        "work-under-advisory-lock in-one-query", "trusts-lock", "single_effect";
    an_advisory_lock_lost_in_the_work:
        "work-under-advisory-lock reads-again", "trusts-lock", "single_effect";
});

#[track_caller]
fn is_safe(arguments: &str) {
    passes(&home_with(""), "", &[worker(arguments)]);
}

table!(is_safe {
    a_worker_that_does_one_pass_passes: "work-once";
    a_worker_under_a_row_lock_passes: "work-under-lock";
    a_worker_that_records_failures_passes: "work-and-record-failure";
    a_worker_under_an_advisory_lock_passes: "work-under-advisory-lock in-one-query reads-again";
});

/// Every finding must quote the flawed statement, and neither a commit nor another connection's.
#[track_caller]
fn is_blamed(flaw: &str, at_fault: &str) {
    let report = is_found("work", flaw, "no_stale_write");

    for finding in report["findings"].as_array().unwrap() {
        let sql = finding["sql"].as_str().unwrap();
        assert!(sql.starts_with(at_fault), "{finding}");
    }
}

table!(is_blamed {
    an_unfenced_completion: "unfenced-complete", "UPDATE jobs SET state = 'succeeded'";
    an_unfenced_failure: "unfenced-fail", "UPDATE jobs SET state = 'queued'";
});

#[test]
fn a_correct_worker_passes_and_the_report_says_how_deep() {
    let report = passes(&home_with(""), "", &[worker("work charges")]);

    assert_eq!(report["covered_depth"], 1);
    assert_eq!(report["unknown"], json!([]));
    assert_eq!(report["untested"], json!([]));
    for reached in [
        "reclaims",
        "stale_attempts",
        "renewals",
        "lock_waits",
        "stops",
    ] {
        assert!(
            count(&report["reached"][reached]) > 0,
            "{reached}: {report}"
        );
    }
}

#[test]
fn a_path_that_no_later_run_takes_again_is_no_pass() {
    for chance in ["differs-once", "always-differs"] {
        let programs = [worker(&format!("work {chance}"))];
        let report = explore(&home_with(""), "--producers 0", &programs)
            .exits(4)
            .json();

        assert_eq!(
            (&report["complete"], &report["broken"]),
            (&json!(false), &json!([]))
        );
    }
}

#[track_caller]
fn is_safe_rescuer(arguments: &str) {
    passes(&home_with(""), "", &[rescuer(arguments)]);
}

// The mended twins of the flaws in `tests/it/explore/program_flaws.rs`.
table!(is_safe_rescuer {
    a_rescue_at_each_poll_passes: "";
    a_last_attempt_that_is_buried_passes: "three-attempts";
    a_worker_that_frees_its_own_jobs_at_its_start_passes: "by-heartbeat";
});

fn has_the_outcomes_of_the_oracle(seed: u64) {
    random_programs::assert_pruning_loses_nothing(seed, 2);
}

table!(has_the_outcomes_of_the_oracle {
    random_programs_1: 1;
    random_programs_2: 2;
    random_programs_3: 3;
    random_programs_4: 4;
});

#[test]
fn a_reaper_is_raced_as_a_program_and_as_the_designs_sql() {
    let (home, worker) = (home_with(""), worker("work needs-reaper"));
    let flawed = [worker.clone(), ("--reaper", app("reap list-then-requeue"))];
    finds(&home, "", &flawed, "list-then-requeue", "single_effect");
    passes(&home, "", &[worker.clone(), ("--reaper", app("reap"))]);

    let home = home_with(
        "-- name: reap
        SELECT id AS job FROM jobs WHERE state = 'running' AND expires_at < now();
        UPDATE jobs SET state = 'queued' WHERE id = :job;",
    );
    let report = explore(&home, "--first", &[worker]).exits(1).json();
    assert_eq!(report["findings"][0]["operation"], "reap");
}

#[test]
fn a_task_is_run_at_any_moment() {
    let home = home_with(
        "-- name: invariant paid_not_cancelled
        SELECT id FROM jobs JOIN effects ON job = id WHERE state = 'failed';",
    );
    let with = |task: &str| [worker("work"), ("--task", format!("cancel={}", app(task)))];

    finds(
        &home,
        "",
        &with("cancel read-then-cancel"),
        "read-then-cancel",
        "paid_not_cancelled",
    );
    passes(&home, "", &with("cancel"));
}

#[test]
fn two_producers_are_raced() {
    let home = home_with("");
    let design = std::fs::read_to_string(project("tests/workers/app.sql")).unwrap();
    let rule = "-- name: invariant one_waiting\nSELECT count(*) FROM jobs WHERE token = 0 HAVING count(*) > 1;";
    home.write(
        "d.sql",
        design.must_replace(
            "-- name: enqueue\nINSERT INTO jobs (id) VALUES (:job);",
            rule,
        ),
    );
    let with = |submit: &str| [worker("work"), ("--submit", app(submit))];

    finds(
        &home,
        "",
        &with("submit check-then-insert"),
        "check-then-insert",
        "one_waiting",
    );
    passes(&home, "", &with("submit"));
}
