//! The pop-up `Menu`, and the menus that act on a run: faults, points and tasks.
//!
//! A *point* is a place in an actor's code at which a fault can be set to strike, such as `work` or
//! `complete.check`. Each item carries a `Pick`, which `input` performs when the item is chosen. The
//! menus of things to open are in `pickers`, and `view/popup.rs` draws them all.

use std::path::PathBuf;
use std::sync::Arc;

use super::intent::Intent;
use super::keys::NewActor;
use crate::app::challenge::Challenge;
use crate::format::design::{Design, Step, StepKind};
use crate::format::scenario::{ActorFault, Command, Fault, Line, Point};
use crate::model::{ActorName, Millis, Op, Stop};
use crate::render::history::{History, Lane};
use crate::util::text;

pub struct Menu {
    pub title: String,
    pub footer: &'static str,
    pub items: Vec<Item>,
    /// The index of the selected item among those that pass the filter.
    pub selected: usize,
    /// What has been typed, if the menu filters.
    pub filter: Option<String>,
}

pub struct Item {
    pub label: String,
    pub detail: String,
    /// The title of its group, such as a lesson's chapter. It is drawn above the group's first item.
    pub heading: Option<String>,
    pub pick: Pick,
}

/// What choosing an item does.
#[derive(Clone)]
pub enum Pick {
    /// Injects the fault now, or arms it at a point that a second menu asks for.
    Fault(Fault),
    Intent(Intent),
    Begin(NewActor),
    /// Opens the prompt with this start of a line.
    Type(String),
    /// Opens the named lesson, or the playground for `None`.
    Lesson(Option<String>),
    Challenge(Arc<Challenge>),
    Trace(PathBuf),
}

const CHOOSE: &str = "Enter choose  Esc close";

pub fn item(label: impl ToString, detail: impl ToString, pick: Pick) -> Item {
    Item {
        label: label.to_string(),
        detail: detail.to_string(),
        heading: None,
        pick,
    }
}

fn run(command: Command) -> Pick {
    Pick::Intent(Intent::Lines(vec![command.into()]))
}

fn command_item(command: Command, detail: &str) -> Item {
    item(&command, detail, run(command.clone()))
}

impl Menu {
    /// The items whose label or heading has every word of the filter.
    pub fn shown(&self) -> Vec<&Item> {
        let filter = self.filter.as_deref().unwrap_or_default().to_lowercase();
        let matches = |item: &&Item| {
            let heading = item.heading.as_deref().unwrap_or_default();
            let label = format!("{} {heading}", item.label).to_lowercase();
            filter.split_whitespace().all(|word| label.contains(word))
        };
        self.items.iter().filter(matches).collect()
    }

