//! Mistakes in a script that show without running it.

use super::command::{Command, Point};
use super::definition::Scenario;
use crate::design::Design;
use crate::error::Result;
use crate::model::{ActorName, Op};
use crate::{limits, text};

pub fn check(scenario: &Scenario) -> Result<()> {
    let mut workers: Vec<&ActorName> = Vec::new();
    let mut jobs = scenario.settings.jobs;
    // Chaos and recovery bring in workers that the script never spawned.
    let mut workers_are_known = true;
    for (line, place) in scenario.script.iter().zip(&scenario.places) {
        match &line.command {
            Command::Spawn(spawn) if !workers.contains(&&spawn.worker) => {
                workers.push(&spawn.worker)
            }
            Command::Enqueue(enqueue) => jobs += enqueue.count,
            Command::Recover | Command::Chaos(true) => workers_are_known = false,
            _ => {}
        }
        if workers.len() > limits::WORKERS {
            return Err(place.error(format!(
                "this is more than the limit of {} workers",
                limits::WORKERS
            )));
        }
        if jobs > limits::JOBS {
            return Err(place.error(format!(
                "this is more than the limit of {} jobs",
                limits::JOBS
            )));
        }
        for worker in line.command.targets().into_iter().map(ActorName::worker) {
            let is_known = worker == ActorName::REAPER
                || workers
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(&worker));
            if workers_are_known && !is_known {
                let known = workers.iter().map(|name| &name[..]).chain(["reaper"]);
                return Err(place.error(text::unknown("worker", &worker, known)));
            }
        }
        if let Some(point) = line.command.point() {
            check_point(point, &scenario.design).map_err(|message| place.error(message))?;
        }
    }
    Ok(())
}

/// Whether `design` has the step that `point` names. A missing operation is only a missed barrier.
pub fn check_point(point: &Point, design: &Design) -> Result<(), String> {
    let (Point::Step(op, Some(label)) | Point::Inside(op, Some(label), _)) = point else {
        return Ok(());
    };
    let ops = if op.is_claim() {
        &[Op::Claim, Op::ClaimById][..]
    } else {
        std::slice::from_ref(op)
    };
    if !design.has(*op) || ops.iter().any(|op| design.find_step(*op, label).is_some()) {
        return Ok(());
    }
    let mut labels: Vec<_> = design
        .steps(*op)
        .iter()
        .map(|step| format!("{op}.{}", step.label))
        .collect();
    labels.push(format!("{op}.commit"));
    labels.dedup();
    Err(text::unknown("point", &point.to_string(), labels))
}
