//! Every challenge is won by its solution, and by nothing less.
//! The fixes of the mend challenges take a whole search each, and are in `tests/corpus/`.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::challenges::{check, listed};
use crate::support::pty::{DOWN, LEFT, Pty};
use crate::support::{BINARY, Home, MustReplace, Ran, eventually, solutions};

const UP: &str = "\x1b[A";

#[test]
fn each_break_is_won_in_par_and_not_by_doing_nothing() {
    let home = Home::new();
    let challenges = [listed(&home, "guided"), listed(&home, "break")].concat();
    assert!(challenges.len() >= 8);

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
        ("slots_add_up", "slots_add", "mine.toml:7"),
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

    pty.see("A sends next: claim").press("h").see("Hint 1 of 2");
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
        .see("Code:");
    pty.press("E")
        .see("Which file")
        .press("typo.sql\r")
        .see("`clam`")
        .see("✗  1  -- name: clam");
    assert!(!pty.text().contains("Code:"), "{}", pty.text());

    // The built-in's comments give the answer away, so the player's copy must not have them.
    home.run(&["show", "expiry-check"])
        .says("whose lease")
        .says("fenced");
    let handed = home.read("handed.sql");
    assert!(
        !handed.contains("whose lease")
            && !handed.contains(":token\n")
            && handed.lines().count() <= 32,
        "{handed}"
    );
    // The first question shows again as soon as the screen gives way, before the editor has started.
    home.write(
        "shut.sql",
        handed.must_replace("WHERE id = :job", "WHERE id = :job AND false"),
    );
    pty.press("E")
        .until(|screen| screen.contents().matches("Which file").count() == 2)
        .press("shut.sql\r")
        .see("job 1 should be claimed once by W")
        .see("WHERE id = :job AND false")
        .quit();
}

/// The design is tiny, because a win takes a whole search, and a queue's takes many seconds.
#[test]
fn a_mend_that_is_won_on_screen_replays_its_counterexample_and_is_kept() {
    let design = "-- name: schema\nCREATE TABLE seats (owner text, seat int DEFAULT 1);\n\
        -- name: task sit\n-- copies: 2\n\
        INSERT INTO seats (owner) VALUES (:worker) ON CONFLICT DO NOTHING;\n\
        -- name: invariant one_owner\nSELECT count(*) FROM seats HAVING count(*) > 1;";
    let home = Home::new().with("EDITOR", "cp fix.sql");
    home.write(
        "fix.sql",
        design.must_replace("DEFAULT 1", "DEFAULT 1 UNIQUE"),
    );
    home.write(
        "seat.toml",
        format!(
            "title = 'T'\nkind = 'mend'\ngoal = 'G'\nguarantee = 'one_owner'\nsql = '''{design}'''"
        ),
    );

    Pty::open(&home, &["challenge", "seat.toml"])
        .see("✗ the rule one_owner broke")
        .press("E")
        .see("You mended it")
        .see("✓ one owner")
        .quit();

    let mut files = home.stored("challenges").into_iter();
    let progress = files.find(|path| path.ends_with("progress.toml")).unwrap();
    assert_eq!(
        std::fs::read_to_string(progress).unwrap(),
        "[won]\nseat = 0\n"
    );
}

#[test]
fn a_challenge_of_tasks_alone_keeps_its_script_and_a_playlists_question() {
    let home = Home::new();
    home.write(
        "talk.toml",
        "[[item]]\nchallenge = 'two-kings'\nask = 'Why no lock?'",
    );
    let mut pty = Pty::open(&home, &["present", "talk.toml"]);

    pty.see("B (elect)").press("SS").see("moves 2 ");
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
        ("one-line", &shut, "job 1 should be"),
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

#[test]
fn a_folder_is_marked_with_a_reason_for_each_loss() {
    let home = Home::new();
    std::fs::create_dir(home.path("class")).unwrap();
    home.write("class/ann.txt", "step A\nexpire\nstep B");
    home.write("class/bob.txt", "step A");
    home.write("class/.DS_Store", [0, 1]);
    let mark = || home.run(&["challenge", "leak", "--check", "class", "--json"]);

    assert_eq!(
        mark().exits(0).json()["results"],
        json!([
            {"file": "class/ann.txt", "won": true, "reason": null},
            {"file": "class/bob.txt", "won": false, "reason": "slots_add_up did not break."},
        ])
    );

    home.write("class/amy.txt", "stpe A");
    let results = mark().exits(2).json()["results"].take();
    assert!(
        results[0]["reason"]
            .as_str()
            .unwrap()
            .contains("did you mean")
    );
    assert_eq!(results[1]["won"], true);
}

#[test]
fn an_interrupted_check_is_neither_won_nor_lost() {
    let home = Home::new();
    home.write(
        "fix.sql",
        solutions::mended("one-line", &solutions::unmended(&home, "one-line")),
    );
    let mut command = home.command(BINARY);
    let child = command
        .args(["challenge", "one-line", "--check", "fix.sql"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();

    eventually("a server starts", || !home.temporary_folders().is_empty());
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    Ran::from(child.wait_with_output().unwrap())
        .exits(4)
        .says("Not judged");
}

#[test]
fn a_guided_challenge_takes_only_the_move_that_it_asks_for() {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &["challenge", "take-over"], (80, 24));

    pty.see("A sends next: claim")
        .press("X")
        .see("Not that move yet");
    pty.press("S")
        .see("✓ token 1")
        .press("S")
        .see("Not that move yet");
    pty.press(DOWN)
        .press("S")
        .see("no job")
        .press("X")
        .see("its lease has ended");
    pty.press("S")
        .see("✓ token 2")
        .see("Only their tokens differ")
        .quit();
}

#[test]
fn a_lost_position_is_told_and_a_saved_win_is_accepted() {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &["challenge", "leak"], (80, 24));

    pty.see("A sends next: claim")
        .press("SS")
        .see("WHERE id = 1")
        .press("S")
        .see("No moves can win");
    pty.press(LEFT).see("moves 2 ").press("X").see("moves 3 ");
    pty.press(DOWN)
        .press("S")
        .see("You broke it")
        .see("job 1: running")
        .press("v")
        .press("v")
        .see_lane("job 1 running");
    pty.press("w").see("Saved").quit();

    let saved = home
        .stored("scenarios")
        .into_iter()
        .find(|path| path.extension().unwrap() == "toml");
    home.run(&[
        "challenge",
        "leak",
        "--check",
        saved.unwrap().to_str().unwrap(),
    ])
    .exits(0);
}

#[test]
fn typing_in_the_fault_menu_picks_what_was_typed() {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &["challenge", "alone"], (80, 24));

    pty.see("A sends next")
        .press("SS")
        .see("moves 2 ")
        .press("fdrop-ack\r")
        .see("faults 1 of 1");
    pty.press("SS").see("You broke it").quit();
}
