//! Saves a scenario to a new file, without overwriting any other.
//!
//! The saved file must find its design again. It names the design by its path if that is a file, and by
//! its name if it is an unchanged built-in. Otherwise the design is written to a `.sql` file beside it.

use std::path::{Component, Path, PathBuf};

use super::definition::Scenario;
use crate::format::design::Design;
use crate::util::error::{Context, Result};
use crate::util::replace;

impl Scenario {
    /// Saves into `folder` under a name that starts with `stem`, and returns the path. With `portable`,
    /// the design's path is written as a relative one, so that the two files can be moved together.
    pub fn save(&self, folder: &Path, stem: &str, portable: bool) -> Result<PathBuf> {
        std::fs::create_dir_all(folder)
            .context(format_args!("cannot create {}", folder.display()))?;
        let design = &self.design;
        let is_built_in = || {
            crate::format::builtin::DESIGNS
                .get(&design.name)
                .and_then(|source| Design::parse(&source).ok())
                .is_some_and(|own| own.flatten() == design.flatten())
        };
        let named = match design
            .path
            .as_ref()
            .and_then(|path| path.canonicalize().ok())
        {
            Some(path) if portable => relative(
                &path,
                &folder.canonicalize().context("cannot find the folder")?,
            ),
            Some(path) => path,
            None if is_built_in() => design.name.clone().into(),
            // The design came from a trace and has no file, so one is written.
            None => Path::new(".").join(
                replace::write_once(folder, stem, "sql", &design.flatten())?
                    .file_name()
                    .unwrap_or_default(),
            ),
        };
        replace::write_once(
            folder,
            stem,
            "toml",
            &self.to_toml(&named.to_string_lossy()),
        )
    }
}

/// The path that leads from the folder `from` to `path`. It starts with `.` or `..`, so that it is
/// never taken for the name of a built-in.
fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path
        .components()
        .zip(from.components())
        .take_while(|(a, b)| a == b)
        .count();
    let up: Vec<_> = from
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir)
        .collect();
    let start = if up.is_empty() {
        vec![Component::CurDir]
    } else {
        up
    };
    start
        .into_iter()
        .chain(path.components().skip(shared))
        .collect()
}
