//! The private server's temporary folder, and the account that owns it.
//!
//! The folder holds the data directory, the socket and the log. The server asks for no password, so
//! what keeps other users out is that only the owner may enter the folder. If the lab runs as root, the
//! owner is `postgres`, or else `nobody`.
//!
//! Dropping a `Folder` deletes it. A live run holds a file lock on its folder, so `clean` can tell the
//! folders of killed runs from those in use.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use nix::sys::statvfs::{Statvfs, statvfs};
use nix::unistd::{Gid, Uid, User};
use tempfile::TempDir;

use crate::util::error::{Context, Result};

const PREFIX: &str = "leaselab-";
/// Written once the folder is locked, so a folder that has it and is not locked is abandoned.
const MARKER: &str = "leaselab-run";
/// A socket's whole path must fit in about 104 bytes.
const MAX_PARENT_LENGTH: usize = 68;

/// A file system with fewer free bytes counts as full. The server's WAL grows by files of 2 MiB.
const MIN_FREE_BYTES: u128 = 4 << 20;

/// The temporary directory that was found to be full, if any, for `disk_full_hint`.
static FULL: OnceLock<PathBuf> = OnceLock::new();

/// Who the server runs as, where that is not this process's user: PostgreSQL refuses to run as root.
#[derive(Debug, Clone, Copy)]
pub struct Account {
    uid: u32,
    gid: u32,
}

impl Account {
    fn for_root() -> Option<Self> {
        Uid::effective().is_root().then(|| {
            let user = ["postgres", "nobody"]
                .iter()
                .find_map(|name| User::from_name(name).ok()?);
            user.map_or(
                Self {
                    uid: 65534,
                    gid: 65534,
                },
                |user| Self {
                    uid: user.uid.as_raw(),
                    gid: user.gid.as_raw(),
                },
            )
        })
    }

    fn can_enter(self, folder: &Path) -> bool {
        let is_open = |data: fs::Metadata| {
            data.mode() & if data.uid() == self.uid { 0o100 } else { 0o001 } != 0
        };
        folder.canonicalize().is_ok_and(|real| {
            real.ancestors()
                .all(|folder| folder.metadata().is_ok_and(is_open))
        })
    }
}

pub struct Folder {
    dir: TempDir,
    pub account: Option<Account>,
    /// Held for as long as the run lives; the kernel lets go when it dies.
    _lock: File,
}

impl Folder {
    pub fn create() -> Result<Self> {
        let account = Account::for_root();
        let suits = |parent: &PathBuf| {
            parent.as_os_str().len() <= MAX_PARENT_LENGTH
                && parent.is_dir()
                && account.is_none_or(|account| account.can_enter(parent))
        };
        let parent = parents()
            .into_iter()
            .find(suits)
            .unwrap_or_else(std::env::temp_dir);
        let create = || {
            let dir = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(&parent)?;
            let lock = File::open(dir.path())?;
            lock.lock()?;
            File::create(dir.path().join(MARKER))?;
            set_owner(dir.path(), account)?;
            io::Result::Ok(Self {
                dir,
                account,
                _lock: lock,
            })
        };
        create()
            .inspect_err(|_| note_if_full(&parent))
            .context(format_args!(
                "cannot create a folder for PostgreSQL in {}",
                parent.display()
            ))
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Who the server runs as, if that is not this process's user.
    pub fn user(&self) -> Option<(Uid, Gid)> {
        self.account
            .map(|account| (account.uid.into(), account.gid.into()))
    }

    /// A command that runs as the server's account, out of reach of the terminal's signals.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = self.command_without_account(program);
        if let Some(account) = self.account {
            command.uid(account.uid).gid(account.gid);
        }
        command
    }

