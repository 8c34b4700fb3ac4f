//! The search on screen, in a pseudo-terminal.

use crate::support::Home;
use crate::support::programs::Scripted;
use crate::support::pty::{DOWN, LEFT, Pty};

const ESCAPE: &str = "\x1b";
const SMALL_BOUND: [&str; 4] = ["--producers", "0", "--stops", "0"];

/// A home whose editor notes its arguments, and then runs this `sed` script on its file.
fn with_editor(script: &str) -> Home {
    let home = Home::new().with("EDITOR", "sh editor.sh");
    home.write(
        "editor.sh",
        format!("echo \"$@\" > edited; sed \"{script}\" \"$2\" > new && cp new \"$2\""),
    );
    home
}

#[test]
fn the_loop_goes_from_a_finding_through_an_edit_to_a_pass() {
    let home = with_editor("s/status = 'running';/status = 'running' AND attempt = :token;/");
    let template = home.run(&["show", "template"]).exits(0).stdout;
    let line = template
        .lines()
        .position(|line| line.contains("SET status = 'succeeded'"))
        .unwrap()
        + 1;
    home.write("q.sql", template);

    let mut pty = Pty::open(
        &home,
        &[&["explore", "q.sql", "--watch"], &SMALL_BOUND[..]].concat(),
    );
    pty.see("a write with no fence").see("Usual fix").see("[✗]");

    pty.press("\r")
        .see("harm done")
        .see(&format!("╭ q.sql:{line}"));
    pty.press(LEFT)
        .see("the past")
        .press(ESCAPE)
        .see("What was tried");

    pty.press("w")
        .see("Saved a test")
        .press("W")
        .see("Saved a web page");
    assert_eq!(home.stored("exports").len(), 1);
    home.run(&["run", "races/q-no_stale_write.toml"]).exits(1);

    pty.press("l")
        .see("naive")
        .press(ESCAPE)
        .see("What was tried");

    pty.press("e")
        .see("no longer breaks no_stale_write")
        .see("No guarantee broke");
    assert_eq!(home.read("edited").trim(), format!("+{line} ./q.sql"));
    home.run(&["run", "races/q-no_stale_write.toml"]).exits(0);

    // A cell that passed can be played too.
    pty.press(&DOWN.repeat(2))
        .see("Enter plays one")
        .press("\r")
        .see("Steps:");
    pty.quit();
}

#[test]
fn an_edit_that_does_not_help_or_does_not_parse_is_said_to() {
    let home = with_editor("s/-- name: fail/-- name: fial/");
    home.write("q.sql", home.run(&["show", "template"]).exits(0).stdout);

    let mut pty = Pty::open(&home, &["explore", "q.sql", "--watch", "--first"]);
    pty.see("Broken: no_stale_write")
        .press("r")
        .see("still breaks no_stale_write");
    pty.see("a write with no fence")
        .press("e")
        .see("unknown section `fial`");
    pty.quit();
}

#[test]
fn the_prompt_searches_the_design_on_screen_and_escape_goes_back() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["--design", "unlocked-claim"]);

    pty.see("Workers")
        .press(":explore\r")
        .see("two workers picked the same job");
    pty.press(ESCAPE).see("Workers");
    pty.quit();
}

#[test]
fn real_programs_are_searched_on_screen_with_no_design() {
    let home = Home::new();
    let steps = vec![
        "INSERT INTO ledger VALUES (7)",
        "UPDATE work SET phase = 'over' WHERE id = $1 / 1000",
    ];
    let programs = Scripted {
        steps,
        ..Scripted::shop()
    }
    .programs();
    let flags = programs.iter().flat_map(|(flag, command)| [*flag, command]);
    let args: Vec<_> = ["explore", "--watch", "--first"]
        .into_iter()
        .chain(flags)
        .collect();

    let mut pty = Pty::sized(&home, &args, (160, 45));
    pty.see("✗ single_effect").see("INSERT INTO ledger");
    pty.press("\r")
        .see("A's write to job 1 went through")
        .press(ESCAPE)
        .see("What was tried");
    pty.press("l").see("lease 1s");
    pty.quit();
}
