//! Tests of the screen that need no terminal and no database.
//!
//! They press keys on an `App`, most often one that replays a stored trace, and inspect its state or the
//! text that it draws. The tests that drive the real binary are in `tests/it/app/`.

use std::path::Path;

use crossterm::event::KeyCode::{self, Char};
use proptest::prelude::*;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::*;
use crate::app::challenge::Verdict;
use crate::model::{ActorName, Guarantee};
use crate::render::history::Moment;
use crate::util::seeded;

fn sample() -> History {
    History::open(Path::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/samples/v1/trace.jsonl"
    )))
    .unwrap()
    .0
}

fn app_after(keys: &[KeyCode]) -> App {
    let mut app = App::new(sample(), Theme::for_recording(false));
    keys.iter()
        .for_each(|key| app.input(&Event::Key((*key).into())));
    app
}

fn screen(app: &mut App, width: u16, height: u16) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    app.draw(&mut buffer);
    buffer.content.iter().map(|cell| cell.symbol()).collect()
}

#[test]
fn every_screen_draws_at_every_size() {
    let overlays = ['?', 'f', 'o', 'D', 'b', ':', 'p', 'g'].map(|key| app_after(&[Char(key)]));
    let empty = App::new(History::default(), Theme::for_recording(true));
    let mut compared = app_after(&[]);
    compared.second = Some(sample());
    for mut app in overlays
        .into_iter()
        .chain([app_after(&[KeyCode::Enter]), empty, compared])
    {
        for width in (1..=64).chain([79, 80, 81, 113, 300]) {
            for height in (1..=26).chain([31, 32, 36, 90]) {
                let is_whole = screen(&mut app, width, height).contains(" leaselab ");
                assert!(is_whole || width < 60 || height < 18, "{width}×{height}");
            }
        }
    }
}

#[test]
fn harm_is_never_lost_to_zooming_out() {
    let mut app = app_after(&[Char('Z'); 16]);
    let text = screen(&mut app, 120, 50).chars().collect::<Vec<_>>();
    assert!(
        text.chunks(120)
            .map(String::from_iter)
            .any(|row| row.starts_with("│▸ A ") && row.contains('✗'))
    );
}

#[test]
fn stepping_back_undoes_stepping_on() {
    let mut app = app_after(&[KeyCode::Home, KeyCode::Right]);
    let mut stops = Vec::new();
    while app.playback.cursor.is_some() {
        stops.push(app.playhead().moment);
        app.step_event(keys::Direction::Forward);
    }
    assert!(stops.len() > 100 && stops.is_sorted());
    for stop in stops.into_iter().rev().skip(1) {
        app.step_event(keys::Direction::Back);
        assert_eq!(app.playhead().moment, stop);
    }
}

#[test]
fn a_trimmed_history_draws_and_forks_like_a_whole_one() {
    let mut whole = app_after(&[]);
    let mut trimmed = app_after(&[]);
    trimmed.history.trim(120);
    let end = whole.history.end();
    assert!(trimmed.history.start() > Moment(1));
    assert_eq!(
        trimmed.history.story_length(end),
        whole.history.story_length(end)
    );
    assert_eq!(trimmed.history.script(end), whole.history.script(end));
    let last_lines = |app: &mut App| {
        // Trimming removes old jobs and steps from the other panels, so only the end of the log and the
        // rows below it are compared.
        let cells: Vec<char> = screen(app, 100, 30).chars().collect();
        cells
            .chunks(100)
            .skip(20)
            .map(|row| String::from_iter(&row[..54]))
            .collect::<Vec<_>>()
    };
    assert_eq!(last_lines(&mut trimmed), last_lines(&mut whole));
    assert!(
        last_lines(&mut trimmed)
            .concat()
            .contains("the run is over")
    );
}

