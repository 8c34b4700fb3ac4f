//! A counterexample in plain words: numbered sentences, the SQL at fault, and captions.

use super::plan::Plan;
use crate::design::{Design, StepKind};
use crate::model::{Guarantee, Op};
use crate::scenario::{ActorFault, Command, Fault, Line, Scenario};
use crate::text;
use crate::trace::{Event, EventKind, StepRecord, narrate};

/// A drain that never ends repeats itself; this much of it makes the point.
const MOST_SENTENCES: usize = 24;

pub struct Story {
    pub sentences: Vec<String>,
    /// What broke, in one sentence.
    pub verdict: String,
    /// Whose step it was, and its SQL.
    pub culprit: Option<(String, String)>,
}

impl Story {
    pub fn tell(design: &Design, events: &[Event], guarantee: Guarantee) -> Option<Self> {
        let (place, _) = find_break(events, guarantee)?;
        let mut sentences = sentences(&events[..place]);
        if sentences.len() > MOST_SENTENCES {
            sentences.truncate(MOST_SENTENCES);
            sentences.push("And so on.".into());
        }
        let culprit = culprit(&events[..=place], guarantee).map(|step| quote(design, step));
        Some(Self {
            sentences,
            verdict: narrate::sentence(&events[place]),
            culprit,
        })
    }
}

pub fn sentences(events: &[Event]) -> Vec<String> {
    let mut told = Vec::new();
    for (place, event) in events.iter().enumerate() {
        let is_own_move =
            |next: &&Event| !matches!(next.kind, EventKind::Step(_) | EventKind::Command { .. });
        let outcome = || {
            events[place + 1..]
                .iter()
                .take_while(is_own_move)
                .find(|next| {
                    narrate::tone(&next.kind).is_some()
                        && !matches!(next.kind, EventKind::LockWait { .. })
                })
        };
        told.extend(match &event.kind {
            EventKind::Command { text } => text
                .parse()
                .ok()
                .and_then(|line: Line| command(&line.command)),
            // Most steps are told by what came of them. The last event of a story has only its step.
            EventKind::Step(step)
                if outcome()
                    .is_none_or(|next| matches!(next.kind, EventKind::GuaranteeBroken { .. })) =>
            {
                let is_told_later =
                    outcome().is_some() && step.number == step.of && step.op.is_write();
                (!is_told_later).then(|| step_sentence(step))
            }
            EventKind::DrainStarted => Some("The faults stop, and healthy workers go on.".into()),
            EventKind::Step(_)
            | EventKind::JobEnqueued { .. }
            | EventKind::ExecutionStarted { .. }
            | EventKind::GuaranteeBroken { .. }
            | EventKind::RunFinished { .. } => None,
            kind => narrate::tone(kind).map(|_| narrate::sentence(event)),
        });
    }
    told
}

fn step_sentence(step: &StepRecord) -> String {
    let (worker, op, result) = (narrate::subject(&step.worker), step.op, &step.result);
    match step.step.as_str() {
        "begin" => format!("{worker} began the transaction of its {op}."),
        "commit" => format!("{worker} committed its {op}."),
        _ if step.of == 1 => format!("{worker} ran {op} ({result})."),
        label => format!("{worker} ran {op}.{label} ({result})."),
    }
}

fn command(command: &Command) -> Option<String> {
    match command {
        Command::Spawn(spawn) => spawn
            .name
            .as_ref()
            .map(|name| format!("{} started, under the same name as {name}.", spawn.worker)),
        Command::Fault(Fault::On(worker, ActorFault::Fail)) => {
            Some(format!("{worker}'s work failed."))
        }
        Command::Fault(Fault::On(worker, ActorFault::Skew(skew))) => {
            Some(format!("{worker}'s clock is off by {skew}."))
        }
        Command::Jump(span) => Some(format!("{span} passed.")),
        _ => None,
    }
}

