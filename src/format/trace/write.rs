//! Writes a trace from a thread of its own, so that a slow disk does not hold up the run.
//!
//! Create a `Recorder`, call `record` with each batch of events, and call `finish` at the end. No line
//! is dropped: if the backlog is full, `record` waits. A failed write is reported by a later `record`
//! or by `finish`. An existing file at the same path is replaced only by `finish`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};

use serde::Serialize;

use super::event::{Event, EventKind};
use crate::model::Millis;
use crate::util::dirs;
use crate::util::error::{Context, Error, Result};
use crate::util::replace::Replacement;

/// Appends the line for one event to `out`. The fast path in `read.rs` relies on `event` being the
/// first key and `t_ms` the last.
pub fn encode(event: &Event, seq: u64, out: &mut Vec<u8>) {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        kind: &'a EventKind,
        seq: u64,
        t_ms: Millis,
    }
    let line = Line {
        kind: &event.kind,
        seq,
        t_ms: event.t,
    };
    serde_json::to_writer(&mut *out, &line).expect("events hold only strings, numbers and lists");
    out.push(b'\n');
}

/// How many batches of lines may wait for a slow disk before the run does.
const BACKLOG: usize = 1024;

pub struct Recorder {
    path: PathBuf,
    next_seq: u64,
    writer: mpsc::SyncSender<Request>,
    /// The first write that failed.
    failure: Arc<OnceLock<io::Error>>,
    /// If a file exists at `path`, the temporary file that takes the lines until `finish` replaces it.
    replacement: Option<Replacement>,
}

enum Request {
    Write(Vec<u8>),
    /// Answered once all earlier writes are in the file.
    Flush(mpsc::Sender<()>),
}

fn serve(mut file: impl Write, requests: mpsc::Receiver<Request>, failure: &OnceLock<io::Error>) {
    for request in requests {
        match request {
            Request::Write(bytes) => {
                if let Err(error) = file.write_all(&bytes) {
                    failure.get_or_init(|| error);
                }
            }
            Request::Flush(done) => _ = done.send(()),
        }
    }
}

impl Recorder {
    /// Starts a trace at `path` if the user named one, and otherwise under a new name in the state
    /// folder.
    pub fn create(path: Option<&Path>, scenario: &str) -> Result<Self> {
        let mut replacement = None;
        let (path, file) = match path {
            Some(path) => {
                if let Some(folder) = path.parent() {
                    // Creating the file reports whatever is wrong with its folder.
                    _ = std::fs::create_dir_all(folder);
                }
                let mut open = || {
                    if path.exists() {
                        replacement = Replacement::of(path)?;
                    }
                    replacement
                        .as_ref()
                        .map_or_else(|| File::create(path), |new| new.file().try_clone())
                };
                let file =
                    open().context(format_args!("cannot create the trace {}", path.display()))?;
                (path.into(), file)
            }
            None => {
                let stem = format!(
                    "{}-{}",
                    jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"),
                    dirs::slug(scenario)
                );
                dirs::create_new(&dirs::traces()?, &stem, "jsonl")?
            }
        };

        let mut recorder = Self::streaming(path, file);
        recorder.replacement = replacement;
        Ok(recorder)
    }

    /// Writes each line to `out` as it comes. `path` is only the name by which messages call it.
    pub fn streaming(path: PathBuf, out: impl Write + Send + 'static) -> Self {
        let (writer, requests) = mpsc::sync_channel(BACKLOG);
        let failure = Arc::<OnceLock<io::Error>>::default();
        let reported = failure.clone();
        std::thread::spawn(move || serve(out, requests, &reported));

        Self {
            path,
            next_seq: 0,
            writer,
            failure,
            replacement: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Queues the events for writing. Fails if an earlier write has failed.
    pub fn record(&mut self, events: &[Event]) -> Result<()> {
        let mut bytes = Vec::new();
        for event in events {
            encode(event, self.next_seq, &mut bytes);
            self.next_seq += 1;
        }
        if !bytes.is_empty() {
            self.writer
                .send(Request::Write(bytes))
                .context("the trace writer has stopped")?;
        }
        self.check()
    }

    /// Returns once every line is in the file at its path. Until then an older file there stays whole.
    pub fn finish(&mut self) -> Result<()> {
        self.flush()?;
        let replaced = self.replacement.take().map_or(Ok(()), Replacement::finish);
        replaced.context(format_args!(
            "cannot write the trace {}",
            self.path.display()
        ))
    }

    fn flush(&self) -> Result<()> {
        let (done, is_done) = mpsc::channel();
        self.writer
            .send(Request::Flush(done))
            .context("the trace writer has stopped")?;
        is_done.recv().context("the trace writer has stopped")?;

        self.check()
    }

    fn check(&self) -> Result<()> {
        match self.failure.get() {
            Some(error) => Err(Error::Environment(format!(
                "cannot write the trace {}: {error}",
                self.path.display()
            ))),
            None => Ok(()),
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        _ = self.flush();
    }
}
