//! One healthy worker does one job. Its statements become the points of every later run.

use std::sync::Arc;

use super::points::HealthyRun;
use super::run::RealRun;
use crate::engine::script::play_script;
use crate::format::scenario::{Command, Scenario, Settings};
use crate::model::ActorName;
use crate::postgres::Lab;
use crate::util::error::Result;

pub async fn watch_healthy_run(lab: Lab, scenario: &Scenario) -> Result<(Lab, Arc<HealthyRun>)> {
    let mut lone = scenario.with_script(vec![Command::spawn(&ActorName::nth(0)).into()]);
    lone.settings = Settings {
        jobs: 1,
        ..scenario.settings.clone()
    };

    let nothing_known = HealthyRun::default();
    let first_jobs = nothing_known.first_jobs.clone();
    let mut run = RealRun::start(lab, Arc::new(lone), nothing_known.into()).await?;

    let mut events = Vec::new();
    let summary = play_script(&mut run, &mut |new| {
        events.extend_from_slice(new);
        Ok(())
    })
    .await?;

    let healthy = HealthyRun {
        points: run.learnt_points()?,
        can_stop_gracefully: run.can_stop_gracefully(),
        first_jobs,
        summary,
        events,
    };
    Ok((run.into_lab().await?, healthy.into()))
}
