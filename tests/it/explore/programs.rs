//! The search of real programs: each flaw of `tests/workers/app.rs` is found, and its mended twin passes.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::app::{app, home_with};
use crate::support::{Home, MustReplace, Ran, count, names, project};

const PAID_NOT_CANCELLED: &str = "-- name: invariant paid_not_cancelled\nSELECT id FROM jobs JOIN effects ON job = id WHERE state = 'failed';";

fn run(home: &Home, args: &[&str], programs: &[(&str, String)]) -> Ran {
    let programs = programs.iter().flat_map(|(flag, command)| [*flag, command]);
    let args: Vec<&str> = args.iter().copied().chain(programs).collect();
    home.run(&args)
}

fn explore(home: &Home, flags: &str, programs: &[(&str, String)]) -> Ran {
    let args = format!("explore d.sql --json --out races --time-limit 1h {flags}");
    run(home, &args.split_whitespace().collect::<Vec<_>>(), programs)
}

fn worker(arguments: &str) -> (&'static str, String) {
    ("--worker", app(arguments))
}

/// The flaw must be found, its scenario must play as written and break the same, and the same
/// scenario must pass once `flaw` is taken out of the commands.
#[track_caller]
fn finds(home: &Home, programs: &[(&str, String)], flaw: &str, guarantee: &str) -> Value {
    let report = explore(home, "", programs).exits(1).json();
    assert_eq!(report["complete"], true, "{report}");
    let findings = report["findings"].as_array().unwrap();
    let finding = findings
        .iter()
        .find(|finding| finding["guarantee"] == guarantee);
    let finding = finding.unwrap_or_else(|| panic!("{guarantee} is not broken in {report}"));

    let scenario = finding["scenario"].as_str().unwrap();
    let replay = run(home, &["run", scenario, "--json"], programs)
        .exits(1)
        .json();
    assert!(names(&replay["broken"]).contains(&guarantee), "{replay}");
    assert_eq!(replay["barriers_missed"], 0);

    let mended: Vec<_> = programs
        .iter()
        .map(|(flag, command)| (*flag, command.replace(flaw, "")))
        .collect();
    let replay = run(home, &["run", scenario], &mended).exits(0);
    assert!(
        !replay.stdout.contains("Watch what comes of it"),
        "{}",
        replay.stdout
    );

    finding.clone()
}

#[track_caller]
fn passes(home: &Home, flags: &str, programs: &[(&str, String)]) -> Value {
    let report = explore(home, flags, programs).exits(0).json();
    assert_eq!(report["complete"], true);
    assert!(count(&report["reached"]["claims"]) > 0);
    report
}

/// The plain schedules alone take no job over, so even a clean search of them is no pass.
#[track_caller]
fn covers_plain(home: &Home, flags: &str, programs: &[(&str, String)]) -> Value {
    let report = explore(home, &format!("--depth 0 {flags}"), programs)
        .exits(4)
        .json();
    assert_eq!(
        (&report["complete"], &report["broken"]),
        (&json!(true), &json!([]))
    );
    report
}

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
fn a_select_followed_by_an_update_is_told_with_its_sql_and_its_line() {
    let home = home_with("");
    home.write(
        "app.rs",
        std::fs::read(project("tests/workers/app.rs")).unwrap(),
    );
    let finding = finds(
        &home,
        &[worker("work select-then-update")],
        "select-then-update",
        "exclusive_lease",
    );

    assert!(
        finding["sql"]
            .as_str()
            .unwrap()
            .starts_with("UPDATE jobs SET state = 'running'")
    );
    assert!(
        finding["story"]
            .as_str()
            .unwrap()
            .contains("A ran `SELECT id FROM jobs"),
        "{finding}"
    );
    assert_eq!(finding["file"], "app.rs");
    let source = home.read("app.rs");
    let line = source
        .lines()
        .nth(count(&finding["line"]) as usize - 1)
        .unwrap();
    assert!(line.contains("SET state = 'running'"), "{line}");
}

