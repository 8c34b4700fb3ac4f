//! Where a flag such as `--trace` or `--junit` sends its output: to a file, or, for `-`, to
//! standard output. Every flag that names something to write is parsed here, so that none of them
//! makes a file named `-`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::format::trace::Recorder;
use crate::util::error::{Context, Result};
use crate::util::replace;

const DASH: &str = "-";

#[derive(Debug, Clone, PartialEq)]
pub enum Destination {
    Stdout,
    File(PathBuf),
}

impl From<OsString> for Destination {
    fn from(name: OsString) -> Self {
        match name == DASH {
            true => Self::Stdout,
            false => Self::File(name.into()),
        }
    }
}

impl Destination {
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Stdout => None,
            Self::File(path) => Some(path),
        }
    }

    /// The name as it was typed.
    pub fn name(&self) -> &Path {
        self.file().unwrap_or(Path::new(DASH))
    }

    /// Writes `text`. An existing file is replaced whole, or left as it was if the write fails.
    pub fn write(&self, text: &str) -> Result<()> {
        match self {
            Self::Stdout => Stdout
                .write_all(text.as_bytes())
                .context("cannot write to standard output"),
            Self::File(path) => {
                replace::write(path, text).context(format_args!("cannot write {}", path.display()))
            }
        }
    }
}

/// Starts a trace at `destination`, or else under a new name in the state folder.
pub fn recorder(destination: Option<&Destination>, scenario: &str) -> Result<Recorder> {
    match destination {
        Some(Destination::Stdout) => Ok(Recorder::streaming(DASH.into(), Stdout)),
        _ => Recorder::create(destination.and_then(Destination::file), scenario),
    }
}

/// Where a trace went, in words.
pub fn describe(name: &Path) -> String {
    match name.as_os_str() == DASH {
        true => "standard output".into(),
        false => name.display().to_string(),
    }
}

/// The parser for a flag that names a folder to write into.
pub fn folder() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.as_os_str() == DASH {
        true => Err("this flag names a folder, so it cannot be standard output"),
        false => Ok(path),
    })
}

/// Standard output, unbuffered. A closed pipe, as after `| head`, is not an error: the command
/// still ends with its own exit code.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
