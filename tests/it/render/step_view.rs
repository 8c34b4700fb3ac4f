//! The step view, the explanation of why a write was refused or accepted, and the tables' rows.

use serde_json::{Value, json};

use crate::support::pty::{LEFT, Pty};
use crate::support::{Home, project};

fn steps(home: &Home, lesson: &str) -> String {
    home.run(&["run", lesson, "--steps"]).exits(0).stdout
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        let (_, after) = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("no `{part}` in its place:\n{text}"));
        rest = after;
    }
}

/// The conditions of the only step that has them.
fn gate(home: &Home, args: &[&str]) -> Vec<Value> {
    home.run(&[&["run", "--trace", "t.jsonl"], args].concat())
        .exits(0);
    let trace = home.trace("t.jsonl");
    let mut gates = trace
        .all(json!({"event": "step"}))
        .into_iter()
        .filter_map(|step| step["gate"]["conditions"].as_array());

    gates.next().unwrap().clone()
}

#[test]
fn the_steps_show_transactions_stops_and_waits_in_order() {
    let home = Home::new();

    let parts = [
        "claim → token 1",
        "╭ begin",
        "A's lease ends",
        "claim → token 2",
        "╰ commit",
        "╰ commit → harm done ✗",
        "paid twice: B, A",
    ];
    assert_in_order(&steps(&home, "gap-in-transaction"), &parts);
    assert_in_order(
        &steps(&home, "claimed-twice"),
        &["claim has read…", "token 1", "…claim → token 2 ✗"],
    );
    assert_in_order(
        &steps(&home, "dead-worker-writes"),
        &["waits for operator →", "» kill", "…complete"],
    );
}

#[test]
fn a_drain_that_repeats_an_error_shows_it_once_and_folds_the_rest() {
    let in_two_steps = "-- name: reap
        SELECT count(*) FROM tasks;
        UPDATE tasks SET status = 'queued' WHERE status = 'running' AND deadline < now();";

    for (reap, folded) in [("", "×"), (in_two_steps, "more times")] {
        let home = Home::new();
        let parent = project("tests/cases/model/twin-rescue.sql");
        home.write("d.sql", format!("-- extends: {parent}\n{reap}"));
        home.play(
            "design = 'd.sql'\njobs = 1\nexpect_broken = ['progress']",
            "spawn A\nuntil A work\nkill A\nenqueue 1",
        );

        let text = steps(&home, "s.toml");
        let ends = [
            "error 23505",
            folded,
            "job 1 never ended",
            "job 2 never ended",
        ];
        assert_in_order(&text, &ends);
        assert!(text.matches("error 23505").count() <= 2, "{text}");
    }
}

#[test]
fn postgresql_judges_each_condition_of_a_refused_write() {
    let conditions = gate(&Home::new(), &["lease-race"]);
    let failed: Vec<_> = conditions
        .iter()
        .filter(|condition| condition["holds"] == false)
        .collect();

    assert_eq!(conditions.len(), 4);
    assert_eq!(
        failed,
        [&json!({"sql": "fencing_token = :token", "values": "2 = 1", "holds": false})]
    );
}

#[test]
fn a_stale_write_that_lands_has_every_condition_true() {
    let conditions = gate(&Home::new(), &["whose-lease"]);

    assert_eq!(
        conditions[1],
        json!({"sql": "state = 'running'", "values": "running = running", "holds": true})
    );
    assert!(
        conditions
            .iter()
            .all(|condition| condition["holds"] == true)
    );
}

#[test]
fn the_rightful_owners_refusal_is_no_blocked_stale_write() {
    let home = Home::new();
    let report = home.run(&["run", "whose-lease", "--json"]).exits(0).json();
    assert_eq!(report["stale_writes_blocked"], 0);

    let mut pty = Pty::open(&home, &["replay"]);
    pty.see("refused").see("q quit");
    assert!(!pty.text().contains("write blocked"), "{}", pty.text());
    pty.quit();
}

