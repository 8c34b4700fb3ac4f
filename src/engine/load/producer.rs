//! Fills the queue before the workers start.

use futures_util::future::try_join_all;
use indicatif::ProgressBar;

use super::shared::SharedState;
use crate::model::value::{Timestamp, Value};
use crate::model::{BuiltinParams, Op, Scope};
use crate::postgres::{Conn, SessionKind};
use crate::util::error::Result;

const BATCH: u32 = 1000;

pub async fn enqueue(
    shared: &SharedState,
    params: &BuiltinParams,
    jobs: u32,
    progress: &ProgressBar,
) -> Result<()> {
    progress.set_message("enqueueing");
    let conn = shared.connector.open(SessionKind::Plain, params).await?;

    // A lone statement can be sent many times over without waiting, once the first has prepared it.
    let can_pipeline = shared.design.steps(Op::Enqueue).len() == 1;

    let mut next = 1;
    while next <= jobs {
        let batch = if can_pipeline && next > 1 { BATCH } else { 1 };
        let last = jobs.min(next + batch - 1);

        try_join_all((next..=last).map(|job| enqueue_one(shared, &conn, params, job))).await?;
        progress.set_position(last.into());
        next = last + 1;
    }

    Ok(())
}

async fn enqueue_one(
    shared: &SharedState,
    conn: &Conn,
    params: &BuiltinParams,
    job: u32,
) -> Result<()> {
    let params = BuiltinParams {
        job: Some(Value::bigint(job.into())),
        worker_now: Timestamp::now(),
        ..params.clone()
    };

    if let Err(failure) = shared
        .perform(conn, Op::Enqueue, Scope::default(), &params)
        .await?
    {
        let step = &shared.design.steps(Op::Enqueue)[0];
        return Err(shared.connector.mistake(step, &failure));
    }
    Ok(())
}
