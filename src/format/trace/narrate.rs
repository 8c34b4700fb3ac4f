//! Puts events into plain words, so that the screen, the timeline and the exports all say the same.
//!
//! `tone` decides whether an event gets a line, and how the line is highlighted. `phrase` gives the
//! words for a view that shows the worker's name separately ("claimed job 1 with token 2"), and
//! `sentence` adds the name ("A claimed job 1 with token 2."). Every event that has a tone needs a
//! phrase.

use super::event::{BlockReason, Blocked, Event, EventKind, ExitReason, JobChange};
use crate::model::{ActorName, JobState, Op, Stop, Token, Verb};

/// How an event is highlighted, from the least important to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    Quiet,
    Command,
    Caption,
    Plain,
    Warning,
    /// A stale write was blocked, as it should be.
    Blocked,
    /// A guarantee was broken.
    Harm,
}

impl Tone {
    /// A character for the tone, so that colour is never the only sign of it.
    pub fn sign(self) -> char {
        match self {
            Self::Warning => '!',
            Self::Blocked => '⊘',
            Self::Harm => '✗',
            Self::Caption => '"',
            Self::Quiet | Self::Command | Self::Plain => ' ',
        }
    }
}

/// The tone of the event's line, or `None` if the event is not worth a line of its own.
pub fn tone(kind: &EventKind) -> Option<Tone> {
    Some(match kind {
        EventKind::Command { text } => match Verb::read(text) {
            // These commands get no line, because the events that follow describe them.
            Ok((
                Verb::Say | Verb::Narrate | Verb::Wait | Verb::Until | Verb::Advance | Verb::Step,
                _,
            )) => return None,
            _ => Tone::Command,
        },
        EventKind::FaultFired { .. } => Tone::Command,
        EventKind::Caption { .. } => Tone::Caption,
        EventKind::Step(step) if step.is_error() && !step.is_operators() => Tone::Warning,
        EventKind::Step(step)
            if step.of > 1 || matches!(step.op, Op::Sql | Op::Start | Op::OnStop | Op::Task(_)) =>
        {
            Tone::Quiet
        }
        // The lab's own producer gets no line for its statement, because `JobEnqueued` says enough.
        EventKind::Step(step) if step.op == Op::Enqueue && step.worker != ActorName::PRODUCER => {
            Tone::Quiet
        }
        EventKind::JobChanged(change)
            if change.by.op.is_none_or(|op| {
                matches!(
                    op,
                    Op::Reap | Op::Sql | Op::Start | Op::OnStop | Op::Task(_)
                )
            }) =>
        {
            Tone::Plain
        }
        EventKind::JobChanged(change) if change.state == JobState::Failed => Tone::Plain,
        EventKind::EffectCommitted(effect) if effect.by.op != Some(Op::Complete) => Tone::Quiet,
        EventKind::JobEnqueued { .. }
        | EventKind::ExecutionStarted { .. }
        | EventKind::OutsideCalled { .. }
        | EventKind::LeaseRenewed(_)
        | EventKind::WorkerExit { .. }
        | EventKind::DrainStarted => Tone::Quiet,
        EventKind::LeaseAcquired(_)
        | EventKind::JobCompleted { .. }
        | EventKind::AttemptFailed { .. }
        | EventKind::AlreadyDone { .. }
        | EventKind::Delivered { .. }
        | EventKind::NothingEnqueued { .. }
        | EventKind::RunFinished { .. } => Tone::Plain,
        EventKind::LeaseExpired { .. }
        | EventKind::StatementStopped { .. }
        | EventKind::PollsSkipped
        | EventKind::DrainAbandoned
        | EventKind::LockWait { .. }
        | EventKind::Retry { .. }
        | EventKind::Unobserved { .. }
        | EventKind::TimedOut { .. }
        | EventKind::ReplyLost { .. }
        | EventKind::DatabaseCrashed
        | EventKind::EpochAbandoned { .. }
        | EventKind::EffectRemoved(_)
        | EventKind::CommandIgnored { .. }
        | EventKind::BarrierMissed { .. }
        | EventKind::FaultUnfired { .. } => Tone::Warning,
        EventKind::StaleWriteBlocked(blocked) if blocked.rightful => Tone::Warning,
        EventKind::StaleWriteBlocked(_) => Tone::Blocked,
        EventKind::GuaranteeBroken { .. } => Tone::Harm,
        _ => return None,
    })
}

