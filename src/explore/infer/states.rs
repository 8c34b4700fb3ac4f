//! Finds the SQL expression that gives a job's state.
//!
//! Most queues have one column for it. A value of that column which no run has shown is passed on as it
//! is, so that a search which meets it stops and says so. For other queues, this looks for the plainest
//! conditions that tell the states apart, such as `locked_at IS NOT NULL`.

use serde_json::Value as Json;

use super::evidence::unclear;
use super::history::as_moment;
use super::holder::Holder;
use super::job_view::{Field, JobView, Version};
use super::key::{is_word, value_sql};
use super::lives::{Lives, Sample, is_state_number};
use crate::model::JobState::{self, *};
use crate::postgres::ColumnKind;
use crate::util::error::Result;

pub enum States {
    /// A column, and the state that each of its values stands for.
    Column(Field, Vec<(Json, JobState)>),
    /// The first condition that holds gives the state. If none does, the job is queued.
    Conditions(Vec<(Condition, JobState)>),
}

#[derive(Clone)]
pub struct Condition {
    pub sql: String,
    /// The same for people, with plain column names.
    pub words: String,
    /// Whether it holds, for each of the labelled versions.
    holds: Vec<bool>,
}

type Labelled<'a> = Vec<(&'a Version, JobState)>;

impl States {
    pub fn find(view: &JobView, lives: &Lives, holder: &Holder) -> Result<Self> {
        let column = view
            .fields
            .iter()
            .find(|field| is_state_column(field, lives));
        let labelled: Labelled = lives
            .all()
            .flat_map(|life| label(view, life, lives, column, holder))
            .collect();

        if let Some(states) = column.and_then(|column| by_column(column, &labelled)) {
            return Ok(states);
        }

        // Where a retry's wait looks just like a lease, the job counts as running until its next claim.
        let certain = |states: &[JobState]| -> Labelled {
            states
                .iter()
                .flat_map(|state| lives.certain(*state).map(|version| (version, *state)))
                .collect()
        };
        let own_fields = &view.fields[..view.tables[view.table].columns.len()];
        let tries = [
            labelled,
            certain(&[Queued, Running, Succeeded, Failed]),
            certain(&[Queued, Running, Succeeded]),
        ];
        tries
            .iter()
            .find_map(|labelled| {
                by_conditions(own_fields, labelled)
                    .or_else(|| by_conditions(&view.fields, labelled))
            })
            .ok_or_else(|| {
                unclear(format!(
                    "no column of {} tells a waiting job from a running or a finished one.",
                    view.tables[view.table].sql
                ))
            })
    }

    pub fn has(&self, state: JobState) -> bool {
        match self {
            Self::Column(_, values) => values.iter().any(|(_, own)| *own == state),
            Self::Conditions(conditions) => conditions.iter().any(|(_, own)| *own == state),
        }
    }
}

/// Whether a field has one fixed value for each state of a healthy job, and a different one for each state.
fn is_state_column(field: &Field, lives: &Lives) -> bool {
    let values = |state| Vec::from_iter(lives.certain(state).map(|version| field.of(version)));
    let mut by_state = [Queued, Running, Succeeded].map(values).to_vec();
    by_state.retain(|values| !values.is_empty());

    let is_fixed = |values: &Vec<&Json>| values.iter().all(|value| *value == values[0]);
    let is_name =
        |value: &Json| field.kind() == ColumnKind::Text && is_word(value) || is_state_number(field);
    let is_distinct = |(index, values): (usize, &Vec<&Json>)| {
        is_name(values[0]) && by_state[..index].iter().all(|other| other[0] != values[0])
    };
    by_state.len() > 1
        && by_state.iter().all(is_fixed)
        && by_state.iter().enumerate().all(is_distinct)
}

