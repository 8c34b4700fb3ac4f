//! Which script lines real workers can play, and what each is to achieve.

use super::points::Points;
use crate::format::scenario::{ActorFault, Command, Fault, Point};
use crate::model::{ActorName, Millis, Op, Role};

pub enum Goal {
    Wait {
        end: Millis,
    },
    /// Nobody's statement goes to the server meanwhile.
    Jump {
        end: Millis,
    },
    Until {
        target: ActorName,
        point: Point,
    },
    /// Only one worker's statements go to the server.
    Solo {
        target: ActorName,
        goal: SoloGoal,
    },
    Drain {
        replacements: u32,
    },
    Free,
}

pub enum SoloGoal {
    Steps(u32),
    Point(Point),
    /// Until it has a job if it had none, or else until it has none.
    Done {
        held_job: bool,
    },
}

/// Why a line cannot work with any real worker, if it cannot.
pub fn refusal(command: &Command) -> Option<&'static str> {
    const OWN_WORK: &str = "only the program can say how its work goes";

    Some(match command {
        Command::Fault(Fault::CrashDb) | Command::Arm(Fault::CrashDb, ..) => {
            "the lab does not crash the server under a real program"
        }
        Command::Fault(Fault::On(_, fault)) | Command::Arm(Fault::On(_, fault), ..)
            if matches!(fault, ActorFault::Fail | ActorFault::Hang) =>
        {
            OWN_WORK
        }
        Command::Fault(Fault::On(_, ActorFault::Skew(_)))
        | Command::Arm(Fault::On(_, ActorFault::Skew(_)), ..) => "all real workers share one clock",
        Command::Enqueue(jobs) if jobs.poison || jobs.fails > 0 => OWN_WORK,
        Command::Enqueue(jobs) if jobs.key.is_some() => "--submit takes no key",
        Command::Spawn(spawn) if spawn.job.is_some() => "the program chooses its own jobs",
        Command::Submit(..) | Command::Do(_) | Command::Sql(_) => {
            "only real workers have connections in such a run"
        }
        Command::Chaos(true) => "name each fault, or let `explore` sweep them",
        _ if command
            .targets()
            .iter()
            .any(|name| name.role() != Role::Worker) =>
        {
            "a program's heartbeat and reaper are inside it, so only the whole worker can be named"
        }
        _ => return None,
    })
}

/// Why a line cannot work with the program whose `points` these are, if it cannot.
pub fn validate(command: &Command, points: &Points) -> Result<(), String> {
    let refuse = |why: &str| Err(format!("`{command}` cannot work with --worker: {why}"));
    if let Some(why) = refusal(command) {
        return refuse(why);
    }

    match command.point() {
        None | Some(Point::Work) => Ok(()),
        Some(Point::Step(op, label)) if points.number(*op, label.as_deref()).is_some() => Ok(()),
        Some(_) => refuse(&format!(
            "the points are `work`, `claim` (statements 1 to {}) and `complete` (1 to {})",
            points.count(Op::Claim),
            points.count(Op::Complete)
        )),
    }
}
