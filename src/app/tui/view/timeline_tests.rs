//! Property tests of the timeline and its axis.
//!
//! They generate random leases, turn them into events, and draw those on the screen or as an SVG. Each
//! symbol must then be at the time of the event that it stands for. The expected positions come from the
//! generated leases, and not from the drawing code.

use proptest::prelude::*;
use ratatui::prelude::*;
use serde_json::json;

use super::axis::{Axis, Extent};
use super::layout::{ClickTarget, FrameLayout};
use super::scene::{Scene, margin_width};
use super::strip::LEASE_END;
use super::timeline::Timeline;
use crate::app::tui::link::EngineLink;
use crate::app::tui::playback::{Playback, Playhead};
use crate::app::tui::selection::Selection;
use crate::app::tui::theme::Theme;
use crate::format::trace::Event;
use crate::model::Millis;
use crate::render::export;
use crate::render::history::{History, Moment};
use crate::util::seeded;

const LEASE: i64 = 1000;
const NAME_WIDTH: u16 = 7;
const WORKERS: [&str; 3] = ["A", "B", "C"];

/// One job of one worker: how long it was idle before, and how long it then worked.
type Job = (i64, i64);

/// A worker's lease, as the test itself knows it.
struct Held {
    worker: usize,
    from: i64,
    until: i64,
}

fn leases(jobs: &[Vec<Job>]) -> Vec<Held> {
    let mut all = Vec::new();
    for (worker, jobs) in jobs.iter().enumerate() {
        let mut until = 0;
        for (idle, work) in jobs {
            let from = until + idle;
            until = from + work;
            all.push(Held {
                worker,
                from,
                until,
            });
        }
    }
    all
}

fn history(leases: &[Held]) -> History {
    let header = json!({"event": "run_started", "version": 1, "lease_ms": LEASE});
    let mut events = vec![(0, header)];
    events.extend(WORKERS.map(|worker| (0, json!({"event": "worker_spawned", "worker": worker}))));
    for (job, held) in leases.iter().enumerate() {
        let event = |name| {
            json!({"event": name, "worker": WORKERS[held.worker], "job_id": job.to_string(),
                   "epoch": 1, "token": 1, "expires_ms": held.from + LEASE})
        };
        events.push((held.from, event("lease_acquired")));
        events.push((held.until, event("job_completed")));
    }
    events.sort_by_key(|(t, _)| *t);

    let mut history = History::default();
    for (t, kind) in events {
        let kind = serde_json::from_value(kind).unwrap();
        history.push(Event { t: Millis(t), kind });
    }
    history
}

fn playhead(moment: Moment, now: Millis, present: Millis) -> Playhead {
    let link = EngineLink::new(present);
    Playhead {
        moment,
        now,
        ..Playback::default().playhead(&History::default(), &link)
    }
}

/// The cells of each worker's lane, from the first column of the axis.
fn lanes(history: &History, playhead: Playhead, axis: Axis) -> Vec<Vec<char>> {
    let scene = Scene {
        history,
        moment: playhead.moment,
        now: playhead.now,
        at_caption: false,
        is_compared: false,
        is_main: true,
        axis,
        name_width: NAME_WIDTH,
        selection: &Selection::new(history),
        theme: &Theme::for_recording(false),
    };
    let timeline = Timeline::new(&scene, &[], 12);
    let area = Rect::new(
        0,
        0,
        axis.columns + margin_width(NAME_WIDTH) + 3,
        timeline.height(),
    );
    let (mut buffer, mut layout) = (Buffer::empty(area), FrameLayout::default());
    timeline.draw(&mut buffer, area, &mut layout);

    let find = |is_wanted: &dyn Fn(&ClickTarget) -> bool| {
        let mut targets = layout.targets.iter();
        targets.find(|(_, target)| is_wanted(target)).unwrap().0
    };
    let left = find(&|target| matches!(target, ClickTarget::Axis(_))).x;
    let lane = |name: &str| {
        let row = find(&|target| matches!(target, ClickTarget::Worker(own) if &**own == name)).y;
        let symbol = |x| buffer[(x, row)].symbol().chars().next().unwrap();
        (left..left + axis.columns).map(symbol).collect()
    };
    WORKERS.map(lane).into()
}

fn any_jobs() -> impl Strategy<Value = Vec<Vec<Job>>> {
    let idle = prop_oneof![2 => Just(0), 1 => 0..2 * LEASE];
    let work = prop_oneof![Just(0), 1..LEASE / 10, 0..LEASE, 0..3 * LEASE];
    proptest::collection::vec(
        proptest::collection::vec((idle, work), 1..30),
        WORKERS.len(),
    )
}

