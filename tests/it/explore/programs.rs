//! Small searches of a real program, `tests/workers/app.rs`. `tests/corpus/programs.rs` tries all its flaws.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::app::{app, home_with};
use crate::support::programs::{Program, explore, finding_of, finds, passes, run, worker};
use crate::support::{Home, count, names, project};

/// The plain schedules alone take no job over, so even a clean search of them is no pass.
#[track_caller]
fn covers_plain(home: &Home, flags: &str, programs: &[Program]) -> Value {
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
fn a_select_followed_by_an_update_is_told_with_its_sql_and_its_line() {
    let home = home_with("");
    home.write(
        "app.rs",
        std::fs::read(project("tests/workers/app.rs")).unwrap(),
    );
    let report = finds(
        &home,
        "--first",
        &[worker("work select-then-update")],
        "select-then-update",
        "exclusive_lease",
    );
    let finding = finding_of(&report, "exclusive_lease");

    assert!(
        finding["sql"]
            .as_str()
            .unwrap()
            .starts_with("SELECT id FROM jobs")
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
    assert!(line.contains("SELECT id FROM jobs"), "{line}");
    assert_eq!(finding["kind"], "unlocked_claim");
}

#[test]
fn a_finding_is_told_with_one_plain_stall_and_up_to_its_last_commit() {
    for (flaw, stall) in [
        ("unfenced-complete", "A stalled."),
        (
            "unlocked-subselect",
            "A stalled inside its UPDATE jobs, after it had read and before it wrote.",
        ),
    ] {
        let programs = [worker(&format!("work {flaw}"))];
        let report = explore(&home_with(""), "--first", &programs)
            .exits(1)
            .json();
        let story = finding_of(&report, "single_effect")["story"]
            .as_str()
            .unwrap();

        let stalls = story.lines().filter(|line| line.contains(" stalled"));
        assert_eq!(stalls.collect::<Vec<_>>(), [stall], "{story}");
        assert_eq!(story.matches("INSERT INTO effects").count(), 2, "{story}");
    }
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

    let report = passes(
        &home,
        "--without fail,disconnect --producers 0 --depth 1",
        &flawed,
    );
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
    assert_eq!(report.get("covered_depth"), Some(&Value::Null));
}
