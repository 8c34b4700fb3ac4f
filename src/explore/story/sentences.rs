//! Turns a run's events into sentences, such as "B claimed job 1."
//!
//! `tell` writes a sentence for each event that a reader needs, and `fold` then drops the repeats. The
//! result is the story of a finding in a design's SQL, or of a failed baseline. The captions of a saved
//! scenario come from `tell` alone. A step is left out if the next event already says what it did.

use std::collections::HashSet;
use std::mem::discriminant;

use super::trim;
use crate::format::design::lex;
use crate::format::scenario::{ActorFault, Command, Fault, Line};
use crate::format::trace::{Event, EventKind, Repeats, StepRecord, narrate};
use crate::model::{ActorName, JobState, Millis, Op};
use crate::util::text;

/// A drain that never ends repeats itself, so the story shows only this many repeats of an event.
const MAX_REPEATS: u32 = 2;
const MAX_DRAIN_SENTENCES: usize = 20;
/// For real programs, a drain of up to this many sentences is told in full, repeats included.
const MAX_WHOLE_DRAIN: usize = 40;

pub struct Sentence {
    /// The index of the event that the sentence describes.
    pub place: usize,
    pub text: String,
}

/// A sentence for each event that is worth one.
pub fn tell(events: &[Event]) -> Vec<Sentence> {
    let mut told = Vec::new();
    let mut stopped: Vec<&ActorName> = Vec::new();
    let mut transactions = HashSet::new();

    for (place, event) in events.iter().enumerate() {
        let text = match &event.kind {
            EventKind::Step(step) => {
                let was_stopped = stopped.contains(&&step.worker);
                stopped.retain(|worker| **worker != step.worker);
                let is_first = step
                    .transaction
                    .is_some_and(|number| transactions.insert(number));
                tell_step(step, was_stopped, &events[place + 1..])
                    .filter(|_| !says_nothing(step, is_first))
            }
            EventKind::StatementStopped { worker, .. } => {
                stopped.push(worker);
                Some(narrate::sentence(event))
            }
            EventKind::Retry { worker, .. } => {
                stopped.retain(|other| *other != worker);
                Some(narrate::sentence(event))
            }
            // A lease whose end `jobs` does not show has no event of its own.
            EventKind::Command { text } if text == "expire" => {
                let is_told = matches!(
                    events.get(place + 1).map(|next| &next.kind),
                    Some(EventKind::LeaseExpired { .. })
                );
                (!is_told).then(|| "Time passed, until just after the lease's end.".into())
            }
            EventKind::Command { text } | EventKind::FaultFired { text, .. } => text
                .parse()
                .ok()
                .filter(|line: &Line| !pauses_one_of(&line.command, &stopped))
                .and_then(|line| tell_command(&line.command)),
            EventKind::DrainStarted => Some("The faults stop, and healthy workers go on.".into()),
            EventKind::JobChanged(change)
                if change.by.worker.is_none()
                    && change.state == JobState::Queued
                    && event.t == Millis::ZERO =>
            {
                None
            }
            EventKind::JobEnqueued { .. }
            | EventKind::ExecutionStarted { .. }
            | EventKind::GuaranteeBroken { .. }
            | EventKind::RunFinished { .. } => None,
            kind => narrate::tone(kind).map(|_| narrate::sentence(event)),
        };
        told.extend(text.map(|text| Sentence { place, text }));
    }

    told
}

/// Whether a program's statement is not worth a sentence: a savepoint, or a `COMMIT` whose earlier
/// statements are not in the trace.
fn says_nothing(step: &StepRecord, is_first_of_transaction: bool) -> bool {
    let code = lex::code(step.sql.as_deref().unwrap_or_default());
    let is_alone = !code.iter().rev().skip(1).any(|token| token.is(";"));

    code.first().is_some_and(|verb| {
        verb.is_any(&["savepoint", "release"]) || verb.is("commit") && is_first_of_transaction
    }) && is_alone
        && !step.refused
}

/// Whether `command` pauses an actor that is stopped inside a statement. The stop has already been told as
/// a stall, so the pause needs no sentence.
fn pauses_one_of(command: &Command, stopped: &[&ActorName]) -> bool {
    matches!(command, Command::Fault(Fault::On(actor, ActorFault::Pause | ActorFault::Suspend)) if stopped.contains(&actor))
}

