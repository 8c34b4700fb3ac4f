//! Every export says what happened, and keeps users' text as text.

use serde_json::Value;

use crate::support::Home;
use crate::support::pty::{Pty, emulator};

const TRAP: &str = "</script><script>alert(1)</script> @@ a;b #9 \u{1b}]0;title\u{7} \u{9b}2J";

fn hostile_run() -> (Home, String) {
    let home = Home::new();
    let script = format!(
        "spawn end once\n until end complete\n pause end\n say {TRAP}\n spawn <script> once\n until <script> work\n sql SELECT '{TRAP}'\n resume end"
    );
    home.scenario(&format!("title = {}", Value::from(TRAP)), &script);
    let printed = home.run(&["run", "s.toml", "--trace", "t"]).exits(0).stdout;
    (home, printed)
}

fn export(home: &Home, format: &str) -> String {
    home.run(&["export", "t", "--format", format])
        .exits(0)
        .stdout
}

fn is_inert(text: &str) -> bool {
    text.chars().all(|c| c == '\n' || !c.is_control())
}

#[test]
fn escape_sequences_never_reach_the_terminal() {
    let (home, printed) = hostile_run();
    assert!(is_inert(&printed) && printed.contains("a;b #9"));
    assert!(
        ["html", "svg", "mermaid", "perfetto", "cast", "movie"]
            .iter()
            .all(|format| is_inert(&export(&home, format)))
    );
    let mut pty = Pty::open(&home, &["replay", "t"]);
    pty.see("a;b #9").quit();
    assert!(!String::from_utf8_lossy(&pty.raw).contains("\x1b]"));
    home.scenario("", "\u{1b}[2Jpause");
    assert!(is_inert(&home.run(&["run", "s.toml"]).exits(2).stderr));
}

#[test]
fn the_page_and_the_pictures_hold_no_markup_of_the_users() {
    let (home, _) = hostile_run();
    let page = export(&home, "html");
    assert_eq!(
        (
            page.matches("<script").count(),
            page.matches("</script").count()
        ),
        (2, 2)
    );
    assert!(
        !page.contains("src=") && !page.contains("href=") && page.contains("default-src 'none'")
    );
    let data = page
        .split_once("application/json\">")
        .unwrap()
        .1
        .split_once("</script>")
        .unwrap()
        .0;
    let stops = serde_json::from_str::<Value>(data).unwrap()["stops"].take();
    assert!(stops.as_array().unwrap().iter().any(|stop| {
        stop["tone"] == "caption"
            && stop["text"]
                .as_str()
                .unwrap()
                .starts_with("</script><script>")
    }));
    for (format, blocked) in [
        ("svg", "blocked: it holds token 1; the job is at token 2"),
        ("movie", "blocked: old token"),
    ] {
        let picture = export(&home, format);
        assert!(!picture.contains("<script") && picture.contains("&lt;script&gt;"));
        assert!(picture.contains(blocked), "{format}");
    }
}

#[test]
fn a_movie_that_is_not_animated_shows_the_explained_gate() {
    let home = Home::new();
    home.run(&["run", "lease-race"]).exits(0);

    let movie = home.run(&["export", "--format", "movie"]).exits(0).stdout;
    let is_shown = |words: &str| {
        let piece = movie.lines().find(|line| line.contains(words)).unwrap();
        piece.starts_with("<g visibility=\"visible\">")
    };
    assert!(is_shown(">2 = 1<") && !is_shown("write lands"));
}

#[test]
fn mermaid_names_are_never_keywords() {
    let diagram = export(&hostile_run().0, "mermaid");
    assert!(
        diagram.starts_with(
            "sequenceDiagram\n    participant w0 as end\n    participant w1 as #60;script#62;\n"
        ),
        "{diagram}"
    );
    assert!(
        diagram.contains("w0-xdb: ") && diagram.contains("a#59;b #35;9"),
        "{diagram}"
    );
}

#[test]
fn overlapping_leases_are_async_slices() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--trace", "t"]).exits(0);
    let trace: Value = serde_json::from_str(&export(&home, "perfetto")).unwrap();
    let slices = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["cat"] == "lease");
    let slices: Vec<_> = slices
        .map(|event| {
            (
                event["id"].as_u64().unwrap(),
                event["ph"].as_str().unwrap(),
                event["ts"].as_u64().unwrap() / 1000,
            )
        })
        .collect();
    assert_eq!(
        slices,
        [(1, "b", 0), (1, "e", 2500), (2, "b", 1050), (2, "e", 3050)]
    );
}

#[test]
fn the_cast_plays_the_real_screen() {
    let home = Home::new();
    home.run(&["run", "lease-race", "--trace", "t"]).exits(0);
    home.run(&["export", "t", "--format", "cast", "--out", "race.cast"])
        .exits(0);
    let cast = home.trace("race.cast").0;
    assert_eq!(cast[0]["version"], 2);
    let mut terminal = emulator(
        cast[0]["width"].as_u64().unwrap() as u16,
        cast[0]["height"].as_u64().unwrap() as u16,
    );
    let mut screens = cast[1..].iter().map(|frame| {
        terminal.process(frame[2].as_str().unwrap().as_bytes());
        terminal.screen().contents()
    });
    assert!(
        [
            "What happens when it writes?",
            "A holds token 1; the job is now",
            "paid once: B"
        ]
        .iter()
        .all(|words| screens.any(|screen| screen.contains(words)))
    );
    home.run(&["export", "t", "--format", "svg", "--out", "./t"])
        .exits(2)
        .says("would be lost");
}
