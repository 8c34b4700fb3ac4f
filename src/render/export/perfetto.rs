//! Writes a run as Chrome trace JSON, which ui.perfetto.dev opens.
//!
//! The trace has two "processes": the workers, with a thread for each, and the jobs. The `ph` field gives
//! an entry's kind: `M` is a name, `X` a slice, `i` an instant, and `b` and `e` the ends of an async
//! slice. Ordinary slices must nest, but two workers' leases on one job can overlap, so leases are async
//! slices.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::escape::inert_json;
use super::rows;
use crate::format::trace::{EventKind, Lease, narrate};
use crate::model::{JobId, Millis};
use crate::render::history::{History, LaneStyle};
use crate::util::text::printable;

const WORKERS: u32 = 1;
const JOBS: u32 = 2;

pub fn render(history: &History) -> String {
    let micros = |t: Millis| (t * 1000).0;
    let mut lines = Vec::new();
    let mut emit = |event: Value| lines.push(inert_json(&event));
    let name = |kind, pid, tid, name: &str| json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": printable(name)}});
    emit(name(
        "process_name",
        WORKERS,
        0,
        "Workers: what each believes",
    ));
    emit(name("process_name", JOBS, 0, "Jobs: what PostgreSQL holds"));

    let mut threads = HashMap::new();
    for (tid, row) in (10..).zip(rows::workers(history)) {
        emit(name("thread_name", WORKERS, tid, &row.name));
        for span in row
            .spans
            .iter()
            .filter(|span| span.lane_style != LaneStyle::Idle)
        {
            let label = span.labels.first().map_or("working", String::as_str);
            emit(
                json!({"ph": "X", "cat": "worker", "name": printable(label), "pid": WORKERS, "tid": tid, "ts": micros(span.from), "dur": micros(span.to - span.from)}),
            );
        }
        threads.insert(row.name, tid);
    }

    for (id, (lease, from, to)) in leases(history).into_iter().enumerate() {
        let token = lease
            .token
            .as_ref()
            .map_or_else(String::new, |token| format!(", token {token}"));
        let label = format!("job {}: {}{token}", lease.job_id, lease.worker);
        for (phase, t) in [("b", from), ("e", to)] {
            emit(
                json!({"ph": phase, "cat": "lease", "id": id + 1, "name": printable(&label), "pid": JOBS, "tid": JOBS, "ts": micros(t), "args": {"epoch": lease.epoch}}),
            );
        }
    }

    for (_, event) in history
        .events_until(history.end())
        .filter(|(_, event)| narrate::tone(&event.kind).is_some())
    {
        let thread = event
            .kind
            .worker()
            .and_then(|worker| threads.get(&worker[..]));
        let (pid, tid, scope) = thread.map_or((JOBS, JOBS, "p"), |tid| (WORKERS, *tid, "t"));
        let category = json!(event.kind)["event"].take();
        emit(
            json!({"ph": "i", "s": scope, "cat": category, "name": printable(&narrate::phrase(event)), "pid": pid, "tid": tid, "ts": micros(event.t)}),
        );
    }
    format!(
        "{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n",
        lines.join(",\n")
    )
}

/// Each lease, with the time of its claim and the time at which its worker let go of it. A stale worker
/// may let go long after the job's next claim.
fn leases(history: &History) -> Vec<(&Lease, Millis, Millis)> {
    let end = rows::end(history);
    let mut leases: Vec<(&Lease, Millis, Millis)> = Vec::new();
    let mut open: HashMap<_, Vec<(&JobId, usize)>> = HashMap::new();
    for (_, event) in history.events_until(history.end()) {
        let Some(held) = event
            .kind
            .worker()
            .map(|worker| open.entry(worker).or_default())
        else {
            continue;
        };
        let released = match &event.kind {
            EventKind::LeaseAcquired(lease) => {
                held.push((&lease.job_id, leases.len()));
                leases.push((lease, event.t, end));
                continue;
            }
            EventKind::WorkerExit { .. } => None,
            EventKind::JobCompleted { .. }
            | EventKind::AttemptFailed { .. }
            | EventKind::AlreadyDone { .. }
            | EventKind::EpochAbandoned { .. }
            | EventKind::StaleWriteBlocked(_) => event.kind.job(),
            _ => continue,
        };

        for (_, index) in held.extract_if(.., |(job, _)| released.is_none_or(|gone| gone == *job)) {
            leases[index].2 = event.t;
        }
    }
    leases
}
