//! The lists of things to open, which filter as the person types.

use std::path::PathBuf;
use std::sync::Arc;

use super::intent::Intent;
use super::menu::{Item, Menu, Pick, item};
use crate::app::challenge::{Challenge, Kind, Progress};
use crate::format::builtin;
use crate::format::design::Design;
use crate::format::scenario::Scenario;

const MAX_RUNS: usize = 500;

fn picker(title: &str, items: Vec<Item>, selected: usize) -> Menu {
    Menu {
        title: title.into(),
        footer: "type to filter  Enter choose  Esc close",
        items,
        selected,
        filter: Some(String::new()),
    }
}

pub fn lessons(here: &str) -> Menu {
    let lessons = Scenario::lessons().unwrap_or_default();
    let lesson = |(number, lesson): (usize, &Scenario)| {
        let star = if lesson.core { '*' } else { ' ' };
        let label = format!("{number:>2} {star} {:<21} {}", lesson.name, lesson.title);
        item(
            label,
            &lesson.about,
            Pick::Lesson(Some(lesson.name.clone())),
        )
    };

    let mut items = vec![item(
        format!("     {:<21} Playground", "playground"),
        "Three workers, a steady supply of jobs, and no script.",
        Pick::Lesson(None),
    )];
    items.extend((1..).zip(&lessons).map(lesson));

    let place = lessons.iter().position(|lesson| lesson.name == here);
    picker(
        "Lessons (* marks the core)",
        items,
        place.map_or(1, |place| place + 1),
    )
}

/// The built-in designs and `own`, starting on one that differs from `current`.
pub fn designs(
    title: &str,
    own: Option<Arc<Design>>,
    current: &str,
    intent: fn(Arc<Design>) -> Intent,
) -> Menu {
    let names = builtin::DESIGNS.names().into_iter();
    let designs: Vec<_> = names
        .filter_map(|name| Design::open(name).ok())
        .chain(own)
        .collect();

    let selected = designs.iter().position(|design| design.name != current);
    let entry = |design: &Arc<Design>| {
        item(
            &design.name,
            &design.title,
            Pick::Intent(intent(design.clone())),
        )
    };
    picker(
        title,
        designs.iter().map(entry).collect(),
        selected.unwrap_or(0),
    )
}

pub fn challenges(all: &[Arc<Challenge>], progress: &Progress, here: Option<&str>) -> Menu {
    let entry = |challenge: &Arc<Challenge>| {
        let best = progress.best(challenge);
        let score = match (challenge.kind, best) {
            (Kind::Break { par, .. }, Some(moves)) => format!(" ({moves} moves, par {par})"),
            _ => String::new(),
        };
        let (sign, kind) = (best.map_or(' ', |_| '✓'), challenge.kind.as_str());

        let label = format!(
            "{sign} {kind:<6}  {:<18}  {}{score}",
            challenge.name, challenge.title
        );
        item(label, &challenge.goal, Pick::Challenge(challenge.clone()))
    };

    let selected = all
        .iter()
        .position(|challenge| Some(challenge.name.as_str()) == here);
    picker(
        "Challenges (✓ marks those won)",
        all.iter().map(entry).collect(),
        selected.unwrap_or(0),
    )
}

/// A trace's name says when it was made, of what, and whether it is a fork.
pub fn past_runs(traces: Vec<PathBuf>) -> Menu {
    let entry = |path: PathBuf| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let dated = stem
            .split_at_checked("20300101-120000-".len())
            .and_then(|(time, name)| {
                let time = jiff::civil::DateTime::strptime("%Y%m%d-%H%M%S-", time).ok()?;
                Some(format!(
                    "{}  {name}",
                    time.strftime("%Y-%m-%d %H:%M:%S UTC")
                ))
            });
        item(
            dated.unwrap_or_else(|| stem.to_string()),
            "",
            Pick::Trace(path.clone()),
        )
    };

    picker(
        "Past runs and forks",
        traces.into_iter().take(MAX_RUNS).map(entry).collect(),
        0,
    )
}
