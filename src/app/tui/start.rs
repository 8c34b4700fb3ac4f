//! The start menu: the places that a newcomer can go to, and how many lessons and challenges are done.
//!
//! `library::open_start_menu` builds it from the saved progress, `view/start.rs` draws it, and
//! `library::go_to` opens the chosen `Destination`.

use std::sync::Arc;

use crate::app::challenge::Challenge;
use crate::app::progress::Progress;
use crate::format::builtin;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    FirstLesson,
    Playground,
    Lessons,
    Challenges,
    Search,
}

pub struct Entry {
    pub destination: Destination,
    pub name: &'static str,
    pub about: &'static str,
    /// Such as "3 of 38 done". It is empty where there is nothing to count.
    pub tally: String,
}

pub struct StartMenu {
    pub entries: [Entry; 5],
    pub selected: usize,
}

impl StartMenu {
    pub fn new(progress: &Progress, challenges: &[Arc<Challenge>]) -> Self {
        let lessons = builtin::SCENARIOS.names();
        let done = lessons.iter().filter(|name| progress.has_done(name));
        let won = challenges
            .iter()
            .filter_map(|challenge| progress.best(challenge));

        let entry = |destination, name, about, tally| Entry {
            destination,
            name,
            about,
            tally,
        };
        let entries = [
            entry(
                Destination::FirstLesson,
                "See it happen",
                "one job, two workers, one race",
                String::new(),
            ),
            entry(
                Destination::Playground,
                "Playground",
                "pause, kill and delay workers yourself",
                String::new(),
            ),
            entry(
                Destination::Lessons,
                "Lessons",
                "one race each, in chapters",
                format!("{} of {} done", done.count(), lessons.len()),
            ),
            entry(
                Destination::Challenges,
                "Challenges",
                "break a queue, then mend one",
                format!("{} of {} won", won.count(), challenges.len()),
            ),
            entry(
                Destination::Search,
                "Search a queue",
                "let the lab find the race in yours",
                String::new(),
            ),
        ];

        // The cursor starts on the next thing to try.
        let has_seen_race = lessons.first().is_some_and(|name| progress.has_done(name));
        let next = match has_seen_race {
            true => Destination::Challenges,
            false => Destination::FirstLesson,
        };
        let selected = entries.iter().position(|entry| entry.destination == next);
        Self {
            selected: selected.unwrap_or(0),
            entries,
        }
    }

    /// Moves the cursor by `rows`, wrapping around at either end.
    pub fn move_by(&mut self, rows: isize) {
        let count = self.entries.len() as isize;
        self.selected = (self.selected as isize + rows).rem_euclid(count) as usize;
    }

    pub fn destination(&self) -> Destination {
        self.entries[self.selected].destination
    }
}
