//! Playlists, pickers, past runs, and exports from the screen.

use crate::support::pty::{PAGE_DOWN, PAGE_UP, Pty};
use crate::support::{Home, project};

#[test]
fn a_clicker_follows_a_playlist_from_end_to_end() {
    let home = Home::new();
    home.scenario("", "spawn A\nsay First words");
    home.write(
        "talk.toml",
        "[[item]]\nscenario = 's.toml'\ncompare = 'naive'\nask = 'Any questions?'\n\
         [[item]]\nplayground = true\n[[item]]\nchallenge = 'leak'\n",
    );
    let mut pty = Pty::open(&home, &["present", "talk.toml"]);

    pty.see("1/3")
        .see("First words")
        .see(" naive ")
        .press(PAGE_DOWN)
        .see("Any questions?");
    pty.press(PAGE_DOWN).see("2/3").see_lane("C working");
    pty.press(PAGE_DOWN).see("3/3").see("A sends next");
    pty.press(PAGE_DOWN).see("end of the playlist");
    pty.press(PAGE_UP).see("2/3").quit();
}

#[test]
fn a_playlists_mistakes_are_named_before_it_begins() {
    let home = Home::new();

    for (text, cause) in [
        ("", "no `[[item]]`"),
        (
            "[[item]]\nslide = 'S'\nsql = 'SELECT 1'\nmark = 2",
            "`mark`",
        ),
        (
            "[[item]]\nscenario = 'lease-rase'",
            "did you mean `lease-race`",
        ),
        (
            "[[item]]\nplayground = true\n\n[[item]]\nask = 'What?'",
            "talk.toml:4",
        ),
    ] {
        home.write("talk.toml", text);
        home.run(&["present", "talk.toml"]).exits(2).says(cause);
    }
    home.run(&["present"]).exits(2).says("needs a terminal");
}

#[test]
fn the_picker_filters_and_a_past_run_opens_again() {
    let home = Home::new();
    home.run(&["run", "paid-twice"]).exits(0);
    let mut pty = Pty::open(&home, &[]);

    pty.see_lane("A working")
        .press("o")
        .see("lease-race")
        .press("whose-le")
        .see("Checking only the expiry");
    pty.until(|screen| !screen.contents().contains("lease-race"));
    pty.press("\r").see("design expiry-check");
    pty.press("Opaid")
        .see("UTC  paid-twice")
        .press("\r")
        .see("replay")
        .see("paid twice")
        .quit();
}

#[test]
fn one_key_exports_a_comparison_with_the_sql_of_both() {
    let home = Home::new();
    let mut pty = Pty::sized(&home, &["paid-twice", "--autoplay"], (160, 45));

    pty.see("design naive")
        .press("++++cfenced\r")
        .see(" fenced ")
        .see("finished")
        .see("⊘ 1");
    pty.see("fencing_token = :token")
        .see("whoever asks")
        .press("W")
        .see("Exported")
        .quit();

    let page = std::fs::read_to_string(&home.stored("exports")[0]).unwrap();
    assert!(page.contains("The same commands under fenced") && page.contains("whoever asks"));
}

#[test]
fn export_takes_the_newest_trace_and_one_job_of_it() {
    let home = Home::new();
    home.scenario("jobs = 3", "spawn A");
    home.run(&["run", "s.toml"]).exits(0);

    let picture = home
        .run(&["export", "--format", "svg", "--job", "2"])
        .exits(0)
        .stdout;
    assert!(picture.contains("PostgreSQL: job 2") && !picture.contains("job 3"));
    home.run(&["export", "--format", "svg", "--job", "9"])
        .exits(2)
        .says("1, 2, 3");
}

#[test]
fn only_a_lessons_page_hides_what_is_still_to_come() {
    let home = Home::new();

    for (script, is_lesson) in [("spawn A\nsay What now?", true), ("spawn A", false)] {
        home.scenario("", script);
        home.run(&["run", "s.toml", "--trace", "t"]).exits(0);
        home.run(&["export", "t", "--format", "html"])
            .exits(0)
            .says(&format!("\"isLesson\":{is_lesson}"));
    }
}

/// These files stand for what teachers have stored. They are never edited.
#[test]
fn the_samples_still_open_whole() {
    let sample = |name| project(&format!("tests/samples/teaching/{name}"));
    let home = Home::new();

    home.write("moves", "step A 2\ndrop-ack A\nstep A 2\n");
    home.run(&["challenge", &sample("break.toml"), "--check", "moves"])
        .exits(0)
        .says("Won in 5 moves; par is 5.");

    home.write("same.sql", home.run(&["show", "expiry-check"]).stdout);
    home.run(&["challenge", &sample("mend.toml"), "--check", "same.sql"])
        .exits(1)
        .says("Not won.");

    Pty::open(&home, &["present", &sample("playlist.toml")])
        .see("1/3")
        .see(" fenced ")
        .quit();

    Pty::open(&home, &["replay", &sample("trace.jsonl")])
        .see("replay")
        .press("[")
        .see("2 = 1")
        .quit();
}

#[test]
fn page_up_undoes_each_page_down() {
    let home = Home::new();
    home.scenario("", "spawn A\nsay First words\nwait 10ms\nsay Second words");
    home.write(
        "talk.toml",
        "[[item]]\nslide = 'Opening'\ntext = 'Welcome'\n\
         [[item]]\nscenario = 's.toml'\nask = 'Any questions?'\n\
         [[item]]\nslide = 'Closing'\nsql = \"SELECT 1\\nFROM jobs\"\nmark = 2\n",
    );
    let stops = [
        "Welcome",
        "First words",
        "Second words",
        "Any questions?",
        "▸ FROM jobs",
    ];
    let mut pty = Pty::open(&home, &["present", "talk.toml"]);

    let mut here = 0_usize;
    pty.see(stops[0]);
    for way in [1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1, -1] {
        here = here.checked_add_signed(way).unwrap();
        pty.press(if way > 0 { PAGE_DOWN } else { PAGE_UP });
        // The log above the caption shows earlier captions too.
        pty.until(|screen| {
            let text = screen.contents();
            let rows = if here.is_multiple_of(4) {
                usize::MAX
            } else {
                4
            };
            text.lines()
                .rev()
                .take(rows)
                .any(|line| line.contains(stops[here]))
        });
    }
    pty.quit();
}
