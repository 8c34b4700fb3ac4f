//! One function for each guarantee.

use super::{JobFacts, Violation};
use crate::model::{ActorName, Guarantee, JobId, JobState, Millis, Token};
use crate::text;
use crate::trace::{Author, Effect, EventKind, Lease};

/// These compare one commit with another, so they need the events in the order of their commits.
pub const NEED_ORDER: [Guarantee; 3] = [
    Guarantee::NoStaleWrite,
    Guarantee::ExclusiveLease,
    Guarantee::RisingToken,
];

/// The guarantees that an event of this kind can testify to.
pub fn evidence(kind: &EventKind) -> &'static [Guarantee] {
    use Guarantee::*;
    match kind {
        EventKind::JobChanged(_) | EventKind::EffectCommitted(_) => &[SingleEffect, NoStaleWrite],
        EventKind::LeaseAcquired(lease) => match (&lease.token, lease.expires_ms) {
            (Some(Token::Number(_)), Some(_)) => &[RisingToken, ExclusiveLease],
            (Some(Token::Number(_)), None) => &[RisingToken],
            (_, Some(_)) => &[ExclusiveLease],
            (_, None) => &[],
        },
        EventKind::Delivered { .. } => &[SingleDelivery],
        EventKind::DrainFinished => &[NoLostJob, Progress],
        _ => &[],
    }
}

fn broken(
    guarantee: Guarantee,
    job: &JobId,
    worker: Option<&ActorName>,
    detail: String,
) -> Option<Violation> {
    Some(Violation {
        guarantee,
        job: job.clone(),
        worker: worker.cloned(),
        detail,
    })
}

pub fn single_effect(job: &JobFacts, effect: &Effect) -> Option<Violation> {
    if job.effects.len() < 2 {
        return None;
    }
    let payers = text::list(job.effects.iter().flatten().take(8));
    let by = if payers.is_empty() {
        payers
    } else {
        format!(": {payers}")
    };
    let detail = format!(
        "Job {} was paid {}{by}.",
        effect.job_id,
        text::times(job.effects.len())
    );
    broken(
        Guarantee::SingleEffect,
        &effect.job_id,
        effect.by.worker.as_ref(),
        detail,
    )
}

pub fn no_stale_write(id: &JobId, job: &mut JobFacts, by: &Author) -> Option<Violation> {
    let op = by.op.filter(|op| op.is_write())?;
    let epoch = by.epoch.filter(|epoch| *epoch < job.epoch)?;
    if job.reported_stale.replace(epoch) == Some(epoch) {
        return None;
    }
    let worker = by
        .worker
        .as_ref()
        .map_or_else(|| "A worker".into(), ActorName::worker);
    let (act, upon) = op.act();
    let detail = format!(
        "{worker}'s {act} {upon} job {id} went through after {} had claimed it anew.",
        job.holder
    );
    broken(Guarantee::NoStaleWrite, id, by.worker.as_ref(), detail)
}

pub fn exclusive_lease(job: &JobFacts, claim: &Lease, now: Millis) -> Option<Violation> {
    let until = job.valid_until.filter(|until| now < *until)?;
    let Lease { worker, job_id, .. } = claim;
    let detail = format!(
        "{worker} claimed job {job_id} while {}'s lease had {} to run.",
        job.holder,
        until - now
    );
    broken(Guarantee::ExclusiveLease, job_id, Some(worker), detail)
}

pub fn rising_token(job: &JobFacts, claim: &Lease) -> Option<Violation> {
    let token = claim.token.as_ref()?.number()?;
    let highest = job.highest_token.filter(|highest| token <= *highest)?;
    let Lease { worker, job_id, .. } = claim;
    let detail = format!(
        "{worker} got token {token} for job {job_id}, which had already had token {highest}."
    );
    broken(Guarantee::RisingToken, job_id, Some(worker), detail)
}

pub fn single_delivery(id: &JobId, job: &JobFacts, worker: &ActorName) -> Option<Violation> {
    if job.deliveries < 2 {
        return None;
    }
    let detail = format!(
        "The outside service acted {} for job {id}.",
        text::times(job.deliveries as usize)
    );
    broken(Guarantee::SingleDelivery, id, Some(worker), detail)
}

pub fn no_lost_job(id: &JobId, job: &JobFacts) -> Option<Violation> {
    if job.state != Some(JobState::Succeeded) || !job.effects.is_empty() {
        return None;
    }
    broken(
        Guarantee::NoLostJob,
        id,
        None,
        format!("Job {id} counts as done, but it has no effect."),
    )
}

pub fn progress(id: &JobId, job: &JobFacts) -> Option<Violation> {
    let state = job.state.filter(|state| !state.has_ended())?;
    broken(
        Guarantee::Progress,
        id,
        None,
        format!("Job {id} never ended: it is still {state} after the faults stopped."),
    )
}
