//! The story of a finding in real programs, in about ten lines. `Story::tell` calls `tell` once it has the
//! race.
//!
//! Programs send far more statements than a reader needs. So this quotes only those of the race, and adds
//! the events that give them context: the claims of the job, the stalls and faults, and what became of the
//! job.

use super::race::BrokenRun;
use super::sentences::tell_command;
use super::{RaceOperation, trim};
use crate::format::scenario::{ActorFault, Command, Fault, Line};
use crate::format::trace::{EventKind, ExitReason, narrate};
use crate::model::{ActorName, JobState, Op, Stop};

/// A longer story, as of a job that keeps failing, loses sentences from its start, but none from the race
/// on.
const MAX_SENTENCES: usize = 12;

struct Sentence {
    text: String,
    quotes_race: bool,
}

pub fn tell(run: BrokenRun, race: &[RaceOperation]) -> Vec<String> {
    let mut story: Vec<Sentence> = Vec::new();
    let mut stalled: Vec<ActorName> = Vec::new();

    for (place, kind) in run.before() {
        if let Some(operation) = race.iter().find(|operation| operation.place == place) {
            story.push(Sentence {
                text: quote(run, operation),
                quotes_race: true,
            });
            continue;
        }
        // A claim or a completion is told in one sentence with the statement that made it.
        let is_outcome = matches!(
            kind,
            EventKind::LeaseAcquired(_) | EventKind::JobCompleted { .. }
        );
        let maker = race
            .iter()
            .rfind(|operation| operation.place < place)
            .filter(|operation| is_outcome && Some(&operation.actor) == kind.worker());
        if let Some((maker, last)) = maker.zip(story.last_mut())
            && last.text == quote(run, maker)
            && run.is_committed_just_before(maker.place, place)
        {
            let statement = last
                .text
                .rsplit_once(" → ")
                .map_or(last.text.trim_end_matches('.'), |(statement, _)| statement);
            last.text = format!("{statement}, and {}.", narrate::phrase(&run.events[place]));
            continue;
        }

        let concerns_job = run.job.is_empty() || kind.job().is_none_or(|job| job == run.job);
        for text in frame(run, place, &mut stalled)
            .into_iter()
            .filter(|_| concerns_job)
        {
            if story.last().is_none_or(|last| last.text != text) {
                story.push(Sentence {
                    text,
                    quotes_race: false,
                });
            }
        }
    }
    shortened(story)
}

fn quote(run: BrokenRun, operation: &RaceOperation) -> String {
    let event = &run.events[operation.place];
    let at = operation
        .source
        .as_ref()
        .map(|place| format!(" ({})", place.without_folder()))
        .unwrap_or_default();
    let EventKind::Step(step) = &event.kind else {
        return format!("{} {}{at}.", operation.actor, narrate::phrase(event));
    };

    let (actor, sql) = (
        narrate::subject(&step.worker),
        trim::statement(&operation.text),
    );
    match step.result.as_str() {
        "ok" => format!("{actor} ran `{sql}`{at}."),
        result => format!("{actor} ran `{sql}`{at} → {}.", trim::result(result)),
    }
}

/// The sentences for an event that is not part of the race.
fn frame(run: BrokenRun, place: usize, stalled: &mut Vec<ActorName>) -> Vec<String> {
    let event = &run.events[place];
    let next_statement = |actor: &ActorName| {
        let next = run
            .operations
            .iter()
            .find(|next| next.place > place && next.actor == actor);
        next.and_then(|next| next.step)
            .map_or("a statement".into(), |step| {
                format!("its {}", step.in_words())
            })
    };

    let sentence = match &event.kind {
        EventKind::Command { text } | EventKind::FaultFired { text, .. } => {
            match text.parse().map(|line: Line| line.command) {
                Ok(Command::Fault(Fault::On(actor, ActorFault::Pause | ActorFault::Suspend)))
                    if stalled.contains(&actor) =>
                {
                    None
                }
                Ok(ref command @ Command::Fault(Fault::On(ref actor, fault))) => {
                    stalled.retain(|other| other != actor);
                    stalled.extend(
                        matches!(fault, ActorFault::Pause | ActorFault::Suspend)
                            .then(|| actor.clone()),
                    );
                    tell_command(command)
                }
                _ => None,
            }
        }
        EventKind::DrainStarted => {
            return stalled
                .drain(..)
                .map(|actor| format!("{actor} woke up."))
                .collect();
        }
        EventKind::StatementStopped { worker, before, .. } => {
            let when = if *before == Stop::Commit {
                "just before its commit"
            } else {
                "after it had read and before it wrote"
            };
            stalled.push(worker.clone());
            Some(format!(
                "{worker} stalled inside {}, {when}.",
                next_statement(worker)
            ))
        }
        EventKind::LockWait {
            worker,
            blocked_by: Some(holder),
            ..
        } => Some(match holder == worker {
            true => format!(
                "{worker} waited in {} for a lock that another of its own connections held.",
                next_statement(worker)
            ),
            false => format!(
                "{worker} waited in {} for a lock that {holder} held.",
                next_statement(worker)
            ),
        }),
        EventKind::JobChanged(change) => {
            let is_told_elsewhere = matches!(
                change.by.op,
                None | Some(Op::Claim | Op::Renew | Op::Complete)
            );
            let earlier = run.before().take(place).filter_map(|(_, kind)| match kind {
                EventKind::JobChanged(earlier) if earlier.job_id == change.job_id => {
                    Some(earlier.state)
                }
                _ => None,
            });
            match (earlier.last(), &change.by.worker) {
                (None, Some(actor)) if change.state == JobState::Queued => {
                    Some(format!("{actor} enqueued job {}.", change.job_id))
                }
                (Some(before), _) if before != change.state && !is_told_elsewhere => {
                    Some(narrate::sentence(event))
                }
                _ => None,
            }
        }
        EventKind::ReplyLost { worker, .. } => {
            Some(format!("{worker}'s commit landed, but the reply was lost."))
        }
        EventKind::WorkerExit {
            reason: ExitReason::Killed,
            ..
        }
        | EventKind::LeaseAcquired(_)
        | EventKind::LeaseExpired { .. }
        | EventKind::JobCompleted { .. }
        | EventKind::TimedOut { .. }
        | EventKind::DatabaseCrashed => Some(narrate::sentence(event)),
        _ => None,
    };
    Vec::from_iter(sentence)
}

fn shortened(mut story: Vec<Sentence>) -> Vec<String> {
    let before_race = story
        .iter()
        .take_while(|sentence| !sentence.quotes_race)
        .count();
    if let left_out @ 2.. = (story.len() + 1)
        .saturating_sub(MAX_SENTENCES)
        .min(before_race)
    {
        story.drain(..left_out - 1);
        story[0].text =
            format!("({left_out} earlier steps are left out. The saved scenario shows them.)");
    }
    story.into_iter().map(|sentence| sentence.text).collect()
}