#[test]
fn a_path_taken_once_by_chance_is_no_gap_but_a_program_that_never_repeats_is() {
    let home = home_with("");
    passes(&home, "--producers 0", &[worker("work differs-once")]);
    assert!(home.path("differed").exists());

    let programs = [worker("work always-differs")];
    let report = explore(&home, "--producers 0", &programs).exits(4).json();
    assert_eq!(report["complete"], false);
}

#[test]
fn neither_a_commit_nor_another_connections_statement_is_blamed() {
    for (flaw, at_fault) in [
        ("unfenced-complete", "UPDATE jobs SET state = 'succeeded'"),
        ("unfenced-fail", "UPDATE jobs SET state = 'queued'"),
    ] {
        let programs = [worker(&format!("work {flaw}"))];
        let report = explore(&home_with(""), "", &programs).exits(1).json();

        for finding in report["findings"].as_array().unwrap() {
            let sql = finding["sql"].as_str().unwrap();
            assert!(sql.starts_with(at_fault), "{flaw}: {finding}");
        }
    }
}

#[test]
fn a_finding_is_told_with_one_plain_stall_and_up_to_its_last_commit() {
    for (flaw, stall) in [
        ("unfenced-complete", "A stalled."),
        (
            "unlocked-subselect",
            "A stalled inside claim.1, after its snapshot and before it wrote.",
        ),
    ] {
        let programs = [worker(&format!("work {flaw}"))];
        let report = explore(&home_with(""), "--first", &programs)
            .exits(1)
            .json();
        let findings = report["findings"].as_array().unwrap();
        let paid_twice = findings
            .iter()
            .find(|finding| finding["guarantee"] == "single_effect");
        let story = paid_twice.unwrap()["story"].as_str().unwrap();

        let stalls = story.lines().filter(|line| line.contains(" stalled"));
        assert_eq!(stalls.collect::<Vec<_>>(), [stall], "{story}");
        assert_eq!(story.matches("INSERT INTO effects").count(), 2, "{story}");
    }
}

#[test]
fn flaws_inside_a_statement_and_on_the_paths_of_renewal_and_failure_are_found() {
    for (flaw, guarantee) in [
        ("unlocked-subselect", "exclusive_lease"),
        ("check-then-act", "no_stale_write"),
        ("unfenced-renew", "no_stale_write"),
        ("unfenced-fail", "no_stale_write"),
    ] {
        finds(
            &home_with(""),
            &[worker(&format!("work {flaw}"))],
            flaw,
            guarantee,
        );
    }
}

#[test]
fn a_worker_whose_row_lock_is_its_lease_needs_that_lock() {
    let home = home_with("");
    finds(
        &home,
        &[worker("work-under-lock no-lock")],
        "no-lock",
        "single_effect",
    );
    passes(&home, "", &[worker("work-under-lock")]);
}

#[test]
fn a_reaper_is_raced_as_a_program_and_as_the_designs_sql() {
    let (home, worker) = (home_with(""), worker("work needs-reaper"));
    let flawed = [worker.clone(), ("--reaper", app("reap list-then-requeue"))];
    finds(&home, &flawed, "list-then-requeue", "single_effect");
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
    let home = home_with(PAID_NOT_CANCELLED);
    let with = |task: &str| [worker("work"), ("--task", format!("cancel={}", app(task)))];

    finds(
        &home,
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
        &with("submit check-then-insert"),
        "check-then-insert",
        "one_waiting",
    );
    passes(&home, "", &with("submit"));
}

#[test]
fn a_key_that_changes_with_each_attempt_charges_twice() {
    let programs = [worker("work charges key-by-attempt")];
    finds(
        &home_with(""),
        &programs,
        "key-by-attempt",
        "single_delivery",
    );
}

