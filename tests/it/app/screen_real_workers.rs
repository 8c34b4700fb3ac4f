//! The screen with a real program in its lanes, through a pseudo-terminal.

use serde_json::json;

use crate::support::pty::{LEFT, Pty};
use crate::support::{Home, example, project};

#[test]
fn a_real_worker_paused_past_its_lease_has_its_write_blocked() {
    let home = Home::new().with("POLL_MS", "20");
    let program = example("worker");
    let args = [
        "--trace=t.jsonl".into(),
        format!("--design={}", project("examples/worker.sql")),
        format!("--worker='{program}'"),
        format!("--setup='{program}' setup"),
        format!("--submit='{program}' submit"),
    ];
    let mut pty = Pty::open(&home, &args.each_ref().map(String::as_str));

    pty.see("completed job 1")
        .press(" ")
        .see("frozen")
        .press("p")
        .see_lane("A paused");
    pty.press(":expire\r:advance B work\r:advance B done\r")
        .see("B completed job 2")
        .press("p:advance A done\r")
        .see("write to job 2 was blocked");

    // A frozen process prints nothing.
    pty.press(" ").see("> job 2: the lease is lost");
    pty.press("c").see("no other design").quit();

    home.trace("t.jsonl").has_in_order(&[
        json!({"event": "run_started", "real_workers": true}),
        json!({"event": "fault_fired", "text": "pause A"}),
        json!({"event": "stale_write_blocked", "worker": "A"}),
        json!({"event": "run_finished", "broken": []}),
    ]);

    // From here on, no program is named.
    home.run(&["check", "t.jsonl"]).exits(0);
    Pty::open(&home, &["replay", "t.jsonl"])
        .see("row before: succeeded, token 2")
        .press("\t\t")
        .see("> job 2: the lease is lost")
        .press(LEFT)
        .press("x")
        .see("cannot be forked")
        .quit();
}