    /// Like `command`, for a caller that switches to the server's account itself.
    pub fn command_without_account(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let inherited = std::env::vars_os().filter(|(name, _)| {
            !name.to_string_lossy().starts_with("PG") && name != "LEASELAB_DATABASE_URL"
        });
        command
            .env_clear()
            .envs(inherited)
            .env("LC_ALL", "C")
            .current_dir(self.path())
            .stdin(Stdio::null())
            .process_group(0);
        command
    }

    /// A folder from which the server's account can run the programs in `bin`. That is `bin` itself,
    /// unless the account cannot enter it, as under root's home. The install is then hard-linked or
    /// copied into this folder.
    pub fn reachable(&self, bin: &Path) -> Result<PathBuf> {
        let (Some(home), Some(false)) = (
            bin.parent(),
            self.account.map(|account| account.can_enter(bin)),
        ) else {
            return Ok(bin.into());
        };
        let copy = self.path().join("install");
        let link = || {
            fs::create_dir(&copy)?;
            for part in ["bin", "lib", "lib64", "share"]
                .iter()
                .filter(|part| home.join(part).is_dir())
            {
                link_tree(&home.join(part), &copy.join(part))?;
            }
            fs::set_permissions(&copy, fs::Permissions::from_mode(0o755))
        };
        link().context(format_args!(
            "cannot make {} readable for the server's account",
            bin.display()
        ))?;
        Ok(copy.join("bin"))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        note_if_full(self.path().parent().unwrap_or(self.path()));
    }
}

/// Records that the file system is full. This must be checked before the server's files are
/// deleted, because a server that runs out of space dies without saying why.
fn note_if_full(parent: &Path) {
    let is_full = |space: Statvfs| {
        (space.blocks_available() as u128 * space.fragment_size() as u128) < MIN_FREE_BYTES
    };
    if statvfs(parent).is_ok_and(is_full) {
        _ = FULL.set(parent.into());
    }
}

/// The likely cause of a failure, if a server's folder has been short of room.
pub fn disk_full_hint() -> Option<String> {
    let parent = FULL.get()?.display();
    Some(format!(
        "{parent} is full; make room there, or point TMPDIR at a folder that has some"
    ))
}

fn set_owner(path: &Path, account: Option<Account>) -> io::Result<()> {
    account.map_or(Ok(()), |account| {
        lchown(path, Some(account.uid), Some(account.gid))
    })
}

/// Copies a data directory, for `account` to own.
pub fn copy_tree(from: &Path, to: &Path, account: Option<Account>) -> io::Result<()> {
    if from.symlink_metadata()?.is_dir() {
        fs::create_dir(to)?;
        fs::set_permissions(to, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            copy_tree(&entry.path(), &to.join(entry.file_name()), account)?;
        }
    } else {
        fs::copy(from, to)?;
    }
    set_owner(to, account)
}

fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, fs::Permissions::from_mode(0o755))?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        if kind.is_symlink() {
            symlink(fs::read_link(&from)?, &to)?;
        } else if !kind.is_dir() {
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
        } else if !entry.file_name().to_string_lossy().starts_with("python") {
            // A conda environment's Python is most of its bulk, and the server has no use for it.
            link_tree(&from, &to)?;
        }
    }
    Ok(())
}

fn parents() -> Vec<PathBuf> {
    let mut parents = vec![
        std::path::absolute(std::env::temp_dir()).unwrap_or_default(),
        "/tmp".into(),
    ];
    parents.dedup();
    parents
}

/// Removes the folders of runs that were killed, and says which.
pub fn clean() -> Vec<PathBuf> {
    let entries = parents()
        .into_iter()
        .filter_map(|parent| fs::read_dir(parent).ok())
        .flatten()
        .flatten();
    let ours = entries.filter(|entry| {
        entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
    });
    let remove = |path: &PathBuf| {
        let lock = File::open(path)
            .ok()
            .filter(|_| path.join(MARKER).is_file());
        lock.is_some_and(|lock| lock.try_lock().is_ok() && fs::remove_dir_all(path).is_ok())
    };
    ours.map(|entry| entry.path()).filter(remove).collect()
}