    /// Leaves out the lines that `is_possible` turns down.
    pub fn keep(mut self, is_possible: impl Fn(&Line) -> bool) -> Self {
        self.items.retain(|item| match &item.pick {
            Pick::Fault(fault) => is_possible(&Command::Fault(fault.clone()).into()),
            Pick::Intent(Intent::Lines(lines)) => lines.iter().all(&is_possible),
            // The start of a line may not parse by itself, so it is tried with some sample endings.
            Pick::Type(start) => ["", "1s", "work", "Z"]
                .iter()
                .find_map(|end| format!("{start}{end}").parse().ok())
                .is_none_or(|line| is_possible(&line)),
            _ => true,
        });
        self
    }
    pub fn faults(target: &ActorName, history: &History) -> Self {
        let lease = history.header.lease_ms;
        let has_heartbeat = history.lane(&target.heartbeat()).is_some();
        let is_worker = history.lane(target).and_then(Lane::runs).is_none();

        let actor_faults = [
            (ActorFault::Pause, "freeze the whole process"),
            (ActorFault::Resume, "let it go on after a pause or a hang"),
            (ActorFault::Kill, "die at once; the connection closes"),
            (ActorFault::Stop, "finish the job and leave"),
            (ActorFault::Restart, "come back under the same name"),
            (
                ActorFault::Delay(lease / 2),
                "each statement arrives this much later",
            ),
            (ActorFault::Delay(Millis::ZERO), "take the delay away"),
            (ActorFault::Partition, "cut it off; it keeps its locks"),
            (ActorFault::Heal, "the link comes back"),
            (
                ActorFault::Disconnect,
                "close its connection; it loses its locks",
            ),
            (
                ActorFault::DropAck,
                "the next commit lands, but its reply is lost",
            ),
            (ActorFault::Fail, "the work fails"),
            (
                ActorFault::Hang,
                "the work never ends; the heartbeat goes on",
            ),
            (ActorFault::Skew(lease * 2), "its own clock runs ahead"),
        ];

        let mut faults: Vec<_> = actor_faults
            .into_iter()
            // Only a worker has work to fail at, or to hang in.
            .filter(|(fault, _)| is_worker || !matches!(fault, ActorFault::Fail | ActorFault::Hang))
            .map(|(fault, detail)| (Fault::On(target.clone(), fault), detail))
            .collect();
        if has_heartbeat {
            let stall = Fault::On(target.worker().heartbeat(), ActorFault::Pause);
            faults.push((stall, "only the heartbeat stalls"));
        }
        faults.push((Fault::CrashDb, "PostgreSQL crashes and recovers"));

        let mut items: Vec<_> = faults
            .into_iter()
            .map(|(fault, detail)| item(&fault, detail, Pick::Fault(fault.clone())))
            .collect();
        items.extend([
            command_item(Command::Expire, "move the clock past the leases now held"),
            command_item(Command::Step(target.clone(), 1), "let it take one step"),
            command_item(
                Command::Advance(target.clone(), None),
                "run it alone to the end of its operation",
            ),
            command_item(
                Command::Recover,
                "end every fault, and cancel those still to come",
            ),
        ]);

        let typed_for_queue = [
            ("enqueue 1 fails=2".into(), "a job that fails at first"),
            ("enqueue 1 poison".into(), "a job that kills its worker"),
            ("enqueue 1 key=".into(), "a job with an idempotency key"),
            (
                "spawn ".into(),
                "a worker with its own work, lease or heartbeat",
            ),
            ("submit ".into(), "a producer that enqueues step by step"),
            ("supply ".into(), "enqueue a job at this interval"),
        ];
        let typed = [
            (
                format!("until {target} "),
                "run everything until it reaches a step",
            ),
            ("wait ".into(), "let time pass"),
            ("sql ".into(), "run SQL of your own"),
            ("say ".into(), "show a caption"),
        ];
        let typed = typed_for_queue
            .into_iter()
            .filter(|_| history.has_queue())
            .chain(typed);
        items.extend(typed.map(|(start, detail): (String, _)| {
            item(format!("{start}…"), detail, Pick::Type(start.clone()))
        }));

        Self {
            title: format!("Faults for {target}"),
            footer: "Enter do it now  → do it at a later step  Esc close",
            items,
            selected: 0,
            filter: Some(String::new()),
        }
    }

    /// The menu that arms `fault` to strike when `watched` reaches the chosen point.
    pub fn points(fault: &Fault, watched: &ActorName, history: &History) -> Self {
        let arm = |(point, detail): (Point, String)| {
            let command = Command::Arm(fault.clone(), watched.clone(), point.clone());
            item(&point, detail, run(command))
        };

        Self {
            title: format!("{fault}, when {watched} comes to"),
            footer: CHOOSE,
            items: points_of(watched, history).into_iter().map(arm).collect(),
            selected: 0,
            filter: Some(String::new()),
        }
    }

    /// The menu of the design's tasks. A task that needs a job uses `job`, or else asks for one at the
    /// prompt.
    pub fn tasks(design: &Design, job: Option<u32>) -> Self {
        let mut items = Vec::new();

        for op in design.tasks() {
            let (job, line) = match (design.needs_job(op), job) {
                (false, _) => (None, format!("do {op}")),
                (true, Some(number)) => (job, format!("do {op} job={number}")),
                (true, None) => {
                    let start = format!("do {op} job=");
                    let detail = "say which job, or select one first";
                    items.push(item(format!("{start}…"), detail, Pick::Type(start)));
                    continue;
                }
            };

            let begin = |is_paused| Pick::Begin(NewActor { op, job, is_paused });
            items.extend([
                item(&line, "run it once", begin(false)),
                item(
                    format!("{line}, paused"),
                    "then step it with s",
                    begin(true),
                ),
            ]);
        }

        Self {
            title: "Tasks".into(),
            footer: CHOOSE,
            items,
            selected: 0,
            filter: Some(String::new()),
        }
    }
}

