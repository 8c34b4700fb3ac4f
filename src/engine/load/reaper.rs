//! Runs the design's `reap`, which frees expired jobs, at intervals during a load run.
//!
//! If the design asks for several copies of the reaper, they run concurrently, so that they can race.

use futures_util::future::try_join_all;

use super::plan::MAX_AWAITED_LEASE;
use super::shared::SharedState;
use crate::model::value::Timestamp;
use crate::model::{ActorName, BuiltinParams, Millis, Op, Scope};
use crate::util::error::Result;

pub fn interval(lease: Millis) -> Millis {
    lease.clamp(Millis(500), MAX_AWAITED_LEASE)
}

/// Returns only with an error.
pub async fn run(shared: &SharedState, params: &BuiltinParams) -> Result<()> {
    if !shared.design.has(Op::Reap) {
        return std::future::pending().await;
    }

    let copies = (0..shared.design.copies(Op::Reap)).map(|copy| run_copy(shared, copy, params));
    try_join_all(copies).await.map(drop)
}

async fn run_copy(shared: &SharedState, copy: u8, params: &BuiltinParams) -> Result<()> {
    let mut params = params.for_worker(&ActorName::REAPER.copy(copy));
    loop {
        tokio::time::sleep(interval(params.lease).to_duration()).await;

        params.worker_now = Timestamp::now();
        let conn = shared.connect(&params).await?;
        _ = shared
            .perform(&conn, Op::Reap, Scope::default(), &params)
            .await?;
    }
}
