//! Finds PostgreSQL's programs on this machine.
//!
//! `Install::find` takes the first of these that has `postgres` and `initdb` of a supported version:
//!
//! 1. The folder given by `--pg-bin`. If that is wrong, it is an error and the search ends.
//! 2. The first folder on `PATH`.
//! 3. The newest version in the usual places. `LEASELAB_PG_SEARCH` replaces this step and the one
//!    before.
//! 4. An earlier download, or else a new one.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::advice;
use crate::util::dirs;
use crate::util::error::{Error, Result};

pub const MIN_MAJOR: u32 = 14;

/// The folders to look in, in place of all the usual ones.
const SEARCH_VARIABLE: &str = "LEASELAB_PG_SEARCH";

/// Folders whose children may each hold a `bin`, and what those children's names start with.
const USUAL_PLACES: [(&str, &str); 9] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql"),
    ("/usr/lib", "postgresql"),
    ("/usr/local", "pgsql"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
    ("/opt", "conda"),
];
const CONDA_HOMES: [&str; 5] = [
    "miniconda3",
    "miniforge3",
    "anaconda3",
    "micromamba",
    ".conda",
];

#[derive(Debug, Clone)]
pub struct Install {
    pub bin: PathBuf,
    pub version: String,
    pub major: u32,
}

impl Install {
    /// Looks for PostgreSQL in the order given above. With `offline` it downloads nothing.
    pub async fn find(pg_bin: Option<&Path>, offline: bool) -> Result<Self> {
        if let Some(bin) = pg_bin {
            return Self::at(bin)
                .map_err(|why| Error::Environment(format!("--pg-bin {}: {why}", bin.display())));
        }
        let folders = |variable| {
            env::var_os(variable).map(|paths| env::split_paths(&paths).collect::<Vec<_>>())
        };
        let first = |folders: Vec<PathBuf>| folders.iter().find_map(|bin| Self::at(bin).ok());
        let installed = match folders(SEARCH_VARIABLE) {
            Some(folders) => newest(folders),
            None => first(folders("PATH").unwrap_or_default()).or_else(|| newest(usual_places())),
        };
        let downloaded = || {
            newest(
                children(&downloads().ok()?, "postgresql-")
                    .map(|home| home.join("bin"))
                    .collect(),
            )
        };
        if let Some(install) = installed.or_else(downloaded) {
            return Ok(install);
        }
        let why = match fetch(offline).await {
            Ok(install) => return Ok(install),
            Err(why) => why,
        };
        let command = advice::postgres();
        Err(Error::Environment(format!(
            "no PostgreSQL {MIN_MAJOR} or newer was found, and {why}\nInstall it with: {command}"
        )))
    }

    pub(super) fn at(bin: &Path) -> Result<Self, String> {
        if let Some(missing) = ["postgres", "initdb"]
            .iter()
            .find(|program| !bin.join(program).is_file())
        {
            return Err(format!("there is no `{missing}` in this folder"));
        }
        let program = bin
            .join("postgres")
            .canonicalize()
            .map_err(|error| error.to_string())?;
        let output = Command::new(&program).arg("--version").output();
        let output = output.map_err(|error| format!("`postgres` does not run: {error}"))?;
        let said = String::from_utf8_lossy(&output.stdout);
        let version = said
            .split_whitespace()
            .nth(2)
            .unwrap_or_default()
            .to_owned();
        match version
            .split(|c: char| !c.is_ascii_digit())
            .next()
            .and_then(|major| major.parse().ok())
        {
            Some(major @ MIN_MAJOR..) => Ok(Self {
                bin: program.parent().unwrap_or(bin).into(),
                version,
                major,
            }),
            Some(_) => Err(format!(
                "this is PostgreSQL {version}; leaselab needs {MIN_MAJOR} or newer"
            )),
            None => Err(format!(
                "`postgres` does not run: {}",
                advice::with_missing_library(&program, &String::from_utf8_lossy(&output.stderr))
            )),
        }
    }
}

fn downloads() -> Result<PathBuf> {
    Ok(dirs::cache()?.join("downloads"))
}

#[cfg(feature = "download")]
async fn fetch(offline: bool) -> Result<Install, String> {
    if offline {
        return Err("--offline forbids a download".into());
    }
    let failed = |error| format!("the download failed: {error}");
    let folder = downloads().map_err(failed)?;
    let bin = super::download::fetch(&folder).await.map_err(failed)?;

    Install::at(&bin)
        .map_err(|why| format!("the download in {} does not work: {why}", bin.display()))
}

#[cfg(not(feature = "download"))]
async fn fetch(_offline: bool) -> Result<Install, String> {
    Err("this build of leaselab cannot download it".into())
}

fn newest(mut folders: Vec<PathBuf>) -> Option<Install> {
    folders.sort();
    folders.dedup();
    folders
        .iter()
        .filter_map(|bin| Install::at(bin).ok())
        .max_by_key(|install| install.major)
}

fn children(folder: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

fn usual_places() -> Vec<PathBuf> {
    let mut homes: Vec<PathBuf> = USUAL_PLACES
        .iter()
        .flat_map(|(folder, prefix)| children(Path::new(folder), prefix))
        .collect();
    homes.extend(["/usr".into(), "/usr/local".into()]);
    homes.extend(env::var_os("CONDA_PREFIX").map(PathBuf::from));
    for conda in env::home_dir()
        .iter()
        .flat_map(|home| CONDA_HOMES.map(|name| home.join(name)))
    {
        homes.extend(children(&conda.join("envs"), ""));
        homes.push(conda);
    }
    let configured = Command::new("pg_config").arg("--bindir").output().ok();
    let configured =
        configured.map(|output| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()));
    homes
        .iter()
        .map(|home| home.join("bin"))
        .chain(configured.filter(|bin| bin.is_absolute()))
        .collect()
}
