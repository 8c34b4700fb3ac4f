//! Creates the private server's data directory.
//!
//! `initdb` is slow, so its result, with the roles of `sql/bootstrap.sql` added, is kept in the user's
//! cache. `Server::start` first tries `Template::copy`, and falls back to `Template::initialise`.
//!
//! The cache is safe to delete. Its name depends on the install, its version and the bootstrap SQL, so
//! an outdated copy is never picked. A checksum detects a damaged one.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::advice;
use super::folder::{Folder, copy_tree};
use super::install::Install;
use crate::util::dirs;
use crate::util::error::{Context, Error, Result};

const BOOTSTRAP: &str = include_str!("../sql/bootstrap.sql");

const CHECKSUM: &str = "leaselab-checksum";

/// The path of the cached data directory, or `None` if the user has no cache folder.
pub struct Template(Option<PathBuf>);

impl Template {
    pub fn of(install: &Install) -> Self {
        let mut key = DefaultHasher::new();
        (&install.bin, BOOTSTRAP, CHECKSUM).hash(&mut key);
        Self(
            dirs::cache().ok().map(|cache| {
                cache.join(format!("cluster-{}-{:016x}", install.version, key.finish()))
            }),
        )
    }

    /// Copies the cached data directory to `data`, and returns whether that gave an intact one. A cache
    /// cleaner or a crash may have damaged it.
    pub fn copy(&self, folder: &Folder, data: &Path) -> bool {
        let is_whole = |cached: &PathBuf| {
            copy_tree(cached, data, folder.account)?;
            std::io::Result::Ok(fs::read_to_string(data.join(CHECKSUM))? == checksum(data)?)
        };
        self.0
            .as_ref()
            .is_some_and(|cached| is_whole(cached).unwrap_or(false))
    }

    /// Makes `data` anew, and caches it in place of whatever was there.
    pub fn initialise(&self, folder: &Folder, bin: &Path, data: &Path) -> Result<()> {
        _ = fs::remove_dir_all(data);
        let mut initdb = folder.command(&bin.join("initdb"));
        initdb.args([
            "--no-sync",
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            "--locale=C",
            "--wal-segsize=2",
        ]);
        run(initdb.arg(data), "")?;
        let mut single = folder.command(&bin.join("postgres"));
        single
            .args(["--single", "-F", "-c", "exit_on_error=on", "-D"])
            .arg(data)
            .arg("postgres");
        run(&mut single, BOOTSTRAP)?;
        if let Some(Err(error)) = self.0.as_ref().map(|cached| store(data, cached)) {
            tracing::warn!("cannot cache the data directory: {error}");
        }
        Ok(())
    }
}

/// A checksum of the names and contents of everything in `folder`.
fn checksum(folder: &Path) -> std::io::Result<String> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| entry.file_name() != CHECKSUM);
    entries.sort_by_key(fs::DirEntry::file_name);

    let mut sum = crc32fast::Hasher::new();
    for entry in entries {
        sum.update(entry.file_name().as_encoded_bytes());
        sum.update(&match entry.file_type()?.is_dir() {
            true => checksum(&entry.path())?.into_bytes(),
            false => fs::read(entry.path())?,
        });
    }
    Ok(format!("{:08x}", sum.finalize()))
}

/// Copies `data` into the cache. It is moved into place by a rename, so that another instance sees
/// either a whole directory or none.
fn store(data: &Path, cached: &Path) -> std::io::Result<()> {
    let cache = cached.parent().unwrap_or(cached);
    fs::create_dir_all(cache)?;
    let staging = tempfile::tempdir_in(cache)?;
    copy_tree(data, &staging.path().join("new"), None)?;
    fs::write(staging.path().join("new").join(CHECKSUM), checksum(data)?)?;
    _ = fs::rename(cached, staging.path().join("old"));
    fs::rename(staging.path().join("new"), cached)
}

fn run(command: &mut Command, input: &str) -> Result<()> {
    let program = Path::new(command.get_program()).display().to_string();
    let started = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = started.context(format_args!("cannot run {program}"))?;
    // A broken pipe is ignored, because the program's own error output says more.
    _ = child
        .stdin
        .take()
        .map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child
        .wait_with_output()
        .context(format_args!("cannot run {program}"))?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::Environment(format!(
        "{program} failed: {}",
        advice::with_missing_library(
            Path::new(command.get_program()),
            &String::from_utf8_lossy(&output.stderr)
        )
    )))
}
