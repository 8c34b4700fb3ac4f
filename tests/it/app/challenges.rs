//! Every challenge is won by its solution, and by nothing less.

use serde_json::{Value, json};

use crate::support::pty::{DOWN, LEFT, Pty};
use crate::support::{Home, MustReplace, Ran, solutions};

const UP: &str = "\x1b[A";

fn listed(home: &Home, kind: &str) -> Vec<Value> {
    let list = home.run(&["list", "--json"]).exits(0).json();
    let mut challenges = list["challenges"].as_array().unwrap().clone();

    challenges.retain(|challenge| challenge["kind"] == kind);
    challenges
}

fn check(home: &Home, challenge: &str, answer: &str) -> Ran {
    home.write("answer", answer);
    home.run(&["challenge", challenge, "--check", "answer", "--json"])
}

#[test]
fn each_break_is_won_in_par_and_not_by_doing_nothing() {
    let home = Home::new();
    let challenges = listed(&home, "break");
    assert!(challenges.len() >= 6);

    for challenge in challenges {
        let name = challenge["name"].as_str().unwrap();
        let won = check(&home, name, &solutions::moves(name).join("\n"))
            .exits(0)
            .json();
        let par = &challenge["par"];

        assert_eq!(
            won,
            json!({"won": true, "moves": par, "par": par}),
            "{name}"
        );
        assert_eq!(
            check(&home, name, "").exits(1).json()["won"],
            false,
            "{name}"
        );
    }
}

#[test]
fn each_mend_is_won_by_its_fix_and_not_by_doing_nothing() {
    let home = Home::new();
    let challenges = listed(&home, "mend");
    assert!(challenges.len() >= 6);

    for challenge in challenges {
        let name = challenge["name"].as_str().unwrap();
        let design = solutions::unmended(&home, name);

        assert_eq!(
            check(&home, name, &design).exits(1).json()["won"],
            false,
            "{name}"
        );
        assert_eq!(
            check(&home, name, &solutions::mended(name, &design))
                .exits(0)
                .json()["won"],
            true,
            "{name}"
        );
    }
}

#[test]
fn a_break_wins_only_if_the_players_own_moves_cause_it() {
    check(&Home::new(), "pay-twice", "step A\nexpire\nstep B").exits(1);
}

#[test]
fn a_line_that_is_no_move_and_a_fault_too_many_are_refused() {
    let home = Home::new();

    check(
        &home,
        "pay-twice",
        "step A\nsql INSERT INTO ledger VALUES (1, 1)",
    )
    .exits(2)
    .says("answer:2")
    .says("no move");
    check(&home, "alone", "drop-ack A\nkill A")
        .exits(2)
        .says("only 1 fault");
}

#[test]
fn a_mend_is_not_won_by_changing_what_it_is_judged_by() {
    let home = Home::new();
    let election = solutions::unmended(&home, "one-king");
    let gate = solutions::unmended(&home, "one-line");
    let never_reclaims = "\n-- name: claim\nUPDATE jobs SET state = 'running', lease_expires_at = now() + :lease \
        WHERE state = 'queued' RETURNING id AS job, fencing_token AS token;";

    for (challenge, answer) in [
        ("one-king", election.must_replace("count(*) > 1", "false")),
        ("one-king", format!("-- allows: one_leader\n{election}")),
        ("one-king", election.must_replace("copies: 2", "copies: 1")),
        (
            "one-king",
            election.must_replace(
                "VALUES (:worker, now() + :lease)",
                "SELECT :worker, now() WHERE false",
            ),
        ),
        ("one-line", format!("{gate}\n-- name: fail\n")),
        (
            "one-line",
            gate.must_replace_first("WHERE id = :job", "WHERE id = :job AND attempts = 1"),
        ),
        ("one-line", gate.clone() + never_reclaims),
    ] {
        check(&home, challenge, &answer).exits(1);
    }
}

