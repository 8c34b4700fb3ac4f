//! The terminal UI, through a real pseudo-terminal.

use serde_json::json;

use crate::support::pty::{DOWN, END, HOME, LEFT, PAGE_DOWN, PAGE_UP, Pty, RIGHT};
use crate::support::{Home, OWN_TABLE_DESIGNS, design};

/// The playground, frozen, with A at the start of a job however late the first key came.
fn playground(home: &Home, args: &[&str]) -> Pty {
    let mut pty = Pty::open(home, args);
    pty.see_lane("A working")
        .press(" ")
        .see("frozen")
        .press(":advance A done\r:until A work\r:say Ready.\r")
        .see("Ready.");
    pty
}

/// Pauses A until B or C has taken its job over, then wakes it.
fn stall_a(pty: &mut Pty) {
    pty.press("p")
        .see_lane("A paused")
        .press("++ ")
        .see("with token 2")
        .press("p");
}

#[test]
fn a_worker_paused_past_its_lease_has_its_write_blocked() {
    let home = Home::new();
    let mut pty = playground(&home, &[]);
    stall_a(&mut pty);
    pty.see("was blocked: A holds token 1; the job is now at token 2")
        .see("1 late write blocked")
        .quit();
    let [path] = &home.stored("traces")[..] else {
        panic!("one run leaves one trace")
    };
    assert!(
        pty.text()
            .replace('\n', "")
            .contains(path.to_str().unwrap())
    );
    home.trace(path).has_in_order(&[
        json!({"event": "command", "text": "pause A"}),
        json!({"event": "command", "text": "resume A"}),
        json!({"event": "stale_write_blocked", "worker": "A", "stale_token": 1, "current_token": 2}),
        json!({"event": "run_finished", "broken": []}),
    ]);
}

#[test]
fn what_was_played_by_hand_runs_again_with_the_same_events() {
    let home = Home::new();
    let mut pty = playground(&home, &["--trace", "live.jsonl"]);
    stall_a(&mut pty);
    pty.see("1 late write blocked")
        .see("space: go on")
        .press(" FF:sql SELECT nothing\r")
        .see("42703")
        .press("ne")
        .see_lane("D")
        .press(DOWN)
        .press("x")
        .see_lane("B dead")
        .press("C")
        .see("chaos ")
        .see("» ");
    pty.press(" ").see("frozen").press("w").see("Saved ").quit();
    home.run(&[
        "run",
        home.stored("scenarios")[0].to_str().unwrap(),
        "--trace",
        "again.jsonl",
    ])
    .exits(0);
    assert_eq!(
        home.trace("again.jsonl").story(),
        home.trace("live.jsonl").story()
    );
}

#[test]
fn acting_in_the_past_forks_the_run_and_changes_the_outcome() {
    let home = Home::new();
    let mut pty = Pty::open(
        &home,
        &[
            "lease-race",
            "--design",
            "naive",
            "--autoplay",
            "--trace",
            "old.jsonl",
        ],
    );
    pty.press("++++").see("finished").see("paid twice");
    let old = home.read("old.jsonl");
    pty.press("[[")
        .see("stale write on job 1")
        .press(LEFT)
        .see("1.05s  frozen")
        .press("x")
        .see("Forked at 1.05s")
        .see("paid once: B")
        .quit();
    assert_eq!(home.read("old.jsonl"), old);
    let (old, new) = (
        home.trace("old.jsonl").story(),
        home.trace(&home.stored("traces")[0]).story(),
    );
    let shared = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| old == new)
        .count();
    assert_eq!(
        (&new[shared]["reason"], &new[shared]["t_ms"]),
        (&json!("killed"), &json!(1050))
    );
    assert_eq!(new.last().unwrap()["broken"], json!([]));
}

