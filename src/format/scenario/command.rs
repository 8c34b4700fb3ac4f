//! The commands that drive a run, such as `spawn A` or `kill A at complete.commit`.
//!
//! Scripts, key presses, the prompt and the search all produce the same `Command`s, which is why any
//! run can be saved as a scenario. So every command must print as a line that `line.rs` parses back to
//! the same command; a property test in `tests.rs` checks that.
//!
//! A *move* is one action of an actor: a statement, the end of its work, or its call to the outside
//! service. A *point* is a place where an actor can stand between or inside moves.

use std::fmt;

use lean_string::LeanString;

use crate::model::{ActorName, Millis, Op, Stop};

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Starts a worker.
    Spawn(Spawn),
    Enqueue(Enqueue),
    /// Starts a producer of this name, which runs `enqueue` once, step by step, with this idempotency
    /// key.
    Submit(ActorName, Option<LeanString>),
    Do(TaskRun),
    /// Enqueues a job at this interval; zero stops it.
    Supply(Millis),
    Fault(Fault),
    /// A fault that is applied later, when this actor reaches this point.
    Arm(Fault, ActorName, Point),
    /// Lets one actor make this many moves.
    Step(ActorName, u32),
    /// One move, which stops early if it reaches a point inside a statement.
    StepInto(ActorName),
    /// A barrier: runs everyone until this actor stands at this point.
    Until(ActorName, Point),
    /// As `Until`, but it must also be the actor's turn to move.
    UntilTurn(ActorName, Point),
    /// Runs one actor up to a point, or without one, to the end of its operation.
    Advance(ActorName, Option<Point>),
    /// Lets time pass. If a number is given, at most that many moves are made in the final instant.
    Wait(Millis, Option<u32>),
    /// Moves the clock just past the end of the leases that are held, while everyone stands still.
    Expire,
    /// Moves the clock while everyone stands still.
    Jump(Millis),
    /// Turns random faults, drawn from the scenario's seed, on or off.
    Chaos(bool),
    /// Ends every fault, as happens at the end of a run, and then lets the script go on.
    Recover,
    /// A statement that the operator sends on a connection of its own.
    Sql(String),
    /// A caption to show.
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
    /// The job to claim by id, instead of the next one in the queue.
    pub job: Option<u32>,
    /// The value of `:worker`, if not the actor's name. This is how two workers can share one name.
    pub name: Option<LeanString>,
    /// The worker exits after one claim of a job has ended.
    pub once: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Enqueue {
    pub count: u32,
    /// The idempotency key, bound to `:key`.
    pub key: Option<LeanString>,
    /// The job's work fails this many times, and then succeeds.
    pub fails: u32,
    /// The job kills this many workers, and then succeeds.
    pub kills: u32,
    /// The job kills every worker that takes it.
    pub poison: bool,
}

/// One run of a design's `task` section, or one extra pass of `reap`, by a new actor.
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

/// What can be done to one actor, including the commands that end a lasting fault. `Fault::caption`
/// describes each. A variant's name in kebab case must equal its `Verb`, because the parser matches
/// them by name. `model/fault_kind.rs` lists every place that a new fault must be added to.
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
    /// Whether it closes the actor's connection, which rolls back its transaction and frees its locks.
    pub fn ends_session(self) -> bool {
        matches!(self, Self::Kill | Self::Disconnect)
    }
}

impl Fault {
    /// Describes the fault to the user, in a sentence or two.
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

/// A place where an actor can stand, written like `complete`, `complete.write` or `claim@commit`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Point {
    /// Before the step with this label. Without a label, before the operation's first step.
    Step(Op, Option<LeanString>),
    /// Inside the statement of the step with this label. Without a label, inside the first step.
    Inside(Op, Option<LeanString>, Stop),
    /// At the job's own work, between the claim and the completion.
    Work,
    /// At the call to the outside service.
    Send,
}

/// A command together with its text as it was written, which traces and saved scenarios keep.
#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub text: String,
    pub command: Command,
}

/// The actors that `lines` start, in order.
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

    /// The actor that this command starts, if any.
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

    /// Whether this is a fault that is rarer in production than a stall, a kill or failed work. The
    /// search of SQL designs has a separate budget for these.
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
