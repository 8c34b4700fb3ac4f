//! Writes a trace off the director's thread, with no line dropped and no error hidden.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use serde::Serialize;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};

use super::{Event, EventKind};
use crate::dirs;
use crate::error::{Context, Error, Result};
use crate::model::Millis;

/// Appends one line of a trace.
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

pub struct Recorder {
    path: PathBuf,
    writer: NonBlocking,
    progress: Arc<Progress>,
    next_seq: u64,
    sent_bytes: u64,
    _thread: WorkerGuard,
}

/// What the writer's thread has done. `tracing-appender` itself reports neither errors nor progress.
#[derive(Default)]
struct Progress {
    state: Mutex<(u64, Option<String>)>,
    moved: Condvar,
}

struct Watched(File, Arc<Progress>);

impl Write for Watched {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.0.write_all(bytes);
        let mut state = self.1.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.0 += bytes.len() as u64;
        state.1 = state
            .1
            .take()
            .or(result.err().map(|error| error.to_string()));
        self.1.moved.notify_all();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Recorder {
    /// At `path` if the user named one; otherwise under a new name in the state folder.
    pub fn create(path: Option<&Path>, scenario: &str) -> Result<Self> {
        let (path, file) = match path {
            Some(path) => {
                if let Some(folder) = path.parent() {
                    // Creating the file reports whatever is wrong with its folder.
                    _ = std::fs::create_dir_all(folder);
                }
                (
                    path.into(),
                    File::create(path)
                        .context(format_args!("cannot create the trace {}", path.display()))?,
                )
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
        let progress = Arc::<Progress>::default();
        let builder = NonBlockingBuilder::default()
            .lossy(false)
            .buffered_lines_limit(1024)
            .thread_name("trace");
        let (writer, thread) = builder.finish(Watched(file, progress.clone()));
        Ok(Self {
            path,
            writer,
            progress,
            next_seq: 0,
            sent_bytes: 0,
            _thread: thread,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if an earlier write did.
    pub fn record(&mut self, events: &[Event]) -> Result<()> {
        let mut bytes = Vec::new();
        for event in events {
            encode(event, self.next_seq, &mut bytes);
            self.next_seq += 1;
        }
        if !bytes.is_empty() {
            self.writer
                .write_all(&bytes)
                .context("the trace writer has stopped")?;
            self.sent_bytes += bytes.len() as u64;
        }
        self.wait_for(0)
    }

    /// Returns once every line is in the file.
    pub fn flush(&self) -> Result<()> {
        self.wait_for(self.sent_bytes)
    }

    fn wait_for(&self, bytes: u64) -> Result<()> {
        let state = self
            .progress
            .state
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let state = self
            .progress
            .moved
            .wait_while(state, |state| state.0 < bytes)
            .unwrap_or_else(PoisonError::into_inner);
        match &state.1 {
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
        // The guard gives its thread only a second, which a slow disk may not meet.
        _ = self.flush();
    }
}
