//! Reads a trace, or another program's log, as a stream of events.
//!
//! Only one line of text is held at a time, since a trace can be very large. Lines after a leaselab
//! header go through `parse_fast`, and all others through the lenient parser in `foreign.rs`.
//!
//! The times of the events that come out never decrease. A last line that is cut off gives only a
//! warning, so the trace of a run that crashed still opens. After a header, any other unreadable line
//! is an error, because skipping it could change the verdict.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use serde_json::from_str;

use super::event::{Event, EventKind};
use super::foreign::{ForeignParser, LineError};
use crate::format::source;
use crate::model::Millis;
use crate::util::error::{Error, Result};
use crate::util::{dirs, limits, signals, text};

/// What a reader should know about a trace besides its events.
#[derive(Debug, Default)]
pub struct Reading {
    /// The trace's name in messages.
    pub file: String,
    /// The number of lines that held a known event. A line of another program's log may give several.
    pub known_lines: usize,
    pub warnings: Vec<Warning>,
}

/// A problem in a line that did not stop the reading.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    pub line: usize,
    pub message: String,
}

/// Hands each event to `take`, in order. Parsing runs on a thread of its own.
pub fn read(path: &Path, mut take: impl FnMut(Event)) -> Result<Reading> {
    let input = BufReader::with_capacity(1 << 16, source::open_text(path, limits::TRACE_BYTES)?);
    std::thread::scope(|scope| {
        let (batches, received) = mpsc::sync_channel(8);
        let parser = scope.spawn(move || {
            let mut batch = Vec::new();
            let reading = parse(input, &path.display().to_string(), |event| {
                batch.push(event);
                if batch.len() == 1024 {
                    _ = batches.send(std::mem::take(&mut batch));
                }
            });
            _ = batches.send(batch);
            reading
        });
        received.iter().flatten().for_each(&mut take);
        signals::join(parser)
    })
}

pub fn parse(mut input: impl BufRead, name: &str, mut take: impl FnMut(Event)) -> Result<Reading> {
    let mut lines = Lines::default();
    let mut bytes = Vec::new();
    // A line that does not parse means a truncated file if it is the last, and an error if not.
    let mut unparsed: Option<(usize, Error)> = None;
    let mut first_skipped = None;
    let mut first_bad_time = None;

    for number in 1.. {
        bytes.clear();
        let length = input
            .by_ref()
            .take(limits::TRACE_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut bytes);
        match length.map_err(|error| Error::input(format!("cannot read {name}: {error}")))? {
            0 => break,
            length if length > limits::TRACE_LINE_BYTES => {
                let limit = limits::TRACE_LINE_BYTES >> 20;
                return Err(Error::input(format!(
                    "{name}:{number}: this line is longer than the limit of {limit} MiB"
                )));
            }
            _ => {}
        }

        let decoded = std::str::from_utf8(&bytes)
            .map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
        let line = decoded.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }

        match unparsed.take() {
            Some((_, error)) if lines.has_header => return Err(error),
            Some(earlier) => _ = first_skipped.get_or_insert(earlier),
            None => {}
        }

        let mistake = |message: &str| {
            Error::input(format!(
                "{name}:{number}: {message}\n{number:>5} | {}",
                text::clip(line, 200)
            ))
        };
        match lines.parse(line, &mut take) {
            Ok(()) if lines.foreign.has_bad_time => _ = first_bad_time.get_or_insert(number),
            Ok(()) => {}
            Err(LineError::Malformed(why)) => return Err(mistake(&why)),
            Err(LineError::NotAnObject { .. }) if number == 1 && line.contains('\0') => {
                return Err(Error::input(format!("{name}:1: {}", source::ZERO_BYTE)));
            }
            Err(LineError::NotAnObject { column }) => {
                let error = mistake(&format!("this is not a JSON object (see column {column})"));
                match line.ends_with('}') {
                    true if lines.has_header => return Err(error),
                    true => _ = first_skipped.get_or_insert((number, error)),
                    false => unparsed = Some((number, error)),
                }
            }
        }
    }

    lines.flush(&mut take);
    if lines.known == 0 {
        let first = first_skipped.or(unparsed).map(|(_, error)| error);
        return Err(first.unwrap_or_else(|| {
            Error::input(format!(
                "{name} holds no event that leaselab knows, such as {{\"event\": \"lease_acquired\", ...}}"
            ))
        }));
    }

    let mut warnings = Vec::new();
    if let Some((line, _)) = first_skipped {
        let message = "skipped this line, and any later one that is not a JSON object".into();
        warnings.push(Warning { line, message });
    }
    if let Some(line) = first_bad_time {
        let message = "a time in this line cannot be read, and was left out; write it as 2030-01-01T09:00:00Z".into();
        warnings.push(Warning { line, message });
    }
    if let Some((line, _)) = unparsed {
        let message = "the trace is cut off in this line; all before it was read".into();
        warnings.push(Warning { line, message });
    }

    Ok(Reading {
        file: name.into(),
        known_lines: lines.known,
        warnings,
    })
}

