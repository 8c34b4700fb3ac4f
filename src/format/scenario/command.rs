//! Commands: the common language of scripts, key presses, the prompt and the search.

use std::fmt;

use lean_string::LeanString;

use crate::model::{ActorName, Millis, Op, Stop};

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Spawn(Spawn),
    Enqueue(Enqueue),
    /// A producer of this name runs `enqueue` once, step by step, with this key.
    Submit(ActorName, Option<LeanString>),
    Do(TaskRun),
    /// Enqueues a job at this interval; zero stops it.
    Supply(Millis),
    Fault(Fault),
    /// A fault that waits until this actor reaches this point.
    Arm(Fault, ActorName, Point),
    Step(ActorName, u32),
    /// One move, which ends at the next point inside a statement if it comes to one.
    StepInto(ActorName),
    Until(ActorName, Point),
    /// As `Until`, but it must also be the actor's turn to move.
    UntilTurn(ActorName, Point),
    /// Runs one actor up to a point, or without one, to the end of its operation.
    Advance(ActorName, Option<Point>),
    /// Lets time pass. The number limits the moves that are made in the last instant.
    Wait(Millis, Option<u32>),
    Expire,
    /// Moves the clock while everyone stands still.
    Jump(Millis),
    Chaos(bool),
    /// Ends every fault, as the drain does, and lets the script go on.
    Recover,
    Sql(String),
    Say(String),
    /// A caption made from the events since the last one.
    Narrate,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Spawn {
    pub worker: ActorName,
    pub work: Option<Millis>,
    pub lease: Option<Millis>,
    pub heartbeat: Option<Millis>,
    pub job: Option<u32>,
    /// What `:worker` is bound to.
    pub name: Option<LeanString>,
    pub once: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Enqueue {
    pub count: u32,
    pub key: Option<LeanString>,
    pub fails: u32,
    /// It kills this many workers, and then goes well.
    pub kills: u32,
    pub poison: bool,
}

/// One run of a task, or one pass of a reaper of its own.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskRun {
    pub op: Op,
    pub actor: ActorName,
    pub job: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Fault {
    On(ActorName, ActorFault),
    CrashDb,
}

/// What can be done to one actor, including the commands that end a lasting fault.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, strum::AsRefStr, strum::EnumString, strum::EnumIter,
)]
#[strum(serialize_all = "kebab-case")]
pub enum ActorFault {
    Pause,
    /// A pause of a real program in which its own timers stand still too.
    Suspend,
    /// One statement of a real program is held back, while its other connections go on.
    Hold,
    Resume,
    Kill,
    Stop,
    Restart,
    Delay(Millis),
    Partition,
    Heal,
    Disconnect,
    DropAck,
    Fail,
    Hang,
    Skew(Millis),
}

impl ActorFault {
    /// Whether it takes the actor's transaction and locks away.
    pub fn ends_session(self) -> bool {
        matches!(self, Self::Kill | Self::Disconnect)
    }
}

impl Fault {
    /// What it does, in a sentence or two.
    pub fn caption(&self) -> String {
        let Self::On(name, fault) = self else {
            return "PostgreSQL crashes and recovers. Every open transaction is lost.".into();
        };

        match fault {
            ActorFault::Pause => format!("{name} is paused. The database clock runs on."),
            ActorFault::Suspend => format!(
                "{name} is suspended. Its own timers stand still, and the database clock runs on."
            ),
            ActorFault::Hold => {
                format!("{name}'s next statement is slow to arrive. Its other threads go on.")
            }
            ActorFault::Resume => format!("{name} goes on, unaware that any time has passed."),
            ActorFault::Kill => format!(
                "{name} is killed. Its locks go with its connection; a lease stays until it runs out."
            ),
            ActorFault::Stop => format!("{name} will finish what it has in hand, and leave."),
            ActorFault::Restart => {
                format!("{name} starts again under the same name, and remembers nothing.")
            }
            ActorFault::Delay(Millis::ZERO) => format!("{name}'s statements arrive on time again."),
            ActorFault::Delay(span) => {
                format!("Each of {name}'s statements now arrives {span} late.")
            }
            ActorFault::Partition => {
                format!("{name} is cut off. The server has not noticed, so {name} keeps its locks.")
            }
            ActorFault::Heal => {
                format!("{name}'s link is back, and what it sent meanwhile arrives.")
            }
            ActorFault::Disconnect => {
                format!("{name}'s connection closes. Any open transaction is rolled back.")
            }
            ActorFault::DropAck => {
                format!("{name}'s next commit will land, but its reply will be lost.")
            }
            ActorFault::Fail => format!("{name}'s work will fail."),
            ActorFault::Hang => format!("{name}'s work never ends, though its heartbeat goes on."),
            ActorFault::Skew(span) => {
                format!("{name}'s own clock is off by {span}. The database's is not.")
            }
        }
    }
}

/// Where an actor can stand.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Point {
    /// Before a step; without a label, before the first.
    Step(Op, Option<LeanString>),
    /// Inside a step; without a label, inside the first.
    Inside(Op, Option<LeanString>, Stop),
    Work,
    Send,
}

/// A command together with the words it was given in.
#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub text: String,
    pub command: Command,
}

/// The actors that `lines` bring in, in order.
pub fn newcomers(lines: &[Line]) -> impl Iterator<Item = &ActorName> {
    lines.iter().filter_map(|line| line.command.newcomer())
}

impl From<Command> for Line {
    fn from(command: Command) -> Self {
        Self {
            text: command.to_string(),
            command,
        }
    }
}

