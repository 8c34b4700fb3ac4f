//! The lenient parser, for lines that another program wrote or a person edited.
//!
//! `read.rs` sends a line here if no header has come yet, or if its fast parser fails. Field names and
//! types are normalised first, so `"worker_id": 7` reads as `"worker": "7"`. A line of leaselab's own
//! trace is then returned at once. A line of another program's log is kept until `take_events`, which
//! sorts the lines by time and has `claims.rs` fill in what they lack.

use std::mem::discriminant;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::claims::{Claims, Entry};
use super::event::{Event, EventKind, ExitReason};
use super::header::VERSION;
use crate::model::{ActorName, JobId, Millis, Token};

/// In a log with no times at all, the lines are placed this far apart.
const UNTIMED_GAP: Millis = Millis(100);
/// The events that other programs are known to write. A malformed line with another name is
/// skipped, since the name may mean something else there.
const SHARED_EVENTS: [&str; 5] = [
    "lease_acquired",
    "execution_started",
    "stale_write_blocked",
    "commit_ok",
    "worker_exit",
];
/// The reasons of a `worker_exit` which say that its job was given back.
const GIVING_BACK: [&str; 8] = [
    "success",
    "completed",
    "failed",
    "stopped",
    "released",
    "requeued",
    "retry",
    "gave_back",
];

pub enum LineError {
    NotAnObject {
        column: usize,
    },
    /// The line names a known event, but cannot be read. Skipping it could change the verdict.
    Malformed(String),
}

/// A time in a log. It is in microseconds, so that two lines within one millisecond keep their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LogTime {
    SinceStart(i64),
    Since1970(i64),
}

struct LogLine {
    time: Option<LogTime>,
    expires: Option<LogTime>,
    entry: Entry,
}

/// The fields of `commit_ok` and `worker_exit` in another program's log.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    worker: ActorName,
    job_id: JobId,
    token: Option<Token>,
    reason: Value,
}

/// Keeps a log's lines until it has them all. They must be sorted, because people join the logs of
/// several hosts end to end.
#[derive(Default)]
pub struct ForeignParser {
    lines: Vec<LogLine>,
    /// The last line parsed has a time that cannot be read.
    pub has_bad_time: bool,
}

impl ForeignParser {
    /// Parses one line. `ours` says whether a leaselab header has come before it. The event is returned
    /// for a header and for the lines after one. Any other known event is kept for `take_events`.
    pub fn parse(
        &mut self,
        line: &str,
        ours: bool,
    ) -> Result<Option<(Option<Millis>, EventKind)>, LineError> {
        let mut fields: Map<String, Value> =
            serde_json::from_str(line).map_err(|error| LineError::NotAnObject {
                column: error.column(),
            })?;
        normalize(&mut fields);
        let (time, expires) = (time_of(&fields), expiry_of(&fields));
        let has_bad_time = (time.is_none() && fields.contains_key("ts"))
            || (expires.is_none() && fields.contains_key("lease_expires_at"))
            || expires
                .zip(time)
                .is_some_and(|(expires, time)| !expires.has_same_origin(time));

        let name = fields
            .get("event")
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_owned();
        let is_header = name == "run_started"
            && fields.contains_key("version")
            && fields.contains_key("design");
        let version = fields
            .get("version")
            .and_then(Value::as_u64)
            .filter(|_| is_header);
        if let Some(newer) = version.filter(|version| *version > VERSION.into()) {
            let why =
                format!("version {newer} needs a newer leaselab; this one reads version {VERSION}");
            return Err(LineError::Malformed(why));
        }

        let entry = match entry(&name, fields.into(), ours) {
            Ok(Entry::Event(EventKind::Unknown)) => return Ok(None),
            Ok(Entry::Event(EventKind::RunStarted(_))) if !is_header => return Ok(None),
            Ok(Entry::Event(kind)) if ours || is_header => {
                return Ok(Some((time.and_then(|time| time.since(None)), kind)));
            }
            Ok(entry) => entry,
            Err(error) if ours || is_header || SHARED_EVENTS.contains(&name.as_str()) => {
                return Err(LineError::Malformed(format!(
                    "this `{name}` cannot be read: {error}"
                )));
            }
            Err(_) => return Ok(None),
        };

        self.has_bad_time = has_bad_time;
        self.lines.push(LogLine {
            time,
            expires,
            entry,
        });
        Ok(None)
    }

    pub fn kept_lines(&self) -> usize {
        self.lines.len()
    }

    /// The events of the kept lines, sorted by time. A line with no time stays after the line before
    /// it.
    pub fn take_events(&mut self) -> impl Iterator<Item = Event> + use<> {
        let mut lines = std::mem::take(&mut self.lines);
        let mut latest = lines.iter().find_map(|line| line.time);
        for line in &mut lines {
            latest = line.time.or(latest);
            line.time = latest;
        }

        let origin = lines
            .iter()
            .filter_map(|line| line.time)
            .filter(|time| matches!(time, LogTime::Since1970(_)))
            .min();
        lines.sort_by_key(|line| line.time.map(|time| time.micros_since(origin)));

        let mut claims = Claims::default();
        (0..).zip(lines).flat_map(
            move |(
                index,
                LogLine {
                    time,
                    expires,
                    mut entry,
                },
            )| {
                if let Entry::Event(
                    EventKind::LeaseAcquired(lease) | EventKind::LeaseRenewed(lease),
                ) = &mut entry
                {
                    Arc::make_mut(lease).expires_ms = expires
                        .filter(|expires| time.is_some_and(|time| expires.has_same_origin(time)))
                        .and_then(|expires| expires.since(origin));
                }

                let t = time
                    .and_then(|time| time.since(origin))
                    .unwrap_or(UNTIMED_GAP * index);
                claims
                    .follow(entry, t)
                    .into_iter()
                    .map(move |kind| Event { t, kind })
            },
        )
    }
}

