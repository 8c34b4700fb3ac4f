//! The library that makes a process follow the lab's clock, and the lab's side of it.
//!
//! It is built from the C files here (`preload.h` explains how it works) and carried in the binary.
//! [`Preload::install`] writes it to the private server's folder. The server and each program then
//! get a [`SharedClock`], through which the lab sets their time and fires their timers.

mod shared_clock;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use shared_clock::{ForkPoint, SharedClock, Timer};

use crate::util::error::{Context, Result};

/// Empty on a system that the library does not support.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
pub const LIBRARY_NAME: &str = "libleaselab-clock.so";

pub struct Preload {
    folder: PathBuf,
    pub server_clock: SharedClock,
}

/// Whether programs get the lab's clock. `LEASELAB_FAKETIME=off` leaves them their real timers.
pub fn is_offered_to_programs() -> bool {
    !LIBRARY.is_empty() && std::env::var_os("LEASELAB_FAKETIME").is_none_or(|value| value != "off")
}

/// The programs that could connect anywhere on this system, in words, if there are any.
pub fn unconfined_programs() -> Option<&'static str> {
    let probe = || {
        let folder = tempfile::tempdir().ok()?;
        let preload = Preload::install(folder.path()).ok()??;
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "exit 2"])
            .envs(preload.variables(None))
            .env("LEASELAB_PROBE_LANDLOCK", "1");
        shell.output().ok()?.status.code()
    };

    // The library ends the shell with 0 or 1, if it has been loaded.
    match probe() {
        Some(0) => None,
        Some(1) => Some("Go and static programs"),
        _ => Some("any program"),
    }
}

impl Preload {
    pub fn install(folder: &Path) -> Result<Option<Self>> {
        if LIBRARY.is_empty() {
            return Ok(None);
        }
        std::fs::write(folder.join(LIBRARY_NAME), LIBRARY)
            .context(format_args!("cannot write to {}", folder.display()))?;

        Ok(Some(Self {
            folder: folder.into(),
            server_clock: SharedClock::for_server(folder)?,
        }))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The environment that loads the library into a process, and puts it on `clock`.
    pub fn variables(&self, clock: Option<&SharedClock>) -> Vec<(&'static str, OsString)> {
        let before_inherited = |name, mut value: OsString| {
            if let Some(inherited) = std::env::var_os(name).filter(|value| !value.is_empty()) {
                value.push(":");
                value.push(inherited);
            }
            (name, value)
        };
        let mut variables =
            Vec::from_iter(clock.map(|clock| ("LEASELAB_CLOCK", clock.path().into())));

        // The loader splits LD_PRELOAD at spaces too, but not its search path.
        if self.folder.to_string_lossy().contains(' ') {
            variables.push(before_inherited("LD_LIBRARY_PATH", (&self.folder).into()));
            variables.push(before_inherited("LD_PRELOAD", LIBRARY_NAME.into()));
        } else {
            let library = self.folder.join(LIBRARY_NAME);
            variables.push(before_inherited("LD_PRELOAD", library.into()));
        }
        variables
    }
}
