//! Replaces a file whole or not at all, so that a full disk or a kill never leaves half of one.
//!
//! The new contents go to a temporary file in the same folder, which is then renamed over the old one.
//! Call `write` for text that is ready, or use a `Replacement` to write bit by bit.
//!
//! A process that is killed with `SIGKILL` cannot remove its temporary file. So each one is recorded by a
//! symbolic link in the state folder, which `leaselab clean` follows.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::util::dirs;
use crate::util::error::{Context, Result};

const PREFIX: &str = ".leaselab-";
const SUFFIX: &str = ".tmp";

/// A temporary file that is to take another's place. If it is dropped first, it is removed.
pub struct Replacement {
    file: NamedTempFile,
    target: PathBuf,
    /// A link in the state folder, by which `clean` finds the file after a `SIGKILL`.
    _record: Option<TempPath>,
}

impl Replacement {
    /// Begins to replace `path`. Returns `None` if it is not a regular file, such as a device or a pipe;
    /// the caller must then write to it directly.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file())
            || path.starts_with("/dev/fd")
            || path == Path::new("/dev/stdout")
        {
            return Ok(None);
        }
        if old.is_some() {
            // Check that the file may be written, because a rename would replace even a read-only file.
            File::options().append(true).open(path)?;
        }

        // If `path` is a symbolic link, replace the file that it points to and keep the link.
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let file = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(SUFFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(target.parent().unwrap_or(&target))?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions())?;
        }
        // The lock tells `clean` that the file is in use. Failure is ignored, as some file systems have
        // no locks.
        _ = file.as_file().try_lock();

        Ok(Some(Self {
            _record: record(file.path()),
            file,
            target,
        }))
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn finish(self) -> io::Result<()> {
        self.file().sync_data()?;
        self.file.persist(&self.target)?;
        Ok(())
    }
}

pub fn write(path: &Path, text: &str) -> io::Result<()> {
    match Replacement::of(path)? {
        Some(new) => new
            .file()
            .write_all(text.as_bytes())
            .and_then(|()| new.finish()),
        None => fs::write(path, text),
    }
}

/// Writes `text` to a new file, `stem.extension` or else `stem-2.extension` and so on, and returns its
/// path.
pub fn write_new(folder: &Path, stem: &str, extension: &str, text: &str) -> Result<PathBuf> {
    let (path, _) = dirs::create_new(folder, stem, extension)?;
    write(&path, text)
        .inspect_err(|_| _ = fs::remove_file(&path))
        .context(format_args!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Like [`write_new`], but if one of the numbered files already holds `text`, it returns that one.
/// Repeating a command then does not pile up copies.
pub fn write_once(folder: &Path, stem: &str, extension: &str, text: &str) -> Result<PathBuf> {
    let stem = dirs::slug(stem);
    let names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    let mut taken = names
        .map(|name| folder.join(format!("{name}.{extension}")))
        .take_while(|path| path.exists());
    match taken.find(|path| fs::read_to_string(path).is_ok_and(|there| there == text)) {
        Some(path) => Ok(path),
        None => write_new(folder, &stem, extension, text),
    }
}

fn records() -> Option<PathBuf> {
    Some(dirs::state().ok()?.join("unfinished"))
}

/// Links to `temporary` from the state folder, so that `clean` can find it. A failure is not an error,
/// because `export` must work without a home folder.
fn record(temporary: &Path) -> Option<TempPath> {
    let folder = records()?;
    fs::create_dir_all(&folder).ok()?;
    let link = tempfile::Builder::new().make_in(folder, |link| symlink(temporary, link));
    link.ok().map(NamedTempFile::into_temp_path)
}

/// Removes the temporary files that killed processes left behind, and returns their paths.
pub fn clean() -> Vec<PathBuf> {
    let is_ours = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(PREFIX) && name.ends_with(SUFFIX)
    };
    let mut removed = Vec::new();

    for link in records()
        .and_then(|folder| fs::read_dir(folder).ok())
        .into_iter()
        .flatten()
        .flatten()
    {
        let Ok(path) = fs::read_link(link.path()) else {
            continue;
        };
        let file = File::open(&path).ok();
        if file
            .as_ref()
            .is_some_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
        {
            continue;
        }

        _ = fs::remove_file(link.path());
        if is_ours(&path) && fs::remove_file(&path).is_ok() {
            removed.push(path);
        }
    }
    removed
}
