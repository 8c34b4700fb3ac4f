//! `check`, damaged traces, other programs' logs, and the files of earlier releases.

use serde_json::{Value, json};

use crate::support::pty::Pty;
use crate::support::{Home, MustReplace, names, project};

fn with_race() -> (Home, String) {
    let home = Home::new();
    home.run(&["run", "lease-race", "--trace", "t"]).exits(0);
    let text = home.read("t");
    (home.with("LEASELAB_PG_BIN", "/nowhere"), text)
}

#[test]
fn a_second_effect_that_was_edited_in_fails_the_check() {
    let (home, text) = with_race();
    assert_eq!(
        names(&home.run(&["check", "t", "--json"]).exits(0).json()["unknown"]),
        ["single_delivery"]
    );
    let effect = text
        .lines()
        .find(|line| line.contains("\"effect_committed\""))
        .unwrap();
    for extra in [effect, r#"{"job_id": 1, "event": "effect_committed"}"#] {
        home.write(
            "edited",
            text.replace(effect, &format!("{effect}\n{extra}")),
        );
        assert_eq!(
            names(&home.run(&["check", "edited", "--json"]).exits(1).json()["broken"]),
            ["single_effect"]
        );
    }
}

#[test]
fn the_verdict_written_in_a_trace_is_not_trusted() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--design", "naive", "--trace", "t"])
        .exits(1);
    assert!(home.read("t").contains("guarantee_broken"));
    let without_verdicts: String = home
        .read("t")
        .split_inclusive('\n')
        .filter(|line| !line.contains("guarantee_broken") && !line.contains("run_finished"))
        .collect();
    home.write(
        "t",
        without_verdicts + r#"{"event":"run_finished","broken":[],"seq":99,"t_ms":9999}"#,
    );
    home.run(&["check", "t"])
        .exits(1)
        .says("Job 1 was paid twice: A, B.");
}

#[test]
fn a_trace_that_is_cut_off_opens_with_all_that_came_before() {
    let (home, text) = with_race();
    home.write(
        "cut",
        &text[..text.find("\"event\":\"effect_committed\"").unwrap() + 12],
    );
    let report = home
        .run(&["check", "cut", "--json"])
        .exits(0)
        .says("the trace is cut off")
        .json();
    assert_eq!(
        (&report["stale_writes_blocked"], names(&report["unknown"])),
        (
            &json!(1),
            vec!["no_lost_job", "progress", "single_delivery"]
        )
    );
    Pty::open(&home, &["replay", "cut"])
        .see("cut off")
        .see("A's late write to job 1 was blocked")
        .quit();
}

#[test]
fn damage_in_the_middle_and_newer_versions_are_errors_but_new_events_are_not() {
    let (home, text) = with_race();
    home.write("t", text.replacen("\n", "\n{\"event\": \n", 1));
    home.run(&["check", "t"])
        .exits(2)
        .says("t:2: this is not a JSON object");
    home.write("t", text.replacen("\"version\":1", "\"version\":2", 1));
    home.run(&["check", "t"])
        .exits(2)
        .says("needs a newer leaselab");
    home.write(
        "t",
        text.replacen("\n", "\n{\"event\":\"new\",\"seq\":1,\"t_ms\":0}\n", 1)
            .must_replace("\"forced\"", "\"extra\":[1],\"forced\""),
    );
    home.run(&["check", "t"]).exits(0);
}

