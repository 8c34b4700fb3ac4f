//! The start menu, used as a newcomer would: each key that is pressed has been named on screen.

use crate::support::Home;
use crate::support::pty::{DOWN, Pty};

fn start(home: &Home) -> Pty {
    let mut pty = Pty::sized(home, &[], (80, 24));
    pty.see("its lease.").see_lane("A working");
    pty
}

#[test]
fn the_screen_alone_leads_from_the_first_race_to_a_won_challenge() {
    let home = Home::new();
    let mut pty = start(&home);

    pty.see("▸ See it happen").see("Enter open").press("\r");
    for caption in [
        "A has job 1",
        "Nobody has told A",
        "when it writes?",
        "Blocked.",
    ] {
        pty.see(caption).see("space: go on").press("++++ ");
    }
    pty.see("B's write lands").see("M menu").press("M");

    pty.see("1 of 41 done").see("▸ Challenges").press("\r");
    pty.see("Do one job").see("Enter choose").press("\r");
    for moves in 0..3 {
        pty.see(&format!("moves {moves} of 3")).see(" S").press("S");
    }
    pty.see("✓ Done.").press("M").see("1 of 18 won").quit();
}

#[test]
fn progress_that_holds_only_wins_opens_whole_and_keeps_them() {
    let home = Home::new();
    let won = "[won]\nfirst-job = 3\npay-twice = 9\nsomeones-own = 4\n";
    let mut pty = Pty::open(&home, &["challenge", "first-job"]);
    pty.see("moves 0 of 3").press("SSS").see("✓ Done.").quit();
    let file = home.stored("challenges").remove(0);
    std::fs::write(&file, won).unwrap();

    let mut pty = start(&home);
    pty.see("0 of 41 done").see("2 of 18 won");
    pty.press(DOWN).press(DOWN).press("\r");
    pty.see("1. The race  (0 of 2 done)").press("slow-link\r");
    pty.see("A slow link").press("a++++").see("finished");
    pty.press("o").see("✓   slow-link").see("(1 of 8 done)");
    assert_eq!(pty.press("\x03").exit_code(), 0);

    let saved = std::fs::read_to_string(file).unwrap();
    assert!(
        saved.contains(won) && saved.contains("slow-link"),
        "{saved}"
    );
}

#[test]
fn the_search_entry_gives_its_commands_and_shows_a_search() {
    let home = Home::new();
    start(&home)
        .press(&DOWN.repeat(4))
        .press("\r")
        .see("leaselab explore my-queue.sql --watch")
        .press("\r")
        .see("a write with no fence")
        .quit();
}
