//! Where leaselab keeps its files, and how new files get their names.
//!
//! Whatever the user may want to keep, such as traces and saved scenarios, goes in the *state folder*,
//! usually `~/.local/state/leaselab`. Whatever can be made or downloaded again goes in the cache folder.
//! The functions that return these paths do not create the folders.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::util::error::{Context, Result};

fn base() -> Result<impl BaseStrategy> {
    etcetera::choose_base_strategy().context("cannot find your home folder; set HOME")
}

pub fn state() -> Result<PathBuf> {
    let base = base()?;
    Ok(base
        .state_dir()
        .unwrap_or_else(|| base.data_dir())
        .join("leaselab"))
}

pub fn traces() -> Result<PathBuf> {
    Ok(state()?.join("traces"))
}

pub fn scenarios() -> Result<PathBuf> {
    Ok(state()?.join("scenarios"))
}

/// Designs that a person edits from the screen.
pub fn designs() -> Result<PathBuf> {
    Ok(state()?.join("designs"))
}

pub fn challenges() -> Result<PathBuf> {
    Ok(state()?.join("challenges"))
}

pub fn exports() -> Result<PathBuf> {
    Ok(state()?.join("exports"))
}

pub fn cache() -> Result<PathBuf> {
    Ok(base()?.cache_dir().join("leaselab"))
}

/// Makes a name or a path safe to use in a file name: `designs/my queue.sql` becomes `my-queue`.
pub fn slug(name: &str) -> String {
    let stem = Path::new(name)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    stem.chars()
        .take(48)
        .map(|c| {
            if c.is_alphanumeric() || c == '_' {
                c
            } else {
                '-'
            }
        })
        .collect()
}

/// Creates `stem.extension` in `folder` or, if that exists, `stem-2.extension` and so on. It never opens
/// an existing file, even if another process is choosing a name at the same time.
pub fn create_new(folder: &Path, stem: &str, extension: &str) -> Result<(PathBuf, File)> {
    fs::create_dir_all(folder).context(format_args!("cannot create {}", folder.display()))?;
    let mut path = folder.join(format!("{stem}.{extension}"));
    for next in 2.. {
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path = folder.join(format!("{stem}-{next}.{extension}"));
            }
            created => {
                let file = created.context(format_args!("cannot create {}", path.display()))?;
                return Ok((path, file));
            }
        }
    }
    unreachable!("some number is free")
}
