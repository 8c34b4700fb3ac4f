//! Finds the step (one SQL statement of an operation) that is at fault for a broken guarantee.
//!
//! The step in which a violation shows is often not its cause. If a job is paid twice because a stale
//! worker's write was accepted, that write is at fault, even if it was the first payment. So `blame`
//! first picks the event that caused the violation from the job's history, and then the statement of
//! that operation which made the decision (`deciding_step`).
//!
//! Findings are told apart by the blamed step. The blame therefore follows what happened to the job,
//! and not the order of the schedule, so that one flaw names the same step however it was reached.

use super::steps::{as_step, commits, held_up_statement, is_query, last_race, repeated_step};
use crate::format::trace::ExitReason;
use crate::format::trace::{Author, Event, EventKind, JobChange, StepRecord};
use crate::model::ActorName;
use crate::model::{Epoch, Guarantee, JobId, JobState, Millis, Op, Token};

/// If the drain claims one job this many times, the job is taken to be in an endless loop of retries.
const LOOPING_CLAIMS: usize = 3;

/// The step whose SQL allowed the violation at index `place`, or `None` if no SQL could prevent it.
pub fn blame(events: &[Event], place: usize) -> Option<&StepRecord> {
    let EventKind::GuaranteeBroken {
        guarantee,
        job_id: job,
        ..
    } = &events[place].kind
    else {
        return None;
    };
    let guarantee = *guarantee;
    let history = JobHistory {
        events: &events[..place],
        job,
    };

    let cause = match guarantee {
        Guarantee::SingleEffect => history.second_effect(),
        Guarantee::NoStaleWrite => history.reused_token().or_else(|| history.last_step()),
        Guarantee::ExclusiveLease => history.early_release().or_else(|| history.last_step()),
        Guarantee::RisingToken => history.token_reset().or_else(|| history.last_step()),
        Guarantee::NoLostJob => history.loss(),
        Guarantee::Progress => history.stuck_job(),
        Guarantee::SingleDelivery => None,
        Guarantee::StaysEnded => history
            .last_change(|old, new| old.state.has_ended() && old.state != new.state)
            .or_else(|| history.last_step()),
        Guarantee::Rule(_) => commit_that_broke_rule(history.events, guarantee),
    };

    let Some(step) = cause.and_then(|cause| deciding_step(&events[..=cause], guarantee)) else {
        let race = last_race(history.events).filter(|_| guarantee.shows_later());
        return race.map(|race| race.step);
    };
    if !guarantee.shows_later() || step.refused || step.sql.is_some() {
        return Some(step);
    }
    let is_same_decision = |raced: &&StepRecord| {
        (&raced.worker, raced.op) == (&step.worker, step.op) && raced.number >= step.number
    };
    let raced = last_race(history.events)
        .map(|race| race.step)
        .filter(|raced| !is_same_decision(raced));
    let repeated =
        repeated_step(history.events).filter(|_| matches!(guarantee, Guarantee::Rule(_)));

    repeated.or(raced).or(Some(step))
}

/// If the operation at fault lost a race, the other actor's step that committed in the middle of it.
pub fn rival(events: &[Event], place: usize) -> Option<&StepRecord> {
    let (step, race) = (blame(events, place)?, last_race(&events[..place])?);
    let is_own = (&race.step.worker, race.step.op) == (&step.worker, step.op);

    deciding_step(&events[..=race.commit], Guarantee::Progress).filter(|_| is_own)
}

/// The events before a violation, and the job that it concerns. Most methods return the index of an
/// event whose step is to blame.
struct JobHistory<'a> {
    events: &'a [Event],
    job: &'a JobId,
}

impl<'a> JobHistory<'a> {
    fn of_job(&self) -> impl DoubleEndedIterator<Item = (usize, &'a EventKind)> {
        let kinds = self.events.iter().map(|event| &event.kind).enumerate();
        kinds.filter(|(_, kind)| kind.job() == Some(self.job))
    }

    fn changes(&self) -> impl DoubleEndedIterator<Item = (usize, &'a JobChange)> {
        self.of_job().filter_map(|(place, kind)| match kind {
            EventKind::JobChanged(change) => Some((place, &**change)),
            _ => None,
        })
    }

