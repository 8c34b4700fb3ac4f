//! The diagnostic log: `leaselab.log` in the state folder, written through `tracing`.
//!
//! Each line names the spans that it happened in: `run` for a run, and `actor` for the worker or
//! helper whose statement it was. `LEASELAB_LOG=debug` adds a line for every event.

use std::io::{self, Write};
use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::WorkerGuard;
use tracing_appender::rolling::RollingFileAppender;

use super::dirs;
use super::error::Result;

const FILE_NAME: &str = "leaselab.log";
/// The log and its one older file each hold about this much.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn path() -> Result<PathBuf> {
    Ok(dirs::state()?.join(FILE_NAME))
}

/// Starts logging. Keep the guard until the program ends; dropping it writes the lines that are still
/// queued.
///
/// The log is only a convenience, so a run goes ahead without one if it cannot be written.
pub fn start() -> Option<WorkerGuard> {
    let file = CappedLog {
        folder: dirs::state().ok()?,
    };
    let level = std::env::var("LEASELAB_LOG").ok();
    let level = level.and_then(|level| level.parse().ok());

    // A thread of its own does the writing, so that a slow disk cannot stall a run or a frame.
    let (writer, guard) = tracing_appender::non_blocking::NonBlockingBuilder::default()
        .buffered_lines_limit(4096)
        .finish(file);
    tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(LevelFilter::INFO))
        .with_target(false)
        .with_writer(writer)
        .init();
    Some(guard)
}

/// A log file that is rotated by size. `tracing_appender` rotates only by time, which would not limit the
/// size of a busy run's log.
struct CappedLog {
    folder: PathBuf,
}

impl Write for CappedLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // Other leaselab processes share this file, and may have filled or rotated it since the last
        // line. So it is measured and opened afresh for each line.
        let path = self.folder.join(FILE_NAME);
        if path
            .metadata()
            .is_ok_and(|file| file.len() >= MAX_FILE_BYTES)
        {
            std::fs::rename(&path, path.with_extension("log.old"))?;
        }

        let builder = RollingFileAppender::builder().filename_prefix(FILE_NAME);
        let mut file = builder.build(&self.folder).map_err(io::Error::other)?;
        file.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_its_newest_lines_within_two_files() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = CappedLog {
            folder: folder.path().into(),
        };
        let line = "x".repeat(1 << 16);
        for _ in 0..100 {
            log.write_all(line.as_bytes()).unwrap();
        }
        log.write_all(b"last").unwrap();

        let files = folder.path().read_dir().unwrap();
        let sizes: Vec<_> = files
            .map(|file| file.unwrap().metadata().unwrap().len())
            .collect();
        assert_eq!(sizes.len(), 2);
        assert!(
            sizes.iter().all(|size| *size <= MAX_FILE_BYTES),
            "{sizes:?}"
        );
        let newest = std::fs::read(folder.path().join(FILE_NAME)).unwrap();
        assert!(newest.ends_with(b"last"));
    }
}
