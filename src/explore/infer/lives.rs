//! A job's *life* in each run: the versions of its row, labelled with a state where the run makes that
//! certain.
//!
//! A row is queued as it was submitted, and running while a worker does the job's work. It has succeeded at
//! the end of a healthy run, and failed at the end of the run in which every attempt fails. The other
//! versions stay unlabelled. `holder.rs`, `states.rs` and `lease.rs` learn from these examples what the
//! columns mean.

use serde_json::Value as Json;

use super::evidence::is_named_like;
use super::history::WatchedRun;
use super::job_view::{Field, JobView, Version};
use super::key::is_word;
use crate::engine::proxied::Operation;
use crate::model::JobState;
use crate::postgres::ColumnKind;

pub struct Sample {
    pub version: Version,
    pub state: Option<JobState>,
    /// A worker sent the job's work while this was the latest version.
    pub has_work: bool,
}

pub struct Lives {
    pub healthy: Vec<Vec<Sample>>,
    pub takeover: Vec<Sample>,
    pub failing: Vec<Sample>,
    /// How many attempts failed, if the queue then gave up.
    pub attempts: Option<usize>,
}

impl Lives {
    pub fn new(
        view: &JobView,
        work: &Operation,
        healthy: &[WatchedRun],
        takeover: &WatchedRun,
        failing: &WatchedRun,
        has_given_up: bool,
    ) -> Self {
        let healthy: Vec<_> = healthy
            .iter()
            .map(|run| healthy_life(view, samples(view, run, work)))
            .collect();
        // Where a lock is all that a worker holds, the row looks queued all through the work.
        let shows_running = healthy[0]
            .iter()
            .any(|sample| sample.state == Some(JobState::Running));
        let disturbed = |run| {
            let mut life = samples(view, run, work);
            for sample in life
                .iter_mut()
                .skip(1)
                .filter(|sample| sample.has_work && shows_running)
            {
                sample.state = Some(JobState::Running);
            }
            life
        };

        let (takeover, mut failing) = (disturbed(takeover), disturbed(failing));
        let attempts = failing.iter().filter(|sample| sample.has_work).count();
        let last_attempt = failing.iter().rposition(|sample| sample.has_work);
        let last = failing
            .iter()
            .rposition(|sample| !sample.version.is_deleted());
        if let Some((attempt, last)) = last_attempt
            .zip(last)
            .filter(|(attempt, last)| has_given_up && attempt < last)
        {
            let looks_like =
                |other: &Sample| looks_alike(view, &failing[last].version, &other.version);
            let has_succeeded = healthy[0]
                .iter()
                .any(|sample| sample.state == Some(JobState::Succeeded) && looks_like(sample));
            if !(has_succeeded || shows_running && looks_like(&failing[attempt])) {
                failing[last].state = Some(JobState::Failed);
            }
        }

        Self {
            healthy,
            takeover,
            failing,
            attempts: has_given_up.then_some(attempts),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &[Sample]> {
        self.healthy
            .iter()
            .chain([&self.takeover, &self.failing])
            .map(Vec::as_slice)
    }

    pub fn certain(&self, state: JobState) -> impl Iterator<Item = &Version> {
        self.all().flat_map(move |life| in_state(life, state))
    }
}

pub fn in_state(life: &[Sample], state: JobState) -> impl DoubleEndedIterator<Item = &Version> {
    life.iter()
        .filter(move |sample| sample.state == Some(state))
        .map(|sample| &sample.version)
}

fn samples(view: &JobView, run: &WatchedRun, work: &Operation) -> Vec<Sample> {
    let sample = |version| Sample {
        version,
        state: None,
        has_work: false,
    };
    let mut life: Vec<_> = view.versions(run).into_iter().map(sample).collect();
    for place in run.places_of(work) {
        if let Some(latest) = life.iter_mut().rfind(|sample| sample.version.entry < place) {
            latest.has_work = !latest.version.is_deleted();
        }
    }
    if let Some(submitted) = life.first_mut() {
        submitted.state = Some(JobState::Queued);
    }
    life
}

fn healthy_life(view: &JobView, mut life: Vec<Sample>) -> Vec<Sample> {
    let is_deleted = life
        .last()
        .is_some_and(|sample| sample.version.is_deleted());
    let mut end = life.len() - usize::from(is_deleted);

    // A queue may mark a job as finished, and delete it only then.
    let is_marked = end > 2
        && !looks_alike(view, &life[end - 2].version, &life[end - 1].version)
        && life[..end - 1].iter().skip(1).any(|sample| sample.has_work);
    if end > 1 && (!is_deleted || is_marked) {
        end -= 1;
        life[end].state = Some(JobState::Succeeded);
    }

    let between = &mut life[1..end];
    let first_running = between
        .iter()
        .rposition(|sample| sample.has_work)
        .unwrap_or(0);
    for sample in between.iter_mut().skip(first_running) {
        sample.state = Some(JobState::Running);
    }
    life
}

/// Whether two versions differ only in times, counts and ids.
pub fn looks_alike(view: &JobView, one: &Version, other: &Version) -> bool {
    view.fields
        .iter()
        .all(|field| match (field.of(one), field.of(other)) {
            (one, other)
                if is_word(one) && field.kind() == ColumnKind::Text || is_state_number(field) =>
            {
                one == other
            }
            (Json::Bool(one), Json::Bool(other)) => one == other,
            (one, other) => one.is_null() == other.is_null(),
        })
}

/// A number is taken for a state, and not for a count, only if its name says so.
pub fn is_state_number(field: &Field) -> bool {
    field.kind() == ColumnKind::Number && is_named_like(&field.column.name, &["state", "status"])
}
