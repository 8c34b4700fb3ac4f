//! Reads text files as people save them, and makes errors that point at a line.
//!
//! A `Source` is the whole text of one file, converted to UTF-8 with `\n` line ends and checked against
//! the size limits. Parsers keep a `Place` (a source and a byte offset) beside what they read, so a
//! mistake that is found much later, even by PostgreSQL, can still be shown at its line. Traces are too
//! large to hold as text, and are streamed through `open_text` instead.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::util::error::{Error, Location, Result};
use crate::util::{limits, text};

/// A file's text in UTF-8 with `\n` line ends.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    /// `None` for built-ins and for text stored in a trace. Such a source cannot include other files.
    pub path: Option<PathBuf>,
    pub text: String,
}

impl Source {
    /// A source for text that is not read from a file, such as a built-in or a part of a trace.
    pub fn embedded(name: &str, text: &str) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            path: None,
            text: unix_lines(text),
        })
    }

    pub fn read(path: &Path) -> Result<Arc<Self>> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        open_text(path, limits::FILE_BYTES)?
            .read_to_end(&mut bytes)
            .map_err(|error| unreadable(path, error))?;
        if bytes.len() as u64 > limits::FILE_BYTES {
            return Err(too_large(path, limits::FILE_BYTES));
        }

        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
            Error::input(format!(
                "{name}:{line}: this is neither UTF-8 nor UTF-16 with a byte-order mark; save the file as UTF-8"
            ))
        })?;

        let source = Arc::new(Self {
            name,
            path: Some(path.into()),
            text: unix_lines(&text),
        });

        let mut offset = 0;
        for line in source.text.split_inclusive('\n') {
            if line.len() > limits::LINE_BYTES {
                let limit = limits::LINE_BYTES >> 10;
                return Err(source
                    .at(offset)
                    .error(format!("this line is longer than the limit of {limit} KiB")));
            }
            if line.contains('\0') {
                return Err(source.at(offset).error(ZERO_BYTE));
            }
            offset += line.len();
        }

        Ok(source)
    }

    pub fn at(self: &Arc<Self>, offset: usize) -> Place {
        Place {
            source: self.clone(),
            offset,
        }
    }

    /// The start of the line with this number, counted from 1.
    pub fn at_line(self: &Arc<Self>, number: usize) -> Option<Place> {
        let earlier = self.text.split_inclusive('\n').take(number.checked_sub(1)?);
        Some(self.at(earlier.map(str::len).sum()))
    }

    /// Parses the text as TOML, and reports a mistake at its line.
    pub fn toml<T: serde::de::DeserializeOwned>(self: &Arc<Self>) -> Result<T> {
        toml::from_str(&self.text).map_err(|error: toml::de::Error| {
            let place = self.at(error.span().map_or(0, |span| span.start));
            place.error(error.message().trim())
        })
    }

    /// Refuses a TOML file whose `version` is above `known`. Call this before parsing the rest, so that
    /// the user is told to upgrade instead of being told about an unknown key.
    pub fn check_version(self: &Arc<Self>, known: u32) -> Result<()> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: Option<toml::Spanned<u32>>,
        }

        match self.toml::<Versioned>()?.version {
            Some(version) if *version.get_ref() > known => {
                Err(self.at(version.span().start).error(format!(
                    "version {} needs a newer leaselab; this one reads version {known}",
                    version.get_ref()
                )))
            }
            _ => Ok(()),
        }
    }

    /// The name of a built-in, or the file name without its folder and extension.
    pub fn short_name(&self) -> String {
        match self.path {
            Some(_) => crate::util::dirs::slug(&self.name),
            None => self.name.clone(),
        }
    }

    /// The folder that relative paths in this file start from.
    pub fn folder(&self) -> Option<&Path> {
        self.path.as_deref()?.parent()
    }
}

/// A position in a [`Source`].
#[derive(Debug, Clone)]
pub struct Place {
    pub source: Arc<Source>,
    pub offset: usize,
}

impl Place {
    pub fn plus(&self, bytes: usize) -> Self {
        self.source.at(self.offset + bytes)
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error::input_at(self.location(), message)
    }

    pub fn location(&self) -> Location {
        let start = self.before().rfind('\n').map_or(0, |end| end + 1);
        let line = self.source.text[start..].lines().next().unwrap_or_default();

        Location {
            file: self.source.name.clone(),
            line: self.line_number(),
            excerpt: text::clip(line.trim(), 200).into(),
        }
    }

    /// The file name and the line number, such as "worker.js:41".
    pub fn without_folder(&self) -> String {
        let file = self.source.name.rsplit('/').next().unwrap_or_default();
        format!("{file}:{}", self.line_number())
    }

    fn before(&self) -> &str {
        &self.source.text[..self.source.text.floor_char_boundary(self.offset)]
    }

    pub fn line_number(&self) -> usize {
        self.before().matches('\n').count() + 1
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line_number())
    }
}

fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Opens a text file of at most `limit` bytes, to be read as UTF-8.
///
/// A byte-order mark is removed, and a file that it marks as UTF-16 is converted. Other bytes pass
/// unchanged, so that the caller can name the line that is not UTF-8.
pub fn open_text(path: &Path, limit: u64) -> Result<impl Read + Send + use<>> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    let metadata = file.metadata().map_err(|error| unreadable(path, error))?;
    if metadata.len() > limit {
        return Err(too_large(path, limit));
    }

    // A pipe has no size, so the limit is applied to what is read as well.
    Ok(DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file.take(limit + 1)))
}

/// UTF-16 without a byte-order mark is the usual cause of a zero byte in a file meant as text.
pub const ZERO_BYTE: &str = "this line holds a zero byte, so the file is not text or is UTF-16 without a byte-order mark; save it as UTF-8";

fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::input(format!("cannot read {}: {error}", path.display()))
}

fn too_large(path: &Path, limit: u64) -> Error {
    let limit = match limit >> 30 {
        0 => format!("{} MiB", limit >> 20),
        gibibytes => format!("{gibibytes} GiB"),
    };
    Error::input(format!(
        "{} is larger than the limit of {limit}",
        path.display()
    ))
}
