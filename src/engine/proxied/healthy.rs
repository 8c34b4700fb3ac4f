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
    let lone = Arc::new(lone);

    // A worker that turns out to read the real clock was given the wrong date, so it is watched again.
    let assumed_real = !crate::postgres::preload::is_offered_to_programs();
    let (mut lab, mut healthy) = watch(lab, &lone, assumed_real).await?;
    if healthy.has_real_timers && !assumed_real {
        (lab, healthy) = watch(lab, &lone, true).await?;
    }
    Ok((lab, Arc::new(healthy)))
}

async fn watch(
    lab: Lab,
    scenario: &Arc<Scenario>,
    has_real_timers: bool,
) -> Result<(Lab, HealthyRun)> {
    let assumed = HealthyRun {
        has_real_timers,
        ..HealthyRun::default()
    };
    let first_jobs = assumed.first_jobs.clone();
    let mut run = RealRun::start(lab, scenario.clone(), assumed.into()).await?;

    let mut events = Vec::new();
    let summary = play_script(&mut run, &mut |new| {
        events.extend_from_slice(new);
        Ok(())
    })
    .await?;

    let healthy = HealthyRun {
        points: run.learnt_points()?,
        has_real_timers: run.has_real_timers(),
        can_stop_gracefully: run.can_stop_gracefully(),
        first_jobs,
        summary,
        events,
    };
    Ok((run.into_lab().await?, healthy))
}