#[test]
fn a_job_that_was_charged_twice_is_not_said_to_be_paid_once() {
    let home = Home::new();
    home.run(&["run", "outside-call"]).exits(0);

    let picture = home.run(&["export", "--format", "svg"]).exits(0).stdout;
    assert!(picture.contains("charged twice") && !picture.contains("paid once"));
}

#[test]
fn the_playground_stops_at_its_first_blocked_write_and_explains_it() {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &[], (80, 24));

    pty.see_lane("A working").press("p").see("still believes");
    pty.press("p")
        .see("frozen")
        .see("space: go on")
        .see("only job");
    let has_failed = |line: String| line.contains("AND lease_expires_at") && line.contains('✗');
    pty.until(|screen| screen.rows(0, 80).any(has_failed));

    pty.press("T").see("fencing_token").see("ledger  ");
    pty.press("T ")
        .until(|screen| !screen.contents().contains("only job"));
    pty.press(":sql SELECT n, -n AS minus FROM generate_series(1, 3) n\r")
        .see("3 -3");
    assert_eq!(pty.press("\x03").exit_code(), 0);
}

#[test]
fn a_counterexample_opens_on_the_violating_step_and_its_marks_keep_their_order() {
    let home = Home::new();
    let found = home
        .run(&["explore", "expiry-check", "--first", "--json"])
        .exits(1)
        .json();
    let file = found["counterexamples"]["no_stale_write"].as_str().unwrap();

    let mut pty = Pty::open(&home, &[file]);
    let is_guilty = |line: String| {
        line.starts_with("│▸") && line.contains("complete → 1 row") && line.contains('✗')
    };
    pty.until(|screen| screen.rows(0, 100).any(is_guilty))
        .see("got through");

    pty.press("v").see("Workers:").see("STALE WRITE");
    let text = pty.text();
    let column = |lane: &str, mark: char| {
        let line = text
            .lines()
            .find(|line| line.chars().skip(3).collect::<String>().starts_with(lane));
        line.unwrap().chars().position(|c| c == mark).unwrap()
    };
    assert!(column("B ", '2') < column("A ", '✗'), "{text}");
    pty.quit();
}

#[test]
fn after_a_fork_no_old_caption_comes_back() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["lease-race"]);

    pty.see("A has job 1")
        .press(" ")
        .see("B took the job")
        .press(" ")
        .see("A is done");
    pty.press(LEFT)
        .press(LEFT)
        .see("the past")
        .press("p")
        .see("Forked");
    pty.press(":wait 10s\r")
        .see("A works for longer than its lease");
    assert!(!pty.text().contains("B took the job"));
    pty.quit();
}

#[test]
fn starting_again_reads_an_edited_design_anew() {
    let home = Home::new();
    home.write("mine.sql", "-- title: Before\n-- extends: naive\n");
    let mut pty = Pty::open(&home, &["lease-race", "--design", "mine.sql"]);
    pty.see("space: go on");

    home.write("mine.sql", "-- title: After\n-- extends: fenced\n");
    pty.press("Dmine")
        .see("After")
        .press("\ra++++")
        .see("finished")
        .see("⊘ 1 late write blocked")
        .quit();
}

#[test]
fn an_epoch_that_begins_and_ends_in_one_instant_has_a_column() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["challenge", "pay-twice"]);

    pty.see("A sends next")
        .press("V")
        .see_lane("B paused")
        .press("SXjSSS")
        .see("paid once: B");
    let text = pty.text();
    let lane = text.lines().find(|line| line.contains("paid once: B"));
    assert_eq!(lane.unwrap().matches('▏').count(), 2, "{text}");
    pty.quit();
}

#[test]
fn a_stale_write_stays_explained_while_its_operation_goes_on() {
    let home = Home::new();

    Pty::open(&home, &["gap-after-check"])
        .see("A has checked its token")
        .press(" ")
        .see("A paid as well")
        .see("was stale, and got through")
        .quit();
}

#[test]
fn a_long_result_is_shown_whole_even_if_its_statement_is_clipped() {
    let text = steps(&Home::new(), "now-stands-still");

    assert_in_order(&text, &["claim → token 1", "by_clock = false"]);
}
