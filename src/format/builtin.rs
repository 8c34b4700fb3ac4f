//! The migrations, designs, scenarios, challenges and playlists that are compiled into the binary.
//!
//! Users ask for them by name: `fenced` is the file `NN-fenced.sql` in `assets/designs/`. Wherever a
//! name or a path may be given, `Builtins::open` resolves it, and a built-in wins over a file of the
//! same name. To add a built-in, put a numbered file in its folder; no list here needs to change.

use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};

use crate::format::source::Source;
use crate::util::error::{Error, Result};
use crate::util::text;

/// A folder of built-in files. A file's name starts with its place in teaching order: `03-name.ext`.
pub struct Builtins {
    kind: &'static str,
    extension: &'static str,
    dir: Dir<'static>,
}

pub static MIGRATIONS: Builtins = Builtins {
    kind: "migration",
    extension: "sql",
    dir: include_dir!("$CARGO_MANIFEST_DIR/migrations"),
};
pub static DESIGNS: Builtins = Builtins {
    kind: "design",
    extension: "sql",
    dir: include_dir!("$CARGO_MANIFEST_DIR/assets/designs"),
};
pub static SCENARIOS: Builtins = Builtins {
    kind: "scenario",
    extension: "toml",
    dir: include_dir!("$CARGO_MANIFEST_DIR/scenarios"),
};

pub static CHALLENGES: Builtins = Builtins {
    kind: "challenge",
    extension: "toml",
    dir: include_dir!("$CARGO_MANIFEST_DIR/assets/challenges"),
};
pub static PLAYLISTS: Builtins = Builtins {
    kind: "playlist",
    extension: "toml",
    dir: include_dir!("$CARGO_MANIFEST_DIR/assets/playlists"),
};

pub const DEFAULT_DESIGN: &str = "fenced";
pub const PLAYGROUND: &str = include_str!("../../assets/playground.toml");

impl Builtins {
    /// The name and text of each file, in teaching order. The name has no number and no extension.
    pub fn entries(&self) -> Vec<(&'static str, &'static str)> {
        let mut files: Vec<_> = self.dir.files().collect();
        files.sort_by_key(|file| file.path());
        let entry = |file: &'static include_dir::File| {
            let stem = file
                .path()
                .to_str()?
                .strip_suffix(self.extension)?
                .strip_suffix('.')?;
            Some((stem.split_once(['-', '_'])?.1, file.contents_utf8()?))
        };
        files.into_iter().filter_map(entry).collect()
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.entries().into_iter().map(|(name, _)| name).collect()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Source>> {
        let found = self
            .entries()
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(name, text)| Source::embedded(name, text))
    }

    /// The built-in of this name, or else the file at this path relative to `folder`. Without a
    /// `folder` only built-ins are found, so text that is not a file itself cannot make the lab read
    /// files.
    pub fn open(&self, name: &str, folder: Option<&Path>) -> Result<Arc<Source>> {
        if let Some(source) = self.get(name) {
            return Ok(source);
        }
        match folder.map(|folder| folder.join(name)) {
            Some(path) if name.contains(['/', '.']) || path.exists() => Source::read(&path),
            _ => Err(Error::input(text::unknown(self.kind, name, self.names()))),
        }
    }
}
