//! The jobs as the observer last saw them, and the differences that a new look shows.

use std::collections::{BTreeMap, BTreeSet};

use lean_string::LeanString;

use crate::model::{Epoch, JobId, JobState, Millis, Op, Token};
use crate::postgres::{JobRow, Observation, QueueId};
use crate::scenario::{Enqueue, Outside};
use crate::trace::{Author, Effect, EventKind, JobChange};
use crate::value::{Timestamp, Value};

/// Up to this many jobs, every look takes in the whole queue. Beyond it a look covers the running
/// jobs and this many of the oldest waiting ones, so that a long run does not slow down.
const WATCHED: usize = 64;

#[derive(Debug, Clone, Hash)]
pub struct Job {
    pub id: JobId,
    pub queue_id: Value,
    /// Absent until it is first seen, and once it has left the table.
    pub row: Option<Row>,
    is_gone: bool,
    effects: u32,
    /// The latest epoch, and its token.
    pub epoch: Epoch,
    pub token: Option<Token>,
    pub fails: u32,
    pub poison: bool,
    /// A commit that landed without its worker hearing of it.
    pub unacknowledged: Option<(Epoch, Op)>,
    /// What the outside service remembers: the highest token, and whether it has acted.
    outside: (Option<i64>, bool),
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub struct Row {
    pub state: JobState,
    owner: Option<LeanString>,
    pub expires: Option<Millis>,
    due: Option<Millis>,
    pub token: Option<Token>,
}

impl Job {
    pub fn state(&self) -> JobState {
        self.row.as_ref().map_or(
            if self.is_gone {
                JobState::Succeeded
            } else {
                JobState::Queued
            },
            |row| row.state,
        )
    }

    /// Whether the outside service acts on a call made with `token`.
    pub fn call_outside(&mut self, checks: Outside, token: Option<i64>) -> bool {
        let (highest, has_acted) = self.outside;
        let acts = match checks {
            Outside::Plain => true,
            Outside::Token => token.is_none() || token >= highest,
            Outside::Key => !has_acted,
        };
        self.outside = (highest.max(token), has_acted || acts);
        acts
    }

    fn change(&self) -> EventKind {
        let row = self.row.clone().unwrap_or(Row {
            state: self.state(),
            owner: None,
            expires: None,
            due: None,
            token: None,
        });
        let Row {
            state,
            owner,
            expires,
            due,
            token,
        } = row;
        let (job_id, gone, by) = (self.id.clone(), self.is_gone, Author::default());
        EventKind::JobChanged(
            JobChange {
                job_id,
                state,
                owner,
                expires_ms: expires,
                token,
                due_ms: due,
                gone,
                by,
            }
            .into(),
        )
    }
}

#[derive(Debug, Clone, Default)]
pub struct Jobs {
    by_number: BTreeMap<u32, Job>,
    numbers: BTreeMap<QueueId, u32>,
    open: BTreeSet<u32>,
    running: BTreeSet<u32>,
    /// Every number up to this one is taken.
    enqueued: u32,
    most_fails: u32,
}

impl Jobs {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Job> {
        self.by_number.values()
    }

    pub fn get(&self, id: &QueueId) -> Option<&Job> {
        self.by_number.get(self.numbers.get(id)?)
    }

    pub fn get_mut(&mut self, id: &QueueId) -> Option<&mut Job> {
        self.by_number.get_mut(self.numbers.get(id)?)
    }

    pub fn numbered(&self, number: u32) -> Option<&Job> {
        self.by_number.get(&number)
    }

    pub fn next_number(&self) -> u32 {
        (self.enqueued + 1..)
            .find(|number| !self.by_number.contains_key(number))
            .unwrap_or_default()
    }

    /// The most failures that any job was told to have.
    pub fn most_fails(&self) -> u32 {
        self.most_fails
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.running.iter().map(|number| &self.by_number[number])
    }

    fn watched(&self) -> impl Iterator<Item = &Job> {
        self.running().chain(
            self.open
                .iter()
                .take(WATCHED)
                .map(|number| &self.by_number[number]),
        )
    }

    /// The jobs to look at, or nothing for all of them.
    pub fn watch_list(&self) -> Option<BTreeSet<QueueId>> {
        (self.by_number.len() > WATCHED).then(|| {
            self.watched()
                .map(|job| QueueId::of(&job.queue_id))
                .collect()
        })
    }

