//! Producers, tasks and rules: on the screen, in `compare` and in the exports.

use crate::support::pty::{DOWN, Pty};
use crate::support::{Home, project};

const RACE: &str = "do scheduler\n until scheduler scheduler.fire\n pause scheduler\n \
                    do scheduler as other\n advance other done\n resume scheduler";
const ROWS: &str = "entry_id = 1, times = 2";

fn case(name: &str) -> String {
    project(&format!("tests/cases/model/{name}.sql"))
}

fn race(home: &Home) {
    home.scenario(
        &format!("design = {:?}\njobs = 0", case("two-schedulers")),
        RACE,
    );
}

#[test]
fn two_tasks_stepped_by_hand_break_a_rule_and_show_its_rows() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["--design", &case("two-schedulers")]);
    pty.see_lane("scheduler2 paused").see("no rows");
    assert!(!pty.text().contains("ignored") && !pty.text().contains("Jobs"));

    pty.press("SS").see("scheduler.look →");
    pty.press(DOWN).press("p").see_lane("scheduler2 done");
    pty.press("kp").see("✗ the rule fired_once broke").see(ROWS);
    pty.press("\r")
        .see("What scheduler runs")
        .see("invariant fired_once")
        .quit();
}

#[test]
fn the_task_menu_and_the_prompt_start_tasks() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["--design", &case("two-schedulers")]);
    pty.see_lane("scheduler2 paused");

    pty.press("rpaused\r").see_lane("scheduler3 paused");
    pty.press("x").see_lane("scheduler3 dead");
    pty.press(":do \ta\t\t\r")
        .see_lane("scheduler4 done")
        .quit();
}

#[test]
fn a_producer_stops_at_a_breakpoint_and_finished_ones_are_hidden() {
    let home = Home::new();
    let mut pty = Pty::open(&home, &["--design", &case("outbox-cursor")]);
    pty.see_lane("A working")
        .press("U")
        .see_lane("P (enqueue) paused");
    pty.press("b")
        .see("enqueue.add")
        .press("enqueue.add\rp")
        .see("now stands at enqueue.add");

    for number in 1..=8 {
        pty.press(&format!(":submit Q{number}\r"));
    }
    pty.see("done, not shown").see_lane("Q8 (enqueue) done");
    pty.see_lane("P (enqueue) paused").quit();
}

#[test]
fn exports_and_replay_name_the_rules_and_show_their_rows() {
    let home = Home::new();
    race(&home);
    home.run(&["run", "s.toml", "--trace", "t"])
        .exits(1)
        .says(ROWS);

    for format in ["html", "svg", "mermaid"] {
        let text = home
            .run(&["export", "t", "--format", format])
            .exits(0)
            .stdout;
        for words in ["fired_once", "(scheduler)", "entry_id = 1"] {
            assert!(text.contains(words), "{format} lacks {words}");
        }
        assert!(!text.contains("single_effect") && !text.contains("single effect"));
    }
    Pty::open(&home, &["replay", "t"]).see(ROWS).quit();
}

#[test]
fn compare_gives_each_broken_rule_a_letter() {
    let home = Home::new();
    race(&home);
    home.run(&["compare", "s.toml", "--design", &case("two-schedulers")])
        .exits(0)
        .says("a    fired_once broke");
}

#[test]
fn a_worker_whose_beats_keep_its_lease_is_not_drawn_as_stale() {
    let home = Home::new();
    let keys = format!("design = {:?}\nlease = \"1s\"", case("pruned-owner"));
    home.scenario(&keys, "spawn A work=4s\n wait 5s");
    home.run(&["run", "s.toml", "--trace", "t"]).exits(0);

    let picture = home
        .run(&["export", "t", "--format", "svg"])
        .exits(0)
        .stdout;
    assert!(picture.contains("heartbeat") && !picture.contains("lease gone"));

    // A worker that does outlast its lease is drawn with those words.
    home.run(&["run", "lease-race", "--trace", "t"]).exits(0);
    home.run(&["export", "t", "--format", "svg"])
        .says("lease gone");
}
