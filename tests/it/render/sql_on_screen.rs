//! SQL on the screen: shown whole where there is room, and the right statement on the gate's card.

use serde_json::json;

use crate::support::Home;
use crate::support::app::{app, home_with, play};
use crate::support::pty::{HOME, Pty};

const PROJECTOR: (u16, u16) = (160, 45);

/// Waits until a row of the screen holds `words` this many times.
#[track_caller]
fn see_in_one_row(pty: &mut Pty, words: &str, times: usize) {
    pty.until(|screen| {
        screen
            .rows(0, PROJECTOR.0)
            .any(|row| row.matches(words).count() == times)
    });
}

#[test]
fn a_large_screen_shows_the_sql_of_every_step() {
    let home = Home::new();
    home.write(
        "d.sql",
        "-- extends: fenced
-- name: complete
WITH done AS (UPDATE jobs SET state = 'succeeded', lease_expires_at = NULL WHERE id = :job AND fencing_token = :token AND state = 'running' RETURNING id) INSERT INTO ledger (job_id, fencing_token, worker) SELECT id, :token, :worker FROM done RETURNING job_id;",
    );
    home.run(&["run", "lease-race", "--design", "d.sql"])
        .exits(0);
    let mut pty = Pty::sized(&home, &["replay"], PROJECTOR);

    // Both workers' columns have both statements, down to their last words.
    pty.see("leaselab").press("V").see("Code:");
    see_in_one_row(&mut pty, "AS expires_at", 2);
    see_in_one_row(
        &mut pty,
        "  INSERT INTO ledger (job_id, fencing_token, worker)  ",
        2,
    );
    see_in_one_row(&mut pty, "RETURNING job_id", 2);

    pty.press("v").see("Steps:");
    see_in_one_row(&mut pty, "AS expires_at", 1);
    pty.see("RETURNING job_id").quit();
}

#[test]
fn the_gate_shows_a_programs_unfenced_update_and_the_header_its_true_speed() {
    let home = home_with("");
    let script = "spawn A\nuntil A work\npause A\nexpire\nspawn B\nuntil B complete\nwait 1s\nresume A\nadvance A done";
    play(&home, script, &["--worker", &app("work unfenced-complete")]).exits(1);

    // Otherwise A's lane would show it at work for ever.
    home.trace("t.jsonl")
        .one(json!({"event": "job_completed", "worker": "A"}));

    let mut pty = Pty::sized(&home, &["replay", "t.jsonl"], (80, 24));
    pty.see("was stale, and got through")
        .see("row before: succeeded");
    let text = pty.text();
    let card = text.split_once("got through").unwrap().1;
    assert!(
        card.contains("UPDATE jobs") && card.contains("WHERE id = 1"),
        "{text}"
    );
    assert!(!card.contains("INSERT"), "{text}");

    // The design's lease of 30 s passes in 5 s, and `-` halves the speed.
    pty.press(HOME)
        .press(" ")
        .see(" 6×")
        .press("--")
        .see(" 1.5×")
        .quit();
}