impl Command {
    pub fn fault(target: &ActorName, fault: ActorFault) -> Self {
        Self::Fault(Fault::On(target.clone(), fault))
    }

    pub fn spawn(worker: &ActorName) -> Self {
        Self::Spawn(Spawn {
            worker: worker.clone(),
            ..Spawn::default()
        })
    }

    /// The actor that it brings in.
    pub fn newcomer(&self) -> Option<&ActorName> {
        match self {
            Self::Spawn(spawn) => Some(&spawn.worker),
            Self::Submit(producer, _) => Some(producer),
            Self::Do(run) => Some(&run.actor),
            _ => None,
        }
    }

    /// The actors that it acts on or waits for.
    pub fn targets(&self) -> Vec<&ActorName> {
        match self {
            Self::Arm(Fault::On(target, _), watched, _) => vec![target, watched],
            Self::Fault(Fault::On(target, _))
            | Self::Arm(_, target, _)
            | Self::Step(target, _)
            | Self::StepInto(target)
            | Self::Until(target, _)
            | Self::UntilTurn(target, _)
            | Self::Advance(target, _) => vec![target],
            _ => Vec::new(),
        }
    }

    pub fn point(&self) -> Option<&Point> {
        match self {
            Self::Arm(_, _, point)
            | Self::Until(_, point)
            | Self::UntilTurn(_, point)
            | Self::Advance(_, Some(point)) => Some(point),
            _ => None,
        }
    }

    pub fn is_caption(&self) -> bool {
        matches!(self, Self::Say(_) | Self::Narrate)
    }

    /// Whether it is a fault that happens less often than a stall, a death or failed work.
    pub fn is_rare_fault(&self) -> bool {
        match self {
            Self::Fault(Fault::On(_, fault)) => matches!(
                fault,
                ActorFault::DropAck | ActorFault::Disconnect | ActorFault::Skew(_)
            ),
            Self::Spawn(spawn) => spawn.name.is_some(),
            _ => self.crashes_database(),
        }
    }

    pub fn crashes_database(&self) -> bool {
        matches!(
            self,
            Self::Fault(Fault::CrashDb) | Self::Arm(Fault::CrashDb, ..)
        )
    }
}

fn option(f: &mut fmt::Formatter, key: &str, value: Option<impl fmt::Display>) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(f, " {key}={value}"))
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Spawn(spawn) => {
                write!(f, "spawn {}", spawn.worker)?;
                option(f, "work", spawn.work)?;
                option(f, "lease", spawn.lease)?;
                option(f, "heartbeat", spawn.heartbeat)?;
                option(f, "job", spawn.job)?;
                option(f, "name", spawn.name.as_ref())?;
                f.write_str(if spawn.once { " once" } else { "" })
            }
            Self::Enqueue(enqueue) => {
                write!(f, "enqueue {}", enqueue.count)?;
                option(f, "key", enqueue.key.as_ref())?;
                option(f, "fails", Some(enqueue.fails).filter(|fails| *fails > 0))?;
                option(f, "kills", Some(enqueue.kills).filter(|kills| *kills > 0))?;
                f.write_str(if enqueue.poison { " poison" } else { "" })
            }
            Self::Submit(producer, key) => {
                write!(f, "submit {producer}")?;
                option(f, "key", key.as_ref())
            }
            Self::Do(TaskRun { op, actor, job }) => {
                write!(f, "do {op}")?;
                if **actor != *op.as_str() {
                    write!(f, " as {actor}")?;
                }
                option(f, "job", *job)
            }
            Self::Supply(every) => write!(f, "supply {every}"),
            Self::Fault(fault) => write!(f, "{fault}"),
            Self::Arm(fault @ Fault::On(target, _), watched, point) if target == watched => {
                write!(f, "{fault} at {point}")
            }
            Self::Arm(fault, watched, point) => write!(f, "{fault} at {watched} {point}"),
            Self::StepInto(target) => write!(f, "step {target} into"),
            Self::Step(target, 1) => write!(f, "step {target}"),
            Self::Step(target, steps) => write!(f, "step {target} {steps}"),
            Self::Until(target, point) => write!(f, "until {target} {point}"),
            Self::UntilTurn(target, point) => write!(f, "until {target} sends {point}"),
            Self::Advance(target, Some(point)) => write!(f, "advance {target} {point}"),
            Self::Advance(target, None) => write!(f, "advance {target} done"),
            Self::Wait(span, moves) => {
                write!(f, "wait {span}").and_then(|()| option(f, "moves", *moves))
            }
            Self::Expire => write!(f, "expire"),
            Self::Jump(span) => write!(f, "jump {span}"),
            Self::Chaos(on) => write!(f, "chaos {}", if *on { "on" } else { "off" }),
            Self::Narrate => write!(f, "narrate"),
            Self::Recover => write!(f, "recover"),
            Self::Sql(statement) => write!(f, "sql {statement}"),
            Self::Say(caption) => write!(f, "say {caption}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::On(target, fault @ (ActorFault::Delay(span) | ActorFault::Skew(span))) => {
                write!(f, "{} {target} {span}", fault.as_ref())
            }
            Self::On(target, fault) => write!(f, "{} {target}", fault.as_ref()),
            Self::CrashDb => write!(f, "crash-db"),
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Step(op, Some(label)) => write!(f, "{op}.{label}"),
            Self::Step(op, None) => write!(f, "{op}"),
            Self::Inside(op, Some(label), stop) => write!(f, "{op}.{label}@{stop}"),
            Self::Inside(op, None, stop) => write!(f, "{op}@{stop}"),
            Self::Work => write!(f, "work"),
            Self::Send => write!(f, "send"),
        }
    }
}
