//! Decides which script lines real workers can play.
//!
//! The lab cannot reach inside a program, so it cannot make its work hang or pause only its heartbeat.
//! `refusal` lists such lines. `validate` also checks a line against the programs that were given and the
//! statements that they send. `RealRun` calls it for the whole script before it starts, and for each typed
//! line.

use super::points::Points;
use crate::format::scenario::{ActorFault, Command, Fault, Point, Scenario};
use crate::model::{Op, Role};
use crate::postgres::program::Programs;

/// Why a line cannot work with any real worker, if it cannot.
pub fn refusal(command: &Command) -> Option<&'static str> {
    const OWN_WORK: &str = "only the program can say how its work goes";
    let is_inside_program =
        |role| matches!(role, Role::Heartbeat | Role::Operator | Role::Producer);

    Some(match command {
        Command::Fault(fault) | Command::Arm(fault, ..)
            if let Some(why) = match fault {
                Fault::On(_, ActorFault::Hang) => Some(OWN_WORK),
                Fault::On(..) | Fault::CrashDb => None,
            } =>
        {
            why
        }
        Command::Enqueue(jobs) if jobs.poison || jobs.fails + jobs.kills > 0 => OWN_WORK,
        Command::Enqueue(jobs) if jobs.key.is_some() => {
            "a real worker's jobs are enqueued without a key"
        }
        Command::Spawn(spawn) if spawn.job.is_some() => "the program chooses its own jobs",
        Command::Sql(_) => {
            "the operator has no connection in such a run; write the statement as a task"
        }
        Command::Chaos(true) => "name each fault, or let `explore` search them",
        _ if command
            .targets()
            .iter()
            .any(|name| is_inside_program(name.role())) =>
        {
            "a program's heartbeat is inside it, so only the whole worker can be named"
        }
        _ => return None,
    })
}

/// Why a line cannot work with these programs, whose statements are `points`, if it cannot.
pub fn validate(
    command: &Command,
    scenario: &Scenario,
    programs: &Programs,
    points: &Points,
) -> Result<(), String> {
    let refuse = |why: &str| Err(format!("`{command}` cannot work with --worker: {why}"));
    let design = &scenario.design;
    let has = |op| design.has(op) || programs.for_operation(Some(op), design).is_some();

    match command {
        _ if let Some(why) = refusal(command) => return refuse(why),
        Command::Submit(..) if !has(Op::Enqueue) => {
            return refuse("give --submit CMD, or an `enqueue` section");
        }
        Command::Submit(_, Some(_)) if !design.has(Op::Enqueue) => {
            return refuse("--submit takes no key");
        }
        Command::Do(run) if run.op == Op::Reap && !has(run.op) => {
            return refuse("give --reaper CMD, or a `reap` section");
        }
        Command::Do(run) if !has(run.op) => {
            return refuse(&format!(
                "give --task {}=CMD, or a section of that name",
                run.op
            ));
        }
        _ => {}
    }

    let (Some(Point::Step(op, label)) | Some(Point::Inside(op, label, _))) = command.point() else {
        return Ok(());
    };
    // A saved finding may name a statement that the mended program lacks. That is accepted, and
    // `Points::resolve` maps it to the operation's last statement.
    let is_numbered = |label: &str| {
        label == "commit"
            || label
                .parse()
                .is_ok_and(|number| (1..=points.count(*op)).contains(&number))
    };
    let is_known = match op {
        _ if scenario.is_finding() => true,
        _ if label.as_deref().is_some_and(|label| label.contains('_')) => true,
        Op::Claim | Op::Complete => {
            points.count(*op) > 0 && label.as_deref().is_none_or(is_numbered)
        }
        Op::Enqueue | Op::Reap | Op::Task(_) => has(*op),
        _ => false,
    };
    match is_known {
        true => Ok(()),
        false => refuse(&format!(
            "the points are `work`, `send`, `claim` (statements 1 to {}), `complete` (1 to {}), and `sql.NAME` as a trace gives it",
            points.count(Op::Claim),
            points.count(Op::Complete)
        )),
    }
}