/// Drops repeated empty polls, a program's repeated renewals, and the later rounds of a drain that never
/// ends.
pub fn fold(told: Vec<Sentence>, events: &[Event]) -> Vec<String> {
    let drain = events
        .iter()
        .position(|event| event.kind == EventKind::DrainStarted);
    let mut repeats = Repeats::after(MAX_REPEATS);
    let mut story = Vec::new();
    let mut polls = Vec::new();
    let mut errors = Vec::new();
    let mut renewals = HashSet::new();
    let has_programs = events
        .iter()
        .any(|event| matches!(&event.kind, EventKind::Step(step) if step.sql.is_some()));
    // In real programs the break often comes in the drain, when one worker repeats what another has just
    // sent. Dropping repeats would hide it.
    let in_drain = |sentence: &&Sentence| drain.is_some_and(|drain| sentence.place >= drain);
    let is_told_whole = has_programs && told.iter().filter(in_drain).count() <= MAX_WHOLE_DRAIN;
    let mut drain_sentences = 0;
    let mut is_cut = false;

    for Sentence { place, text } in told {
        let event = &events[place];
        // A real worker renews and polls all through another's stall.
        let is_periodic = matches!(&event.kind, EventKind::LeaseRenewed(_))
            || matches!(&event.kind, EventKind::Step(step) if step.op == Op::Renew);
        if has_programs
            && is_periodic
            && !renewals.insert((event.kind.worker(), discriminant(&event.kind)))
        {
            continue;
        }
        match &event.kind {
            EventKind::Step(step) if is_empty_poll(step) => {
                if polls.contains(&text) {
                    continue;
                }
                polls.push(text.clone());
            }
            _ => polls.clear(),
        }

        // An error may be the whole reason that a job is stuck, so each is told at least once.
        let is_new_error = match &event.kind {
            EventKind::Step(step)
                if step.is_error() && !errors.contains(&(step.op, step.number)) =>
            {
                errors.push((step.op, step.number));
                true
            }
            _ => false,
        };

        if drain.is_some_and(|drain| place >= drain) && !is_new_error && !is_told_whole {
            if repeats.is_repeat(event) || drain_sentences == MAX_DRAIN_SENTENCES {
                is_cut = true;
                continue;
            }
            drain_sentences += 1;
        }
        story.push(text);
    }

    if is_cut {
        story.push("And so on.".into());
    }
    story
}

/// The sentence for a step. Returns `None` if an event among those `after` it describes its
/// outcome, since that event gets a sentence of its own.
fn tell_step(step: &StepRecord, was_stopped: bool, after: &[Event]) -> Option<String> {
    let worker = narrate::subject(&step.worker);
    let (name, op, result) = (step.name(), step.op, trim::row(&step.result));
    let outcome = outcome(after);

    if let Some(sql) = &step.sql {
        return Some(tell_sql(step, sql, was_stopped));
    }
    if step.is_error() {
        let error = trim::sentence(&step.result);
        return Some(format!("{worker}'s {name} raised {error}."));
    }
    if op == Op::Enqueue {
        // The script's `enqueue` line has its own sentence, which covers all of its steps.
        if step.worker.is_reserved() {
            return None;
        }
        if let Some(EventKind::JobEnqueued { job_id, .. }) = outcome {
            return Some(format!("{worker} enqueued job {job_id}."));
        }
    }
    if was_stopped {
        return Some(format!("{worker}'s {name} went on ({result})."));
    }
    if is_empty_poll(step) {
        let what = if op == Op::Reap { "reap" } else { "claim" };
        return Some(format!("{worker} found nothing to {what}."));
    }

    let is_told_by_outcome = match outcome {
        // The events that follow these steps do not name the operation, so the step is told too.
        _ if matches!(op, Op::Start | Op::Beat | Op::OnStop | Op::Task(_)) => false,
        Some(EventKind::GuaranteeBroken { .. }) => step.number == step.of && op.is_write(),
        Some(_) => true,
        None => {
            step.step == "begin"
                && next_step(after)
                    .is_some_and(|next| next.worker == step.worker && is_empty_poll(next))
        }
    };
    if is_told_by_outcome {
        return None;
    }

    let own = step.worker.worker();
    Some(match (step.step.as_str(), op) {
        ("begin", _) => format!("{worker} began a transaction for {op}."),
        ("commit", _) => format!("{worker} committed its {op}."),
        (_, Op::Start) => format!("{worker}, starting up, ran {name} ({result})."),
        (_, Op::OnStop) => format!("{worker}, on its way out, ran {name} ({result})."),
        (_, Op::Beat) => format!("{own}'s heartbeat ran {name} ({result})."),
        (_, Op::Task(_)) if step.of == 1 => format!("{worker} ran its task ({result})."),
        _ => format!("{worker} ran {name} ({result})."),
    })
}