fn any_extent() -> impl Strategy<Value = Extent> {
    use Extent::*;
    proptest::sample::select(&[Endless, Growing, Ended, Recorded][..])
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_lanes_show_only_what_happened_and_where_it_happened(
        jobs in any_jobs(),
        rewound_to in 0.0..1.2_f64,
        extent in any_extent(),
        zoom in -4..=4,
        columns in 30..220_u16,
    ) {
        let leases = leases(&jobs);
        let history = history(&leases);
        let present = history.time(history.end());
        let now = Millis((present.0 as f64 * rewound_to.min(1.0)) as i64);
        let playhead = playhead(history.moment_at(now), now, present);
        let axis = Axis::new(playhead, Millis(LEASE), extent, zoom, columns);
        prop_assert!(axis.column(now).is_some(), "the present is off the axis");

        for (worker, cells) in lanes(&history, playhead, axis).into_iter().enumerate() {
            let own = || leases.iter().filter(|held| held.worker == worker && held.from <= now.0);
            let columns = |times: Vec<i64>| -> Vec<u16> {
                times.into_iter().filter_map(|t| axis.column(Millis(t))).collect()
            };
            let claims = columns(own().map(|held| held.from).collect());
            let commits = columns(own().map(|held| held.until).filter(|t| *t <= now.0).collect());
            let runs_out = |held: &&Held| held.until >= held.from + LEASE || held.until > now.0;
            let ends = columns(own().filter(runs_out).map(|held| held.from + LEASE).collect());

            for (column, &cell) in (0..).zip(&cells) {
                let is_near = |own: &u16| (*own..=own + 1).contains(&column);
                // A job's number on the lane is no claim.
                let is_label = || cells[..column.into()].iter().rfind(|c| !c.is_numeric() && **c != ' ') == Some(&'b');
                match cell {
                    '1' if !is_label() => prop_assert!(claims.iter().any(is_near), "claim at {column}"),
                    '●' => prop_assert!(commits.iter().any(is_near), "commit at {column}"),
                    LEASE_END => prop_assert!(ends.contains(&column), "lease end at {column}"),
                    '━' => prop_assert!(Some(column) <= axis.column(now).map(|now| now + 1)),
                    _ => {}
                }
            }
            for end in ends {
                prop_assert!([LEASE_END, '1', '●'].contains(&cells[usize::from(end)]), "no lease end at {end}");
            }
            for claim in claims.into_iter().filter(|claim| claim + 1 < axis.columns) {
                prop_assert!(cells[claim.into()..][..2].contains(&'1'), "no claim at {claim}");
            }
        }
    }

    #[test]
    fn an_exported_picture_has_each_mark_at_its_time_and_in_its_order(jobs in any_jobs()) {
        let leases = leases(&jobs);
        let picture = export::render(history(&leases), export::Format::Svg, false).unwrap();
        let history = history(&leases);
        let number = |text: &str, after: &str| -> f64 {
            let digits = text.split_once(after).unwrap().1;
            digits[..digits.find(|c: char| c != '.' && !c.is_numeric()).unwrap()].parse().unwrap()
        };

        // The scale is read off the picture's own axis: its first two ticks.
        let mut ticks = picture.lines().zip(picture.lines().skip(1)).filter(|(line, _)| line.contains(" 78V"));
        let mut tick = || ticks.next().map(|(line, label)| (number(line, "\"M"), number(label, "quiet\">") * 1000.0));
        let ((zero, _), (next, time)) = (tick().unwrap(), tick().unwrap());

        let mut marks = Vec::new();
        for group in picture.split("<g ").filter(|group| group.contains("<circle")) {
            let (at, x) = (Moment(number(group, "data-at=\"") as u32), number(group, "cx=\""));
            let true_x = zero + history.time(at).0 as f64 * (next - zero) / time;
            prop_assert!((-2.0..=22.0).contains(&(x - true_x)), "{x} for {true_x}");
            marks.push((at, x as i64));
        }
        marks.sort();
        prop_assert!(!marks.is_empty() && marks.is_sorted_by_key(|(_, x)| *x));
    }

    #[test]
    fn the_axis_of_a_live_run_keeps_its_scale_and_never_outruns_the_clock(
        now in 0..40 * LEASE,
        passed in 0..LEASE / 10,
        is_playground: bool,
        zoom in -4..=4,
        columns in 30..220_u16,
    ) {
        let extent = if is_playground { Extent::Endless } else { Extent::Growing };
        let [before, after] = [now, now + passed].map(|now| {
            let playhead = playhead(Moment(0), Millis(now), Millis(now));
            Axis::new(playhead, Millis(LEASE), extent, zoom, columns)
        });

        prop_assert_eq!(before.step, after.step);
        prop_assert!((Millis::ZERO..=Millis(passed) + after.step).contains(&(after.start - before.start)));
    }
}