#[test]
fn a_fork_can_fall_between_two_steps_of_one_instant() {
    let home = Home::new();
    home.scenario("design = \"check-then-write\"", "spawn A\n wait 1s");
    home.run(&["run", "s.toml", "--trace", "t"]).exits(0);
    let mut pty = Pty::open(&home, &["replay", "t"]);
    pty.press(HOME)
        .press(&RIGHT.repeat(5))
        .see("complete.check, step 1 of 3")
        .press("xy")
        .see_lane("A dead")
        .press(" w")
        .see("Saved ")
        .quit();
    let fork = home.trace(&home.stored("traces")[0]);
    fork.has_in_order(&[
        json!({"step": "check", "worker": "A"}),
        json!({"reason": "killed", "t_ms": 200}),
    ]);
    assert!(fork.all(json!({"step": "write", "worker": "A"})).is_empty());
    home.run(&[
        "run",
        home.stored("scenarios")[0].to_str().unwrap(),
        "--trace",
        "again",
    ])
    .exits(0);
    assert_eq!(home.trace("again").story()[..12], fork.story()[..12]);
}

#[test]
fn replay_needs_no_database_and_asks_before_it_runs_sql() {
    let home = Home::new();
    home.run(&["run", "lease-race"]).exits(0);
    let home = home.with("LEASELAB_PG_BIN", "/nowhere");
    let mut pty = Pty::open(&home, &["replay"]);
    pty.see("paid once: B")
        .press("[")
        .see("2.50s")
        .see("ledger: empty")
        .see("2 = 1")
        .press("\r")
        .see("row: running, token 2")
        .press("\r");
    pty.see_lane("B working")
        .press("/")
        .see_lane_go("B working")
        .see("only A")
        .press("/");
    pty.press("p")
        .see("Run this trace's SQL?")
        .press("n")
        .press(END)
        .see("paid once: B")
        .quit();
    assert_eq!(home.stored("traces").len(), 1);
}

#[test]
fn one_key_goes_to_both_designs() {
    let home = Home::new();
    let mut pty = playground(&home, &["--design", "naive"]);
    pty.press("c")
        .see("Compare with")
        .press("\r")
        .see(" fenced  Workers");
    pty.press("p")
        .see_lane("A paused")
        .press(":wait 6s\rp:wait 2.5s\r")
        .see("first difference")
        .see("paid twice")
        .press(" ")
        .see("was blocked: A holds token 1")
        .quit();
    let blocked = |path| {
        home.trace(path)
            .all(json!({"event": "stale_write_blocked"}))
            .len()
    };
    let mut blocked: Vec<_> = home.stored("traces").iter().map(blocked).collect();
    blocked.sort();
    assert_eq!(blocked, [0, 1]);
}

#[test]
fn a_lesson_waits_at_each_caption() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["lease-race"]);
    pty.see("A has job 1")
        .see("space: go on")
        .press(PAGE_DOWN)
        .see("Nobody has told A")
        .see("1.05s  frozen");
    pty.press(PAGE_UP)
        .see("A has job 1")
        .press(PAGE_DOWN)
        .see("Nobody has told A");
    pty.press("N")
        .see("A lease and nothing else")
        .see("design naive")
        .press("D")
        .see("Start again under")
        .press("\r")
        .see("design fenced");
    pty.press("o")
        .see("marks the core")
        .press(DOWN)
        .press("\r")
        .see("Who will notice?")
        .quit();
}

#[test]
fn a_lesson_drops_its_captions_once_the_user_changes_the_run() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["lease-race", "--trace", "t"]);
    pty.see("A has job 1")
        .press("x")
        .see_lane("A dead")
        .press("a++++")
        .see("finished")
        .quit();
    home.run(&["show", "lease-race"]).says("say Blocked");
    let trace = home.trace("t");
    let captions = trace.all(json!({"event": "caption"}));
    assert!(!captions.is_empty(), "{trace}");
    assert!(
        captions
            .iter()
            .all(|caption| !caption["text"].as_str().unwrap().contains("Blocked"))
    );
}

#[test]
fn recovering_by_hand_ends_the_faults_and_keeps_the_jobs_coming() {
    let home = Home::new();
    playground(&home, &["--trace", "t"])
        .press("p")
        .see_lane("A paused")
        .press(":recover\r")
        .see_lane("A working")
        .press(":wait 2s\r:say Later.\r")
        .until(|screen| screen.contents().contains("│ Later."))
        .quit();

    home.trace("t").has_in_order(&[
        json!({"event": "command", "text": "recover"}),
        json!({"event": "job_enqueued"}),
        json!({"event": "job_enqueued"}),
        json!({"event": "caption", "text": "Later."}),
    ]);
}