#[test]
fn numbers_may_be_written_otherwise_but_an_unreadable_event_is_never_passed_over() {
    let (home, text) = with_race();
    let clean = home.run(&["check", "t", "--json"]).exits(0).json();
    let spellings: [fn(i64) -> Value; 2] = [|n| json!(n as f64), |n| json!(n.to_string())];
    for spell in spellings {
        let mut events = home.trace("t").0;
        for value in events
            .iter_mut()
            .flat_map(|event| event.as_object_mut().unwrap().values_mut())
        {
            *value = value.as_i64().map_or(value.clone(), spell);
        }
        home.write(
            "respelt",
            events
                .iter()
                .map(|event| format!("{event}\n"))
                .collect::<String>(),
        );
        assert_eq!(
            home.run(&["check", "respelt", "--json"]).exits(0).json(),
            clean
        );
    }
    home.write(
        "t",
        text.must_replace_first("\"lease_ms\":1000", "\"lease_ms\":\"n/a\""),
    );
    home.run(&["check", "t"])
        .exits(2)
        .says("t:1: this `run_started` cannot be read");
    home.write(
        "log",
        "{\"event\": \"run_started\", \"version\": 7}\n{\"event\": \"lease_acquired\", \"token\": [1]}\n",
    );
    home.run(&["check", "log"])
        .exits(2)
        .says("log:2: this `lease_acquired` cannot be read");
}

#[test]
fn another_programs_log_is_judged_only_where_it_has_evidence() {
    let home = Home::new().with("LEASELAB_PG_BIN", "/nowhere");
    let log = std::fs::read_to_string(project("tests/samples/v1/foreign.jsonl")).unwrap();
    home.write("log", &log);
    let report = home.run(&["check", "log", "--json"]).exits(0).json();
    assert_eq!(
        names(&report["unknown"]),
        [
            "exclusive_lease",
            "no_lost_job",
            "no_stale_write",
            "progress",
            "single_delivery",
            "single_effect"
        ]
    );
    Pty::open(&home, &["replay", "log"])
        .see("web-1")
        .see("2.60s")
        .see("was blocked: web-1 holds token 1")
        .press("n")
        .see("can only be watched")
        .quit();
    home.write("log", log.must_replace("\"token\": 2", "\"token\": 1"));
    assert_eq!(
        names(&home.run(&["check", "log", "--json"]).exits(1).json()["broken"]),
        ["rising_token"]
    );
}

#[test]
fn a_log_with_no_worker_job_or_time_still_opens() {
    let home = Home::new();
    let events = [
        "\"lease_acquired\", \"token\": 1",
        "\"lease_acquired\", \"token\": 2",
        "\"stale_write_blocked\", \"stale_token\": 1",
        "\"worker_exit\"",
    ];
    home.write(
        "log",
        events
            .map(|event| format!("{{\"event\": {event}}}\n"))
            .concat(),
    );
    assert_eq!(
        home.run(&["check", "log", "--json"]).exits(0).json()["unknown"]
            .as_array()
            .unwrap()
            .len(),
        7
    );
    for format in ["html", "svg", "mermaid", "perfetto", "cast", "movie"] {
        home.run(&["export", "log", "--format", format])
            .exits(0)
            .says("blocked");
    }
}

/// These files stand for what users have stored. They are never edited.
#[test]
fn the_files_of_format_version_1_still_open_whole() {
    let (home, sample) = (Home::new(), |name| {
        project(&format!("tests/samples/v1/{name}"))
    });
    let stored = home.trace(sample("trace.jsonl"));
    let report = home
        .run(&["check", &sample("trace.jsonl"), "--json"])
        .exits(0)
        .json();
    assert_eq!(
        (&report["events"], &report["broken"]),
        (&json!(stored.0.len()), &stored.0.last().unwrap()["broken"])
    );
    let ran = home
        .run(&["run", &sample("scenario.toml"), "--json"])
        .exits(0)
        .json();
    assert_eq!(ran["broken"], report["broken"]);
    Pty::open(&home, &["replay", &sample("trace.jsonl")])
        .see("replay")
        .press("ny")
        .see("recording")
        .press(":sql SELECT 1 AS forked\r")
        .see("forked = 1")
        .quit();
}

#[test]
fn released_migrations_are_never_edited() {
    for name in ["0001_queue.sql", "0002_ledger_fence.sql"] {
        let read = |folder: &str| std::fs::read(project(&format!("{folder}/{name}"))).unwrap();
        assert!(
            read("migrations") == read("tests/samples/v1"),
            "{name} has changed; add a new migration"
        );
    }
}