/// A real program's statement has no name that its author would know, so it is quoted.
fn tell_sql(step: &StepRecord, sql: &str, was_stopped: bool) -> String {
    let (worker, sql) = (narrate::subject(&step.worker), trim::statement(sql));
    let values = match step.values.is_empty() {
        true => String::new(),
        false => format!(" with {}", trim::row(&step.values)),
    };
    let verb = if was_stopped { "finished" } else { "ran" };

    match trim::row(&step.result).as_str() {
        "ok" => format!("{worker} {verb} `{sql}`{values}."),
        result => format!("{worker} {verb} `{sql}`{values} → {result}."),
    }
}

/// The first thing worth telling that came of a step.
fn outcome(after: &[Event]) -> Option<&EventKind> {
    let is_another_move = |kind: &EventKind| {
        matches!(
            kind,
            EventKind::Step(_)
                | EventKind::StatementStopped { .. }
                | EventKind::Command { .. }
                | EventKind::FaultFired { .. }
                | EventKind::LeaseExpired { .. }
                | EventKind::DrainStarted
        )
    };

    after
        .iter()
        .map(|event| &event.kind)
        .take_while(|kind| !is_another_move(kind))
        .find(|kind| narrate::tone(kind).is_some() && !matches!(kind, EventKind::LockWait { .. }))
}

fn next_step(after: &[Event]) -> Option<&StepRecord> {
    after.iter().find_map(|event| match &event.kind {
        EventKind::Step(step) => Some(&**step),
        _ => None,
    })
}

fn is_empty_poll(step: &StepRecord) -> bool {
    let is_poll = (step.op.is_claim() || step.op == Op::Reap) && step.job_id.is_none();
    let is_empty = step.refused || (step.of == 1 && step.result == "0 rows");

    is_poll && is_empty && !step.is_error()
}

pub fn tell_command(command: &Command) -> Option<String> {
    match command {
        Command::Spawn(spawn) => {
            let name = spawn.name.as_ref()?;
            Some(format!(
                "{} started, under the same name as {name}.",
                spawn.worker
            ))
        }
        Command::Enqueue(enqueue) if enqueue.poison || enqueue.kills > 0 => {
            Some("The application enqueued a job that kills the workers that take it.".into())
        }
        Command::Enqueue(enqueue) => Some(format!(
            "The application enqueued {}.",
            text::count(enqueue.count, "job")
        )),
        Command::Submit(producer, key) => Some(match key {
            Some(key) => format!("{producer} set out to submit a job with the key {key}."),
            None => format!("{producer} set out to submit a job."),
        }),
        Command::Do(run) => {
            let job = run
                .job
                .map(|job| format!(" for job {job}"))
                .unwrap_or_default();
            Some(match *run.actor == *run.op.as_str() {
                true => format!("The task {} began{job}.", run.op),
                false => format!("{} took up the task {}{job}.", run.actor, run.op),
            })
        }
        Command::Fault(Fault::On(actor, fault)) => tell_fault(&narrate::subject(actor), *fault),
        Command::Jump(span) => Some(format!("{span} passed.")),
        _ => None,
    }
}

fn tell_fault(actor: &str, fault: ActorFault) -> Option<String> {
    Some(match fault {
        ActorFault::Fail => format!("{actor}'s work failed."),
        ActorFault::Skew(skew) => format!("{actor}'s clock is off by {skew}."),
        ActorFault::Disconnect => format!("{actor}'s connection was cut."),
        ActorFault::Partition => format!("{actor} was cut off from the database."),
        ActorFault::Heal => format!("{actor} could reach the database again."),
        ActorFault::Hang => format!("{actor}'s work hung."),
        ActorFault::Delay(delay) => format!("{actor}'s statements are delayed by {delay}."),
        ActorFault::Restart => format!("{actor} was restarted."),
        ActorFault::Stop => format!("{actor} was told to stop."),
        ActorFault::Pause => format!("{actor} stalled."),
        ActorFault::Suspend => {
            format!("{actor} stalled, and its own timeouts did not run meanwhile.")
        }
        ActorFault::Hold => format!("{actor}'s next statement was slow to arrive."),
        ActorFault::Resume => format!("{actor} woke up."),
        // These have events of their own.
        ActorFault::Kill | ActorFault::DropAck => return None,
    })
}
