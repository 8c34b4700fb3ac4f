//! Which challenges have been won, kept in the state folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::file::Challenge;
use crate::format::source::Source;
use crate::util::error::{Context, Result};
use crate::util::{dirs, replace};

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The fewest moves of a win, by challenge name. A mended design counts as no moves.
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

    /// A file that cannot be read is left as it is.
    pub fn record(challenge: &Challenge, moves: u32) -> Result<()> {
        let mut progress = Self::load()?;
        let best = progress
            .best(challenge)
            .map_or(moves, |best| best.min(moves));
        progress.won.insert(challenge.name.clone(), best);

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
