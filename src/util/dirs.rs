//! Where the user's traces, logs and caches go, and how new files get their names.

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

/// The last part of a name or path, fit to be part of a file name.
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

/// Creates `stem.extension`, or `stem-2.extension` and so on: never a file that exists.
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