    /// The first expiry or due time that is not yet past.
    pub fn next_deadline(&self, now: Millis) -> Option<Millis> {
        let times = self
            .watched()
            .filter_map(|job| job.row.as_ref())
            .flat_map(|row| [row.expires, row.due]);
        times
            .flatten()
            .filter(|time| (now..Millis::NEVER).contains(time))
            .min()
    }

    /// Gives a job its number: the next one if it came by `order`, and its own id where that can serve.
    pub fn register(&mut self, queue_id: &Value, order: Option<&Enqueue>) -> EventKind {
        let own = queue_id.as_integer().and_then(|id| u32::try_from(id).ok());
        let own = own.filter(|id| order.is_none() && *id > 0 && !self.by_number.contains_key(id));
        let number = own.unwrap_or_else(|| {
            self.enqueued = self.next_number();
            self.enqueued
        });
        let (id, key) = (JobId::from(number), QueueId::of(queue_id));
        let (fails, poison) = order.map_or((0, false), |order| (order.fails, order.poison));
        self.most_fails = self.most_fails.max(fails);
        let (row, is_gone, effects, epoch, token, unacknowledged, outside) = Default::default();
        let job = Job {
            id: id.clone(),
            queue_id: queue_id.clone(),
            row,
            is_gone,
            effects,
            epoch,
            token,
            fails,
            poison,
            unacknowledged,
            outside,
        };
        self.by_number.insert(number, job);
        self.numbers.insert(key.clone(), number);
        self.open.insert(number);
        EventKind::JobEnqueued {
            queue_id: (key.0 != *id).then_some(key.0),
            job_id: id,
        }
    }

    /// Takes in a look at `scope`, or at everything, and says what differs. Authors are left empty.
    pub fn absorb(
        &mut self,
        seen: Observation,
        scope: Option<&BTreeSet<QueueId>>,
        origin: Timestamp,
        order: Option<&Enqueue>,
    ) -> Vec<EventKind> {
        let (saw_jobs, saw_effects) = (seen.jobs.is_some(), seen.effects.is_some());
        let (mut rows, effects) = (
            seen.jobs.unwrap_or_default(),
            seen.effects.unwrap_or_default(),
        );
        let mut changes = Vec::new();
        let mut strangers: Vec<Value> = rows
            .iter()
            .filter(|(id, _)| !self.numbers.contains_key(id))
            .map(|(_, row)| row.id.clone())
            .collect();
        strangers.sort_by_key(Value::as_integer);
        let is_stray =
            |id: &&QueueId| saw_jobs && !self.numbers.contains_key(id) && !rows.contains_key(id);
        strangers.extend(effects.keys().filter(is_stray).map(|id| Value::text(&id.0)));
        changes.extend(strangers.iter().map(|id| self.register(id, order)));

        let in_scope: BTreeMap<u32, QueueId> = match scope {
            Some(scope) => scope
                .iter()
                .chain(rows.keys())
                .filter_map(|id| Some((*self.numbers.get(id)?, id.clone())))
                .collect(),
            None => self
                .numbers
                .iter()
                .map(|(id, number)| (*number, id.clone()))
                .collect(),
        };
        for (number, id) in in_scope {
            let Some(job) = self.by_number.get_mut(&number) else {
                continue;
            };
            let row = rows.remove(&id).map(|row| Row::of(row, origin));
            if saw_jobs && (row != job.row || job.is_gone != row.is_none()) {
                (job.is_gone, job.row) = (row.is_none(), row);
                changes.push(job.change());
                for (set, is_member) in [
                    (&mut self.open, !job.state().has_ended()),
                    (&mut self.running, job.state() == JobState::Running),
                ] {
                    _ = if is_member {
                        set.insert(number)
                    } else {
                        set.remove(&number)
                    };
                }
            }
            let effects = if saw_effects {
                effects.get(&id).copied().unwrap_or(0)
            } else {
                job.effects
            };
            let effect = || {
                Box::new(Effect {
                    job_id: job.id.clone(),
                    by: Author::default(),
                })
            };
            changes.extend((job.effects..effects).map(|_| EventKind::EffectCommitted(effect())));
            changes.extend((effects..job.effects).map(|_| EventKind::EffectRemoved(effect())));
            job.effects = effects;
        }
        changes
    }
}

impl Row {
    fn of(row: JobRow, origin: Timestamp) -> Self {
        let relative = |time: Option<Timestamp>| time.map(|time| time.since(origin));
        Self {
            state: row.state,
            owner: row.owner,
            expires: relative(row.expires_at),
            due: relative(row.due_at),
            token: row.token,
        }
    }
}
