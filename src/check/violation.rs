//! A broken guarantee, and the words that report it.
//!
//! The `Checker` decides that a guarantee broke, and calls one of the constructors here for the text.
//! Each makes a sentence, such as "Job 1 was paid twice: A, B.", and a summary for narrow places on the
//! screen. The `Journal` turns a violation into a `GuaranteeBroken` event, which keeps the sentence.

use std::collections::BTreeSet;

use crate::format::trace::{Delivery, Effect, EventKind, JobChange, Lease, RuleResult};
use crate::model::{ActorName, Guarantee, JobId, JobState, Millis, Op};
use crate::util::text;

/// A message names at most this many of the workers that committed a job's effect.
const MAX_AUTHORS_SHOWN: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct Violation {
    pub guarantee: Guarantee,
    /// Empty for a rule.
    pub job: JobId,
    /// Whose step broke it.
    pub worker: Option<ActorName>,
    /// One plain sentence.
    pub detail: String,
    summary: String,
}

impl Violation {
    /// A few words, for where a sentence does not fit.
    pub fn summary(&self) -> String {
        self.summary.clone()
    }

    /// `authors` has an entry for each effect of the job, this one included. `is_payment` is set for
    /// simulated workers, whose effect is a payment. A real program's effect could be anything, so its
    /// wording is neutral.
    pub(super) fn single_effect(
        effect: &Effect,
        authors: &[Option<ActorName>],
        is_payment: bool,
    ) -> Self {
        let job = &effect.job_id;
        let names = text::list(authors.iter().flatten().take(MAX_AUTHORS_SHOWN));

        let (was, verb) = if is_payment {
            ("was ", "paid")
        } else {
            ("", "took effect")
        };
        let mut paid = format!("{verb} {}", text::times(authors.len()));
        if !names.is_empty() {
            paid = format!("{paid}: {names}");
        }

        Self {
            guarantee: Guarantee::SingleEffect,
            job: job.clone(),
            worker: effect.by.worker.clone(),
            detail: format!("Job {job} {was}{paid}."),
            summary: format!("job {job} {paid}"),
        }
    }

    pub(super) fn no_stale_write(
        job: &JobId,
        writer: Option<&ActorName>,
        op: Op,
        holder: &ActorName,
    ) -> Self {
        let worker = writer.map_or_else(|| "A worker".into(), ActorName::worker);
        let (act, upon) = op.act();

        Self {
            guarantee: Guarantee::NoStaleWrite,
            job: job.clone(),
            worker: writer.cloned(),
            detail: format!(
                "{worker}'s {act} {upon} job {job} went through after {holder} had claimed it anew."
            ),
            summary: format!("stale write on job {job}"),
        }
    }

    pub(super) fn exclusive_lease(claim: &Lease, holder: &ActorName, left: Millis) -> Self {
        let Lease { worker, job_id, .. } = claim;

        Self {
            guarantee: Guarantee::ExclusiveLease,
            job: job_id.clone(),
            worker: Some(worker.clone()),
            detail: format!(
                "{worker} claimed job {job_id} while {holder}'s lease had {left} to run."
            ),
            summary: format!("job {job_id} taken while still leased"),
        }
    }

    pub(super) fn rising_token(claim: &Lease, token: i64, highest: i64) -> Self {
        let Lease { worker, job_id, .. } = claim;

        Self {
            guarantee: Guarantee::RisingToken,
            job: job_id.clone(),
            worker: Some(worker.clone()),
            detail: format!(
                "{worker} got token {token} for job {job_id}, which had already had token {highest}."
            ),
            summary: format!("token of job {job_id} did not rise"),
        }
    }

    pub(super) fn single_delivery(job: &JobId, worker: &ActorName, deliveries: u32) -> Self {
        let times = text::times(deliveries as usize);

        Self {
            guarantee: Guarantee::SingleDelivery,
            job: job.clone(),
            worker: Some(worker.clone()),
            detail: format!("The outside service acted {times} for job {job}."),
            summary: format!("job {job} delivered again"),
        }
    }

    /// `calls` are those that the service has acted on for the same jobs. The last is the one too many.
    pub(super) fn repeated_call(job: &JobId, worker: &ActorName, calls: &[&Delivery]) -> Self {
        let last = calls[calls.len() - 1];
        let jobs: BTreeSet<&JobId> = calls.iter().flat_map(|call| &call.among).collect();
        let whose = match (jobs.len(), last.usual) {
            (1, 1) => format!("job {job}"),
            (1, usual) => format!(
                "job {job}, and {} in an undisturbed run",
                text::times(usual)
            ),
            (jobs, usual) => format!(
                "{jobs} jobs, and {} in an undisturbed run",
                text::times(jobs * usual)
            ),
        };
        let keys = calls
            .iter()
            .map(|call| call.request.key.as_deref().unwrap_or("none"));
        let keys = match calls.iter().any(|call| call.request.key.is_some()) {
            true => format!("The keys were {}", text::list(keys.take(MAX_AUTHORS_SHOWN))),
            false => "The calls had no idempotency key".into(),
        };

        Self {
            detail: format!(
                "The outside service acted {} on {} for {whose}. {keys}.",
                text::times(calls.len()),
                last.route
            ),
            ..Self::single_delivery(job, worker, 0)
        }
    }

    pub(super) fn stays_ended(change: &JobChange, before: JobState) -> Self {
        let JobChange {
            job_id, state, by, ..
        } = change;
        let then = match &by.worker {
            Some(worker) => format!("{} marked it as {state}", worker.worker()),
            None => format!("it became {state}"),
        };

        Self {
            guarantee: Guarantee::StaysEnded,
            job: job_id.clone(),
            worker: by.worker.clone(),
            detail: format!("Job {job_id} had {before}, and then {then}."),
            summary: format!("job {job_id} {before}, then {state}"),
        }
    }

    pub(super) fn rule(result: &RuleResult, count: u64) -> Self {
        let rule = result.rule;
        let mut rows = result.rows.join("; ");
        if count > result.rows.len() as u64 {
            rows += "; …";
        }

        let mut detail = format!("The rule {rule} returned {}", text::count(count, "row"));
        if result.rows.iter().any(|row| !row.is_empty()) {
            detail += &format!(": {rows}");
        }

        Self {
            guarantee: rule,
            job: JobId::default(),
            worker: result.by.worker.clone(),
            detail: detail + ".",
            summary: format!("{rule} is false"),
        }
    }

    pub(super) fn no_lost_job(job: &JobId) -> Self {
        Self {
            guarantee: Guarantee::NoLostJob,
            job: job.clone(),
            worker: None,
            detail: format!("Job {job} counts as done, but it has no effect."),
            summary: format!("job {job} lost"),
        }
    }

    pub(super) fn progress(job: &JobId, state: JobState) -> Self {
        Self {
            guarantee: Guarantee::Progress,
            job: job.clone(),
            worker: None,
            detail: format!("Job {job} never ended: it is still {state} after the faults stopped."),
            summary: format!("job {job} never ended"),
        }
    }
}

impl From<Violation> for EventKind {
    fn from(violation: Violation) -> Self {
        Self::GuaranteeBroken {
            guarantee: violation.guarantee,
            job_id: violation.job,
            detail: violation.detail,
        }
    }
}
