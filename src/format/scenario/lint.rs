//! Finds the mistakes in a script that show without running it.
//!
//! `check` runs when a scenario file is read. It refuses unknown workers, tasks and steps, and more
//! workers or jobs than the limits allow. It must never refuse a script that could run, so where the
//! script alone does not tell, as after `chaos on`, the line is accepted.

use super::command::{Command, Fault, Point, TaskRun};
use super::definition::Scenario;
use crate::format::design::{Design, Section};
use crate::model::{ActorName, Op};
use crate::util::error::Result;
use crate::util::{limits, text};

pub fn check(scenario: &Scenario) -> Result<()> {
    let mut workers: Vec<&ActorName> = Vec::new();
    // The workers that are sure to be alive at this line: not `once`, and not yet the target of a
    // fault.
    let mut staying: Vec<&ActorName> = Vec::new();
    let mut jobs = scenario.settings.jobs;
    // Chaos and recovery bring in workers that the script never spawned.
    let mut workers_are_known = true;
    for (line, place) in scenario.script.iter().zip(&scenario.places) {
        workers.extend(
            line.command
                .newcomer()
                .filter(|name| !workers.contains(name)),
        );
        match &line.command {
            Command::Spawn(spawn) if !spawn.once && !staying.contains(&&spawn.worker) => {
                staying.push(&spawn.worker)
            }
            Command::Fault(Fault::On(gone, _)) | Command::Arm(Fault::On(gone, _), ..) => {
                staying.retain(|name| !name.eq_ignore_ascii_case(gone))
            }
            Command::Enqueue(enqueue) => jobs += enqueue.count,
            Command::Recover | Command::Chaos(true) => workers_are_known = false,
            _ => {}
        }
        if staying.len() > limits::WORKERS {
            return Err(place.error(format!(
                "this is more than the limit of {} workers at once",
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
                || (0..scenario.design.copies(Op::Reap))
                    .any(|copy| ActorName::REAPER.copy(copy) == worker)
                || workers
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(&worker));
            if workers_are_known && !is_known {
                let known = workers.iter().map(|name| &name[..]).chain(["reaper"]);
                return Err(place.error(text::unknown("worker", &worker, known)));
            }
        }
        // A real program's statements are not known until it runs, so its names are checked then.
        if !scenario.design.is_for_programs() && !scenario.about.contains(Scenario::NEEDS_WORKER) {
            check_names(&line.command, &scenario.design).map_err(|message| place.error(message))?;
        }
    }
    Ok(())
}

/// Whether `design` has the task and the point that `command` names.
pub fn check_names(command: &Command, design: &Design) -> Result<(), String> {
    match command {
        Command::Do(run) if !design.has(run.op) => Err(match design.tasks().next() {
            Some(_) => text::unknown("task", run.op.as_str(), design.tasks().map(Op::as_str)),
            None => format!("this design has no section `{}`", Section::Op(run.op)),
        }),
        Command::Do(TaskRun { op, job: None, .. }) if design.needs_job(*op) => Err(format!(
            "`{op}` uses `:job`; say which, as in `do {op} job=1`"
        )),
        _ => command
            .point()
            .map_or(Ok(()), |point| check_point(point, design)),
    }
}

/// Checks that `design` has the step that `point` names. A built-in operation that the design lacks is
/// not an error, so that a script can run under any design: the point is simply never reached.
fn check_point(point: &Point, design: &Design) -> Result<(), String> {
    if let Point::Step(op @ (Op::Task(_) | Op::Sql), _)
    | Point::Inside(op @ (Op::Task(_) | Op::Sql), ..) = point
        && !design.has(*op)
    {
        let known = Op::BUILT_IN
            .into_iter()
            .chain(design.tasks())
            .map(Op::as_str);
        return Err(text::unknown(
            "point",
            op.as_str(),
            known.chain(["work", "send"]),
        ));
    }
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
