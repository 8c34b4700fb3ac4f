//! A verdict says no more than the run has shown, and a story names what really went wrong.

use serde_json::json;

use crate::support::{Home, MustReplace, Ran, design, names};

/// Writes `d.sql`, a sound design with `changes` on top.
fn write_design(home: &Home, changes: &str) {
    let base = design("attempt-fence");
    home.write("d.sql", format!("-- extends: {base}\n{changes}"));
}

const FAILING_COMPLETE: &str = "
-- name: complete
INSERT INTO payments VALUES (:job / (:token - 1)::bigint);
UPDATE tasks SET status = 'succeeded' WHERE id = :job;";

#[test]
fn a_run_with_one_worker_leaves_the_races_untested() {
    let races = [
        "exclusive_lease",
        "no_stale_write",
        "rising_token",
        "single_effect",
    ];
    let home = Home::new();
    home.scenario("", "spawn A");
    home.run(&["run", "s.toml", "--trace", "t.jsonl"])
        .exits(0)
        .says("- single_effect    untested");

    // `load` cannot judge `stays_ended` at all.
    let promised = [&races[..], &["stays_ended"]].concat();
    for (command, untested) in [
        (&["run", "s.toml"][..], &promised[..]),
        (&["check", "t.jsonl"], &promised),
        (&["load", "--jobs", "20"], &races),
    ] {
        let report = home.run(&[command, &["--json"]].concat()).exits(0).json();
        assert_eq!(names(&report["untested"]), untested, "{command:?}");
    }
    home.run(&["export", "t.jsonl", "--format", "html"])
        .exits(0)
        .says("<b>Untested:</b> single_effect");

    let raced = home.run(&["run", "lease-race", "--json"]).exits(0).json();
    assert_eq!(raced["untested"], json!(["stays_ended"]));
}

#[test]
fn a_race_is_scaled_once_to_a_fixed_lease() {
    let home = Home::new();
    let naive = home.run(&["show", "naive"]).exits(0).stdout;
    home.write("d.sql", format!("-- lease: 4h\n{naive}"));

    let args = [
        "run",
        "lease-race",
        "--design",
        "d.sql",
        "--trace",
        "t.jsonl",
    ];
    home.run(&args).exits(1).says("Job 1 was paid twice");
    let trace = home.trace("t.jsonl");
    trace.one(json!({"event": "command", "text": "spawn A work=10h job=1 once"}));

    let stored = trace.one(json!({"event": "run_started"}))["scenario"]
        .as_str()
        .unwrap();
    home.write(
        "s.toml",
        stored.must_replace("design = \"d\"", "design = \"naive\""),
    );
    home.run(&[
        "run",
        "s.toml",
        "--design",
        "d.sql",
        "--trace",
        "again.jsonl",
    ])
    .exits(1);
    assert_eq!(home.trace("again.jsonl").story(), trace.story());
}

#[test]
fn a_strict_run_must_play_as_written() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--strict"]).exits(0);

    for script in ["spawn A\nkill A at fail", "spawn A\nkill A\nuntil A work"] {
        home.scenario("", script);
        home.run(&["run", "s.toml"]).exits(0);
        home.run(&["run", "s.toml", "--strict", "--repeat", "2"])
            .exits(4);
    }

    home.scenario("expect_broken = [\"progress\"]", "spawn A\nkill A at fail");
    home.run(&["run", "s.toml", "--strict"]).exits(1);
}

#[test]
fn an_error_is_a_blocked_write_only_if_the_writer_was_stale() {
    let home = Home::new();
    write_design(&home, FAILING_COMPLETE);

    home.scenario("design = \"./d.sql\"", "spawn A");
    home.run(&["run", "s.toml"])
        .exits(0)
        .says("error 22012: division by zero")
        .says("gave up job 1: its complete raised an error")
        .says("0 stale writes blocked");

    home.scenario(
        "design = \"./d.sql\"",
        "spawn A work=3s\nuntil A work\nspawn B\nwait 4s",
    );
    home.run(&["run", "s.toml"])
        .exits(0)
        .says("1 stale write blocked");

    // Each job fails on its first attempt, with its lease intact, and succeeds on the second.
    let load = [
        "load", "--design", "d.sql", "--jobs", "3", "--lease", "1s", "--json",
    ];
    assert_eq!(home.run(&load).breaks(&[])["stale_writes_blocked"], 0);
}

#[test]
fn a_guard_takes_zero_of_any_type_as_false() {
    let home = Home::new();
    home.scenario(
        "design = \"./d.sql\"",
        "spawn A\nuntil A complete\nadvance A done",
    );

    for ty in ["smallint", "bigint", "numeric(5, 2)", "real", "float8"] {
        write_design(
            &home,
            &format!(
                "-- name: complete
             -- guard: ok
             SELECT (:token - 1)::{ty} AS ok;
             INSERT INTO payments VALUES (:job);
             UPDATE tasks SET status = 'succeeded' WHERE id = :job;"
            ),
        );
        home.run(&["run", "s.toml", "--trace", "t.jsonl"]).exits(0);
        home.trace("t.jsonl")
            .one(json!({"event": "job_completed", "epoch": 2}));
    }
}

#[test]
fn a_drain_that_repeats_itself_is_folded() {
    let home = Home::new();
    write_design(
        &home,
        "-- name: complete\nINSERT INTO payments VALUES (:job / 0::bigint);",
    );
    home.scenario("design = \"./d.sql\"", "spawn A");

    let ran = home
        .run(&["run", "s.toml"])
        .exits(1)
        .says("more lines of the same")
        .says("progress broken");
    assert!(ran.stdout.lines().count() < 70, "{}", ran.stdout);
}

fn search(home: &Home, design: &str) -> Ran {
    home.run(&[
        "explore", design, "--claims", "1", "--faults", "0", "--first",
    ])
    .exits(1)
}

#[test]
fn a_story_blames_the_step_that_let_the_write_through() {
    let home = Home::new();

    search(&home, &design("state-only")).says("`complete.gate`");
    search(&home, "unlocked-gate").says("`complete.check`");
}

#[test]
fn a_story_tells_of_the_cut_connection() {
    let home = Home::new();
    let design = design("session-lock");
    let args = [
        "explore",
        &design,
        "--claims",
        "1",
        "--faults",
        "1",
        "--disconnects",
        "--stops",
        "0",
        "--producers",
        "0",
    ];

    home.run(&args).exits(1).says("connection was cut.");
}
