//! Finds the columns that say who holds a job, by comparing claims.
//!
//! The owner is the same when one worker claims two jobs, and differs for another worker.
//! The token differs between two claims of one job: it is a number that rises, or a fresh random value.

use super::evidence::is_named_like;
use super::history::{as_moment, as_text};
use super::job_view::{Field, JobView, Version};
use super::lives::{Lives, in_state, is_state_number};
use crate::model::JobState;
use crate::postgres::ColumnKind;

/// A number up to this is taken for a count. Ids are larger, because inference first moves every sequence
/// past it.
const SMALLEST_ID: f64 = 100.0;

#[derive(Default)]
pub struct Holder {
    pub owner: Option<Field>,
    pub token: Option<Field>,
}

impl Holder {
    pub fn find(view: &JobView, lives: &Lives) -> Self {
        let first_claim = |life| in_state(life, JobState::Running).next();
        let by_one_worker: Vec<_> = lives
            .healthy
            .iter()
            .filter_map(|life| first_claim(life))
            .collect();
        let Some(&claim) = by_one_worker.first() else {
            return Self::default();
        };
        let submitted = &lives.healthy[0][0].version;

        let by_another: Vec<_> = lives
            .certain(JobState::Running)
            .filter(|other| other.actor != claim.actor)
            .collect();
        let is_owner = |field: &&Field| {
            let value = field.of(claim);
            value != field.of(submitted)
                && value.as_f64().is_none_or(|number| number > SMALLEST_ID)
                && by_one_worker.iter().all(|other| field.of(other) == value)
                && by_another.iter().any(|other| field.of(other) != value)
        };
        let usable = || {
            view.fields
                .iter()
                .filter(|field| is_id_or_count(field, claim))
        };
        let owner = usable().find(is_owner);

        // Two claims of one job, with as little else in between as the runs offer.
        let killed = lives
            .takeover
            .iter()
            .map(|sample| &sample.version)
            .rfind(|version| version.actor == claim.actor);
        let retries: Vec<_> = in_state(&lives.failing, JobState::Running).collect();
        let taken_over = killed
            .zip(in_state(&lives.takeover, JobState::Running).next_back())
            .filter(|(one, other)| one.actor != other.actor);
        let Some((one, other)) =
            taken_over.or(retries.first().copied().zip(retries.get(1).copied()))
        else {
            return Self {
                owner: owner.cloned(),
                token: None,
            };
        };

        let rises = |field: &&Field| {
            field
                .of(one)
                .as_f64()
                .zip(field.of(other).as_f64())
                .is_some_and(|(old, new)| old < new)
        };
        let is_fresh = |field: &&Field| {
            field.kind() != ColumnKind::Number
                && field.of(one) != field.of(other)
                && field.of(claim) != field.of(submitted)
        };
        let others = || {
            usable().filter(|field| {
                Some(*field) != owner && !view.tables[view.table].key.contains(&field.name)
            })
        };
        Self {
            owner: owner.cloned(),
            token: others()
                .find(rises)
                .or_else(|| others().find(is_fresh))
                .cloned(),
        }
    }
}

fn is_id_or_count(field: &Field, claim: &Version) -> bool {
    let value = field.of(claim);
    as_text(value).is_some()
        && !is_named_like(&field.column.name, &["max", "limit"])
        && as_moment(value, claim.origin).is_none()
        && !is_state_number(field)
        && matches!(
            field.kind(),
            ColumnKind::Text | ColumnKind::Number | ColumnKind::Other
        )
}