#[test]
fn a_mock_on_loopback_answers_the_outside_calls() {
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", mock.local_addr().unwrap());
    let (seen, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut call in mock.incoming().flatten() {
            let mut request = [0; 1024];
            let length = call.read(&mut request).unwrap();
            _ = seen.send(String::from_utf8_lossy(&request[..length]).into_owned());
            _ = call.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        }
    });

    let home = home_with("");
    covers_plain(
        &home,
        "",
        &[worker("work charges"), ("--outside-mock", url)],
    );
    let request = requests.try_recv().unwrap();
    assert!(
        request.starts_with("POST /charges") && request.contains("Idempotency-Key: 1"),
        "{request}"
    );

    explore(
        &home,
        "",
        &[
            worker("work"),
            ("--outside-mock", "http://example.com".into()),
        ],
    )
    .exits(2)
    .says("loopback");
}

#[test]
fn the_bounds_flags_apply_or_are_refused() {
    let (home, flawed) = (home_with(""), [worker("work unfenced-fail")]);

    let report = passes(&home, "--without fail,disconnect --producers 0", &flawed);
    assert_eq!(names(&report["bound"]["without"]), ["fail", "disconnect"]);
    let plain = |flags| count(&covers_plain(&home, flags, &flawed)["reached"]["claims"]);
    assert_eq!(plain("--producers 0 --workers 1 --jobs 3"), 3);

    for flag in [
        "--claims 1",
        "--renewals 1",
        "--reaper-passes 1",
        "--outside key",
    ] {
        explore(&home, flag, &flawed)
            .exits(2)
            .says("does not apply with --worker");
    }
}

#[test]
fn a_search_that_is_cut_short_says_how_deep_it_got_and_what_would_end() {
    let args = [
        "explore",
        "d.sql",
        "--depth",
        "4",
        "--faults",
        "4",
        "--time-limit",
        "1ms",
    ];

    run(&home_with(""), &args, &[worker("work")])
        .exits(4)
        .says("--depth 0 --producers 0")
        .says("This is not a pass");
}

#[test]
fn one_failed_start_is_tried_again_and_a_schedule_that_never_starts_is_no_pass() {
    let home = home_with("");
    let fails_for_b = |unless: &str| {
        let command = format!(
            "if [ $LEASELAB_WORKER = B ] && {unless}; then exit 9; fi; exec {}",
            app("work")
        );
        [("--worker", command)]
    };

    covers_plain(&home, "", &fails_for_b("{ mkdir first || mkdir second; }"));
    let report = explore(&home, "--depth 0", &fails_for_b("true"))
        .exits(4)
        .json();
    assert_eq!(report["covered_depth"], Value::Null);
}

#[test]
fn an_advisory_lock_that_is_trusted_too_far_is_found() {
    // The job ends before the lock is taken, in two statements or in one; or the lock is lost in the work.
    for way in ["", "in-one-query", "reads-again"] {
        let flawed = worker(&format!("work-under-advisory-lock {way} trusts-lock"));
        finds(&home_with(""), &[flawed], "trusts-lock", "single_effect");
    }
    passes(
        &home_with(""),
        "",
        &[worker("work-under-advisory-lock in-one-query reads-again")],
    );
}

#[test]
fn a_failure_that_is_recorded_after_its_lock_has_gone_is_found() {
    let flawed = worker("work-and-record-failure unfenced-fail");
    finds(&home_with(""), &[flawed], "unfenced-fail", "single_effect");
    passes(&home_with(""), "", &[worker("work-and-record-failure")]);
}

#[test]
fn a_timeout_far_below_the_lease_hides_no_race_at_its_end() {
    let flawed = worker("work times-out check-then-act");
    finds(
        &home_with(""),
        &[flawed],
        "check-then-act",
        "no_stale_write",
    );
}

#[test]
fn a_worker_that_does_one_pass_and_exits_is_raced_by_its_next_start() {
    let flawed = worker("work-once check-then-act");
    finds(
        &home_with(""),
        &[flawed],
        "check-then-act",
        "no_stale_write",
    );
    passes(&home_with(""), "", &[worker("work-once")]);
}