/// The step that made the break possible: one that reopened a finished job or was stale, or else the last.
fn culprit(events: &[Event], guarantee: Guarantee) -> Option<&StepRecord> {
    let mut has_ended = false;
    let reopened = events.iter().position(|event| match &event.kind {
        EventKind::JobChanged(change)
            if Some(&change.job_id) == events.last().and_then(|last| last.kind.job()) =>
        {
            std::mem::replace(&mut has_ended, change.state.has_ended()) && !has_ended
        }
        _ => false,
    });
    let cause = match guarantee {
        Guarantee::SingleEffect => {
            reopened.or_else(|| Some(find_break(events, Guarantee::NoStaleWrite)?.0))
        }
        Guarantee::Progress | Guarantee::NoLostJob => events
            .iter()
            .rposition(|event| matches!(event.kind, EventKind::JobChanged(_))),
        // Whoever freed the job while its lease was valid, if anyone did.
        Guarantee::ExclusiveLease => {
            let before_claim = events
                .iter()
                .rposition(|event| matches!(event.kind, EventKind::LeaseAcquired(_)))?;
            let changed = events[..before_claim]
                .iter()
                .rposition(|event| matches!(event.kind, EventKind::JobChanged(_)));
            changed.filter(|place| {
                events[*place]
                    .kind
                    .author()
                    .and_then(|by| by.op)
                    .is_some_and(|op| op == Op::Reap || op.is_write())
            })
        }
        Guarantee::SingleDelivery => return None,
        _ => None,
    };
    events[..cause.unwrap_or(events.len())]
        .iter()
        .rev()
        .find_map(|event| {
            if let EventKind::Step(step) = &event.kind {
                Some(&**step)
            } else {
                None
            }
        })
}

/// A `COMMIT` says nothing by itself, so its whole transaction is quoted.
fn quote(design: &Design, record: &StepRecord) -> (String, String) {
    let steps = &design.steps(record.op)[..record.number as usize];
    let is_commit = steps
        .last()
        .is_some_and(|step| step.kind == StepKind::Commit);
    let first = if is_commit {
        steps
            .iter()
            .rposition(|step| step.kind == StepKind::Begin)
            .unwrap_or(0)
    } else {
        steps.len() - 1
    };
    let name = if is_commit || record.of == 1 {
        record.op.to_string()
    } else {
        format!("{}.{}", record.op, record.step)
    };
    let values = if record.values.is_empty() {
        String::new()
    } else {
        format!(", with {}", record.values)
    };
    let who = if record.op == Op::Reap {
        "the reaper".into()
    } else {
        record.worker.to_string()
    };
    let sql: Vec<String> = steps[first..]
        .iter()
        .map(|step| format!("{};", step.text))
        .collect();
    (
        format!("{who}'s `{name}` ({}{values})", steps[first].place),
        sql.join("\n"),
    )
}

/// The schedule with a caption after each line that says what it did.
pub fn captioned(
    plan: &Plan,
    commands: &[Command],
    events: &[Event],
    guarantee: Guarantee,
) -> Scenario {
    let mut scenario = plan.scenario.with_script(lines(commands));
    scenario.title = format!("{} breaks {guarantee}", scenario.design.name);
    let Some((place, is_early)) = find_break(events, guarantee) else {
        return scenario;
    };
    let starts: Vec<usize> = (0..events.len())
        .filter(|at| {
            matches!(
                events[*at].kind,
                EventKind::Command { .. } | EventKind::DrainStarted
            )
        })
        .collect();
    let verdict = narrate::sentence(&events[place]);
    let mut script = Vec::new();
    for (command, span) in commands.iter().zip(starts.windows(2)) {
        script.push(command.clone());
        let told = sentences(&events[span[0]..span[1]]);
        let caption = if (span[0]..span[1]).contains(&place) {
            verdict.clone()
        } else {
            told[told.len().saturating_sub(2)..].join(" ")
        };
        script
            .extend((!caption.is_empty()).then(|| Command::Say(text::printable(&caption).into())));
    }
    if !is_early {
        script.push(Command::Say(format!(
            "Now the faults stop. Watch what comes of it: {}",
            text::printable(&verdict)
        )));
    }
    scenario.script = lines(&script);
    scenario.about = format!("Found by leaselab explore. {verdict}");
    scenario.pins_captions = true;
    scenario
}

pub fn lines(commands: &[Command]) -> Vec<Line> {
    commands.iter().cloned().map(Line::from).collect()
}

/// Where in `events` the guarantee breaks, and whether that is before the drain.
pub fn find_break(events: &[Event], guarantee: Guarantee) -> Option<(usize, bool)> {
    let place = events.iter().position(
        |event| matches!(event.kind, EventKind::GuaranteeBroken { guarantee: broken, .. } if broken == guarantee),
    )?;
    Some((
        place,
        events[..place]
            .iter()
            .all(|event| event.kind != EventKind::DrainStarted),
    ))
}