/// Every point that `actor` can come to in this run, with its SQL.
pub fn points_of(actor: &ActorName, history: &History) -> Vec<(Point, String)> {
    if history.header.real_workers {
        return learnt_points(history);
    }

    let only = history.lane(actor).and_then(Lane::runs);
    history
        .design()
        .map_or_else(Vec::new, |design| points(actor, only, design))
}

/// The points of a real worker: the statements that it sent in a first run without faults, with `work`
/// between those of its claim and those of its completion.
fn learnt_points(history: &History) -> Vec<(Point, String)> {
    let of = |op: Op| {
        let learnt = history
            .header
            .points
            .iter()
            .filter(move |point| point.op == op);
        learnt.map(move |point| {
            (
                Point::Step(op, Some(point.number.to_string().into())),
                text::printable(&point.sql).to_string(),
            )
        })
    };
    let work = (Point::Work, "the start of its work".into());

    of(Op::Claim)
        .chain([work])
        .chain(of(Op::Complete))
        .collect()
}

/// The points of a simulated actor. For a producer or a task's actor, `only` is the one operation that it
/// runs.
fn points(actor: &ActorName, only: Option<Op>, design: &Design) -> Vec<(Point, String)> {
    let is_worker = !actor.is_heartbeat() && !actor.is_reserved();
    let runs = |op: &Op| match op {
        _ if only.is_some() => only == Some(*op),
        Op::Beat | Op::Renew => actor.is_heartbeat(),
        Op::Reap => *actor == ActorName::REAPER,
        Op::Start | Op::Claim | Op::Complete | Op::Fail => is_worker,
        _ => false,
    };

    let mut points = Vec::new();
    for op in design.operations().filter(runs) {
        let steps = design.steps(op);
        for (index, step) in steps.iter().enumerate() {
            let in_transaction = design.is_in_transaction_after(op, index);
            // The only step of an operation goes by the operation's name.
            let label = (steps.len() > 1).then(|| step.label.clone());
            points.push((Point::Step(op, label.clone()), step.summary()));

            for (stop, detail) in stops(step, in_transaction, design) {
                points.push((Point::Inside(op, label.clone(), stop), detail.into()));
            }
        }

        if op == Op::Claim {
            points.extend([
                (Point::Work, "the start of its work".into()),
                (
                    Point::Send,
                    "the call to the outside service, if there is one".into(),
                ),
            ]);
        }
    }
    points
}

/// The points inside the statement `step`. Only its first write is offered, because whether it has a
/// second is known only once it runs.
fn stops(step: &Step, in_transaction: bool, design: &Design) -> Vec<(Stop, &'static str)> {
    let mut stops = Vec::new();
    if design.may_write(step) {
        stops.push((Stop::Write(1), "it has its snapshot, and has not written"));
    } else if !step.only_locks() {
        return stops;
    }

    if step.kind == StepKind::Query && !in_transaction {
        stops.push((Stop::Commit, "it has written, but not committed"));
    }
    stops
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_actor_has_its_own_points() {
        let path = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/cases/model/pruned-owner.sql"
        );
        let design = Design::open(path).unwrap();
        let first = |actor: &str, only| points(&actor.into(), only, &design)[0].0.to_string();

        assert_eq!(first("A", None), "start.prune");
        assert_eq!(first("A.heartbeat", None), "beat");
        assert_eq!(first("P", Some(Op::Enqueue)), "enqueue");
        assert_eq!(first("reaper2", Some(Op::Reap)), "reap");
    }

    #[test]
    fn points_inside_a_statement_are_listed_where_they_can_occur() {
        let design = Design::open("unlocked-gate").unwrap();
        let points = points(&ActorName::nth(0), None, &design);
        let names: Vec<_> = points.iter().map(|(point, _)| point.to_string()).collect();

        assert_eq!(
            names.join(" "),
            "claim claim@write claim@commit work send complete.begin complete.check \
             complete.write complete.write@write complete.finish complete.finish@write \
             complete.commit fail fail@write fail@commit"
        );
    }
}
