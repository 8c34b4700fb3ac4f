//! The programs' own clock, which libfaketime lets the lab move.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::model::Millis;
use crate::util::error::{Context, Result};

const FAILED: &str = "cannot write the workers' clock to a temporary file";

pub struct FakeTime {
    library: PathBuf,
    offset: NamedTempFile,
}

/// `LEASELAB_FAKETIME` names the library, or with any other value does without it.
pub fn find_library() -> Option<PathBuf> {
    if let Some(named) = std::env::var_os("LEASELAB_FAKETIME") {
        return Some(PathBuf::from(named)).filter(|path| path.is_file());
    }

    let debian = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = [debian.as_str(), "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    let library = |folder| Path::new(folder).join("faketime/libfaketimeMT.so.1");

    folders.into_iter().map(library).find(|path| path.is_file())
}

impl FakeTime {
    /// Absent if the library is not installed.
    pub fn new(offset: Millis) -> Result<Option<Self>> {
        let Some(library) = find_library() else {
            return Ok(None);
        };

        let time = Self {
            library,
            offset: NamedTempFile::new().context(FAILED)?,
        };
        time.set(offset)?;
        Ok(Some(time))
    }

    /// How far the programs' clock is ahead of the real one. It is always written at one length.
    pub fn set(&self, offset: Millis) -> Result<()> {
        let text = format!("{:+019.3}\n", offset.as_secs_f64());
        self.offset
            .as_file()
            .write_all_at(text.as_bytes(), 0)
            .context(FAILED)
    }

    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("LD_PRELOAD", self.library.display().to_string()),
            (
                "FAKETIME_TIMESTAMP_FILE",
                self.offset.path().display().to_string(),
            ),
            ("FAKETIME_NO_CACHE", "1".into()),
        ]
    }
}
