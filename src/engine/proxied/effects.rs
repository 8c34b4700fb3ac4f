//! Counts each job's effects (the rows that its work writes), for `observe.rs` after each commit.
//!
//! A design for real programs may have several effect queries, one for each part of a job's work, such as a
//! payment and an email. A job has one effect once every part is there, and two as soon as any one part is
//! there twice. If a query does not say which job a row belongs to, its rows are spread over the jobs that
//! they may be for, so that a duplicate is counted only when a row has no other job to go to.

use std::collections::BTreeMap;

use crate::check::assign_to_jobs;
use crate::engine::queue::Jobs;
use crate::model::JobId;
use crate::postgres::{EffectRows, QueueId};

#[derive(Default)]
pub struct Effects {
    /// For each query that names no job, the jobs that each of its rows may be for.
    candidates: BTreeMap<usize, Vec<Vec<JobId>>>,
}

impl Effects {
    /// Returns each job's number of effects, given the result of each query. A new row that names no job is
    /// attributed to one of the jobs `at_hand`.
    pub fn count(
        &mut self,
        parts: Vec<EffectRows>,
        at_hand: &[JobId],
        jobs: &Jobs,
    ) -> BTreeMap<QueueId, u32> {
        let by_job = |(index, part)| match part {
            EffectRows::ByJob(counts) => counts,
            EffectRows::Unnamed(rows) => {
                let candidates = self.candidates.entry(index).or_default();
                candidates.resize(rows, at_hand.to_vec());
                shared_out(candidates, jobs)
            }
        };
        let parts: Vec<_> = parts.into_iter().enumerate().map(by_job).collect();

        let whole = |job: &QueueId| {
            let counts = parts.iter().map(|part| part.get(job).copied().unwrap_or(0));
            let doubled = counts.clone().max().filter(|most| *most > 1);
            (job.clone(), doubled.or(counts.min()).unwrap_or(0))
        };
        parts.iter().flat_map(BTreeMap::keys).map(whole).collect()
    }
}

fn shared_out(candidates: &[Vec<JobId>], jobs: &Jobs) -> BTreeMap<QueueId, u32> {
    let candidates: Vec<&[JobId]> = candidates.iter().map(Vec::as_slice).collect();
    let mut counts = BTreeMap::new();

    for (job, own) in assign_to_jobs(&candidates, 1).into_iter().zip(&candidates) {
        if let Some(job) = job.or(own.first()).and_then(|job| jobs.by_id(job)) {
            *counts.entry(QueueId::of(&job.queue_id)).or_default() += 1;
        }
    }
    counts
}
