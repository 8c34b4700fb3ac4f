//! The healthy run: one worker does one job with no fault, before any script is played.
//!
//! The statements with which it claims and completes the job are numbered, and become the points at which
//! later scripts can stop a worker (`points.rs`). If it calls the outside service, a second run with two
//! jobs shows how the number of calls depends on the number of jobs (`outside/habits.rs`).

use std::sync::Arc;

use super::outside::Habits;
use super::points::HealthyRun;
use super::run::RealRun;
use crate::engine::script::{Playable, play_script};
use crate::format::scenario::{Command, Enqueue, Scenario, Settings};
use crate::model::{ActorName, Millis};
use crate::postgres::Lab;
use crate::util::error::Result;

pub async fn watch_healthy_run(lab: Lab, scenario: &Scenario) -> Result<(Lab, Arc<HealthyRun>)> {
    let worker = Command::spawn(&ActorName::nth(0));
    let nothing_known = HealthyRun::default();
    let first_jobs = nothing_known.first_jobs.clone();
    let one_job = undisturbed(scenario, 1, [worker.clone()]);
    let mut run = RealRun::start(lab, one_job, nothing_known.into()).await?;

    let mut events = Vec::new();
    let summary = play_script(&mut run, &mut |new| {
        events.extend_from_slice(new);
        Ok(())
    })
    .await?;

    let mut healthy = HealthyRun {
        points: run.learnt_points()?,
        can_stop_gracefully: run.can_stop_gracefully(),
        habits: Habits::default(),
        first_jobs,
        summary,
        events,
    };
    let calls = run.outside().calls.clone();

    if Habits::are_needed(&calls) && healthy.summary.succeeded > 0 {
        let idle = Command::Wait(scenario.lease() + Millis::secs(1), None);
        let two = Command::Enqueue(Enqueue {
            count: 2,
            ..Enqueue::default()
        });
        let known = HealthyRun {
            points: healthy.points.clone(),
            ..HealthyRun::default()
        };
        let two_jobs = undisturbed(scenario, 0, [worker, idle, two]);

        run = RealRun::start(run.into_lab().await?, two_jobs, known.into()).await?;
        play_script(&mut run, &mut |_| Ok(())).await?;
        let jobs = run.summary().succeeded / healthy.summary.succeeded;
        healthy.habits = Habits::learn(&calls, &run.outside().calls, jobs);
    }
    Ok((run.into_lab().await?, healthy.into()))
}

fn undisturbed(
    scenario: &Scenario,
    jobs: u32,
    script: impl IntoIterator<Item = Command>,
) -> Arc<Scenario> {
    let mut plain = scenario.with_script(script.into_iter().map(Into::into).collect());
    plain.settings = Settings {
        jobs,
        ..scenario.settings.clone()
    };
    plain.into()
}