/// Gives a state to every version of one life, also to those that the run left in doubt.
fn label<'a>(
    view: &JobView,
    life: &'a [Sample],
    lives: &Lives,
    column: Option<&Field>,
    holder: &Holder,
) -> Labelled<'a> {
    // What a claim or a completion sets or clears. Other columns, such as an error's text, say
    // nothing of the state.
    let mark = |field: &Field, version: &Version| {
        field
            .of(version)
            .as_bool()
            .unwrap_or(!field.of(version).is_null())
    };
    let healthy = || {
        lives.healthy[0]
            .iter()
            .filter(|sample| sample.state.is_some())
    };
    let is_marker = |field: &&Field| {
        healthy()
            .any(|sample| mark(field, &sample.version) != mark(field, &lives.healthy[0][0].version))
    };
    let markers: Vec<_> = view.fields.iter().filter(is_marker).collect();
    let resembles = |version: &Version, state| {
        lives.certain(state).any(|known| match column {
            Some(column) => column.of(known) == column.of(version),
            None => {
                !markers.is_empty()
                    && markers
                        .iter()
                        .all(|field| mark(field, known) == mark(field, version))
            }
        })
    };

    let state = |index: usize| {
        let version = &life[index].version;
        let known = [Queued, Running, Succeeded]
            .into_iter()
            .find(|state| resembles(version, *state));
        // A queue may claim a job in one commit, and mark it as started in the next.
        let is_claimed =
            holder
                .owner
                .as_ref()
                .zip(life.get(index + 1))
                .is_some_and(|(owner, next)| {
                    next.state == Some(Running)
                        && owner.of(version) == owner.of(&next.version)
                        && index > 0
                        && owner.of(&life[index - 1].version) != owner.of(version)
                });
        match (life[index].state, known) {
            // A worker that records its error, and leaves the job running, has not ended it.
            (Some(Failed), Some(known @ (Running | Succeeded))) if column.is_some() => Some(known),
            (Some(state), _) | (None, Some(state)) => Some(state),
            (None, None) if is_claimed => Some(Running),
            // It was waiting, if it was taken again. Otherwise nothing is known of it.
            (None, None) => life[index + 1..]
                .iter()
                .any(|later| !later.version.is_deleted())
                .then_some(Queued),
        }
    };

    let present = (0..life.len()).filter(|index| !life[*index].version.is_deleted());
    present
        .filter_map(|index| Some((&life[index].version, state(index)?)))
        .collect()
}

fn by_column(column: &Field, labelled: &Labelled) -> Option<States> {
    let mut values: Vec<(Json, JobState)> = Vec::new();
    // In this order, so that a value which is only thought to be queued gives way to what is certain.
    for state in [Running, Succeeded, Queued, Failed] {
        for (version, _) in labelled.iter().filter(|(_, own)| *own == state) {
            match values.iter().find(|(value, _)| value == column.of(version)) {
                Some((_, Queued)) if state == Failed => return None,
                Some(_) => {}
                None => values.push((column.of(version).clone(), state)),
            }
        }
    }
    values.sort_by_key(|(_, state)| *state as u8);
    Some(States::Column(column.clone(), values))
}

/// Builds the arms of a `CASE`. Each arm has one condition, or two joined by `AND`, that holds for every
/// version in one state and for none in a state that has no arm yet.
fn by_conditions(fields: &[Field], labelled: &Labelled) -> Option<States> {
    let singles = conditions(fields, labelled);
    let mut left: Vec<_> = [Succeeded, Failed, Running]
        .into_iter()
        .filter(|state| labelled.iter().any(|(_, own)| own == state))
        .collect();
    let mut list = Vec::new();

    while !left.is_empty() {
        let covers = |condition: &Condition, state| {
            labelled
                .iter()
                .zip(&condition.holds)
                .all(|((_, own), holds)| *own != state || *holds)
        };
        let separates = |condition: &Condition, state| {
            labelled
                .iter()
                .zip(&condition.holds)
                .all(|((_, own), holds)| {
                    !holds || *own == state || *own != Queued && !left.contains(own)
                })
        };
        let covering = |state| {
            singles
                .iter()
                .filter(move |condition| covers(condition, state))
        };
        let single = |&state: &JobState| {
            Some((
                covering(state)
                    .find(|condition| separates(condition, state))?
                    .clone(),
                state,
            ))
        };
        let pair = |&state: &JobState| {
            let mut pairs =
                covering(state).flat_map(|one| covering(state).map(|other| one.and(other)));
            Some((pairs.find(|condition| separates(condition, state))?, state))
        };

        let (condition, state) = left
            .iter()
            .find_map(single)
            .or_else(|| left.iter().find_map(pair))?;
        left.retain(|other| *other != state);
        list.push((condition, state));
    }
    Some(States::Conditions(list))
}

