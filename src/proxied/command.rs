//! Which script lines real workers can play, and what each is to achieve.

use super::points::Points;
use crate::model::{ActorName, Millis, Op, Role};
use crate::scenario::{ActorFault, Command, Fault, Point};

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
        recruits: u32,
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

/// Why a line cannot work with real workers, if it cannot.
pub fn vet(command: &Command, points: &Points) -> Result<(), String> {
    let refusal = |why: &str| Err(format!("`{command}` cannot work with --worker: {why}"));

    match command {
        Command::Fault(fault) | Command::Arm(fault, ..) => match fault {
            Fault::CrashDb => {
                return refusal("the lab does not crash the server under a real program");
            }
            Fault::On(_, ActorFault::Fail | ActorFault::Hang) => {
                return refusal("only the program can say how its work goes");
            }
            Fault::On(_, ActorFault::Skew(_)) => {
                return refusal("all real workers share one clock");
            }
            Fault::On(..) => {}
        },
        Command::Enqueue(jobs) if jobs.poison || jobs.fails > 0 => {
            return refusal("only the program can say how its work goes");
        }
        Command::Enqueue(jobs) if jobs.key.is_some() => return refusal("--submit takes no key"),
        Command::Spawn(spawn) if spawn.job.is_some() => {
            return refusal("the program chooses its own jobs");
        }
        Command::Submit(..) | Command::Do(_) | Command::Sql(_) => {
            return refusal("only real workers have connections in such a run");
        }
        Command::Chaos(true) => return refusal("name each fault, or let `explore` sweep them"),
        _ => {}
    }

    if command
        .targets()
        .iter()
        .any(|name| name.role() != Role::Worker)
    {
        return refusal(
            "a program's heartbeat and reaper are inside it, so only the whole worker can be named",
        );
    }

    match command.point() {
        None | Some(Point::Work) => Ok(()),
        Some(Point::Step(op, label)) if points.number(*op, label.as_deref()).is_some() => Ok(()),
        Some(_) => refusal(&format!(
            "the points are `work`, `claim` (statements 1 to {}) and `complete` (1 to {})",
            points.count(Op::Claim),
            points.count(Op::Complete)
        )),
    }
}