/// What happened, without the name of the worker that it happened to.
pub fn phrase(event: &Event) -> String {
    let job = job(event);
    match &event.kind {
        EventKind::Command { text } | EventKind::FaultFired { text, .. } => format!("» {text}"),
        EventKind::Caption { text, .. } => text.clone(),
        EventKind::CommandIgnored { text, why } => format!("ignored `{text}`: {why}"),
        EventKind::BarrierMissed { text, why } => format!("missed the barrier `{text}`: {why}"),
        EventKind::FaultUnfired { text } => format!("`{text}` never fired"),
        EventKind::WorkerExit { reason, .. } => exit(*reason).into(),
        EventKind::JobEnqueued { .. } => format!("{job} enqueued"),
        EventKind::NothingEnqueued { key: Some(key) } => {
            format!("no new job: the key {key} is taken")
        }
        EventKind::NothingEnqueued { key: None } => "no new job".into(),
        EventKind::Step(step) if step.is_operators() => format!("→ {}", step.result),
        EventKind::Step(step) => format!("{} → {}", step.name(), step.result),
        EventKind::LockWait { at, worker, blocked_by: Some(holder) } if holder == worker => {
            format!("waits at {at} for a lock that another of its own connections holds")
        }
        EventKind::LockWait {
            at,
            blocked_by: Some(holder),
            ..
        } => format!("waits at {at} for a lock that {holder} holds"),
        EventKind::LockWait { at, .. } => format!("waits at {at} for a lock"),
        EventKind::StatementStopped { at, before, .. } => match before {
            Stop::Write(1) => {
                format!("stalled inside {at}, after its snapshot and before it wrote")
            }
            Stop::Write(number) => format!("stalled inside {at}, before write {number}"),
            Stop::Commit => format!("stalled inside {at}, just before its commit"),
        },
        EventKind::DeliveryUnplaced { .. } => "called the outside service, for a job that the lab cannot tell".into(),
        EventKind::PollsSkipped => {
            "the clock skips ahead, past polls that would have written".into()
        }
        EventKind::Retry { op, why, .. } => format!("starts its {op} again: {why}"),
        EventKind::TimedOut { setting, .. } => format!("is cut short by the server's {setting}"),
        EventKind::ReplyLost { op, .. } => format!("never heard that its {op} had committed"),
        EventKind::Unobserved { op, .. } => {
            format!("committed its {op}, and the lab could not see what that did to the job")
        }
        EventKind::DatabaseCrashed => "the database crashed and recovered".into(),
        EventKind::LeaseAcquired(lease) => format!("claimed {job}{}", with_token(&lease.token)),
        EventKind::LeaseRenewed(lease) => match lease.expires_ms {
            Some(until) => format!("renewed the lease on {job} until {}", until.stamp()),
            None => format!("renewed the lease on {job}"),
        },
        EventKind::LeaseExpired { .. } => format!("the lease on {job} ran out"),
        EventKind::ExecutionStarted { .. } => format!("started work on {job}"),
        EventKind::OutsideCalled { request, .. } => format!("called {request}"),
        EventKind::Delivered { call: Some(call), accepted, .. } => {
            let outcome = if *accepted { "acted" } else { "did not act" };
            format!("called {} for {}: the service {outcome}", call.request, call.jobs_in_words())
        }
        EventKind::Delivered { accepted: true, .. } => {
            format!("called the outside service for {job}: it acted")
        }
        EventKind::Delivered { .. } => {
            format!("called the outside service for {job}: it did not act")
        }
        EventKind::JobCompleted { .. } => format!("completed {job}"),
        EventKind::AttemptFailed { .. } => format!("reported that its work on {job} failed"),
        EventKind::EpochAbandoned { why, .. } => format!("gave up {job}: {why}"),
        EventKind::StaleWriteBlocked(blocked) => refusal(blocked, &job),
        EventKind::AlreadyDone { .. } => format!("finds that its commit for {job} had landed"),
        EventKind::JobChanged(change) => row(&job, change),
        EventKind::EffectCommitted(_) => format!("an effect of {job} was committed"),
        EventKind::EffectRemoved(_) => format!("an effect of {job} is gone"),
        EventKind::RuleChecked(result) => match result.count {
            Some(count) => format!(
                "the rule {} returns {}",
                result.rule,
                crate::util::text::count(count, "row")
            ),
            None => format!("a table lock hid the rule {} from the lab", result.rule),
        },
        EventKind::DrainAbandoned => "work is left, and the lab stopped waiting before it could tell whether that would get done".into(),
        EventKind::WorkerOutput { text, .. } => format!("printed: {text}"),
        EventKind::DrainStarted => "the faults stop, and the queue finishes its jobs".into(),
        EventKind::GuaranteeBroken {
            guarantee, detail, ..
        } => format!("{guarantee} broken. {detail}"),
        EventKind::RunFinished { .. } => "the run is over".into(),
        _ => String::new(),
    }
}

