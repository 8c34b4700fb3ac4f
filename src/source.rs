//! Text files as people save them, and errors that point at a line.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::{Error, Location, Result};
use crate::{limits, text};

/// A file's text in UTF-8 with `\n` line ends.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    /// Absent for built-ins and for text stored in a trace, which may not reach for other files.
    pub path: Option<PathBuf>,
    pub text: String,
}

impl Source {
    pub fn embedded(name: &str, text: &str) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            path: None,
            text: unix_lines(text),
        })
    }

    pub fn read(path: &Path) -> Result<Arc<Self>> {
        let name = path.display().to_string();
        let bytes = read_utf8(path, limits::FILE_BYTES)?;
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
            Error::input(format!(
                "{name}:{line}: this is not UTF-8 or UTF-16 text; save the file as UTF-8"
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
                return Err(source
                    .at(offset)
                    .error("this line holds a zero byte; is the file text?"));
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

    /// The folder that relative paths in this file start from.
    /// Reads it as TOML. A mistake is named at its line.
    pub fn toml<T: serde::de::DeserializeOwned>(self: &Arc<Self>) -> Result<T> {
        toml::from_str(&self.text).map_err(|error: toml::de::Error| {
            let place = self.at(error.span().map_or(0, |span| span.start));
            place.error(error.message().trim())
        })
    }

    /// Refuses a TOML file that a later release wrote, before any key of that release is met.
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

    fn before(&self) -> &str {
        &self.source.text[..self.source.text.floor_char_boundary(self.offset)]
    }

    fn line_number(&self) -> usize {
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

/// A file's bytes without a byte-order mark, converted if they were UTF-16.
pub fn read_utf8(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let unreadable = |error| Error::input(format!("cannot read {}: {error}", path.display()));
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();

    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve_exact(size as usize + 1);
        file.take(limit + 1)
            .read_to_end(&mut bytes)
            .map_err(unreadable)?;
    }
    if size.max(bytes.len() as u64) > limit {
        return Err(Error::input(format!(
            "{} is larger than the limit of {} MiB",
            path.display(),
            limit >> 20
        )));
    }

    if let Some(encoding) = utf16_encoding(&bytes) {
        // A file that was cut off may end in half a code unit.
        let whole = bytes.as_chunks::<2>().0.as_flattened();
        let (text, _) = encoding.decode_with_bom_removal(whole);
        return Ok(text.into_owned().into_bytes());
    }

    if let Some((_, mark_length)) = Encoding::for_bom(&bytes) {
        bytes.drain(..mark_length);
    }
    Ok(bytes)
}

/// Which UTF-16 a file that starts like this is in, if either.
pub fn utf16_encoding(start: &[u8]) -> Option<&'static Encoding> {
    match (Encoding::for_bom(start), start) {
        (Some((encoding, _)), _) if encoding != UTF_8 => Some(encoding),
        // Without a byte-order mark, the zero bytes of two Latin letters give it away.
        (_, [1..=255, 0, 1..=255, 0, ..]) => Some(UTF_16LE),
        (_, [0, 1..=255, 0, 1..=255, ..]) => Some(UTF_16BE),
        _ => None,
    }
}
