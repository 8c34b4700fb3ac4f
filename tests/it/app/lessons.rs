//! Every built-in scenario and design.

use serde_json::json;

use crate::support::{Home, MustReplace, OWN_TABLE_DESIGNS, design, listed, names, project};

#[test]
fn every_lesson_plays_as_written_and_repeats_exactly() {
    let home = Home::new();
    let course = std::fs::read_to_string(project("docs/course.md")).unwrap();
    for lesson in listed(&home, "scenarios") {
        let name = lesson["name"].as_str().unwrap();
        let report = home
            .run(&["run", name, "--repeat", "20", "--json", "--trace", "t"])
            .exits(0)
            .json();
        assert_eq!(
            [
                &report["barriers_missed"],
                &report["faults_unfired"],
                &report["distinct_traces"]
            ],
            [0, 0, 1],
            "{name}"
        );
        let trace = home.trace("t");
        assert!(
            trace.all(json!({"event": "command_ignored"})).is_empty(),
            "{name}"
        );
        let question = trace.0.iter().position(|event| {
            event["event"] == "caption" && event["text"].as_str().unwrap().ends_with('?')
        });
        let outcome = trace.0.iter().position(|event| {
            event["event"] == "guarantee_broken" || event["event"] == "stale_write_blocked"
        });
        assert!(question.is_some(), "{name} asks nothing");
        assert!(
            outcome.is_none() || question < outcome,
            "{name} shows its outcome before it asks"
        );
        assert!(
            course.contains(&format!("`{name}`")),
            "the course leaves out {name}"
        );
    }
}

#[test]
fn each_flaw_shows_in_its_lesson_and_not_under_fenced() {
    let home = Home::new();
    let lessons = listed(&home, "scenarios");
    for design in listed(&home, "designs")
        .iter()
        .map(|design| design["name"].as_str().unwrap())
    {
        if ["fenced", "template"].contains(&design) {
            continue;
        }
        let lesson = lessons
            .iter()
            .find(|lesson| lesson["design"] == design)
            .unwrap_or_else(|| panic!("{design} has no lesson"));
        let lesson = lesson["name"].as_str().unwrap();
        let only_stalls = ["no-lease", "locked-gate"].contains(&design);
        home.run(&["run", lesson, "--design", design, "--trace", "t"])
            .exits(if only_stalls { 0 } else { 1 });
        assert_eq!(
            home.trace("t").all(json!({"event": "timed_out"})).len(),
            usize::from(only_stalls),
            "{design}"
        );
        home.run(&["run", lesson, "--design", "fenced"]).exits(0);
    }
}

#[test]
fn the_race_gives_a_verdict_on_designs_with_their_own_tables() {
    let home = Home::new();
    let expected: [&[&str]; 5] = [
        &[],
        &["no_stale_write"],
        &["no_stale_write", "single_effect"],
        &[],
        &[],
    ];
    for (name, broken) in OWN_TABLE_DESIGNS.into_iter().zip(expected) {
        let report = home
            .run(&["run", "lease-race", "--design", &design(name), "--json"])
            .exits(i32::from(!broken.is_empty()))
            .json();
        assert_eq!(
            (names(&report["broken"]), &report["barriers_missed"]),
            (broken.to_vec(), &json!(0)),
            "{name}"
        );
    }
}

#[test]
fn compare_prints_a_table() {
    let table = Home::new()
        .run(&[
            "compare",
            "lease-race",
            "same-name",
            "--design",
            "fenced",
            "--design",
            "owner-check",
        ])
        .exits(0)
        .stdout;
    let rows: Vec<Vec<&str>> = table
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows[2..4],
        [["lease-race", "·", "·"], ["same-name", "·", "S"]]
    );
    assert!(table.contains("S    no_stale_write broke"));
}

#[test]
fn what_show_prints_runs_as_a_file() {
    let home = Home::new();
    home.write(
        "mine.sql",
        home.run(&["show", "unique-job"]).exits(0).stdout,
    );
    home.write(
        "mine.toml",
        home.run(&["show", "first-one-wins"])
            .exits(0)
            .stdout
            .must_replace("unique-job", "mine.sql"),
    );
    home.run(&["run", "mine.toml"])
        .exits(0)
        .says("as the scenario expects: no_stale_write");
}