impl LogTime {
    /// A number above 10^12, which is over 31 years, is taken to count from 1970.
    fn of_millis(ms: f64) -> Self {
        match (ms * 1000.0).round() as i64 {
            micros if ms > 1e12 => Self::Since1970(micros),
            micros => Self::SinceStart(micros),
        }
    }

    /// A number is seconds or milliseconds since 1970. A date with no zone is taken as UTC.
    fn of_date(value: &Value) -> Option<Self> {
        if let Some(number) = number(value) {
            let scale = if number > 1e12 { 1e3 } else { 1e6 };
            return Some(Self::Since1970((number * scale).round() as i64));
        }

        let text = value.as_str()?.trim();
        let zoneless = || format!("{}Z", text.trim_end_matches(" UTC")).parse().ok();
        let time = text.parse::<jiff::Timestamp>().ok().or_else(zoneless)?;
        Some(Self::Since1970(time.as_microsecond()))
    }

    /// Whether both times count from the same origin. An expiry can be compared with the time of its
    /// line only if they do.
    fn has_same_origin(self, other: Self) -> bool {
        discriminant(&self) == discriminant(&other)
    }

    fn micros_since(self, origin: Option<Self>) -> Option<i64> {
        match (self, origin) {
            (Self::SinceStart(micros), _) => Some(micros),
            (Self::Since1970(micros), Some(Self::Since1970(origin))) => {
                Some(micros.saturating_sub(origin))
            }
            (Self::Since1970(_), _) => None,
        }
    }

    fn since(self, origin: Option<Self>) -> Option<Millis> {
        Some(Millis(self.micros_since(origin)?.div_euclid(1000)))
    }
}

fn time_of(fields: &Map<String, Value>) -> Option<LogTime> {
    let own = fields.get("t_ms").and_then(number).map(LogTime::of_millis);
    own.or_else(|| LogTime::of_date(fields.get("ts")?))
}

fn expiry_of(fields: &Map<String, Value>) -> Option<LogTime> {
    let date = fields.get("lease_expires_at").and_then(LogTime::of_date);
    date.or_else(|| {
        fields
            .get("expires_ms")
            .and_then(number)
            .map(LogTime::of_millis)
    })
}

fn entry(name: &str, fields: Value, ours: bool) -> serde_json::Result<Entry> {
    if ours || !["commit_ok", "worker_exit"].contains(&name) {
        return serde_json::from_value(fields).map(Entry::Event);
    }

    let Named {
        worker,
        job_id: job,
        token,
        reason,
    } = serde_json::from_value(fields)?;
    if name == "commit_ok" {
        return Ok(Entry::Commit { worker, job, token });
    }

    let reason = reason.as_str().unwrap_or_default().trim().to_lowercase();
    Ok(Entry::Exit {
        worker,
        job,
        token,
        gives_back: GIVING_BACK.contains(&reason.as_str()),
        reason: serde_json::from_value(reason.into()).unwrap_or(ExitReason::Other),
    })
}

/// Exporters write a number as `7`, `7.0` or `"7"`.
fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
}

fn whole(value: &Value) -> Option<Value> {
    number(value)
        .filter(|n| n.fract() == 0.0 && n.abs() < 9e15)
        .map(|n| Value::from(n as i64))
}

/// Gives the fields their usual names and types.
fn normalize(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| !value.is_null());
    if let Some(worker) = fields.remove("worker_id") {
        fields.entry("worker").or_insert(worker);
    }
    if fields
        .get("expires_ms")
        .is_some_and(|time| number(time).is_none())
        && let Some(date) = fields.remove("expires_ms")
    {
        fields.entry("lease_expires_at").or_insert(date);
    }
    for (key, value) in fields.iter_mut() {
        match (key.as_str(), &*value) {
            ("worker" | "job_id" | "owner", Value::Number(number)) => {
                *value = number.to_string().into()
            }
            ("token" | "stale_token" | "current_token", Value::String(text)) => {
                *value = text
                    .parse::<i64>()
                    .map_or_else(|_| text.as_str().into(), Value::from);
            }
            ("token" | "stale_token" | "current_token", Value::Number(given))
                if !given.is_i64() =>
            {
                *value = whole(value).unwrap_or_else(|| given.to_string().into());
            }
            ("version" | "epoch" | "number" | "of" | "row_count", _) => {
                *value = whole(value).unwrap_or_else(|| value.clone())
            }
            ("lease_ms" | "expires_ms" | "due_ms", _) if !value.is_i64() => {
                *value = number(value)
                    .and_then(|ms| whole(&ms.round().into()))
                    .unwrap_or_else(|| value.clone());
            }
            ("forced", Value::String(text)) => *value = text.eq_ignore_ascii_case("true").into(),
            ("forced", Value::Number(number)) => *value = (number.as_i64() != Some(0)).into(),
            _ => {}
        }
    }
    if matches!(
        fields.get("event").and_then(Value::as_str),
        Some("execution_started" | "worker_exit")
    ) {
        for key in ["worker", "job_id"] {
            fields.entry(key).or_insert_with(|| "".into());
        }
    }
}
