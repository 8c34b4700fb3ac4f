//! Two plain runs before the search: does the design work at all, and when can a job be reclaimed?

use super::plan::{Plan, Reclaim};
use super::shrink::play;
use crate::error::Result;
use crate::model::{ActorName, Guarantees, Millis, Op};
use crate::postgres::Lab;
use crate::scenario::Command;
use crate::sim::{RunMode, Sim};
use crate::trace::{Event, EventKind};

/// From a tenth of a second to about a month.
const GRACE_DOUBLINGS: u32 = 25;

/// One healthy worker and no faults.
pub struct HappyPath {
    pub completes: bool,
    pub broken: Guarantees,
    pub events: Vec<Event>,
}

pub async fn happy_path(lab: Lab, plan: &Plan) -> Result<(Lab, HappyPath)> {
    let (lab, summary, events) = play(
        lab,
        plan,
        &[Command::spawn(&ActorName::nth(0))],
        RunMode::Script,
    )
    .await?;
    Ok((
        lab,
        HappyPath {
            completes: summary.succeeded > 0 && summary.counts.effects > 0,
            broken: summary.broken,
            events,
        },
    ))
}

pub async fn reclaim(lab: Lab, plan: &Plan) -> Result<(Lab, Reclaim)> {
    let mut one_job = plan.scenario.with_script(Vec::new());
    one_job.settings.jobs = 1;
    let mut sim = Sim::start(lab, one_job.into(), RunMode::Search).await?;
    let (silent, rival) = (ActorName::nth(0), ActorName::nth(1));
    for command in [
        Command::spawn(&silent),
        Command::Advance(silent, None),
        Command::spawn(&rival),
    ] {
        sim.run(&command.into()).await?;
    }
    let end = sim.end_of_all_leases().unwrap_or_default();
    // Twice the delay that worked, since a threshold that is rounded varies with the time of the claim.
    let late = (0..GRACE_DOUBLINGS)
        .map(|power| Millis(100 << power))
        .map(|grace| (grace, Reclaim::Late(grace * 2)));
    for (offset, reclaim) in [(Millis(-1), Reclaim::Early), (Millis::ONE, Reclaim::OnTime)]
        .into_iter()
        .chain(late)
    {
        sim.take_events();
        sim.run(&Command::Jump((end + offset - sim.now()).max(Millis::ZERO)).into())
            .await?;
        for name in plan
            .scenario
            .design
            .has(Op::Reap)
            .then_some(ActorName::REAPER)
            .into_iter()
            .chain([rival.clone()])
        {
            sim.run(&Command::Advance(name, None).into()).await?;
        }
        if sim
            .take_events()
            .iter()
            .any(|event| matches!(event.kind, EventKind::LeaseAcquired(_)))
        {
            return Ok((sim.into_lab().await?, reclaim));
        }
    }
    Ok((sim.into_lab().await?, Reclaim::Never))
}
