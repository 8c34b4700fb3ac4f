//! A free-running worker's `beat`, sent on a connection of its own.
//!
//! `beat` is the design's section by which a worker shows that it is alive. None is sent while the worker
//! is paused, or before its `start` has run.

use super::shared::SharedState;
use crate::engine::worker::BEATS_PER_LEASE;
use crate::model::value::Timestamp;
use crate::model::{ActorName, BuiltinParams, Millis, Op};
use crate::util::error::Result;

/// Sends `beat` for as long as the run lasts. Returns only with an error.
pub async fn run(shared: &SharedState, worker: usize, params: &BuiltinParams) -> Result<()> {
    if !shared.design.has(Op::Beat) {
        return std::future::pending().await;
    }

    let interval = (params.lease / BEATS_PER_LEASE).max(Millis::ONE);
    let mut params = params.for_worker(&ActorName::nth(worker));
    let mut conn = shared.connect(&params).await?;

    loop {
        tokio::time::sleep(interval.to_duration()).await;
        if conn.is_closed() {
            conn = shared.connect(&params).await?;
        }

        let start_scope = shared.start_scopes.borrow()[worker].clone();
        if let Some(start_scope) = start_scope {
            params.worker_now = Timestamp::now();
            _ = shared
                .perform(&conn, Op::Beat, start_scope, &params)
                .await?;
        }
    }
}