    fn claims(&self) -> impl DoubleEndedIterator<Item = (usize, Epoch)> {
        self.of_job().filter_map(|(place, kind)| match kind {
            EventKind::LeaseAcquired(lease) => Some((place, lease.epoch)),
            _ => None,
        })
    }

    /// The last change made by an actor for which `matters` holds, given the row before and after.
    fn last_change(&self, matters: impl Fn(&JobChange, &JobChange) -> bool) -> Option<usize> {
        self.changes()
            .zip(self.changes().skip(1))
            .filter(|((_, old), (_, new))| new.by.op.is_some() && matters(old, new))
            .last()
            .map(|(_, (place, _))| place)
    }

    fn last_step(&self) -> Option<usize> {
        self.events
            .iter()
            .rposition(|event| as_step(event).is_some())
    }

    fn is_stale(&self, place: usize, by: &Author) -> bool {
        let Some(own) = by.epoch else { return false };
        self.claims()
            .any(|(claimed, epoch)| claimed < place && epoch > own)
    }

    /// The first effect by a stale worker, or else the change that reopened the job, or else the
    /// latest effect.
    fn second_effect(&self) -> Option<usize> {
        let effects = || {
            self.of_job().filter_map(|(place, kind)| match kind {
                EventKind::EffectCommitted(effect) => Some((place, &effect.by)),
                _ => None,
            })
        };

        if let Some((stale, _)) = effects().find(|(place, by)| self.is_stale(*place, by)) {
            return self.reused_token().or(Some(stale));
        }

        self.last_change(|old, new| old.state.has_ended() && !new.state.has_ended())
            .or_else(|| effects().next_back().map(|(place, _)| place))
    }

    /// The step that let a token be given twice. The stale write is then not to blame, because its
    /// condition cannot tell two epochs with the same token apart.
    fn reused_token(&self) -> Option<usize> {
        let (place, _) = self.of_job().find(|(_, kind)| {
            matches!(
                kind,
                EventKind::GuaranteeBroken {
                    guarantee: Guarantee::RisingToken,
                    ..
                }
            )
        })?;
        let earlier = Self {
            events: &self.events[..place],
            job: self.job,
        };

        earlier.token_reset().or_else(|| earlier.last_step())
    }

    /// The last change that lowered the job's token.
    fn token_reset(&self) -> Option<usize> {
        let token = |change: &JobChange| change.token.as_ref().and_then(Token::number);

        self.last_change(|old, new| token(new).is_some() && token(new) < token(old))
    }

    /// The reaper pass, submission, task or stale write that freed the job while its lease was valid.
    fn early_release(&self) -> Option<usize> {
        let (granted, _) = self.claims().nth_back(1)?;
        let now = self.events.last()?.t;

        let frees = |change: &JobChange| {
            change.state != JobState::Running || change.expires_ms.is_none_or(|end| end <= now)
        };
        let is_foreign_write = |place, by: &Author| {
            by.op.is_some_and(|op| {
                matches!(op, Op::Reap | Op::Enqueue | Op::Task(_))
                    || op.is_write() && self.is_stale(place, by)
            })
        };

        self.changes()
            .find(|(place, change)| {
                *place > granted && frees(change) && is_foreign_write(*place, &change.by)
            })
            .map(|(place, _)| place)
    }

    /// The step that removed the effect, or else the one that marked the job as done.
    fn loss(&self) -> Option<usize> {
        let removal = self.of_job().rfind(
            |(_, kind)| matches!(kind, EventKind::EffectRemoved(effect) if effect.by.op.is_some()),
        );

        removal
            .map(|(place, _)| place)
            .or_else(|| self.last_change(|old, new| old.state != new.state))
    }