#[test]
fn a_typed_line_does_not_overtake_a_key_that_waits_for_the_engine() {
    let mut app = app_after(&[Char('n'), Char('y')]);
    let handled = app.link.take_requests().len() as u64;
    for key in "e:expire".chars().map(Char).chain([KeyCode::Enter]) {
        app.input(&Event::Key(key.into()));
    }
    app.history = History::default();
    app.apply(protocol::Update::Progress {
        events: Default::default(),
        status: protocol::Status {
            handled,
            ..app.link.status
        },
    });
    let line = |request: &protocol::Request| match request {
        protocol::Request::Lines(lines) => Some(lines[0].text.clone()),
        _ => None,
    };
    assert_eq!(
        app.link
            .take_requests()
            .iter()
            .filter_map(line)
            .collect::<Vec<_>>(),
        ["enqueue 1", "expire"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn any_keys_leave_a_screen_with_its_header(keys in proptest::collection::vec(prop_oneof![
        proptest::char::range(' ', '~').prop_map(Char),
        Just(Char('工')),
        proptest::sample::select(&[KeyCode::Left, KeyCode::Right, KeyCode::Up, KeyCode::Down, KeyCode::Tab, KeyCode::Enter, KeyCode::Esc, KeyCode::PageUp, KeyCode::Home][..]),
    ], 0..60)) {
        let mut app = app_after(&[]);
        for key in keys {
            app.input(&Event::Key(key.into()));
            app.tick(FRAME);
            prop_assert!(screen(&mut app, 80, 24).starts_with(" leaselab "));
        }
    }
}

#[test]
fn a_key_pressed_while_a_run_starts_goes_to_someone_in_it() {
    let tasks = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/cases/model/two-schedulers.sql"
    );

    for (design, selected, expected) in [
        (tasks, "A", "scheduler"),
        (tasks, "scheduler2", "scheduler2"),
        ("fenced", "scheduler", "A"),
        ("fenced", "B", "B"),
    ] {
        let design = crate::format::design::Design::open(design).unwrap();
        let scenario = Scenario::playground().unwrap().under(design);
        let mut app = App::new(History::default(), Theme::for_recording(false));
        app.selection.worker = selected.into();

        app.open(Run::new(scenario, false), None);
        app.input(&Event::Key(Char('S').into()));

        let Some(intent::PendingAction::KeyAction(_, worker)) = app.pending.front() else {
            panic!("the key does not wait for the run");
        };
        assert_eq!(*worker, ActorName::from(expected));
    }
}

fn with_start_menu() -> App {
    let mut app = App::new(sample(), Theme::for_recording(false));
    app.open(Run::new(Scenario::playground().unwrap(), false), None);
    let menu = start::StartMenu::new(&Default::default(), &Challenge::built_in().unwrap());
    app.overlay = Some(overlay::Overlay::Start(menu.into()));
    app
}

#[test]
fn the_start_menu_shows_every_entry_at_every_size() {
    let mut app = with_start_menu();

    for (width, height) in [(60, 18), (61, 19), (80, 24), (160, 45), (300, 90)] {
        let text = screen(&mut app, width, height);
        for words in [
            "its lease.",
            "See it happen",
            "Search a queue",
            "0 of 18 won",
            "Workers",
        ] {
            assert!(text.contains(words), "{words} at {width}×{height}");
        }
    }
}

#[test]
fn a_key_that_the_start_menu_does_not_use_acts_at_once() {
    let mut app = with_start_menu();
    app.input(&Event::Key(Char('p').into()));

    assert!(app.overlay.is_none());
    assert!(matches!(
        app.pending.front(),
        Some(PendingAction::KeyAction(KeyAction::Pause, _))
    ));
}

#[test]
fn a_broken_guarantee_says_what_went_wrong() {
    let mut app = app_after(&[]);
    assert!(app.history.broken().contains(&Guarantee::NoStaleWrite));

    let text = screen(&mut app, 200, 40);
    assert!(text.contains("✗ a stale write got through"));
    assert!(!text.contains("✗ no "));
}

#[test]
fn a_wrong_answer_with_no_run_of_its_own_replaces_the_old_run_with_its_sql() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("answer.sql");
    let answer = "-- extends: expiry-check\n-- name: complete\nSELECT 'my new answer';";
    std::fs::write(&file, answer).unwrap();

    let mut app = app_after(&[]);
    let challenge = Challenge::open("one-line", None).unwrap();
    app.attempt = Some(attempt::Attempt::new(challenge, Some(file.clone())));
    assert!(screen(&mut app, 80, 24).contains("Workers"));

    challenges::check(&mut app, &file);
    let verdict = Verdict::NoFix("It pays nobody.".into());
    let number = app.checks;
    challenges::take_update(&mut app, number, protocol::CheckUpdate::Done(Ok(verdict)));

    let text = screen(&mut app, 80, 24);
    assert!(text.contains("SELECT 'my new answer';") && text.contains("✗ It pays nobody."));
    assert!(!text.contains("Workers"));
}
