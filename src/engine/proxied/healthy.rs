//! One healthy worker does one job. Its statements become the points of every later run.

use std::sync::Arc;

use super::points::HealthyRun;
use super::run::RealRun;
use crate::engine::sim::{Playable, play_script};
use crate::format::design::{Design, StartTime};
use crate::format::scenario::{Command, Scenario, Settings};
use crate::model::ActorName;
use crate::postgres::Lab;
use crate::util::error::Result;

/// A program reads the real date unless libfaketime reaches it, so the database starts there too.
pub fn fitted(design: &Design) -> Arc<Design> {
    let mut design = design.clone();
    design.starts.get_or_insert_with(StartTime::now);
    Arc::new(design)
}

pub async fn watch_healthy_run(lab: Lab, scenario: &Scenario) -> Result<(Lab, Arc<HealthyRun>)> {
    let mut lone = scenario.with_script(vec![Command::spawn(&ActorName::nth(0)).into()]);
    lone.settings = Settings {
        jobs: 1,
        ..scenario.settings.clone()
    };

    let mut run = RealRun::start(lab, Arc::new(lone), Arc::default()).await?;
    let one_job = run.lab().snapshotter.take(true).await?;

    let mut events = Vec::new();
    let summary = play_script(&mut run, &mut |new| {
        events.extend_from_slice(new);
        Ok(())
    })
    .await?;

    let healthy = HealthyRun {
        points: run.learnt_points()?,
        one_job,
        summary,
        events,
    };
    Ok((run.into_lab().await?, Arc::new(healthy)))
}
