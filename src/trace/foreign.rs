//! Reads lines that another program wrote, or a person edited, and fills in what they leave out.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::event::{EventKind, ExitReason};
use super::header::VERSION;
use crate::model::{ActorName, Epoch, JobId, Millis, Token};

/// Lines with no time of their own are drawn this far apart.
const UNTIMED_GAP: Millis = Millis(100);
/// Any other name in another program's log may mean something else there.
const SHARED_EVENTS: [&str; 4] = [
    "lease_acquired",
    "execution_started",
    "stale_write_blocked",
    "worker_exit",
];

pub enum LineError {
    NotAnObject {
        column: usize,
    },
    /// One of our events that cannot be read. Passing over it could change the verdict.
    Malformed(String),
}

#[derive(Default)]
pub struct ForeignParser {
    /// The first `ts`, in milliseconds since 1970.
    origin: Option<i64>,
    is_timed: bool,
    untimed: Millis,
    epochs: HashMap<JobId, Epoch>,
    /// Claims whose worker has not left, oldest first.
    holders: Vec<Holder>,
    unnamed: u32,
}

#[derive(Clone)]
struct Holder {
    worker: ActorName,
    job: JobId,
    token: Option<Token>,
    was_blocked: bool,
}

impl ForeignParser {
    /// `ours` says whether a header has come before this line.
    pub fn parse(
        &mut self,
        line: &str,
        ours: bool,
    ) -> Result<(Option<Millis>, EventKind), LineError> {
        let mut fields: Map<String, Value> =
            serde_json::from_str(line).map_err(|error| LineError::NotAnObject {
                column: error.column(),
            })?;
        let has_own_time = fields.contains_key("t_ms");
        let t = self.time(&fields);
        tidy(&mut fields);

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

        let mut kind = match serde_json::from_value(fields.into()) {
            Ok(EventKind::RunStarted(_)) if !is_header => EventKind::Unknown,
            Ok(kind) => kind,
            Err(error) if ours || is_header || SHARED_EVENTS.contains(&name.as_str()) => {
                return Err(LineError::Malformed(format!(
                    "this `{name}` cannot be read: {error}"
                )));
            }
            Err(_) => EventKind::Unknown,
        };
        if ours || kind == EventKind::Unknown {
            return Ok((t, kind));
        }

        self.complete(&mut kind, has_own_time);
        let gap = (!self.is_timed).then_some(self.untimed);
        self.untimed += UNTIMED_GAP;
        Ok((t.or(gap), kind))
    }

    fn time(&mut self, fields: &Map<String, Value>) -> Option<Millis> {
        // Milliseconds since 1970, and not since the start of the run.
        let is_absolute = |ms: f64| ms > 1e12;
        let absolute = match (fields.get("t_ms").and_then(number), fields.get("ts")) {
            (Some(ms), _) if !is_absolute(ms) => {
                self.is_timed = true;
                return Some(Millis(ms as i64));
            }
            (Some(ms), _) => ms as i64,
            (None, Some(ts)) => match number(ts) {
                Some(ms) if is_absolute(ms) => ms as i64,
                Some(seconds) => (seconds * 1000.0).round() as i64,
                None => iso_millis(ts.as_str()?.trim())?,
            },
            (None, None) => return None,
        };
        self.is_timed = true;
        Some(Millis(absolute) - Millis(*self.origin.get_or_insert(absolute)))
    }

    fn complete(&mut self, kind: &mut EventKind, has_own_time: bool) {
        match kind {
            EventKind::LeaseAcquired(lease) => {
                let lease = Arc::make_mut(lease);
                if lease.worker.is_empty() {
                    self.unnamed += 1;
                    lease.worker = format!("?{}", self.unnamed).as_str().into();
                }
                let epoch = self.epochs.entry(lease.job_id.clone()).or_default();
                *epoch = epoch.next().max(lease.epoch);
                lease.epoch = *epoch;
                // An expiry means nothing unless it counts from the same moment as the line's time.
                let origin = Millis(self.origin.unwrap_or(0));
                lease.expires_ms = lease
                    .expires_ms
                    .filter(|_| has_own_time)
                    .map(|expires| expires - origin);
                self.holders.retain(|holder| holder.worker != lease.worker);
                self.holders
                    .drain(..self.holders.len().saturating_sub(1000));
                let (worker, job, token) = (
                    lease.worker.clone(),
                    lease.job_id.clone(),
                    lease.token.clone(),
                );
                self.holders.push(Holder {
                    worker,
                    job,
                    token,
                    was_blocked: false,
                });
            }
            EventKind::ExecutionStarted {
                worker,
                job_id,
                token,
            } => _ = self.identify(worker, job_id, token),
            EventKind::StaleWriteBlocked(blocked) => {
                if let Some(holder) = self.identify(
                    &mut blocked.worker,
                    &mut blocked.job_id,
                    &blocked.stale_token,
                ) {
                    holder.was_blocked = true;
                }
            }
            EventKind::WorkerExit { worker, reason } => {
                let is_stale = *reason == ExitReason::Stale;
                let likely = self
                    .holders
                    .iter()
                    .rfind(|holder| holder.was_blocked == is_stale);
                if worker.is_empty() {
                    *worker = likely
                        .or(self.holders.first())
                        .map_or_else(|| "?".into(), |holder| holder.worker.clone());
                }
                self.holders.retain(|holder| holder.worker != *worker);
            }
            _ => {}
        }
    }

    /// Fills in the worker and the job from the latest claim that agrees with what is given.
    fn identify(
        &mut self,
        worker: &mut ActorName,
        job: &mut JobId,
        token: &Option<Token>,
    ) -> Option<&mut Holder> {
        let holder = self.holders.iter_mut().rfind(|holder| {
            (worker.is_empty() || holder.worker == *worker)
                && (job.is_empty() || holder.job == *job)
                && (token.is_none() || holder.token == *token)
        });
        match &holder {
            Some(holder) => (*worker, *job) = (holder.worker.clone(), holder.job.clone()),
            None if worker.is_empty() => *worker = "?".into(),
            None => {}
        }
        holder
    }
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

/// A time with no zone is taken as UTC; only differences matter.
fn iso_millis(text: &str) -> Option<i64> {
    let zoneless = || format!("{text}Z").parse().ok();
    text.parse::<jiff::Timestamp>()
        .ok()
        .or_else(zoneless)
        .map(|time| time.as_millisecond())
}

/// Gives the fields their usual names and types.
fn tidy(fields: &mut Map<String, Value>) {
    fields.retain(|_, value| !value.is_null());
    if let Some(worker) = fields.remove("worker_id") {
        fields.entry("worker").or_insert(worker);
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
            ("version" | "epoch" | "number" | "of", _) => {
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
