//! The free-running reaper.

use super::plan::LONGEST_LEASE;
use super::shared::SharedState;
use crate::error::Result;
use crate::model::{Millis, Op};
use crate::postgres::BuiltinParams;
use crate::value::Timestamp;

pub fn interval(lease: Millis) -> Millis {
    lease.clamp(Millis(500), LONGEST_LEASE)
}

/// Returns only with an error.
pub async fn run(shared: &SharedState, params: &BuiltinParams) -> Result<()> {
    if !shared.design.has(Op::Reap) {
        return std::future::pending().await;
    }

    let mut params = BuiltinParams {
        worker: "reaper".into(),
        ..params.clone()
    };
    loop {
        tokio::time::sleep(interval(params.lease).to_duration()).await;

        params.worker_now = Timestamp::now();
        let conn = shared.connect(&params).await?;
        _ = shared.perform(&conn, Op::Reap, &params).await?;
    }
}
