//! Builds the menus of things to open: lessons, designs, challenges and past runs.
//!
//! Each function returns a `Menu` that filters as the person types, with the most likely choice selected.
//! The caller shows it as an overlay, and `input` acts on the choice.

use std::path::PathBuf;
use std::sync::Arc;

use super::intent::Intent;
use super::menu::{Item, Menu, Pick, item};
use crate::app::challenge::{Challenge, Kind};
use crate::app::course::Chapter;
use crate::app::progress::Progress;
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

/// Starts on the lesson named `here`, or else on the first that is not done.
pub fn lessons(chapters: &[Chapter], progress: &Progress, here: &str) -> Menu {
    let mut items = vec![item(
        format!("    {:<21} Playground", "playground"),
        "Three workers, a steady supply of jobs, and no script.",
        Pick::Lesson(None),
    )];
    let (mut current, mut first_to_do) = (None, None);

    for (number, Chapter { title, lessons }) in (1..).zip(chapters) {
        let is_done = |lesson: &Scenario| progress.has_done(&lesson.name);
        let done = lessons.iter().filter(|lesson| is_done(lesson)).count();
        let heading = format!("{number}. {title}  ({done} of {} done)", lessons.len());

        for lesson in lessons {
            if lesson.name == here {
                current = Some(items.len());
            }
            if !is_done(lesson) {
                first_to_do.get_or_insert(items.len());
            }

            let tick = if is_done(lesson) { '✓' } else { ' ' };
            let star = if lesson.core { '*' } else { ' ' };
            let label = format!("{tick} {star} {:<21} {}", lesson.name, lesson.title);
            let pick = Pick::Lesson(Some(lesson.name.clone()));
            items.push(Item {
                heading: Some(heading.clone()),
                ..item(label, &lesson.about, pick)
            });
        }
    }

    picker(
        "Lessons (* marks the core, ✓ those done)",
        items,
        current.or(first_to_do).unwrap_or(1),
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

/// Starts on the challenge named `here`, or else on the first that is not won.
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
        .position(|challenge| Some(challenge.name.as_str()) == here)
        .or_else(|| {
            all.iter()
                .position(|challenge| progress.best(challenge).is_none())
        });
    picker(
        "Challenges (✓ marks those won)",
        all.iter().map(entry).collect(),
        selected.unwrap_or(0),
    )
}

/// Lists traces by file name alone. A name holds the time, the scenario and whether the run is a fork, so
/// no file has to be opened.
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