/// Every condition on one or two fields that is worth a try. Those likeliest to be meant come first.
fn conditions(fields: &[Field], labelled: &Labelled) -> Vec<Condition> {
    let mut all = Vec::new();
    let mut add = |field: &Field, test: String, holds: &dyn Fn(&Json, &Version) -> bool| {
        all.push(Condition {
            sql: format!("{} {test}", field.sql),
            words: format!("{} {}", field.name, test.replace("j.", "")),
            holds: labelled
                .iter()
                .map(|(version, _)| holds(field.of(version), version))
                .collect(),
        });
    };
    let of_kind = |kind| fields.iter().filter(move |field| field.kind() == kind);
    let values = |field: &Field| {
        let mut values: Vec<Json> = Vec::new();
        for (version, _) in labelled {
            values.extend(Some(field.of(version).clone()).filter(|value| !values.contains(value)));
        }
        values
    };

    for field in
        of_kind(ColumnKind::Text).chain(fields.iter().filter(|field| is_state_number(field)))
    {
        for value in values(field)
            .into_iter()
            .filter(|value| is_word(value) || value.is_number())
        {
            add(field, format!("= {}", value_sql(&value)), &|own, _| {
                *own == value
            });
        }
    }
    for field in of_kind(ColumnKind::Boolean) {
        add(field, "IS TRUE".into(), &|own, _| *own == true);
    }
    for field in of_kind(ColumnKind::Timestamp).chain(fields) {
        add(field, "IS NOT NULL".into(), &|own, _| !own.is_null());
    }
    for field in of_kind(ColumnKind::Number) {
        for limit in
            of_kind(ColumnKind::Number).filter(|limit| *limit != field && values(limit).len() == 1)
        {
            add(field, format!(">= {}", limit.sql), &|own, version| {
                own.is_number()
                    && own.as_f64() >= limit.of(version).as_f64()
                    && limit.of(version).as_f64() > Some(1.0)
            });
        }
    }
    for field in of_kind(ColumnKind::Boolean) {
        add(field, "IS NOT TRUE".into(), &|own, _| *own != true);
    }
    for field in fields {
        add(field, "IS NULL".into(), &|own, _| own.is_null());
    }
    for field in of_kind(ColumnKind::Text) {
        add(field, "<> ''".into(), &|own, _| {
            own.as_str().is_some_and(|text| !text.is_empty())
        });
    }
    for field in of_kind(ColumnKind::Number) {
        let counts = values(field).into_iter().filter_map(|value| value.as_i64());
        for count in counts.filter(|count| (1..100).contains(count)) {
            add(field, format!(">= {count}"), &|own, _| {
                own.as_i64() >= Some(count)
            });
        }
    }
    for field in of_kind(ColumnKind::Timestamp) {
        add(field, "> now()".into(), &|own, version| {
            as_moment(own, version.origin) > Some(version.time)
        });
    }
    all
}

impl Condition {
    fn and(&self, other: &Self) -> Self {
        Self {
            sql: format!("{} AND {}", self.sql, other.sql),
            words: format!("{} and {}", self.words, other.words),
            holds: self
                .holds
                .iter()
                .zip(&other.holds)
                .map(|(one, other)| *one && *other)
                .collect(),
        }
    }
}