/// The event as a full sentence, with its worker as the subject.
pub fn sentence(event: &Event) -> String {
    let phrase = phrase(event);
    match (&event.kind, event.kind.worker().map(subject)) {
        (EventKind::GuaranteeBroken { detail, .. }, _) => detail.clone(),
        (EventKind::StaleWriteBlocked(_), Some(worker)) => {
            format!("{worker}'s {phrase}.")
        }
        (EventKind::JobChanged(change), Some(worker)) => {
            format!("{worker} marked job {} as {}.", change.job_id, change.state)
        }
        (
            EventKind::Step(_) | EventKind::EffectCommitted(_) | EventKind::EffectRemoved(_),
            Some(worker),
        ) => {
            format!("{worker}: {phrase}.")
        }
        (EventKind::FaultFired { .. }, _) | (_, None) => {
            let mut letters = phrase.chars();
            format!(
                "{}{}.",
                letters.next().unwrap_or_default().to_uppercase(),
                letters.as_str()
            )
        }
        (_, Some(worker)) => format!("{worker} {phrase}."),
    }
}

fn job(event: &Event) -> String {
    event
        .kind
        .job()
        .filter(|id| !id.is_empty())
        .map_or_else(|| "a job".into(), |id| format!("job {id}"))
}

/// An actor's name as the subject of a sentence: "A", or "The reaper".
pub fn subject(name: &ActorName) -> String {
    if name.is_reserved() {
        format!("The {name}")
    } else {
        name.to_string()
    }
}

/// Which write the database turned down, and why. It follows the worker's name: "A's …".
fn refusal(blocked: &Blocked, job: &str) -> String {
    let worker = &blocked.worker;
    let (act, upon) = blocked.op.unwrap_or(Op::Complete).act();
    let late = if blocked.rightful { "" } else { "late " };
    let is_token_the_cause = !blocked.token_unsent || blocked.rightful;

    let why = match (blocked.reason, &blocked.stale_token, &blocked.current_token) {
        (_, Some(held), Some(current)) if held != current && is_token_the_cause => {
            format!("{worker} holds token {held}; the job is now at token {current}")
        }
        (BlockReason::NotRunning, ..) => "the job is no longer running".into(),
        _ if blocked.rightful => {
            format!("{worker}'s lease is valid, but its SQL did not go through")
        }
        (BlockReason::LeaseExpired, ..) => format!("{worker}'s lease has run out"),
        _ if blocked.token_unsent => "its SQL sends no token, but it matched no row".into(),
        (BlockReason::TokenMismatch, ..) => format!("{worker}'s token is no longer the latest"),
        (BlockReason::Other, ..) => "the database turned it down".into(),
    };
    format!("{late}{act} {upon} {job} was {}: {why}", blocked.fate())
}

/// The reason for a refusal in a few words, for a label on a worker's row of the timeline.
pub fn why_blocked(blocked: &Blocked) -> String {
    let token = blocked
        .stale_token
        .as_ref()
        .map_or_else(String::new, |token| format!("token {token}, "));
    match (blocked.reason, &blocked.current_token) {
        _ if blocked.token_unsent && !blocked.rightful => match blocked.reason {
            BlockReason::LeaseExpired => "lease expired".into(),
            BlockReason::NotRunning => "job not running".into(),
            _ => "no row matched; it sends no token".into(),
        },
        (_, Some(current))
            if let Some(stale) = &blocked.stale_token
                && stale != current =>
        {
            format!("it holds token {stale}; the job is at token {current}")
        }
        (BlockReason::NotRunning, _) if blocked.rightful => "lease valid, job not running".into(),
        _ if blocked.rightful => "though the lease is valid".into(),
        (BlockReason::TokenMismatch, _) => format!("{token}no longer current"),
        (BlockReason::LeaseExpired, _) => format!("{token}lease expired"),
        (BlockReason::NotRunning, _) => format!("{token}job not running"),
        (BlockReason::Other, _) => format!("{token}refused"),
    }
}

pub fn with_token(token: &Option<Token>) -> String {
    token
        .as_ref()
        .map_or_else(String::new, |token| format!(" with token {token}"))
}

fn row(job: &str, change: &JobChange) -> String {
    match &change.token {
        _ if change.gone => format!("{job} has left the table"),
        Some(token) if change.by.op != Some(Op::Reap) && !change.state.has_ended() => {
            format!("{job} is now {}, token {token}", change.state)
        }
        _ => format!("{job} is now {}", change.state),
    }
}

fn exit(reason: ExitReason) -> &'static str {
    match reason {
        ExitReason::Success => "left, its work done",
        ExitReason::Stale => "left, its write refused",
        ExitReason::Killed => "died",
        ExitReason::Failed => "left, its work failed",
        ExitReason::Stopped | ExitReason::Abandoned | ExitReason::Other => "left",
    }
}