#[derive(Default)]
struct Lines {
    has_header: bool,
    known: usize,
    latest: Millis,
    foreign: ForeignParser,
}

impl Lines {
    fn parse(&mut self, line: &str, take: &mut impl FnMut(Event)) -> Result<(), LineError> {
        let parsed = match self.has_header.then(|| parse_fast(line)).flatten() {
            None => self.foreign.parse(line, self.has_header)?,
            parsed => parsed,
        };
        let Some((t, kind)) = parsed.filter(|(_, kind)| *kind != EventKind::Unknown) else {
            return Ok(());
        };

        if !self.has_header {
            self.flush(take);
        }
        self.has_header |= matches!(&kind, EventKind::RunStarted(header) if header.version > 0);
        self.known += 1;
        take(self.in_order(t.unwrap_or_default(), kind));
        Ok(())
    }

    /// Passes on the events for the lines of another program's log that have been kept so far.
    fn flush(&mut self, take: &mut impl FnMut(Event)) {
        self.known += self.foreign.kept_lines();
        for event in self.foreign.take_events() {
            take(self.in_order(event.t, event.kind));
        }
    }

    /// Clamps the time so that it never runs backwards, which lets readers use binary search.
    fn in_order(&mut self, t: Millis, kind: EventKind) -> Event {
        self.latest = self.latest.max(t).min(Millis::NEVER);
        Event {
            t: self.latest,
            kind,
        }
    }
}

/// The fast path, for lines that need no normalising. On `None` the caller tries the lenient parser.
///
/// A search of the text for a key cannot match inside a JSON string, where quotes are escaped. It can
/// match inside a step's `params` or `rows`, but `encode` writes `event` first and `t_ms` last, so the
/// first `event` and the last `t_ms` are the right ones.
fn parse_fast(line: &str) -> Option<(Option<Millis>, EventKind)> {
    let t = line
        .rsplit_once("\"t_ms\":")?
        .1
        .split([',', '}'])
        .next()?
        .trim();
    let name = line.split_once("\"event\":")?.1.split('"').nth(1)?;

    // serde buffers a whole line to read a tagged enum, so the commonest events bypass that.
    let kind = match name {
        "step" => from_str(line).map(EventKind::Step),
        "job_changed" => from_str(line).map(EventKind::JobChanged),
        "lease_acquired" => from_str(line).map(EventKind::LeaseAcquired),
        "effect_committed" => from_str(line).map(EventKind::EffectCommitted),
        // A second header, as in two traces joined, must have its version checked too.
        "run_started" => return None,
        _ => from_str(line),
    };
    Some((Some(Millis(t.parse().ok()?)), kind.ok()?))
}

/// The traces in the state folder, newest first.
pub fn stored() -> Result<Vec<PathBuf>> {
    let folder = dirs::traces()?;
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    let traces = entries.filter(|entry| {
        entry
            .path()
            .extension()
            .is_some_and(|ending| ending == "jsonl")
    });
    let mut traces: Vec<_> = traces.collect();
    traces.sort_by_cached_key(|entry| {
        let modified = entry.metadata().and_then(|data| data.modified()).ok();
        std::cmp::Reverse((modified, entry.path()))
    });
    Ok(traces.iter().map(|entry| entry.path()).collect())
}

pub fn newest() -> Result<PathBuf> {
    let folder = dirs::traces()?;
    let none = || {
        Error::input(format!(
            "there is no trace in {} yet; `leaselab run lease-race` makes one",
            folder.display()
        ))
    };
    stored()?.into_iter().next().ok_or_else(none)
}
