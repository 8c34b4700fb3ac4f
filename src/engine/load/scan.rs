//! Reads what the run left in the database, for the audit and the trace.

use std::cell::RefCell;

use super::shared::SharedState;
use crate::format::trace::{Author, Effect, EventKind, JobChange, Recorder};
use crate::model::value::Timestamp;
use crate::postgres::{JobRow, Lab, QueueId};
use crate::util::error::Result;

/// The events are written out whenever more than this many wait, so that memory does not grow with the
/// tables.
const MAX_PENDING_EVENTS: usize = 1000;

/// `origin` is the database's time at the start of the trace.
pub async fn final_state(
    shared: &SharedState,
    lab: &mut Lab,
    origin: Timestamp,
    recorder: Option<&mut Recorder>,
) -> Result<()> {
    // Both callbacks write, and neither can return an error.
    let recorder = RefCell::new(recorder);
    let written = RefCell::new(Ok(()));
    let flush_if_full = || {
        if shared.pending_events() > MAX_PENDING_EVENTS && written.borrow().is_ok() {
            *written.borrow_mut() = shared.flush(recorder.borrow_mut().as_deref_mut());
        }
    };

    let each_job = |row: JobRow| {
        let job = QueueId::of(&row.id);
        shared
            .audit
            .borrow_mut()
            .see_job(&job.0, row.state, row.token.as_ref());

        shared.emit(|| job_changed(&job, row, origin));
        flush_if_full();
    };
    let each_effect = |job: QueueId| {
        shared.audit.borrow_mut().see_effect(&job.0);

        shared.emit(|| effect_committed(&job));
        flush_if_full();
    };
    lab.observer.scan(None, each_job, each_effect).await?;

    shared.emit(|| EventKind::DrainFinished);
    written.into_inner()
}

fn job_changed(job: &QueueId, row: JobRow, origin: Timestamp) -> EventKind {
    EventKind::JobChanged(Box::new(JobChange {
        job_id: job.0.as_str().into(),
        state: row.state,
        owner: row.owner,
        expires_ms: row.expires_at.map(|expires| expires.since(origin)),
        token: row.token,
        due_ms: None,
        gone: false,
        by: Author::default(),
    }))
}

fn effect_committed(job: &QueueId) -> EventKind {
    EventKind::EffectCommitted(Box::new(Effect {
        job_id: job.0.as_str().into(),
        by: Author::default(),
    }))
}