#[test]
fn a_long_running_command_can_be_cancelled() {
    let home = Home::new();
    let mut pty = playground(&home, &[]);
    pty.press(":wait 100h\r")
        .see("running your line")
        .press(" ")
        .see("frozen")
        .quit();
    home.trace(&home.stored("traces")[0])
        .one(json!({"event": "command_cut"}));
}

#[test]
fn a_fault_from_the_menu_can_be_armed_and_stepped_past() {
    let home = Home::new();
    let mut pty = playground(&home, &["--design", "check-then-write"]);
    pty.press("f")
        .see("Faults for A")
        .press(RIGHT)
        .see("complete.write")
        .press(&DOWN.repeat(6))
        .press("\r++ ");
    pty.see("now stands at complete.write")
        .press(" S")
        .see("now stands at complete.finish");
    pty.press("\r")
        .press(END)
        .see("- WITH done AS")
        .see("+ -- step: check")
        .quit();
}

#[test]
fn the_step_key_stops_inside_a_statement() {
    let home = Home::new();
    let mut pty = playground(&home, &["--trace", "t"]);
    pty.press(":until A complete\rs")
        .see("now stands at complete@write")
        .press("S")
        .see("now stands at claim")
        .quit();

    home.trace("t").has_in_order(&[
        json!({"event": "statement_stopped", "worker": "A", "at": "complete", "before": "write"}),
        json!({"event": "job_completed", "worker": "A"}),
    ]);
}

#[test]
fn a_mistake_at_the_prompt_is_explained_and_the_run_goes_on() {
    let home = Home::new();
    let mut pty = playground(&home, &[]);
    pty.press(":puase A\r")
        .see("did you mean `pause`?")
        .press("\x15pause Z\r")
        .see("unknown worker `Z`");
    pty.press(":sql SELECT nothing\r")
        .see("error 42703")
        .press(":par\tB\r")
        .see_lane("B cut off")
        .quit();
}

#[test]
fn the_screen_answers_while_a_statement_runs() {
    let home = Home::new();
    let mut pty = playground(&home, &["--step-timeout", "1h"]);
    pty.press(":sql SELECT pg_sleep(3000)\r?")
        .see("Keys, signs")
        .quit();
    assert!(home.temporary_folders().is_empty());
}

#[test]
fn designs_on_their_own_tables_play_on_screen() {
    for name in OWN_TABLE_DESIGNS {
        Pty::open(&Home::new(), &["--design", &design(name)])
            .press("++++")
            .see(name)
            .see("paid once")
            .quit();
    }
}

#[test]
fn a_resize_and_wide_names_leave_the_frame_whole() {
    let home = Home::new();
    let mut pty = playground(&home, &[]);
    pty.press(":spawn 工人🦀\r")
        .see_lane("工人🦀")
        .resize(20, 5)
        .see("Too small")
        .resize(80, 24)
        .see("q quit");
    pty.until(|screen| {
        (1..23).all(|row| {
            "│┤╮╯".contains(screen.cell(row, 79).unwrap().contents())
                && screen.cell(row, 79).unwrap().has_contents()
        })
    })
    .quit();
}

#[test]
fn a_click_selects_a_worker() {
    let home = Home::new();
    playground(&home, &[])
        .press("\x1b[<0;5;8M\x1b[<0;5;8mp")
        .see_lane("C paused")
        .quit();
}

#[test]
fn plain_terminals_get_no_colour_and_only_ascii() {
    let home = Home::new().with("NO_COLOR", "1");
    let mut pty = Pty::open(&home, &["paid-twice", "--ascii", "--autoplay"]);
    pty.press("++++")
        .see("finished")
        .press("?")
        .press(&PAGE_DOWN.repeat(4))
        .see("a guarantee broke");
    assert!(pty.parser.screen().cell(0, 1).unwrap().inverse());
    pty.quit();
    let raw = String::from_utf8(pty.raw.clone()).unwrap();
    assert!(raw.is_ascii() && !raw.contains("38;5"));
}

#[test]
fn with_no_terminal_the_bare_command_says_to_use_run() {
    Home::new()
        .run(&[])
        .exits(2)
        .says("leaselab run lease-race");
}