    /// The cause of a job that never ended: a step that failed during the drain, when no faults are
    /// injected, or else the step that left the job in its last state.
    fn stuck_job(&self) -> Option<usize> {
        let drain = self
            .events
            .iter()
            .rposition(|event| event.kind == EventKind::DrainStarted)?;
        let last_claim = self.claims().next_back().map(|(place, _)| place);
        let is_looping =
            self.claims().filter(|(place, _)| *place > drain).count() >= LOOPING_CLAIMS;

        let since = match last_claim {
            Some(claim) if !is_looping => claim.max(drain),
            _ => drain,
        };
        let fails = |step: &StepRecord| {
            let is_refused = step.refused && matches!(step.op, Op::Complete | Op::Fail);
            let concerns_job = step.job_id.as_ref().is_none_or(|id| id == self.job);
            concerns_job && (step.is_error() || is_looping && is_refused)
        };
        let failure = (since..self.events.len())
            .rfind(|place| as_step(&self.events[*place]).is_some_and(fails));
        if failure.is_some() || is_looping {
            return failure.or(last_claim);
        }

        // A renewal that only extends the deadline is not the reason why the job is stuck.
        let has_end = |change: &JobChange| change.expires_ms.is_some_and(|end| end < Millis::NEVER);
        let last_change = self.last_change(|old, new| {
            new.by.op != Some(Op::Renew) || old.state != new.state || has_end(old) != has_end(new)
        });
        last_change.max(last_claim)
    }
}

/// The commit that made a rule false. A `finally` rule is checked only at the end, so for it this
/// guesses the most likely commit.
fn commit_that_broke_rule(events: &[Event], rule: Guarantee) -> Option<usize> {
    let checked = events.iter().rposition(
        |event| matches!(&event.kind, EventKind::RuleChecked(result) if result.rule == rule),
    );

    checked
        .filter(|place| events[*place].kind.worker().is_some())
        .or_else(|| last_commit_of_killed_helper(events))
        .or_else(|| held_up_statement(events))
        .or_else(|| last_commit(events))
}

/// The last commit of a producer or a task that was killed, and so may have left its work half done.
fn last_commit_of_killed_helper(events: &[Event]) -> Option<usize> {
    let happened =
        |is_it: &dyn Fn(&EventKind) -> bool| events.iter().any(|event| is_it(&event.kind));
    let is_killed_helper = |name: &ActorName| {
        happened(
            &|kind| matches!(kind, EventKind::WorkerSpawned { worker, runs: Some(_) } if worker == name),
        ) && happened(
            &|kind| matches!(kind, EventKind::WorkerExit { worker, reason: ExitReason::Killed } if worker == name),
        )
    };
    let last = commits(events)
        .into_iter()
        .rfind(|(_, step)| is_killed_helper(&step.worker));
    last.map(|(place, _)| place)
}

/// The last step that committed rows. A `beat` is chosen only if there is no other, because beats
/// go on whatever happens.
fn last_commit(events: &[Event]) -> Option<usize> {
    let ranked = commits(events)
        .into_iter()
        .map(|(place, step)| (step.op != Op::Beat, place));
    ranked.max().map(|(_, place)| place)
}

/// The step that caused the last of `events`. A `COMMIT` decides nothing, so if the actor's last step
/// is not a query, this is the first query of its transaction that read the job and let the later ones
/// run.
fn deciding_step(events: &[Event], guarantee: Guarantee) -> Option<&StepRecord> {
    let worker = events.last()?.kind.worker()?;
    let mut steps = events
        .iter()
        .rev()
        .filter_map(as_step)
        .filter(|step| step.worker == *worker);

    let last = steps.next()?;
    if last.refused || is_query(last) {
        return Some(last);
    }

    let mut queries: Vec<_> = match last.transaction {
        Some(_) => steps
            .filter(|step| step.transaction == last.transaction)
            .collect(),
        None => earlier_in_operation(steps, last),
    };
    queries.retain(|step| is_query(step));
    queries.reverse();

    let first_with = |column: &str| {
        let mentions =
            |step: &&StepRecord| step.values.contains(column) || step.result.contains(column);
        queries.iter().copied().find(mentions)
    };
    let token_giver = first_with("token = ").filter(|_| guarantee == Guarantee::RisingToken);

    token_giver
        .or_else(|| first_with("job = "))
        .or(queries.first().copied())
        .or(Some(last))
}

/// The steps of the same operation that came before `last`, back to its `begin` or its first step. Both
/// `steps` and the result are ordered latest first.
fn earlier_in_operation<'a>(
    steps: impl Iterator<Item = &'a StepRecord>,
    last: &StepRecord,
) -> Vec<&'a StepRecord> {
    let mut earlier = Vec::new();
    // Each row of a batch goes through the same steps, so numbers may repeat on the way back.
    for step in steps.take_while(|step| step.op == last.op && step.number < last.number) {
        earlier.push(step);
        if step.number == 1 || step.step == "begin" {
            break;
        }
    }
    earlier
}
