//! Which lessons the user has done and which challenges they have won.
//!
//! The record is `challenges/progress.toml` in the state folder. The screen writes it, and both the
//! screen and `leaselab list` read it to tick off their lists. Each update reads the file afresh, so that
//! it keeps what another leaselab process has saved in the meantime.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::challenge::Challenge;
use crate::format::source::Source;
use crate::util::error::{Context, Result};
use crate::util::{dirs, replace};

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The names of the built-in lessons that have been played to their last caption.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    lessons: BTreeSet<String>,
    /// For each challenge that has been won, by name, the fewest moves that it took. A win by mending a
    /// design is stored as 0.
    #[serde(default)]
    won: BTreeMap<String, u32>,
}

impl Progress {
    pub fn load() -> Result<Self> {
        match path()? {
            path if path.exists() => Source::read(&path)?.toml(),
            _ => Ok(Self::default()),
        }
    }

    pub fn best(&self, challenge: &Challenge) -> Option<u32> {
        self.won.get(&challenge.name).copied()
    }

    pub fn has_done(&self, lesson: &str) -> bool {
        self.lessons.contains(lesson)
    }

    pub fn record_win(challenge: &Challenge, moves: u32) -> Result<()> {
        Self::update(|progress| {
            let best = progress.won.entry(challenge.name.clone()).or_insert(moves);
            *best = moves.min(*best);
        })
    }

    pub fn record_lesson(name: &str) -> Result<()> {
        Self::update(|progress| _ = progress.lessons.insert(name.into()))
    }

    /// Loads, changes and saves the record. If the file cannot be read, this fails without overwriting
    /// it.
    fn update(change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut progress = Self::load()?;
        change(&mut progress);

        let (folder, path) = (dirs::challenges()?, path()?);
        let text = toml::to_string(&progress).context("cannot save your progress")?;
        let write = || {
            std::fs::create_dir_all(&folder)?;
            replace::write(&path, &text)
        };
        write().context(format_args!(
            "cannot save your progress in {}",
            path.display()
        ))
    }
}

fn path() -> Result<PathBuf> {
    Ok(dirs::challenges()?.join("progress.toml"))
}