#[test]
fn a_teachers_file_is_played_and_its_mistakes_are_named() {
    let home = Home::new();
    let file = home.run(&["show", "leak"]).exits(0).stdout;
    home.write("mine.toml", file.replace('\n', "\r\n"));
    check(&home, "mine.toml", "step A\r\nexpire\r\nstep B\r\n").exits(0);

    for (old, new, cause) in [
        ("version = 1", "version = 2\nnew = 1", "newer leaselab"),
        ("slots_add_up", "slots_add", "mine.toml:6"),
        ("par = 3", "", "`par`"),
        ("hints", "hint", "unknown field `hint`"),
        ("spawn B", "spwan B", "did you mean"),
    ] {
        home.write("mine.toml", file.replace(old, new));
        check(&home, "mine.toml", "").exits(2).says(cause);
    }
}

#[test]
fn a_break_is_played_on_screen_and_the_win_is_kept() {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &["challenge", "late-write"], (80, 24));

    pty.see_lane("B paused").press("h").see("Hint 1 of 2");
    pty.press("SX")
        .see("moves 2")
        .press(DOWN)
        .press("S")
        .see("moves 3");
    pty.press("x").see("won with no fault");
    pty.press(UP).press("SS").see("You broke it, in 5 moves");
    for moves in (0..5).rev() {
        pty.press(LEFT).see(&format!("moves {moves} "));
    }
    pty.press(LEFT).press("S").see("moves 1 ").quit();

    let mut pty = Pty::open(&home, &["challenge"]);
    assert_eq!(pty.see("(5 moves, par 5)").press("\x03").exit_code(), 0);
    assert_eq!(listed(&home, "break")[1]["won"], true);
}

#[test]
fn a_mend_is_played_through_the_editor() {
    // The editor reads the terminal, which the screen must leave to it.
    let home = Home::new().with("EDITOR", "sh edit.sh");
    home.write(
        "edit.sh",
        "cp \"$1\" handed.sql; echo Which file; read name; cp \"$name\" \"$1\"",
    );
    home.write("typo.sql", "-- name: clam\nSELECT 1;");
    let mut pty = Pty::open(&home, &["challenge", "one-line"]);

    pty.see("E: edit the design")
        .see("stale, and got through")
        .see("Steps:");
    pty.press("E")
        .see("Which file")
        .press("typo.sql\r")
        .see("`clam`");

    // The built-in's comments give the answer away, so the player's copy must not have them.
    home.run(&["show", "expiry-check"])
        .says("whose lease")
        .says("fenced");
    let handed = home.read("handed.sql");
    assert!(
        !handed.contains("whose lease") && !handed.contains("fenced"),
        "{handed}"
    );
    home.write("fix.sql", solutions::mended("one-line", &handed));
    // The first question shows again as soon as the screen gives way, before the editor has started.
    pty.press("E")
        .until(|screen| screen.contents().matches("Which file").count() == 2)
        .press("fix.sql\r")
        .see("You mended it")
        .quit();

    assert_eq!(listed(&home, "mend")[0]["won"], true);
}

#[test]
fn a_challenge_of_tasks_alone_keeps_its_script_and_a_playlists_question() {
    let home = Home::new();
    home.write(
        "talk.toml",
        "[[item]]\nchallenge = 'two-kings'\nask = 'Why no lock?'",
    );
    let mut pty = Pty::open(&home, &["present", "talk.toml"]);

    pty.see_lane("B (elect) paused").press("SS").see("moves 2 ");
    pty.press(DOWN).press("SSSS").see("moves 6 ");
    pty.press(UP).press("SS").see("Won. Why no lock?").quit();
}

#[test]
fn an_answer_that_does_not_win_is_told_why() {
    let home = Home::new();
    let gate = solutions::unmended(&home, "one-line");
    let shut = gate.must_replace_first("WHERE id = :job", "WHERE id = :job AND false");

    for (challenge, answer, why) in [
        ("pay-twice", "step Z", "step Z"),
        ("one-line", &shut, "A claimed job 1"),
    ] {
        home.write("answer", answer);
        home.run(&["challenge", challenge, "--check", "answer"])
            .exits(1)
            .says(why);
    }

    home.run(&["challenge", "pay-twice", "--design", "fenced"])
        .exits(2)
        .says("names its own designs");
}
